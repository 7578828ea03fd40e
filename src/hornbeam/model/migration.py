"""Migration of earlier file formats. A field that they lack is derived where possible, and is otherwise unknown."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.model.model import Model
from hornbeam.model.tree_file import read_array, to_json_list
from hornbeam.objectives.dataset import are_unequal
from hornbeam.utils import limits

_MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d 00:00:00")


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` in the current version."""
    try:
        for migrate in (_migrate_from_version_1, _migrate_from_version_2)[document["version"] - 1 :]:
            document = migrate(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"invalid model file: an entry is missing or has the wrong type ({error})") from None
    return document


def _migrate_from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` in version 2, with the new entries empty."""
    columns = document["columns"]
    sequence = document["sequence"]
    settings = document["settings"]
    n_classes = len(document["target"]["classes"] or ())
    return document | {
        "missing_shares": None,
        "costs": settings.get("costs"),
        "predicts_medians": settings.get("criterion") == "absolute_error",
        "has_surrogates": settings.get("missing") == "surrogate",
        "weights_are_counts": settings.get("weights") == "counts",
        "columns": list(map(_migrate_column_from_version_1, columns)),
        "target": document["target"] | {"spellings": {}, "format": None, "event": None, "is_event_named": False},
        "tree": _migrate_tree_from_version_1(document["tree"], n_classes),
        "sequence": sequence and sequence | {"tree": _migrate_tree_from_version_1(sequence["tree"], n_classes)},
        "baseline": None,
        "source": None,
        "threshold": None,
        "exposure_unit": None,
        "calibration": None,
        "edits": [],
        "is_resized": False,
        "directions": [],
    }


def _migrate_from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` in version 3. No column is redacted until the model is saved again."""
    source, columns = document["source"], document["columns"]
    # Only `from_sklearn` wrote version 2 files with no baseline and no shares of missing values. It kept no settings.
    is_imported = document["version"] == 2 and not (document.get("baseline") or document.get("missing_shares"))
    settings = document["settings"]
    sequence, target, unit = document["sequence"], document["target"], document["exposure_unit"]
    objective = "median" if document["predicts_medians"] else "mean" if unit is None else "rate"
    objective = objective if target["classes"] is None else "classes"
    return document | {
        "tree": _migrate_tree_from_version_2(document["tree"]),
        "sequence": sequence and sequence | {"tree": _migrate_tree_from_version_2(sequence["tree"])},
        "columns": [column | {"is_redacted": False, "had_text_levels": False} for column in columns],
        "source": source and source | {"roles": {"weight": source["weight"], "exposure": source["exposure"]}},
        "target": target | {"objective": objective, "exposure_unit": 1.0 if unit is None else unit},
        "calibration": document["calibration"] and _migrate_calibration_from_version_2(document["calibration"]),
        "validation_kind": None,
        "class_weight": None,
        "design": None,
        "clips_to_midpoints": any(document["directions"]),
        "has_sample_weights": bool(source and source["weight"] and not document["weights_are_counts"]),
        "is_reproducible": not (is_imported and settings.get("textbook") and settings.get("pruning") is None),
    }


def _migrate_calibration_from_version_2(calibration: dict[str, Any]) -> dict[str, Any]:
    zero_shares = None if calibration["zero_share"] is None else [calibration["zero_share"]]
    return {"quantiles": [calibration["quantiles"]], "zero_shares": zero_shares, "boundaries": None}


def _migrate_tree_from_version_2(tree: dict[str, Any]) -> dict[str, Any]:
    """Decode the routes of `tree`, each of which version 2 stored as the one number 2 * level + child."""
    tests = tree["tests"]
    entries = read_array(tree["levels"], "levels", (len(tree["levels"]),), 0, 2 * limits.MAX_LEVELS, is_integer=True)
    routes = {"value": to_json_list(entries // 2), "child": to_json_list(entries % 2)}
    new_test_fields = {"n_routes": tests["n_levels"], "n_candidates": [0] * len(tests["feature"])}
    return tree | {"tests": tests | new_test_fields, "routes": routes}


def _migrate_column_from_version_1(column: Any) -> dict[str, Any]:
    # A time at midnight was a level with its hours if other rows had hours. Now it is read as the date alone.
    at_midnight = [level for level in column["levels"] if type(level) is str and _MIDNIGHT.fullmatch(level)]
    spellings = {level.removesuffix(" 00:00:00"): level for level in at_midnight if level[:-9] not in column["levels"]}
    new_fields = {"is_indicator": False, "format": None}
    return {**column, **new_fields, "spellings": spellings | column["spellings"]}


def _migrate_tree_from_version_1(tree: dict[str, Any], n_classes: int) -> dict[str, Any]:
    nodes, tests = tree["nodes"], tree["tests"]
    n_nodes, n_tests = len(nodes["n_children"]), len(tests["feature"])
    totals = read_array(nodes["totals"], "totals", (n_nodes * max(n_classes, 1),))
    by_class = totals.reshape(n_nodes, n_classes) if n_classes else np.empty((n_nodes, 0))
    weights = to_json_list(by_class[by_class != 0])
    is_unweighted = np.allclose(
        read_array(nodes["weight"], "weight", (n_nodes,)), read_array(nodes["count"], "count", (n_nodes,)), 1e-9, 0
    )
    new_node_fields = {
        "missing_child": nodes["gap_child"],
        "n_totals": to_json_list(np.count_nonzero(by_class, axis=1)),
        "value": [0] * n_nodes if n_classes else nodes["totals"],
        "spread": [None] * n_nodes,
    }
    new_test_fields = {
        "gain": tests["merit"],
        "learned_missing": tests["learnt_gaps"],
        "penalty": [0] * n_tests,
        "origin": [0] * n_tests,
    }
    class_totals = {
        "label": to_json_list(np.nonzero(by_class)[1]),
        "weight": weights,
        "count": weights if is_unweighted else [None] * len(weights),
    }
    return tree | {"nodes": nodes | new_node_fields, "tests": tests | new_test_fields, "class_totals": class_totals}


def derive_missing_fields(model: Model, version: int) -> Model:
    """Derive the fields that a file of `version` lacks, where they follow from the statistics in `model`."""
    if version == 1:
        model = _derive_version_2_fields(model)
    return model if version > 2 else derive_weighting(model)


def derive_weighting(model: Model) -> Model:
    """Separate the class weights from the sample weights in `model`, whose tree holds only their product."""
    if model.objective.takes_exposure:
        return model
    tree, class_weight = model.tree, None
    records = tree.class_totals if tree.n_classes else tree.nodes[tree.nodes["count"] > 0]
    if np.isnan(records["count"]).any():
        return replace(model, has_sample_weights=True)
    weights = records["weight"] / records["count"]
    if tree.n_classes and model.settings.get("class_weight") is not None and model.baseline is not None:
        root = records[: tree.nodes[0].n_totals]
        shares = root["count"] / root["count"].sum()
        if not np.allclose(shares, model.baseline[root["label"]], rtol=0.05):  # a holdout shifts them slightly
            shares = np.maximum(model.baseline[root["label"]], 1e-300)
        class_weight = np.ones(tree.n_classes)
        class_weight[root["label"]] = root["weight"] / root["weight"].sum() / shares
        weights /= class_weight[records["label"]]
    return replace(model, class_weight=class_weight, has_sample_weights=are_unequal(weights))


def _derive_version_2_fields(model: Model) -> Model:
    """Fill in the spreads, the baseline and the event."""
    criterion = model.settings.get("criterion")
    for tree in [model.tree] if model.sequence is None else [model.tree, model.sequence.tree]:
        if tree.n_classes:
            tree.nodes["spread"] = 0.0
        elif criterion == "absolute_error":
            tree.nodes["spread"] = tree.nodes["impurity"]
        elif criterion == "squared_error":
            tree.nodes["spread"] = np.sqrt(tree.nodes["impurity"])
    target = model.objective.select_event(None, model.tree.totals[0])
    return replace(model, target=target, baseline=_derive_baseline(model))


def _derive_baseline(model: Model) -> Array | None:
    """Return the root's prediction, or None if that is a median or was changed by class weights."""
    if model.settings.get("class_weight") is not None or model.settings.get("criterion") == "absolute_error":
        return None
    root: Array = model.values[0].copy()
    return root
