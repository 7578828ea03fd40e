// The page that `export_html` writes.

import { createCutoffPanel } from "./cutoffs.js";
import { createElement } from "./dom.js";
import { addPrintout } from "./printout.js";
import { RowForm } from "./row.js";
import { Tree } from "./tree.js";
import { Viewer } from "./viewer.js";

/** @param {PageData} data */
function showPage(data) {
  const tree = new Tree(data.tree);
  const viewer = new Viewer(/** @type {HTMLElement} */ (document.getElementById("app")), tree);
  addPrintout(viewer);
  const form = new RowForm(data, viewer);
  viewer.setTabs({ Segments: viewer.segments.element, "Try a row": form.element, ...(data.cutoffs && { "Cut-off": createCutoffPanel(data.cutoffs) }) });

  const fittedSizeIndex = data.sizes.findIndex((size) => size.isOwn);
  const slider = createElement("input", { type: "range", min: 0, max: data.sizes.length - 1, autocomplete: "off" });
  const note = createElement("span", { class: "muted size-note" });
  viewer.controls.append(createElement("label", { class: "size" }, "Size", slider), note);

  /** @param {number} index */
  function setSize(index) {
    const size = data.sizes[index];
    tree.resize(size.splits, size.changes);
    slider.value = String(index);
    slider.setAttribute("aria-valuetext", `${tree.leaves.length} leaves`);
    note.textContent = [size.isOwn ? "The model's own size" : "Not the model's own size", size.note].filter(Boolean).join("; ");
    viewer.refresh(tree, tree.root);
    form.refresh();
  }

  // The size index is stored in the URL hash, so that Back, Forward and reload keep the page and the slider in sync.
  function syncFromHash() {
    const index = Number(/^#size-(\d+)$/.exec(location.hash)?.[1] ?? fittedSizeIndex);
    setSize(index < data.sizes.length ? index : fittedSizeIndex);
  }
  slider.addEventListener("input", () => setSize(Number(slider.value)));
  slider.addEventListener("change", () => (location.hash = `size-${slider.value}`));
  addEventListener("hashchange", syncFromHash);
  addEventListener("pageshow", syncFromHash);
  syncFromHash();
}

showPage(JSON.parse(document.getElementById("data")?.textContent ?? ""));
