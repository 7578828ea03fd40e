// The list in which the user ticks the levels of one branch.

import { createButton, createElement, formatCount } from "./dom.js";

const MIN_LEVELS_FOR_TOOLS = 8;
const MAX_LISTED_LEVELS = 300;

/** @type {Record<string, (a: Bin, b: Bin) => number>} The bins arrive in the chart's order. */
const LEVEL_ORDERS = {
  "As in the chart": () => 0,
  "By name": (a, b) => a.label.localeCompare(b.label, undefined, { numeric: true }),
  "By rows": (a, b) => b.rows - a.rows,
};

export class LevelList {
  /**
   * @param {Bin[]} bins
   * @param {SplitChoice} choice Its `levels` are read, and replaced on each change.
   * @param {() => void} onChange
   */
  constructor(bins, choice, onChange) {
    this.bins = bins;
    this.choice = choice;
    this.onChange = onChange;
    this.search = createElement("input", { placeholder: "Search", "aria-label": "Search the levels" });
    const orders = Object.keys(LEVEL_ORDERS).map((name) => createElement("option", {}, name));
    this.order = createElement("select", { "aria-label": "Sort the levels" }, ...orders);
    for (const control of [this.search, this.order]) control.addEventListener("input", () => this.draw());
    const buttons = [true, false].map((isTicked) =>
      createButton(isTicked ? "All" : "None", () => {
        this.setTicked(this.listMatches(), isTicked);
        this.draw();
      }),
    );
    const tools = createElement("div", { class: "tools", hidden: bins.length < MIN_LEVELS_FOR_TOOLS }, this.search, this.order, ...buttons);
    this.legend = createElement("legend");
    this.list = createElement("div");
    this.element = createElement("fieldset", { class: "levels" }, this.legend, tools, this.list);
    this.draw();
  }

  listMatches() {
    const query = this.search.value.trim().toLowerCase();
    return this.bins.filter((bin) => bin.label.toLowerCase().includes(query)).sort(LEVEL_ORDERS[this.order.value]);
  }

  /** Return whether each bin, in the chart's order, is ticked. */
  listTicks() {
    const levels = new Set(this.choice.levels);
    return this.bins.map((bin) => levels.has(Number(bin.cut)));
  }

  /**
   * @param {Bin[]} bins
   * @param {boolean} isTicked
   */
  setTicked(bins, isTicked) {
    const [levels, changed] = [new Set(this.choice.levels), new Set(bins.map((bin) => Number(bin.cut)))];
    this.choice.levels = [...(isTicked ? levels.union(changed) : levels.difference(changed))];
    this.drawLegend();
    this.onChange();
  }

  /** @param {number} binIndex The last bin to tick, in the chart's order. */
  cutAfter(binIndex) {
    if (this.listTicks().every((isTicked, index) => isTicked === index <= binIndex)) return;
    this.choice.levels = [];
    this.setTicked(this.bins.slice(0, binIndex + 1), true);
    this.draw();
  }

  /** Return the index of the bin after which the ticks cut the chart in two, or null if they do not. */
  findCut() {
    const changes = this.listTicks().flatMap((isTicked, index, ticks) => (index && isTicked !== ticks[index - 1] ? [index - 1] : []));
    return changes.length === 1 ? changes[0] : null;
  }

  drawLegend() {
    this.legend.textContent = `${formatCount(this.listTicks().filter(Boolean).length)} of ${formatCount(this.bins.length)} levels are ticked, and share a branch`;
  }

  draw() {
    const [matches, levels] = [this.listMatches(), new Set(this.choice.levels)];
    const labels = matches.slice(0, MAX_LISTED_LEVELS).map((bin) => {
      const checkbox = createElement("input", { type: "checkbox", checked: levels.has(Number(bin.cut)) });
      checkbox.addEventListener("change", () => this.setTicked([bin], checkbox.checked));
      const figures = createElement("span", { class: "muted" }, `${bin.rateText} of ${formatCount(bin.rows)}`);
      return createElement("label", {}, checkbox, `${bin.label} `, figures);
    });
    const hiddenCount = matches.length - labels.length;
    const note = hiddenCount ? `Search to reach ${formatCount(hiddenCount)} more.` : matches.length ? "" : "No level matches.";
    this.list.replaceChildren(...labels, createElement("p", { class: "muted" }, note));
    this.drawLegend();
  }
}
