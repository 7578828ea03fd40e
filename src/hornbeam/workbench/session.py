"""Handle front-end requests, for both the server and the widget."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from hornbeam.data.schema import Source
from hornbeam.editing.editor import Editor
from hornbeam.editing.subtrees import count_lost_splits
from hornbeam.learners.params import uses_validation_set
from hornbeam.model.model import Model
from hornbeam.utils.formatting import format_count
from hornbeam.workbench import view_data
from hornbeam.workbench.autosave import Autosave
from hornbeam.workbench.downloads import build_download
from hornbeam.workbench.provenance import FileNames, describe_rows
from hornbeam.workbench.split_queries import Message, SplitQueries, describe_replaced_splits

_NO_FILES = FileNames()


class Session:
    """An editing session. The model is saved to any `output` after each edit; `setup_script` creates `editor`."""

    def __init__(
        self,
        editor: Editor,
        setup_script: str = "",
        output: Path | None = None,
        source: Source | None = None,
        file_names: FileNames = _NO_FILES,
    ) -> None:
        self.editor = editor
        self.setup_script = setup_script
        self.source = source
        self.version = 0
        self._file_names = file_names
        self._rows_note = describe_rows(editor, file_names)
        self._autosave = None if output is None else Autosave(output)
        self._displayed_model = editor.current
        self._get_view = lru_cache(maxsize=2)(self._build_view)  # a preview's view is reused when it is applied
        self._queries = SplitQueries(editor, self._get_view)

    @property
    def python(self) -> str:
        edits = [f"editor.{edit!r}" for edit in self.editor.history]
        return "\n".join([*filter(None, [self.setup_script]), *edits, "model = editor.model"])

    @property
    def model(self) -> Model:
        return self.editor.current if self.source is None else replace(self.editor.current, source=self.source)

    def _build_view(self, model: Model) -> tuple[Message, list[str]]:
        editor = self.editor
        tree = view_data.serialize_validated_tree(model, editor.validation)
        return tree, view_data.format_score_lines(model, editor.known, editor.threads)

    def _describe_saving(self) -> str:
        if self._autosave is not None:
            return self._autosave.describe_state()
        return "Without --output, nothing is saved until you click Save." if self._file_names.training else ""

    def _sync_version(self) -> None:
        """Increment `version` if the editor's model has changed, which a notebook cell can also cause."""
        self.version += self._displayed_model is not self.editor.current
        self._displayed_model = self.editor.current

    def get_state(self) -> Message:
        self._sync_version()
        tree, scores = self._get_view(self.editor.current)
        return {
            "version": self.version,
            "tree": tree,
            "scores": scores,
            "rowsNote": self._rows_note,
            "savedNote": self._describe_saving(),
            "hasSaveFailed": self._autosave is not None and bool(self._autosave.error),
            "canSave": self._autosave is not None,
            "canUndo": bool(self.editor.history),
            "canRedo": self.editor.can_redo,
            "python": self.python,
        }

    def handle_request(self, request: Message) -> Message:
        self._sync_version()
        action = request.get("action")
        if action == "state":
            return {"state": self.get_state()}
        if request.get("version") != self.version:  # the request's node index may be stale
            return {"error": "The tree was changed elsewhere. This is how it now stands.", "state": self.get_state()}
        handlers = {
            "candidates": self._queries.list_candidates,
            "profile": self._queries.build_profile,
            "preview": self._queries.build_preview,
            "file": self._build_file,
        }
        try:
            return handlers.get(str(action), self._edit_and_save)(request)
        except ValueError as error:
            return {"error": str(error)[:1].upper() + str(error)[1:] + "."}

    def _apply_edit(self, request: Message) -> None:
        match request:
            case {"action": "split", "node": node, "text": text}:
                self.editor.split(node, text)
            case {"action": "grow", "node": node}:
                self.editor.grow(node, request.get("depth"))
            case {"action": "regrow", "node": node}:
                self.editor.regrow(node)
            case {"action": "prune", "node": node}:
                self.editor.prune(node)
            case {"action": "undo"}:
                self.editor.undo()
            case {"action": "redo"}:
                self.editor.redo()
            case _ if request.get("action") != "save":
                raise ValueError(
                    f"unknown action or missing arguments in the request: action={request.get('action')!r}"
                )

    def _describe_edit(self, request: Message, before: Model, could_redo: bool) -> str:
        """Return a notice if the edit in `request` changed nothing, or removed earlier work."""
        action, after = request["action"], self.editor.current
        if action in ("undo", "redo", "save"):
            return ""
        if after is before:
            reason = "allowed split" if request.get("depth") else "further split that pruning would keep"
            return f"Nothing changed, because the algorithm finds no {reason} here."
        node, sentences = request["node"], []
        if action == "grow" and (lost_count := count_lost_splits(before.tree, after.tree)):
            sentences.append(f"Replaced {format_count(lost_count, 'earlier split')}. Undo restores the tree.")
        elif action != "grow" and not before.tree.is_leaf[node]:
            sentences.append(f"Removed {describe_replaced_splits(before, node)}. Undo restores the tree.")
        if action in ("grow", "regrow") and not request.get("depth") and uses_validation_set(self.editor.settings):
            sentences.append("The new splits are not pruned, because the editor holds out no rows for that.")
        return " ".join(sentences + ["The edits that were undone can no longer be redone."] * could_redo)

    def _edit_and_save(self, request: Message) -> Message:
        before, could_redo = self.editor.current, self.editor.can_redo
        self._apply_edit(request)
        if self._autosave is not None:
            self._autosave.save_model(self.model)
        return {"state": self.get_state(), "notice": self._describe_edit(request, before, could_redo)}

    def _build_file(self, request: Message) -> Message:
        name, content = build_download(request["kind"], self.model, self.editor)
        return {"file": {"name": name, "content": content}}
