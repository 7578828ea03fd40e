"""The `edit` function, whose editor a notebook displays as the workbench."""

from importlib.util import find_spec
from typing import Any

from hornbeam.editing.editor import Editor
from hornbeam.editing.new_levels import add_new_levels
from hornbeam.learners.configuration import adapt_to_exposure, check_settings, get_model_settings
from hornbeam.learners.fit import check_validation
from hornbeam.learners.inputs import read_inputs
from hornbeam.learners.settings import Settings
from hornbeam.model.durations import accept_duration
from hornbeam.model.model import get_fitted_model


class NotebookEditor(Editor):
    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Return the widget's MIME bundle, or None without the extra, so that the node table is displayed."""
        if find_spec("anywidget") is None:
            return None
        from hornbeam.workbench.session import Session
        from hornbeam.workbench.widget import Workbench

        return Workbench(Session(self))._repr_mimebundle_(**options)


@accept_duration
def edit(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    exposure: Any = None,
    exposure_val: Any = None,
    hold_out: float = 0.0,
    groups: Any = None,
    time: Any = None,
    grown: bool = False,
) -> Editor:
    """An editor with `candidates`, `split`, `grow`, `regrow`, `prune`, `undo`, `redo`, `history` and `model`.

    In a notebook it shows as the workbench, if the "workbench" extra is installed.

    Args:
        model: A fitted estimator to start from, or an unfitted one to start from a single leaf. It is left as it is.
        X: The training rows. The edited model's counts and predictions come from these.
        y: Their target.
        sample_weight: Their weights.
        X_val: Validation rows, whose figures are shown beside the training ones.
        y_val: Their target.
        sample_weight_val: Their weights.
        exposure: The training rows' exposure, if the tree predicts rates.
        exposure_val: That of the validation rows.
        hold_out: A share of `X` to set aside as validation rows, in place of `X_val`. It is always the same rows.
        groups: A label per row. Rows that share one are held out together.
        time: A date or number per row. The latest rows are then held out.
        grown: Start from the tree that the unfitted estimator fits to the training rows, in place of a single leaf.

    Examples:
        >>> from hornbeam import CARTClassifier, datasets, edit
        >>> editor = edit(CARTClassifier(), *datasets.load_tennis())
        >>> editor.split(0, "outlook = overcast").grow(2, depth=1).model.get_n_leaves()
        3
        >>> editor.undo().history
        [split(0, 'outlook = overcast')]
    """
    is_unfitted = isinstance(model, Settings) and "model_" not in vars(model)
    initial_model = None if is_unfitted else add_new_levels(get_fitted_model(model, "the editor"), X)
    settings = model if initial_model is None else get_model_settings(initial_model)
    settings = adapt_to_exposure(settings, exposure)
    check_settings(settings)
    check_validation(X_val, y_val, sample_weight_val)
    inputs = read_inputs(settings, X, y, sample_weight, groups=groups, time=time, exposure=exposure, like=initial_model)
    if initial_model is not None and hold_out:
        inputs = inputs.follow(initial_model)
    if X_val is not None:
        inputs = inputs.with_validation_set(X_val, y_val, sample_weight_val, exposure_val)
    return NotebookEditor(model, initial_model, settings, inputs, grown, hold_out)
