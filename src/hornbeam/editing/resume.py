"""Resuming an editor from the model file that it saved."""

import ast
from collections.abc import Callable
from dataclasses import replace

from hornbeam.editing.editor import Editor
from hornbeam.model.model import Model
from hornbeam.model.model_file import serialize_model


def _serialize_for_comparison(model: Model) -> bytes:
    """Serialize the splits and counts of `model`, and its settings. The rest follows from them."""
    settings = {**model.settings, "n_jobs": None}
    return serialize_model(replace(model, source=None, settings=settings, edits=(), shrinkage=0.0, calibration=None))


def replay_edits(editor: Editor, saved: Model) -> bool:
    """Repeat in `editor` the edits that `saved` records, and return whether that gives the same model."""
    actions: dict[str, Callable[..., Editor]] = {
        name: getattr(editor, name) for name in ("split", "grow", "regrow", "prune")
    }
    for text in saved.edits[len(editor.current.edits) :]:
        action, _, arguments = text.removesuffix(")").partition("(")
        try:
            actions[action](*ast.literal_eval(f"({arguments},)"))
        except KeyError, SyntaxError, TypeError, ValueError, RecursionError:
            return False
    return _serialize_for_comparison(editor.current) == _serialize_for_comparison(saved)
