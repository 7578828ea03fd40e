// The fields in which the user types a row.

import { createButton, createElement } from "./dom.js";
import { parseCell } from "./parsing.js";

const MAX_SUGGESTED_LEVELS = 1000;

export class RowFields {
  /**
   * @param {RowFormat} data
   * @param {string} note
   * @param {() => void} onChange
   */
  constructor({ columns, patterns }, note, onChange) {
    this.patterns = patterns;
    this.fields = Object.entries(columns).map(([feature, column]) => this.createField(Number(feature), column));
    const clearButton = createButton("Clear", () => {
      for (const { input } of this.fields) input.value = "";
      onChange();
    });
    const help = createElement("p", { class: "muted" }, `Leave a field empty if its value is missing. ${note}`);
    this.element = createElement("form", { class: "scrolls", autocomplete: "off" }, ...this.fields.map(({ label }) => label), help, clearButton);
    this.element.addEventListener("input", onChange);
    this.element.addEventListener("submit", (event) => event.preventDefault());
  }

  /**
   * @param {number} feature
   * @param {Column} column
   */
  createField(feature, column) {
    const input = createElement("input", { name: feature, placeholder: column.hint, spellcheck: "false" });
    const remark = createElement("span", { class: "remark" });
    const label = createElement("label", {}, createElement("span", {}, column.name), input, remark);
    if (column.levels) {
      const levels = column.codes.slice(0, Math.min(column.levels, MAX_SUGGESTED_LEVELS));
      label.append(createElement("datalist", { id: `levels-${feature}` }, ...levels.map(([value]) => createElement("option", { value }))));
      input.setAttribute("list", `levels-${feature}`);
    }
    return { feature, column, input, remark, label };
  }

  /** @param {Set<number>} features */
  showOnly(features) {
    for (const { feature, label } of this.fields) label.hidden = !features.has(feature);
  }

  /** Parse the visible fields, and mark the invalid ones. `prefix` is a sentence to show before the prediction. */
  readRow() {
    const visibleFields = this.fields.filter(({ label }) => !label.hidden);
    /** @type {Record<number, number>} */
    const cells = {};
    const invalidNames = [];
    for (const { feature, column, input, remark } of visibleFields) {
      const result = parseCell(column, input.value, this.patterns);
      remark.textContent = result.remark ?? "";
      input.setAttribute("aria-invalid", String(result.cell === undefined));
      if (result.cell === undefined) invalidNames.push(column.name);
      else cells[feature] = result.cell;
    }
    const isBlank = visibleFields.every(({ input }) => !input.value);
    const error = invalidNames.length ? `No answer, because ${invalidNames.join(" and ")} cannot be read.` : "";
    return { cells, error, isBlank, prefix: isBlank && visibleFields.length ? "Every value is missing so far. " : "" };
  }
}
