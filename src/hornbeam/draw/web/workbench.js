// The workbench front end. It only renders and sends requests: Python computes every value and applies every edit.

import { createButton, createElement } from "./dom.js";
import { createPreview } from "./preview.js";
import { addPrintout } from "./printout.js";
import { SplitChooser } from "./profile.js";
import { Tree } from "./tree.js";
import { Viewer } from "./viewer.js";

const DOWNLOADS = { model: "The model", picture: "The picture", rules: "The rules", report: "The report" };
const DIALECTS = { postgres: "PostgreSQL", mysql: "MySQL", duckdb: "DuckDB", sqlite: "SQLite" };

export class Workbench {
  /**
   * @param {HTMLElement} host
   * @param {SendRequest} sendRequest
   * @param {WorkbenchState} state
   */
  constructor(host, sendRequest, state) {
    this.sendRequest = sendRequest;
    this.state = state;
    this.nodeId = 0;
    /** Incremented on each selection, so that replies for an earlier selection are discarded. */
    this.selectionId = 0;
    /** While an edit is on its way, the buttons still refer to the tree before it. */
    this.isEditing = false;
    /** @type {Promise<unknown>} */
    this.queue = Promise.resolve();
    this.viewer = new Viewer(host, new Tree(state.tree));
    this.viewer.container.classList.add("bench");
    addPrintout(this.viewer);
    this.viewer.onSelectionChange = (node) => this.loadCandidates(node);

    this.undoButton = createButton("Undo", () => this.applyAction("undo"));
    this.redoButton = createButton("Redo", () => this.applyAction("redo"));
    this.saveButton = createButton("Save", () => (this.state.canSave ? this.applyAction("save") : this.downloadFile("model")));
    this.scores = createElement("div", { class: "scores" });
    this.viewer.controls.append(this.scores, this.undoButton, this.redoButton, this.saveButton);
    this.message = createElement("p", { class: "message", role: "status" });
    this.rowsNote = createElement("p", { class: "muted" });
    this.savedNote = createElement("p", { class: "saved", role: "status" });
    this.viewer.treePanel.append(createElement("div", { class: "status" }, this.message, this.rowsNote, this.savedNote));

    this.growLevelButton = createButton("Grow one level", () => this.editNode("grow", { depth: 1 }));
    const growButton = createButton("Grow the rest", () => this.editNode("grow"), { title: "Grow below any splits made by hand" });
    this.regrowButton = createButton("Regrow", () => this.editNode("regrow"), { title: "Replace all the splits from here down, including those made by hand" });
    this.pruneButton = createButton("Prune", () => this.editNode("prune"));
    this.candidates = createElement("div", { class: "candidates", role: "group", "aria-label": "Each column's best split" });
    this.chooser = createElement("div", { class: "scrolls" });
    this.preview = createElement("div", { class: "preview", "aria-live": "polite" });
    const actions = createElement("div", { class: "actions" }, this.growLevelButton, growButton, this.regrowButton, this.pruneButton);
    this.typedSplit = createElement("input", { type: "text", placeholder: "age <= 30 | 45", spellcheck: "false" });
    this.typedSplit.addEventListener("change", () => this.previewTypedSplit());
    const typed = createElement("label", { class: "line typed" }, createElement("span", {}, "Or type a split"), this.typedSplit);
    this.python = createElement("pre", { tabindex: 0 });
    this.viewer.setTabs({
      Split: createElement("div", { class: "splitting" }, actions, this.candidates, typed, this.chooser, this.preview),
      Segments: this.viewer.segments.element,
      Export: this.createExportPanel(),
    });
    this.renderState(state);
  }

  createExportPanel() {
    const fileButtons = Object.entries(DOWNLOADS).map(([kind, text]) => createButton(text, () => this.downloadFile(kind)));
    const sqlButtons = Object.entries(DIALECTS).map(([kind, text]) => createButton(`SQL for ${text}`, () => this.downloadFile(kind)));
    const copyButton = createButton("Copy the Python", async () => {
      getSelection()?.selectAllChildren(this.python);
      await navigator.clipboard.writeText(this.state.python);
      this.setStatus("Copied the Python.");
    });
    const downloads = createElement("div", { class: "actions" }, ...fileButtons, ...sqlButtons);
    return createElement(
      "div",
      { class: "export scrolls" },
      createElement("h2", {}, "Download"),
      downloads,
      createElement("h2", {}, "Repeat these edits"),
      copyButton,
      this.python,
    );
  }

  /**
   * @param {string} text
   * @param {boolean} isError
   */
  setStatus(text, isError = false) {
    this.message.textContent = text;
    this.message.classList.toggle("error", isError);
  }

  /** @param {KeyboardEvent} event */
  handleShortcut(event) {
    const key = event.key.toLowerCase();
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "text";
    if (!(event.ctrlKey || event.metaKey) || isTyping || !["z", "y"].includes(key)) return;
    event.preventDefault();
    event.stopPropagation();
    this.applyAction(key === "y" || event.shiftKey ? "redo" : "undo");
  }

  /**
   * Queue a request for `action`; requests are sent one at a time.
   * A read-only request passes `selectionId`, and is skipped if the selection has changed since.
   * @param {string} action
   * @param {Record<string, unknown>} parameters
   * @param {number | null} selectionId
   * @returns {Promise<Reply>}
   */
  enqueueRequest(action, parameters = {}, selectionId = null) {
    const { nodeId: node } = this;
    const isStale = () => selectionId !== null && selectionId !== this.selectionId;
    const pendingReply = this.queue.then(async () => {
      if (isStale()) return {};
      /** @type {Reply} */
      const reply = await this.sendRequest({ action, node, version: this.state.version, ...parameters });
      if (reply.state) this.renderState(reply.state);
      return isStale() ? {} : reply;
    });
    this.queue = pendingReply;
    return pendingReply;
  }

  /** @param {WorkbenchState} state */
  renderState(state) {
    this.state = state;
    const tree = new Tree(state.tree);
    const node = tree.nodes[this.nodeId] ?? tree.root;
    this.viewer.refresh(tree, node);
    if (node.isSplit && !this.viewer.canvas.isExpanded(node)) this.viewer.canvas.toggleNode(node);
    this.scores.replaceChildren(...state.scores.map((text) => createElement("div", {}, text)));
    this.undoButton.disabled = !state.canUndo;
    this.redoButton.disabled = !state.canRedo;
    this.python.textContent = state.python;
    this.rowsNote.textContent = state.rowsNote;
    this.savedNote.textContent = state.savedNote;
    this.savedNote.classList.toggle("error", state.hasSaveFailed);
  }

  /**
   * @param {string} action
   * @param {Record<string, unknown>} parameters
   */
  async applyAction(action, parameters = {}) {
    this.setStatus("Working…");
    const { error, notice } = await this.enqueueRequest(action, parameters);
    this.setStatus(error ?? notice ?? "", Boolean(error));
    if (!this.viewer.container.contains(document.activeElement)) this.viewer.canvas.element.focus({ preventScroll: true });
  }

  /**
   * @param {string} action
   * @param {Record<string, unknown>} parameters
   */
  async editNode(action, parameters = {}) {
    if (this.isEditing) return;
    this.isEditing = true;
    await this.applyAction(action, parameters);
    this.isEditing = false;
  }

  /** @param {string} kind */
  async downloadFile(kind) {
    this.setStatus("Working…");
    const { file, error } = await this.enqueueRequest("file", { kind });
    if (!file) return this.setStatus(error ?? "", true);
    const link = createElement("a", { href: URL.createObjectURL(new Blob([file.content])), download: file.name });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    this.setStatus(`Downloaded ${file.name}.`);
  }

  /** @param {TreeNode} node */
  async loadCandidates(node) {
    this.nodeId = node.id;
    this.pruneButton.disabled = this.regrowButton.disabled = !node.isSplit;
    this.growLevelButton.disabled = node.isSplit;
    this.typedSplit.value = "";
    for (const panel of [this.candidates, this.chooser, this.preview]) panel.replaceChildren();
    const { candidates, canGrowLevel, error } = await this.enqueueRequest("candidates", {}, ++this.selectionId);
    if (error) this.chooser.append(createElement("p", { class: "error" }, error));
    if (canGrowLevel) this.growLevelButton.disabled = false;
    for (const candidate of candidates ?? []) {
      const entry = createButton("", () => this.selectColumn(candidate, entry), { class: "plain", "aria-pressed": "false" });
      const bar = createElement(
        "span",
        { class: "strength", style: `--strength:${100 * candidate.strength}%` },
        candidate.note,
      );
      entry.append(createElement("span", { title: candidate.split }, candidate.split), bar);
      this.candidates.append(entry);
    }
    this.candidates.querySelector("button")?.click();
  }

  /**
   * @param {Candidate} candidate
   * @param {HTMLElement} entry
   */
  async selectColumn({ feature, isInPlace }, entry) {
    for (const sibling of this.candidates.children) sibling.setAttribute("aria-pressed", String(sibling === entry));
    this.preview.replaceChildren();
    const { profile, error } = await this.enqueueRequest("profile", { feature, isInPlace }, ++this.selectionId);
    if (error) this.chooser.replaceChildren(createElement("p", { class: "error" }, error));
    if (!profile) return;
    const chooser = new SplitChooser(profile, () => this.showPreview({ feature, ...chooser.choice }, chooser));
    this.chooser.replaceChildren(chooser.element);
    await this.showPreview({ feature, ...chooser.choice }, chooser);
  }

  async previewTypedSplit() {
    const text = this.typedSplit.value.trim();
    if (!text) return;
    for (const entry of this.candidates.children) entry.setAttribute("aria-pressed", "false");
    this.chooser.replaceChildren();
    await this.showPreview({ text }, null);
  }

  /**
   * @param {Record<string, unknown>} choice
   * @param {SplitChooser | null} chooser
   */
  async showPreview(choice, chooser) {
    this.preview.querySelector("button")?.setAttribute("disabled", "");
    const { preview, error } = await this.enqueueRequest("preview", choice, ++this.selectionId);
    if (error) this.preview.replaceChildren(createElement("p", { class: "error" }, error));
    if (!preview) return;
    chooser?.markCut(preview.bin);
    this.preview.replaceChildren(...createPreview(preview, () => this.editNode("split", { text: preview.text })));
  }
}
