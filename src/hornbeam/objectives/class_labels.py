"""Finding the classes in a target column."""

from typing import Any

import numpy as np

from hornbeam.data.data_warnings import format_list
from hornbeam.data.schema import Array, Target, level_to_text
from hornbeam.data.series import Series
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError

MAX_NUMERIC_CLASSES = 10  # numbers with at most this many values are taken as class labels


def infer_classes(y: Any, series: Series) -> tuple[Array, Array]:
    """Return the sorted classes of `y`, which was read as `series`, and each row's index among them."""
    if series.kind == "number":
        classes, labels = _infer_numeric_classes(series.values)
        if isinstance(y, list | tuple) and not any(isinstance(label, float) for label in y):
            classes = classes.astype(np.int64) if (classes % 1 == 0).all() else classes
        elif getattr(getattr(y, "dtype", None), "kind", "f") in "iuO" and (classes % 1 == 0).all():
            classes = classes.astype(np.int64) if classes.dtype.kind == "f" else classes
    else:
        coded = series.as_category()
        used = np.flatnonzero(np.bincount(coded.values, minlength=len(coded.levels)))
        used_levels = [coded.levels[code] for code in used]
        if len({isinstance(label, str) for label in used_levels}) > 1:
            used_levels = [level_to_text(label) for label in used_levels]
        order = sorted(range(len(used_levels)), key=used_levels.__getitem__)
        class_indices = np.zeros(len(coded.levels), np.int32)
        class_indices[used[order]] = np.arange(len(used_levels))
        classes = build_class_array([used_levels[i] for i in order])
        labels = class_indices.take(coded.values)
    limits.check_count(len(classes), limits.MAX_CLASSES, "classes (for a numeric target, use CARTRegressor)")
    return classes, labels.astype(np.int32, copy=False)


def build_class_array(labels: list[Any]) -> Array:
    """Convert `labels` to an array. Strings stay objects, so a prediction costs a pointer per row."""
    return np.array(labels, dtype=object if not labels or isinstance(labels[0], str) else None)


def _infer_numeric_classes(values: Array) -> tuple[Array, Array]:
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise ValueError("the target contains infinity")
    is_integer = values.dtype.kind != "f" or bool((values == np.floor(values)).all())
    if is_integer and low >= 0 and high < 2**16:  # counting is much faster than sorting
        integers = values.astype(np.intp, copy=False)
        present = np.bincount(integers if high - low > 1 else [int(low), int(high)]) > 0
        classes = np.flatnonzero(present).astype(values.dtype)
        labels = integers if present.all() else (np.cumsum(present) - 1).take(integers)
    else:
        classes, labels = np.unique(values, return_inverse=True)
    rows_per_class = len(values) / len(classes)
    if is_integer:
        continuous = values.dtype.kind == "f" and len(classes) > 5 * MAX_NUMERIC_CLASSES and rows_per_class < 5
    else:
        continuous = len(classes) > MAX_NUMERIC_CLASSES or rows_per_class < 2
    if continuous:
        raise ValueError(
            f"Unknown label type: the target is continuous, with {len(classes):,} different numbers; "
            "use CARTRegressor to predict a number"
        )
    return classes, labels


def find_class(target: Target, label: Any, parameter: str) -> int:
    """Return the index of the class that `label`, from the setting `parameter`, names in any letter case."""
    names, code = target.class_names, int(target.as_column().encode_level(label))
    matches = [k for k, name in enumerate(names) if name.casefold() == level_to_text(label).strip().casefold()]
    if code < 0 and len(matches) != 1:
        verb = "is" if parameter == "event" else "has"
        raise ParameterError(
            t"{parameter:parameter} {verb} {label!r}, which is not one of the classes: {format_list(names)}"
        )
    return matches[0] if code < 0 else code
