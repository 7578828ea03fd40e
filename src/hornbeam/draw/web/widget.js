// The workbench in a notebook, through anywidget.

import { Workbench } from "./workbench.js";

/** @param {{model: WidgetModel, el: HTMLElement}} context */
async function render({ model, el }) {
  /** @type {Map<string | undefined, (reply: Reply) => void>} */
  const pendingRequests = new Map();
  model.on("msg:custom", ({ id, reply }) => {
    pendingRequests.get(id)?.(reply);
    pendingRequests.delete(id);
  });
  /** @type {SendRequest} */
  const sendRequest = (request) =>
    new Promise((resolve) => {
      const id = String(Math.random());
      pendingRequests.set(id, resolve);
      model.send({ id, request });
    });
  el.style.height = "660px";
  el.dataset.lmSuppressShortcuts = "true"; // otherwise JupyterLab intercepts the arrow keys
  sendRequest({ action: "state" }).then(({ state }) => {
    const workbench = state && new Workbench(el, sendRequest, state);
    el.addEventListener("keydown", (event) => workbench?.handleShortcut(event));
  });
}

export default { render };
