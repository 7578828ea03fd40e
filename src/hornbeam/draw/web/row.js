// The form that predicts a row entered by the user.

import { createElement, formatShare } from "./dom.js";
import { RowFields } from "./fields.js";
import { formatPrediction } from "./tree.js";

const MAX_LISTED_STEPS = 5000;

export class RowForm {
  /**
   * @param {PageData} data
   * @param {import("./viewer.js").Viewer} viewer
   */
  constructor(data, viewer) {
    this.data = data;
    this.viewer = viewer;
    this.fields = new RowFields(data, data.missingNote, () => this.updatePrediction());
    this.prediction = createElement("p", { class: "verdict", "aria-live": "polite" });
    this.path = createElement("ol", { class: "path", tabindex: 0, "aria-label": "The row's path" });
    this.element = createElement("div", { class: "trial" }, this.prediction, this.path, this.fields.element);
  }

  /** Show only the fields of columns that the tree uses at its current size, and update the prediction. */
  refresh() {
    const splits = this.viewer.tree.activeNodes.filter((node) => node.isSplit);
    this.fields.showOnly(new Set(splits.flatMap((node) => node.tests ?? []).map((test) => test.column)));
    this.updatePrediction();
  }

  updatePrediction() {
    const { cells, error, isBlank, prefix } = this.fields.readRow();
    const { tree, canvas } = this.viewer;
    this.path.replaceChildren();
    if (error) {
      this.prediction.textContent = error;
      return canvas.highlightVisits(new Map());
    }
    const visits = tree.route(cells);
    this.prediction.textContent = prefix + formatPrediction(tree, visits, this.data.decision);
    const nodes = tree.listPreorder((node) => visits.has(node)).filter((node) => visits.has(node));
    const isDivided = nodes.some((node) => visits.get(node)?.share !== 1);
    this.path.classList.toggle("divided", isDivided);
    for (const node of nodes.slice(1, MAX_LISTED_STEPS)) this.path.append(this.createStep(node, visits, cells, isDivided));
    canvas.highlightVisits(isBlank ? new Map() : visits);
    // A divided row has no one leaf, so the selection is the last node that the whole of it reaches.
    if (!isBlank) this.viewer.selectNode(nodes.findLast((node) => visits.get(node)?.share === 1) ?? tree.root);
  }

  /**
   * Return why the row reached `node`, unless its own value met the condition.
   * @param {TreeNode} node
   * @param {SplitTest | null} test
   * @param {Record<number, number>} cells
   */
  describeFallback(node, test, cells) {
    const parent = this.viewer.tree.nodes[node.parent];
    if (test === parent.tests?.[0]) return "";
    const cause = `${this.data.columns[node.column].name} is ${Number.isNaN(cells[node.column]) ? "missing" : "a level that this split never saw"}`;
    return test ? `${cause}, so ${this.data.columns[test.column].name} decided` : cause;
  }

  /**
   * @param {TreeNode} node
   * @param {Map<TreeNode, Visit>} visits
   * @param {Record<number, number>} cells
   * @param {boolean} isDivided
   */
  createStep(node, visits, cells, isDivided) {
    const { share, test } = /** @type {Visit} */ (visits.get(node));
    const remarks = [this.describeFallback(node, test, cells), isDivided ? `${formatShare(share)} of the row` : ""].filter(Boolean);
    const attributes = { "data-number": node.number, style: `--depth:${Math.min(node.depth - 1, 12)}` };
    const step = createElement("li", attributes, node.label);
    if (isDivided && !node.isSplit) step.append(": ", createElement("b", {}, node.outcome));
    if (remarks.length) step.append(createElement("span", { class: "muted" }, ` (${remarks.join("; ")})`));
    return step;
  }
}
