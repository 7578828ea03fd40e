"""Fitting and predicting with a Dask frame, for the estimators."""

from typing import Any

import dask
import pandas as pd

from hornbeam.distributed.cluster import create_task, wrap_constant
from hornbeam.distributed.fit import check_for_cluster, fit_parts
from hornbeam.distributed.sketch import Part
from hornbeam.learners.configuration import get_settings_class, settings_to_dict
from hornbeam.learners.fit import check_validation
from hornbeam.learners.settings import AnySettings
from hornbeam.model.base import BaseModel
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.progress import show_progress


def _create_partition_tasks(X: Any, **row_arguments: Any) -> list[Any]:
    if not dask.is_dask_collection(X):
        return [wrap_constant(Part(X, *row_arguments.values()))]
    columns = []  # unoptimised, or Dask would regroup the partitions of each collection in its own way
    for name, column in row_arguments.items():
        if column is None and name != "y":
            columns.append([None] * X.npartitions)
        elif dask.is_dask_collection(column) and column.npartitions == X.npartitions and column.ndim == 1:
            columns.append(list(column.to_delayed(optimize_graph=False)))
        else:
            raise ValueError(f"with a Dask frame, {name} must be a Dask series that is partitioned like it")
    return [create_task(Part, *partitions) for partitions in zip(X.to_delayed(optimize_graph=False), *columns)]


def fit_on_cluster(
    estimator: AnySettings,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    X_val: Any,
    y_val: Any,
    sample_weight_val: Any,
    groups: Any,
    time: Any,
    exposure: Any,
    exposure_val: Any,
) -> BaseModel:
    if exposure is not None or exposure_val is not None:
        raise ParameterError(
            t"`exposure` does not work on a Dask cluster; fit the rates, with the exposure as their weight"
        )
    check_validation(X_val, y_val, sample_weight_val)
    settings = get_settings_class(estimator.algorithm, estimator.task)(
        **settings_to_dict(estimator)
    )  # workers need no scikit-learn
    check_for_cluster(settings, X_val is not None, groups is not None, time is not None)
    parts, name = _create_partition_tasks(X, y=y, sample_weight=sample_weight, groups=groups), getattr(y, "name", None)
    with show_progress("Fitting on the cluster") as progress:
        return fit_parts(
            settings,
            parts,
            None if X_val is None else _create_partition_tasks(X_val, y=y_val, sample_weight_val=sample_weight_val),
            name if isinstance(name, str) else "y",
            progress,
        )


class _PartitionPredictor:
    """Calls a model's method on a partition. Being an object, it keeps Dask from traversing the model."""

    def __init__(self, model: BaseModel, method: str) -> None:
        self.model, self.method = model, method

    def __call__(self, partition: Any) -> Any:
        values = getattr(self.model, self.method)(self.model.read(partition, 1), 1)
        if values.ndim == 2:
            return pd.DataFrame(values, partition.index, None if self.method == "apply" else self.model.target.classes)
        return pd.Series(values, partition.index, values.dtype, "leaf" if self.method == "apply" else "prediction")


def predict_lazily(model: BaseModel, X: Any, method: str) -> Any:
    predictor = _PartitionPredictor(model, method)
    return X.map_partitions(predictor, meta=predictor(X._meta))
