"""Start a workbench session from files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hornbeam.data.schema import Source
from hornbeam.editing.editor import Editor
from hornbeam.editing.new_levels import add_new_levels
from hornbeam.editing.refit import is_fitted_on
from hornbeam.editing.resume import replay_edits
from hornbeam.io.options import ReadOptions
from hornbeam.learners.configuration import check_settings, get_model_settings
from hornbeam.learners.inputs import FitInputs
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.model_file import read_model
from hornbeam.utils.file_kinds import detect_file_kind
from hornbeam.utils.formatting import format_count
from hornbeam.utils.notes import log_notes
from hornbeam.workbench.provenance import FileNames
from hornbeam.workbench.script import generate_setup_script
from hornbeam.workbench.session import Session
from hornbeam.workflows.labeled_table import add_validation_table, find_role_columns, read_labeled_table
from hornbeam.workflows.roles import RoleRequest
from hornbeam.workflows.training_table import read_training_file

_DEFAULT_HOLDOUT_SHARE = 0.2
_MIN_ROWS_FOR_HOLDOUT = 50


class EditRequest(NamedTuple):
    """The command's options of the same names."""

    data: str
    validation: str | None
    model: Path | None
    algorithm: str
    grown: bool
    hold_out: float | None
    output: Path | None
    overwrite: bool


def start_session(
    request: EditRequest, options: ReadOptions, roles: RoleRequest, given_settings: Mapping[str, Any]
) -> Session:
    """Read the tables in `request`, build the editor with `given_settings`, and resume any edits in its output."""
    saved_model = None if request.model is None else get_fitted_model(read_model(request.model), "the workbench")
    if saved_model is None:
        training = read_training_file(request.data, options, roles, given_settings)
        settings, source = training.build_settings(request.algorithm, given_settings), training.source
        check_settings(settings)
        inputs, columns = training.build_inputs(settings), source.roles
    elif given_settings or roles.ignore or roles.use or roles.categorical:
        raise ValueError("--model brings its own settings and columns, so they cannot be given too")
    else:
        table, rows = read_labeled_table(saved_model, request.data, options, roles, for_fit=True, holds_out=True)
        saved_model = add_new_levels(saved_model, rows.X)
        settings, source = (
            get_model_settings(saved_model),
            saved_model.source or Source(tuple(table.frame.columns), table.has_header),
        )
        inputs, columns = (
            rows.build_inputs(settings, saved_model),
            find_role_columns(table, roles, source, holds_out=True),
        )
    if request.validation is not None:
        inputs = add_validation_table(inputs, request.validation, options, source)
    holdout_share = _choose_holdout_share(inputs, saved_model) if request.hold_out is None else request.hold_out
    editor = Editor(saved_model, saved_model, settings, inputs, request.grown, holdout_share)
    if request.output is not None and not request.overwrite and detect_file_kind(request.output) == "model":
        _resume_edits(editor, request.output)
    tables, arguments = (
        {"table": request.data, "validation": request.validation},
        {"hold_out": holdout_share, "grown": request.grown},
    )
    script = generate_setup_script(tables, options, columns, arguments, request.model, settings, inputs)
    model_name = None if request.model is None else str(request.model)
    return Session(editor, script, request.output, source, FileNames(request.data, request.validation, model_name))


def _resume_edits(editor: Editor, output: Path) -> None:
    advice = f"pass --model {output} with another --output to go on from it, or --overwrite to replace it"
    try:
        saved_model = get_fitted_model(read_model(output), "the workbench")
    except ValueError as error:
        raise ValueError(f"{error}; choose another --output, or pass --overwrite to replace it") from None
    if not replay_edits(editor, saved_model):
        raise ValueError(f"cannot resume {output}, because this table and these options do not give its tree; {advice}")
    log_notes(f"Resumed {output}, with {format_count(len(editor.history), 'edit')} that can be undone.")


def _choose_holdout_share(inputs: FitInputs, saved_model: Model | None) -> float:
    n_rows = inputs.dataset.n_rows
    if inputs.validation is not None or n_rows < _MIN_ROWS_FOR_HOLDOUT:
        return 0.0
    if saved_model is not None and is_fitted_on(saved_model, inputs.dataset):
        log_notes("The model has seen all of these rows, so none is held out; --validation names other rows.")
        return 0.0
    return _DEFAULT_HOLDOUT_SHARE
