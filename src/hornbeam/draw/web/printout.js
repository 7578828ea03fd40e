// The tree on paper: a table with a row for each node, which runs over as many pages as it needs.

import { createElement, createSwatch } from "./dom.js";

const MAX_PRINTED_NODES = 2000;

/** @param {import("./tree.js").Tree} tree */
function createPrintout(tree) {
  const maxDepth = (tree.activeNodes[MAX_PRINTED_NODES]?.depth ?? Infinity) - 1;
  const rows = tree.listPreorder((node) => node.depth < Math.max(maxDepth, 1)).map((node) =>
    createElement(
      "tr",
      { class: node.isSplit ? "" : "leaf", style: `--colour:${node.colour};--depth:${Math.min(node.depth, 20)}` },
      createElement("td", { class: "number" }, String(node.number)),
      createElement("td", { class: "branch" }, node.branch),
      createElement("td", {}, createSwatch(node.colour), node.summary),
    ),
  );
  const caption = `The figures are from the training rows.${maxDepth < Infinity ? ` The tree is shown to depth ${maxDepth}.` : ""}`;
  return createElement("table", { class: "printout" }, createElement("caption", {}, caption), ...rows);
}

/** @param {import("./viewer.js").Viewer} viewer */
export function addPrintout(viewer) {
  addEventListener("beforeprint", () => {
    viewer.container.querySelector(".printout")?.remove();
    viewer.container.append(createPrintout(viewer.tree));
  });
}
