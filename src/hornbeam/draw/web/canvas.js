// The tree view: node cards laid out from left to right, with panning, zooming and collapsing.

import { createSvgElement, createElement, formatCount, formatShare } from "./dom.js";

const CARD_WIDTH = 186;
const CARD_HEIGHT = 56;
const COLUMN_PITCH = 214;
const ROW_PITCH = 62;
const MARGIN = 12;
const MIN_CARD_ZOOM = 0.92; // below this zoom, fixed-size labels replace the cards
const MAX_CHIP_WIDTH = 250; // of a usual label
const MAX_WORD_WRAPPED_LENGTH = 34; // a longer label needs the whole of both lines
const MAX_NODES_TO_ENLARGE_FOR = 41; // the view grows to hold their outline
const CHIP_HEIGHT = 18;

export class Canvas {
  /**
   * @param {import("./tree.js").Tree} tree
   * @param {(node: TreeNode) => void} onSelect
   */
  constructor(tree, onSelect) {
    this.tree = tree;
    this.onSelect = onSelect;
    this.selected = tree.root;
    /** @type {Set<TreeNode>} */
    this.expanded = new Set();
    /** @type {Map<TreeNode, Visit>} The nodes that the entered row reaches. */
    this.highlighted = new Map();
    /** Whether each node has a row of its own, so that all the labels of a zoomed-out tree fit. */
    this.isOutline = false;
    /** @type {Map<TreeNode, number>} The row index of each node in the layout. */
    this.rowIndices = new Map();
    this.depth = 0;
    this.width = 0;
    this.camera = { x: MARGIN, y: MARGIN, zoom: 1 };
    this.branches = createSvgElement("svg", { "aria-hidden": "true" });
    this.cards = createElement("div", { "aria-hidden": "true" });
    const help = "The tree. Arrow keys move, Enter folds, plus and minus zoom, and 0 resets.";
    const attributes = { class: "canvas", tabindex: 0, role: "application", "aria-label": help };
    this.element = createElement("div", attributes, this.branches, this.cards);
    this.addKeyListeners();
    this.addPointerListeners();
    let hadSize = false;
    new ResizeObserver(() => {
      this.width = this.element.clientWidth;
      if (hadSize) this.scrollIntoView(this.selected);
      else this.reset();
      hadSize = this.element.clientWidth > 0;
    }).observe(this.element);
  }

  /** @param {TreeNode} node */
  isExpanded(node) {
    return node.isSplit && this.expanded.has(node);
  }

  computeLayout() {
    const preorder = this.tree.listPreorder((node) => this.isExpanded(node));
    this.depth = preorder.reduce((max, node) => Math.max(max, node.depth), 0);
    let nextRow = 0;
    const isCentred = (/** @type {TreeNode} */ node) => this.isExpanded(node) && !this.isOutline;
    this.rowIndices = new Map(preorder.map((node) => [node, isCentred(node) ? 0 : nextRow++]));
    for (const node of preorder.reverse().filter(isCentred)) {
      const outerChildren = [node.children[0], node.children[node.children.length - 1]];
      this.rowIndices.set(node, (this.getRowIndex(outerChildren[0]) + this.getRowIndex(outerChildren[1])) / 2);
    }
  }

  /** @param {TreeNode} node */
  getRowIndex(node) {
    return this.rowIndices.get(node) ?? 0;
  }

  /** The distance between adjacent levels, in pixels. The levels span the full width even when zoomed out. */
  get columnPitch() {
    const fittedPitch = (this.width - MAX_CHIP_WIDTH - 2 * MARGIN) / Math.max(this.depth, 1);
    if (this.isOutline && this.camera.zoom < MIN_CARD_ZOOM) return Math.max(Math.min(fittedPitch, 36), 10);
    return Math.max(COLUMN_PITCH * this.camera.zoom, Math.min(fittedPitch, COLUMN_PITCH * MIN_CARD_ZOOM));
  }

  /** @param {TreeNode} node */
  getPosition(node) {
    const { x, y, zoom } = this.camera;
    return { x: x + node.depth * this.columnPitch, y: y + this.getRowIndex(node) * ROW_PITCH * zoom };
  }

  /** Expand nodes in descending order of `worth`, as long as the cards fit the viewport at `MIN_CARD_ZOOM`. */
  reset() {
    this.element.style.minHeight = "";
    const maxRows = Math.floor((this.element.clientHeight - 2 * MARGIN + 6) / (ROW_PITCH * MIN_CARD_ZOOM));
    const maxDepth = ((this.element.clientWidth - 2 * MARGIN) / MIN_CARD_ZOOM - CARD_WIDTH) / COLUMN_PITCH;
    this.expanded = new Set();
    this.isOutline = false;
    let rowCount = 1;
    for (const pending = [this.tree.root]; pending.length;) {
      const node = /** @type {TreeNode} */ (pending.sort((a, b) => a.worth - b.worth).pop());
      const fits = rowCount + node.children.length - 1 <= maxRows && node.depth + 1 <= maxDepth;
      if (!node.isSplit || !(fits || node === this.tree.root)) continue;
      this.expanded.add(node);
      rowCount += node.children.length - 1;
      for (const child of node.children) pending.push(child);
    }
    this.computeLayout();
    this.fitToView([...this.rowIndices.keys()], MIN_CARD_ZOOM);
  }

  showAll() {
    this.expanded = new Set(this.tree.nodes);
    const outlineHeight = this.tree.activeNodes.length * CHIP_HEIGHT + 2 * MARGIN;
    if (this.tree.activeNodes.length <= MAX_NODES_TO_ENLARGE_FOR) this.element.style.minHeight = `${outlineHeight}px`;
    this.fitNodes(this.tree.activeNodes, outlineHeight <= this.element.clientHeight);
  }

  /**
   * Fit `nodes` to the view. If their cards do not fit, use an outline where `allowsOutline`.
   * @param {TreeNode[]} nodes
   * @param {boolean} allowsOutline
   */
  fitNodes(nodes, allowsOutline) {
    this.isOutline = false;
    this.computeLayout();
    this.fitToView(nodes, 0);
    if (this.camera.zoom >= MIN_CARD_ZOOM || !allowsOutline) return;
    this.isOutline = true;
    this.computeLayout();
    const rowHeight = (this.element.clientHeight - 2 * MARGIN) / this.rowIndices.size;
    this.camera = { x: MARGIN, y: MARGIN, zoom: Math.min(Math.max(rowHeight, CHIP_HEIGHT), 1.6 * CHIP_HEIGHT) / ROW_PITCH };
    this.draw();
  }

  /**
   * @param {TreeNode[]} nodes
   * @param {number} minZoom
   */
  fitToView(nodes, minZoom) {
    const { clientWidth, clientHeight } = this.element;
    const top = nodes.reduce((min, node) => Math.min(min, this.getRowIndex(node)), Infinity) * ROW_PITCH;
    const height = nodes.reduce((max, node) => Math.max(max, this.getRowIndex(node)), 0) * ROW_PITCH + CARD_HEIGHT - top;
    const width = nodes.reduce((max, node) => Math.max(max, node.depth), 0) * COLUMN_PITCH + CARD_WIDTH;
    const fitZoom = Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height, 1.15);
    const zoom = Math.max(fitZoom, minZoom, 1e-5);
    const freeWidth = clientWidth - width * zoom;
    // If the cards overflow, keep the deepest level visible: it is more informative than the root.
    const x = freeWidth < 2 * MARGIN ? freeWidth - MARGIN : zoom < MIN_CARD_ZOOM ? MARGIN : freeWidth / 2;
    this.camera = { x, y: (clientHeight - height * zoom) / 2 - top * zoom, zoom };
    this.draw();
  }

  /** @param {TreeNode} node */
  scrollIntoView(node) {
    const { clientWidth, clientHeight } = this.element;
    const { x, y } = this.getPosition(node);
    const { zoom } = this.camera;
    const maxX = clientWidth - CARD_WIDTH * zoom - MARGIN;
    const maxY = clientHeight - CARD_HEIGHT * zoom - MARGIN;
    this.camera.x += Math.max(Math.min(x, maxX), MARGIN) - x;
    this.camera.y += Math.max(Math.min(y, maxY), MARGIN) - y;
    this.draw();
  }

  /**
   * Select `node` and expand its ancestors.
   * @param {TreeNode} node
   */
  showNode(node) {
    this.selected = node;
    if (!this.rowIndices.has(node)) {
      for (const ancestor of this.tree.getPath(node).slice(0, -1)) this.expanded.add(ancestor);
      this.computeLayout();
    }
    if (!this.highlighted.has(node) && !this.isOutline) this.camera.zoom = Math.max(this.camera.zoom, MIN_CARD_ZOOM);
    this.scrollIntoView(node);
  }

  /** @param {Map<TreeNode, Visit>} visits An empty map clears the highlight. */
  highlightVisits(visits) {
    if (!visits.size && !this.highlighted.size) return;
    this.highlighted = visits;
    if (!visits.size) return this.reset();
    this.expanded = new Set(visits.keys());
    this.fitNodes([...visits.keys()], true);
  }

  /** @param {TreeNode} node */
  toggleNode(node) {
    const previousY = this.getPosition(node).y;
    if (!this.expanded.delete(node)) this.expanded.add(node);
    this.computeLayout();
    this.camera.y += previousY - this.getPosition(node).y;
    this.scrollIntoView(this.isExpanded(node) ? node.children[0] : node);
  }

  /**
   * @param {number} factor
   * @param {number} x With `y`, the fixed point of the zoom.
   * @param {number} y
   */
  zoomBy(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const zoom = Math.min(Math.max(this.camera.zoom * factor, 1e-5), 2.5);
    const zoomRatio = zoom / this.camera.zoom;
    const level = (x - this.camera.x) / this.columnPitch;
    this.camera = { ...this.camera, y: y - (y - this.camera.y) * zoomRatio, zoom };
    this.camera.x = x - level * this.columnPitch;
    this.draw();
  }

  draw() {
    const { clientWidth, clientHeight } = this.element;
    const { zoom } = this.camera;
    const visibleNodes = [];
    /** @type {Map<string, string>} One SVG path for all branches with the same class and stroke width. */
    const strokes = new Map();
    for (const node of this.rowIndices.keys()) {
      const { x, y } = this.getPosition(node);
      if (x < clientWidth && x + CARD_WIDTH * zoom > 0 && y < clientHeight && y + CARD_HEIGHT * zoom > 0) visibleNodes.push(node);
      if (node.parent < 0) continue;
      const parentPosition = this.getPosition(this.tree.nodes[node.parent]);
      if (Math.min(parentPosition.y, y) > clientHeight || Math.max(parentPosition.y, y) < -CARD_HEIGHT * zoom) continue;
      const startX = parentPosition.x + (zoom < MIN_CARD_ZOOM ? 0 : CARD_WIDTH * zoom);
      const [middleX, halfHeight] = [(startX + x) / 2, (CARD_HEIGHT * zoom) / 2];
      const width = this.isOutline ? 1.5 : Math.round(1.5 + (12 * Math.min(zoom + 0.3, 1) * node.weight) / this.tree.root.weight);
      const styleKey = `${this.highlighted.has(node) ? "lit" : "branch"} ${width}`;
      const [startY, endY] = [parentPosition.y + halfHeight, y + halfHeight];
      const curve = this.isOutline
        ? `M${parentPosition.x + 8} ${startY}V${endY}H${x}`
        : `M${startX} ${startY}C${middleX} ${startY} ${middleX} ${endY} ${x} ${endY}`;
      strokes.set(styleKey, (strokes.get(styleKey) ?? "") + curve);
    }
    const paths = [...strokes].map(([styleKey, d]) =>
      createSvgElement("path", { d, class: styleKey.split(" ")[0], "stroke-width": styleKey.split(" ")[1] }),
    );
    this.branches.replaceChildren(...paths);
    this.cards.replaceChildren(
      ...(zoom < MIN_CARD_ZOOM ? this.createChips(visibleNodes) : visibleNodes.map((node) => this.createCard(node))),
    );
  }

  /** @param {TreeNode} node */
  getStateClasses(node) {
    return `${node.isSplit ? "" : " leaf"}${node === this.selected ? " selected" : ""}${this.highlighted.has(node) ? " lit" : ""}`;
  }

  /** @param {TreeNode} node */
  createCard(node) {
    const { x, y } = this.getPosition(node);
    const style = `--colour:${node.colour};transform:translate(${x}px,${y}px) scale(${this.camera.zoom})`;
    const { share = 1 } = this.highlighted.get(node) ?? {};
    const shareText = this.tree.data.ramp ? `${node.share} of ${node.population}` : `${formatCount(node.rows)} row${node.rows === 1 ? "" : "s"}`;
    const trainingText = (!node.isSplit && node.predictionNote) || shareText;
    const secondaryText = share < 1 ? `${formatShare(share)} of the row` : node.validation ? `valid. ${node.validation.outcome}` : trainingText;
    const metrics = createElement(
      "div",
      { class: this.tree.data.ramp ? "figures" : "figures named" },
      createElement("b", { title: node.outcome }, node.outcome),
      createElement("span", {}, secondaryText),
    );
    const attributes = {
      class: `card${this.getStateClasses(node)}`,
      style,
      "data-id": node.id,
      "data-number": node.number,
      title: node.branch,
    };
    const card = createElement("div", attributes, createElement("div", { class: node.label.length > MAX_WORD_WRAPPED_LENGTH ? "label long" : "label" }, node.label), metrics);
    if (node.isSplit) card.append(createElement("span", { class: "toggle" }, this.isExpanded(node) ? "−" : "+"));
    return card;
  }

  /**
   * Create the zoomed-out labels for `nodes` in descending order of priority, skipping any that would overlap.
   * @param {TreeNode[]} nodes
   */
  createChips(nodes) {
    /** @param {TreeNode} node */
    const getPriority = (node) => {
      const tier = 2 * Number(this.highlighted.has(node)) + Number(!this.isExpanded(node));
      return tier + node.weight / (2 * this.tree.root.weight);
    };
    /** @type {{x: number, y: number, width: number}[]} */
    const occupiedBoxes = [];
    const chips = [];
    for (const node of nodes
      .sort((a, b) => (getPriority(a) === getPriority(b) ? b.depth - a.depth : getPriority(b) - getPriority(a)))
      .slice(0, 1500)) {
      const { share = 1 } = this.highlighted.get(node) ?? {};
      const label = share < 1 ? `${node.label} (${formatShare(share)} of the row)` : node.label;
      const width = Math.min(7 * (label.length + node.outcome.length) + 24, this.element.clientWidth);
      const position = this.getPosition(node);
      const x = Math.max(Math.min(position.x, this.element.clientWidth - width), 0);
      const y = position.y + (CARD_HEIGHT * this.camera.zoom - CHIP_HEIGHT) / 2;
      if (occupiedBoxes.some((other) => Math.abs(other.y - y) < CHIP_HEIGHT - 1 && x < other.x + other.width && other.x < x + width)) continue;
      occupiedBoxes.push({ x, y, width });
      const style = `--colour:${node.colour};transform:translate(${x}px,${y}px)`;
      const attributes = { class: `chip${this.getStateClasses(node)}`, style, "data-id": node.id, "data-number": node.number };
      chips.push(createElement("div", attributes, `${label}: `, createElement("b", {}, node.outcome)));
    }
    return chips;
  }

  /** @param {string} key */
  findNeighbour(key) {
    const node = this.selected;
    if (key === "ArrowLeft") return this.tree.nodes[node.parent];
    if (key === "ArrowRight") return node.isSplit ? node.children[0] : node;
    const level = [...this.rowIndices.keys()].filter((other) => other.depth === node.depth);
    return level[level.indexOf(node) + (key === "ArrowDown" ? 1 : -1)];
  }

  addKeyListeners() {
    this.element.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key.startsWith("Arrow")) this.onSelect(this.findNeighbour(event.key) ?? this.selected);
      else if (event.key === "Enter" || event.key === " ") this.toggleNode(this.selected);
      else if (event.key === "+" || event.key === "=") this.zoomBy(1.25);
      else if (event.key === "-") this.zoomBy(0.8);
      else if (event.key === "0") this.reset();
      else return;
      event.preventDefault();
      event.stopPropagation();
    });
  }

  addPointerListeners() {
    const { element } = this;
    /** @type {Map<number, {x: number, y: number}>} */
    const pointers = new Map();
    /** @type {Element | null} */
    let pressedElement = null;
    let dragDistance = 0;
    element.addEventListener("pointerdown", (event) => {
      pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
      pressedElement = pointers.size === 1 ? /** @type {Element} */ (event.target) : null;
      dragDistance = 0;
      element.setPointerCapture(event.pointerId);
    });
    element.addEventListener("pointermove", (event) => {
      const previous = pointers.get(event.pointerId);
      if (!previous) return;
      const current = { x: event.clientX, y: event.clientY };
      const other = [...pointers.values()].find((pointer) => pointer !== previous);
      pointers.set(event.pointerId, current);
      dragDistance += Math.hypot(current.x - previous.x, current.y - previous.y);
      if (other) {
        const box = element.getBoundingClientRect();
        const pinchRatio =
          Math.hypot(current.x - other.x, current.y - other.y) / (Math.hypot(previous.x - other.x, previous.y - other.y) || 1);
        this.zoomBy(pinchRatio, other.x - box.left, other.y - box.top);
      } else {
        this.camera.x += current.x - previous.x;
        this.camera.y += current.y - previous.y;
        this.draw();
      }
    });
    element.addEventListener("pointerup", (event) => {
      pointers.delete(event.pointerId);
      const id = dragDistance < 5 ? pressedElement?.closest("[data-id]")?.getAttribute("data-id") : null;
      if (!id) return;
      const node = this.tree.nodes[Number(id)];
      if (pressedElement?.closest(".toggle")) this.toggleNode(node);
      else this.onSelect(node);
    });
    element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      const box = element.getBoundingClientRect();
      this.zoomBy(Math.exp(-event.deltaY / (event.deltaMode ? 12 : 400)), event.clientX - box.left, event.clientY - box.top);
    });
  }
}
