// The layout that the page and the workbench share: a header, the tree with the selected node's details, and tabs.

import { Canvas } from "./canvas.js";
import { createButton, createSvgElement, createSwatch, createElement } from "./dom.js";
import { SegmentTable } from "./segments.js";

const MAX_LEGEND_CLASSES = 12;

/** @param {TreeData} data */
function createLegend({ ramp, classes }) {
  if (ramp) {
    if (ramp.low === ramp.high) return [];
    const style = `background:linear-gradient(to right,${ramp.colours.join(",")})`;
    return [createElement("span", {}, ramp.low), createElement("span", { class: "ramp", style }), createElement("span", {}, ramp.high)];
  }
  return classes.length > MAX_LEGEND_CLASSES
    ? []
    : classes.map(({ name, colour }) => createElement("span", {}, createSwatch(colour), name));
}

/** @param {TreeNode} node */
function createRuleItem({ rule, fullRule }) {
  return createElement("li", {}, fullRule ? createElement("details", {}, createElement("summary", {}, rule), fullRule) : rule);
}

/**
 * @param {number[]} heights From 0 to 1, at equal steps of time.
 * @param {string} colour
 */
function createCurve(heights, colour) {
  const steps = heights.map((height) => `V${1 - height}h1`).join("");
  const attributes = { class: "curve", viewBox: `0 0 ${heights.length} 1`, preserveAspectRatio: "none", role: "img" };
  const curve = createSvgElement("svg", attributes, createSvgElement("path", { d: `M0 1${steps}V1z`, fill: colour }));
  curve.setAttribute("aria-label", "The Kaplan-Meier curve, up to the last event in training");
  return curve;
}

export class Viewer {
  /**
   * @param {HTMLElement} host
   * @param {import("./tree.js").Tree} tree
   */
  constructor(host, tree) {
    this.tree = tree;
    /** @type {(node: TreeNode) => void} */
    this.onSelectionChange = () => {};
    const selectNode = (/** @type {TreeNode} */ node) => this.selectNode(node);
    this.canvas = new Canvas(tree, selectNode);
    this.segments = new SegmentTable(tree, selectNode);
    this.subtitle = createElement("p", { class: "muted subtitle" });
    this.legend = createElement("div", { class: "key" });
    this.controls = createElement("div", { class: "controls" });
    this.details = createElement("section", { class: "details", tabindex: 0, "aria-label": "The selected node", "aria-live": "polite" });
    this.tabs = createElement("div", { class: "tabs" });
    this.sidebar = createElement("aside", {}, this.tabs);
    const viewControls = createElement(
      "nav",
      { "aria-label": "View" },
      createButton("−", () => this.canvas.zoomBy(0.8), { "aria-label": "Zoom out" }),
      createButton("+", () => this.canvas.zoomBy(1.25), { "aria-label": "Zoom in" }),
      createButton("Whole tree", () => this.canvas.showAll()),
      createButton("Reset view", () => this.canvas.reset()),
      createButton("◐", () => this.toggleTheme(), { "aria-label": "Light or dark" }),
    );
    const header = createElement(
      "header",
      {},
      createElement("div", { class: "titles" }, createElement("h1", {}, tree.data.title), this.subtitle),
      this.controls,
    );
    this.treePanel = createElement(
      "div",
      { class: "picture" },
      createElement("div", { class: "bar" }, this.legend, viewControls),
      this.canvas.element,
      this.details,
    );
    this.container = createElement("div", { class: "hornbeam" }, header, createElement("main", {}, this.treePanel, this.sidebar));
    host.replaceChildren(this.container);
  }

  toggleTheme() {
    const { style } = this.container;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  }

  /** @param {Record<string, HTMLElement>} panels Keyed by tab name. The first is shown initially. */
  setTabs(panels) {
    const entries = Object.entries(panels);
    const buttons = entries.map(([name], index) => createButton(name, () => openTab(index)));
    /** @param {number} selectedIndex */
    const openTab = (selectedIndex) => {
      entries.forEach(([, panel], index) => {
        panel.hidden = index !== selectedIndex;
        buttons[index].setAttribute("aria-pressed", String(index === selectedIndex));
      });
      this.container.dataset.tab = entries[selectedIndex][0];
      this.segments.showNode(this.canvas.selected);
    };
    this.tabs.replaceChildren(...buttons);
    this.sidebar.append(...Object.values(panels));
    openTab(0);
  }

  /**
   * Render `tree` after a change, and select the node `selected`.
   * @param {import("./tree.js").Tree} tree
   * @param {TreeNode} selected
   */
  refresh(tree, selected) {
    this.tree = this.canvas.tree = this.segments.tree = tree;
    const leafCount = tree.leaves.length;
    const depth = tree.activeNodes[tree.activeNodes.length - 1].depth;
    this.subtitle.textContent = `${tree.data.heading}: ${leafCount.toLocaleString("en-US")} ${leafCount > 1 ? "leaves" : "leaf"}, depth ${depth}`;
    this.legend.replaceChildren(...createLegend(tree.data));
    this.canvas.highlighted = new Map();
    this.canvas.reset();
    this.segments.draw();
    this.selectNode(selected);
  }

  /** @param {TreeNode} node */
  selectNode(node) {
    this.canvas.showNode(node);
    this.segments.showNode(node);
    const summaries = node.validation ? [`Training: ${node.summary}`, `Validation: ${node.validation.summary}`] : [node.summary];
    if (node.classShares) summaries.push(node.classShares);
    if (node.isSplit && node.evidence) summaries.push(node.evidence);
    this.details.replaceChildren(
      ...(node.curve ? [createCurve(node.curve, node.colour)] : []),
      createElement("h2", {}, createSwatch(node.colour), `${node.isSplit ? "Node" : "Leaf"} ${node.number}`),
      ...summaries.map((text) => createElement("p", { class: "summary" }, text)),
      createElement("ul", {}, ...this.tree.getRuleNodes(node).map(createRuleItem)),
    );
    this.details.scrollTop = 0;
    this.onSelectionChange(node);
  }
}
