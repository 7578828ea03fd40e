"""Which rows the workbench's figures are from, and whether the validation rows helped to choose the splits."""

from typing import NamedTuple

from hornbeam.editing.editor import Editor
from hornbeam.editing.refit import is_fitted_on
from hornbeam.evaluation.overlap import count_shared_rows
from hornbeam.learners.configuration import get_model_settings
from hornbeam.learners.params import uses_validation_set
from hornbeam.model.model import Model
from hornbeam.utils.formatting import format_count


class FileNames(NamedTuple):
    """Each is None where no file was read."""

    training: str | None = None
    validation: str | None = None
    model: str | None = None


def _may_have_seen_other_rows(model: Model) -> bool:
    """Return whether rows besides those in its counts may have shaped `model`: by an edit, a refit, or `X_val`."""
    return bool(model.edits) or model.is_resized or uses_validation_set(get_model_settings(model))


def describe_validation_bias(editor: Editor, model_name: str = "the given model") -> str:
    """Return a sentence on why the validation figures are or may be too good, or an empty text if they are not."""
    model, training, validation = editor.given_model, editor.known["training"], editor.validation
    if validation is None:
        return ""
    is_held_out = training.n_rows < editor.all_rows.n_rows
    if not is_held_out and (shared_count := count_shared_rows(training, validation)):
        return f"{shared_count:,} of them are also training rows, so their figures are too good."
    if model is None or (is_fitted_on(model, training) and not _may_have_seen_other_rows(model)):
        return ""
    if is_fitted_on(model, editor.all_rows if is_held_out else validation):
        return f"They helped to choose the splits of {model_name}, so their figures are too good."
    return f"If any of them helped to choose the splits of {model_name}, their figures are too good."


def describe_rows(editor: Editor, names: FileNames) -> str:
    model, training, validation = editor.given_model, editor.known["training"], editor.validation
    training_rows = format_count(training.n_rows, "training row") + f" of {names.training}" * bool(names.training)
    model_name, sentences = names.model or "the given model", [f"The tree's figures come from the {training_rows}."]
    if model is not None and is_fitted_on(model, training):
        sentences.append(f"They are the rows of {model_name}.")
    elif model is not None:
        row_count = format_count(model.tree.nodes[0].count, "row")
        sentences.append(f"The first splits are those of {model_name}, whose own figures were from {row_count}.")
    if validation is None:
        return " ".join([*sentences, "No rows are held out."])
    validation_rows = format_count(validation.n_rows, "validation row")
    validation_rows += f" of {names.validation}" * bool(names.validation)
    if bias := describe_validation_bias(editor, model_name):
        return " ".join([*sentences, f"There are {validation_rows}.", bias])
    return " ".join([*sentences, f"The {validation_rows} only check it."])
