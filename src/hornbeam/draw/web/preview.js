// The preview of a split: each branch's figures, the tree's scores, and the button that applies it.

import { createButton, createElement } from "./dom.js";

/**
 * @param {Preview} preview
 * @param {() => unknown} onApply
 */
export function createPreview({ branches, evidence, isInPlace, notes, scores }, onApply) {
  const hasValidation = branches.some(({ validation }) => validation);
  /**
   * @param {"th" | "td"} cellName
   * @param {string} label
   * @param {string[]} figures
   */
  const createRow = (cellName, label, figures) => {
    const cells = figures.slice(0, hasValidation ? 2 : 1).map((text) => createElement(cellName, { class: "number" }, text));
    return createElement("tr", {}, createElement(cellName, {}, label), ...cells);
  };
  const head = createRow("th", isInPlace ? "In place" : "Preview", ["Training", "Validation"]);
  const rows = branches.map(({ label, training, validation }) => createRow("td", label, [training, validation]));
  const applyButton = createButton(isInPlace ? "Applied" : "Apply this split", onApply, { class: "primary", disabled: isInPlace });
  const summary = createElement("div", { class: "muted" }, ...[evidence, ...scores].map((text) => createElement("div", {}, text)));
  return [
    createElement("table", {}, head, ...rows),
    ...notes.map((text) => createElement("p", { class: "note" }, text)),
    createElement("div", { class: "applying" }, summary, applyButton),
  ];
}
