// The sortable list of the leaves.

import { formatCount, createButton, scrollToItem, createSwatch, createElement } from "./dom.js";

const SEGMENTS_PER_PAGE = 200;

/** @typedef {{name: string, key: (node: TreeNode) => number, cell: (node: TreeNode) => (Node | string)[]}} Field */

export class SegmentTable {
  /**
   * @param {import("./tree.js").Tree} tree
   * @param {(node: TreeNode) => void} onSelect
   */
  constructor(tree, onSelect) {
    this.tree = tree;
    this.onSelect = onSelect;
    this.selected = tree.root;
    this.sortIndex = tree.data.ramp ? 0 : 1;
    this.sortDirection = -1;
    this.limit = SEGMENTS_PER_PAGE;
    this.element = createElement("div", { class: "segments scrolls" });
  }

  get fields() {
    /** @type {Field[]} */
    const fields = [
      {
        name: this.tree.data.measure,
        key: (node) => node.order,
        cell: (node) => [createSwatch(node.colour), createElement("b", { class: this.tree.data.ramp ? "" : "name" }, node.outcome)],
      },
      { name: "Rows", key: (node) => node.rows, cell: (node) => [formatCount(node.rows)] },
    ];
    if (this.tree.root.validation) {
      const key = (/** @type {TreeNode} */ node) => node.validation?.order ?? -Infinity;
      fields.push({ name: "Valid.", key, cell: (node) => [node.validation?.outcome ?? ""] });
    }
    return fields;
  }

  /** @param {number} index */
  sortBy(index) {
    this.sortDirection = index === this.sortIndex ? -this.sortDirection : -1;
    this.sortIndex = index;
    this.draw();
    this.element.scrollTop = 0;
    this.element.querySelectorAll("th")[index].querySelector("button")?.focus();
  }

  /** @param {TreeNode} leaf */
  createRow(leaf) {
    const conditions = this.tree.getRuleNodes(leaf).map((node) => node.rule);
    const rule = createButton(conditions.join("; ") || "all rows", () => {}, { class: "plain" });
    const cells = this.fields.map((field) => createElement("td", { class: "number" }, ...field.cell(leaf)));
    const row = createElement(
      "tr",
      { "data-id": leaf.id, "aria-current": String(leaf === this.selected) },
      ...cells,
      createElement("td", {}, rule),
    );
    row.addEventListener("click", () => this.onSelect(leaf));
    return row;
  }

  draw() {
    const { key } = this.fields[this.sortIndex];
    const leaves = this.tree.leaves.sort((a, b) => this.sortDirection * (key(a) - key(b)) || b.rows - a.rows);
    const visibleLeaves = leaves.filter((leaf, index) => index < this.limit || leaf === this.selected);
    const headers = this.fields.map(({ name }, index) => {
      const order = index !== this.sortIndex ? "none" : this.sortDirection < 0 ? "descending" : "ascending";
      return createElement(
        "th",
        { class: "number", "aria-sort": order },
        createButton(name, () => this.sortBy(index), { class: "plain" }),
      );
    });
    const head = createElement("thead", {}, createElement("tr", {}, ...headers, createElement("th", {}, "Segment")));
    this.element.replaceChildren(
      createElement("table", {}, head, createElement("tbody", {}, ...visibleLeaves.map((leaf) => this.createRow(leaf)))),
    );
    if (visibleLeaves.length < leaves.length) {
      const showMore = () => {
        const firstNewLeaf = leaves[this.limit];
        this.limit += SEGMENTS_PER_PAGE;
        this.draw();
        /** @type {HTMLElement | null} */ (this.element.querySelector(`tr[data-id="${firstNewLeaf.id}"] button`))?.focus();
      };
      this.element.append(createButton(`Show more of the ${formatCount(leaves.length)} segments`, showMore));
    }
  }

  /** @param {TreeNode} node */
  showNode(node) {
    this.selected = node;
    const findRow = () => this.element.querySelector(`tr[data-id="${node.id}"]`);
    if (!node.isSplit && !findRow()) this.draw();
    this.element.querySelector('[aria-current="true"]')?.setAttribute("aria-current", "false");
    const row = findRow();
    row?.setAttribute("aria-current", "true");
    if (row) scrollToItem(this.element, row);
  }
}
