"""Fitting a model to the partitions of a table on a cluster."""

from collections.abc import Sequence
from typing import Any

from hornbeam.distributed.cluster import create_task, open_session, reduce_tasks
from hornbeam.distributed.sketch import (
    infer_sketch_target,
    merge_sketches,
    sketch_part,
)
from hornbeam.distributed.tree_table import ClusterTable
from hornbeam.learners.configuration import (
    check_settings,
    select_objective_for,
    settings_to_dict,
)
from hornbeam.learners.pipeline import fit_table
from hornbeam.learners.settings import AnySettings, BoostingSettings, Settings
from hornbeam.model.base import ALGORITHM_NAMES, BaseModel
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.progress import Progress
from hornbeam.utils.threads import SINGLE_THREAD_POOL

_IN_MEMORY_ONLY = ("monotonic", "first_splits", "ordered", "rounding")


def check_for_cluster(settings: AnySettings, has_validation: bool, has_groups: bool, has_time: bool) -> None:
    """Validate `settings` before any data is read, and reject those that need all of a node's rows in one process."""
    if settings.algorithm not in ("id3", "c45", "cart", "boosting"):
        name = ALGORITHM_NAMES[settings.algorithm]
        name = f"{name} tree" if isinstance(settings, Settings) else name.lower()
        raise ParameterError(
            t"a {name} does not work on a Dask cluster; use boosting, or a sample of the rows in memory"
        )
    check_settings(settings, has_validation, has_groups)
    values = settings_to_dict(settings)
    criterion = values.get("criterion")
    if isinstance(settings, BoostingSettings):
        values |= dict.fromkeys(["max_features", "monotonic"])
    for applies, setting, alternative in (
        (has_time, t"`time`", t"the latest rows as the validation table"),
        (values.get("missing") == "surrogate", t'`missing="surrogate"`', t'`missing="learn"`'),
        (
            criterion in ("absolute_error", "gamma", "tweedie"),
            t"{f'criterion="{criterion}"':parameter}",
            t'"squared_error" or "poisson"',
        ),
        (
            values.get("pruning") == "pessimistic" and values["subtree_raising"],
            t"subtree raising",
            t"`subtree_raising=False`",
        ),
        (values["cv"] is not None, t"`cv`", t"the default, which chooses the size on held-out rows, or `X_val`"),
        (values["max_features"] is not None, t"`max_features`", t"every column"),
        (values.get("search") == "lookahead", t'`search="lookahead"`', t'`search="greedy"`'),
        *((bool(values.get(name)), t"{name:parameter}", t"a sample of the rows in memory") for name in _IN_MEMORY_ONLY),
    ):
        if applies:
            raise ParameterError(t"{setting} does not work on a Dask cluster; use {alternative}")


def fit_parts(
    settings: AnySettings,
    parts: Sequence[Any],
    validation: Sequence[Any] | None,
    target_name: str,
    progress: Progress,
) -> BaseModel:
    """Fit a model to `parts`, which are tasks that each return a `Part`."""
    objective = select_objective_for(settings)
    with open_session() as session:
        sketches = [
            create_task(sketch_part, part, settings.categorical_features, objective, settings.weights == "counts")
            for part in parts
        ]
        progress(0.0)
        (sketch,) = session.run([reduce_tasks(merge_sketches, sketches, fan_in=16)])
        target, report_progress = (
            infer_sketch_target(sketch, target_name, objective),
            lambda done: progress(0.15 + 0.85 * done),
        )
        if isinstance(settings, BoostingSettings):
            from hornbeam.distributed.boosting import BoostingTable

            boosting_table = BoostingTable(session, settings, sketch, target)
            boosting_table.encode(parts, validation)
            return boosting_table.fit(report_progress)
        assert isinstance(settings, Settings)
        table = ClusterTable(session, settings, sketch, target)
        table.encode(parts, validation)
        return fit_table(settings, table, SINGLE_THREAD_POOL, report_progress)
