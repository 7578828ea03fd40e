// The chart of one column at a node, on which the user chooses a split.

import { formatCount, createSvgElement, createElement } from "./dom.js";
import { LevelList } from "./levels.js";

const CHART = { width: 400, left: 8, right: 392, top: 20, bottom: 104, gainTop: 124, gainBottom: 150, height: 168 };

/**
 * @param {number} x
 * @param {number} y
 * @param {string} text
 * @param {string} anchor
 * @param {string} className
 */
function createChartText(x, y, text, anchor = "start", className = "") {
  return createSvgElement("text", { x, y, "text-anchor": anchor, class: className }, text);
}

/**
 * Create the chart of `profile`: bars for row counts, a line for the rate, and the gain of a cut after each bin.
 * @param {Profile} profile
 */
function createProfileChart({ bins, measure, column }) {
  const binWidth = (CHART.right - CHART.left) / bins.length;
  const binsByRate = bins.filter((bin) => bin.rate !== null).sort((a, b) => (a.rate ?? 0) - (b.rate ?? 0));
  const [lowest, highest] = [binsByRate[0], binsByRate[binsByRate.length - 1]];
  const [low, high] = [lowest?.rate ?? 0, highest?.rate ?? 0];
  const maxRows = Math.max(...bins.map((bin) => bin.rows));
  const maxGain = Math.max(...bins.map((bin) => bin.gain ?? 0), 1e-300);
  const plotHeight = CHART.bottom - CHART.top;
  const chart = createSvgElement("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, class: "chart", role: "img" });
  chart.setAttribute("aria-label", `The rows and the ${measure} along ${column}, and the gain of each cut`);
  const points = [];
  for (const [binIndex, bin] of bins.entries()) {
    const x = CHART.left + binIndex * binWidth;
    const height = (plotHeight * bin.rows) / maxRows;
    const title = createSvgElement("title", {}, `${bin.label}: ${formatCount(bin.rows)} rows, ${measure} ${bin.rateText}`);
    chart.append(
      createSvgElement("rect", { class: "rows", x: x + 0.5, y: CHART.bottom - height, width: Math.max(binWidth - 1, 1), height }, title),
    );
    if (bin.rate !== null) points.push([x + binWidth / 2, CHART.bottom - 4 - ((plotHeight - 8) * (bin.rate - low)) / (high - low || 1)]);
    const gain = ((CHART.gainBottom - CHART.gainTop) * (bin.gain ?? 0)) / maxGain;
    chart.append(createSvgElement("rect", { class: "gain", x: x + binWidth - 2, y: CHART.gainBottom - gain, width: 4, height: gain }));
  }
  chart.append(
    createSvgElement("polyline", { class: "rate", points: points.join(" ") }),
    ...points.map(([cx, cy]) => createSvgElement("circle", { class: "dot", cx, cy, r: 2.5 })),
    createChartText(CHART.left, 13, "Bars: training rows"),
    createChartText(CHART.right, 13, `Line: ${measure}, ${lowest?.rateText} to ${highest?.rateText}`, "end", "of-rate"),
    createChartText(CHART.left, CHART.gainTop - 4, "Gain of each cut"),
    createChartText(CHART.left, CHART.height - 4, bins[0].label.slice(0, 28)),
    createChartText(CHART.right, CHART.height - 4, bins[bins.length - 1].label.slice(0, 28), "end"),
  );
  return chart;
}

export class SplitChooser {
  /**
   * @param {Profile} profile
   * @param {() => void} onChange
   */
  constructor(profile, onChange) {
    this.profile = profile;
    this.onChange = onChange;
    /** @type {SplitChoice} */
    this.choice = { ...profile.best };
    this.chart = createProfileChart(profile);
    this.marker = createSvgElement("path", { class: "marker" });
    this.element = createElement("div", { class: "chooser" }, this.chart);
    this.missingSelect = this.createMissingSelect();
    this.levelList = profile.form === "levels" ? new LevelList(profile.bins, this.choice, () => this.handleCutChange()) : null;
    if (profile.form === "threshold") this.addThresholdInput();
    if (profile.missing && profile.form !== "each level") {
      this.element.append(createElement("label", { class: "line" }, createElement("span", {}, `${profile.missing} go`), this.missingSelect));
    }
    if (this.levelList) {
      this.element.append(this.levelList.element);
      this.addDragListeners((binIndex) => this.levelList?.cutAfter(binIndex));
    }
    if (profile.note) this.element.append(createElement("p", { class: "muted" }, profile.note));
  }

  /** A test for missing values has no cut, so choosing a cut ends it. */
  handleCutChange() {
    if (this.choice.missing === "alone") this.missingSelect.value = String((this.choice.missing = 1));
    this.onChange();
  }

  /** @param {number | null} thresholdBin The index of the last bin before a threshold. */
  markCut(thresholdBin) {
    const binIndex = this.choice.missing === "alone" ? null : (this.levelList?.findCut() ?? thresholdBin);
    const x = CHART.left + (((binIndex ?? 0) + 1) * (CHART.right - CHART.left)) / this.profile.bins.length;
    this.marker.setAttribute("d", binIndex === null ? "" : `M${x} ${CHART.top}V${CHART.gainBottom}M${x - 5} ${CHART.top - 1}h10l-5 7z`);
  }

  /** @param {(binIndex: number) => void} onCut Called with the index of the last bin before the pointer. */
  addDragListeners(onCut) {
    const { bins } = this.profile;
    /** @param {PointerEvent} event */
    const handleDrag = (event) => {
      if (!event.buttons || bins.length < 2) return;
      const box = this.chart.getBoundingClientRect();
      const fraction = (((event.clientX - box.left) / box.width) * CHART.width - CHART.left) / (CHART.right - CHART.left);
      const binIndex = Math.min(Math.max(Math.round(fraction * bins.length) - 1, 0), bins.length - 2);
      this.chart.setPointerCapture(event.pointerId);
      onCut(binIndex);
      this.markCut(binIndex);
    };
    this.chart.addEventListener("pointerdown", handleDrag);
    this.chart.addEventListener("pointermove", handleDrag);
    this.chart.classList.add("draggable");
    this.chart.append(this.marker);
  }

  addThresholdInput() {
    const { bins, column } = this.profile;
    const input = createElement("input", { value: this.choice.threshold ?? "", class: "threshold" });
    /** @param {string} text */
    const setThreshold = (text) => {
      if (text === this.choice.threshold) return;
      this.choice.threshold = text;
      this.handleCutChange();
    };
    input.addEventListener("input", () => setThreshold(input.value));
    this.addDragListeners((binIndex) => setThreshold((input.value = bins[binIndex].cut)));
    this.element.append(createElement("label", { class: "line" }, createElement("span", {}, `First branch: ${column} ≤`), input));
  }

  createMissingSelect() {
    const sides = this.profile.form === "levels" ? ["ticked levels", "other levels"] : ["low values", "high values"];
    const options = sides.map((text, value) => createElement("option", { value }, `with the ${text}`));
    options.push(createElement("option", { value: "alone" }, "alone, against all the others"));
    if (this.profile.hasSurrogates) options.push(createElement("option", { value: "" }, "by the surrogates"));
    const select = createElement("select", { class: "missing" }, ...options);
    select.value = String(this.choice.missing ?? "");
    select.addEventListener("change", () => {
      this.choice.missing = select.value === "alone" ? "alone" : select.value ? Number(select.value) : null;
      this.onChange();
    });
    return select;
  }
}
