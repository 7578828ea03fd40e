// A slider that moves through the table of cut-offs.

import { createElement } from "./dom.js";

/** @param {CutoffData} data */
export function createCutoffPanel({ headings, notes, rows, start }) {
  const slider = createElement("input", { type: "range", min: 0, max: rows.length - 1, value: start, autocomplete: "off" });
  const figures = createElement("table", { "aria-live": "polite" });
  const mark = createElement("p", { class: "mark" });

  function showCutoff() {
    const cells = rows[Number(slider.value)];
    slider.setAttribute("aria-valuetext", cells[0]);
    const shownIndices = [...headings.keys()].filter((index) => headings[index] && rows.some((row) => row[index]));
    figures.replaceChildren(
      ...shownIndices.map((index) =>
        createElement("tr", {}, createElement("th", { scope: "row" }, headings[index]), createElement("td", { class: "number" }, cells[index] || "–")),
      ),
    );
    mark.textContent = cells[cells.length - 1];
  }

  slider.addEventListener("input", showCutoff);
  showCutoff();
  const texts = notes.map((text) => createElement("p", { class: "muted" }, text));
  return createElement("section", { class: "cutoffs", tabindex: 0 }, createElement("label", {}, "Cut-off", slider), figures, mark, ...texts);
}
