// The workbench as `hornbeam edit` serves it.

import { Workbench } from "./workbench.js";

const NEW_ADDRESS_ADVICE = "open the address that it printed this time.";

/** @type {SendRequest} */
async function postRequest(request) {
  const response = await fetch(`/ask${location.search}`, { method: "POST", body: JSON.stringify(request) }).catch(() => null);
  if (!response) return { error: `The command that served this tab has stopped. If you started it again, ${NEW_ADDRESS_ADVICE}` };
  if (response.status === 403) return { error: `This tab is from an earlier run of the command, so ${NEW_ADDRESS_ADVICE}` };
  if (!response.ok) return { error: `The command could not do that: ${await response.text()}` };
  return response.json();
}

const initialState = JSON.parse(document.getElementById("data")?.textContent ?? "");
const workbench = new Workbench(/** @type {HTMLElement} */ (document.getElementById("app")), postRequest, initialState);
addEventListener("keydown", (event) => workbench.handleShortcut(event));
