"""The model file: versioned JSON, described in the manual. `tree_file.py` handles the arrays in it."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from hornbeam.data.schema import CELL_OPTIONS, Column, ColumnFormat, FollowUp, Level, Schema, Source, Target
from hornbeam.model.base import ALGORITHM_NAMES, BaseModel, ValidationKind, get_any_model
from hornbeam.model.cutoffs import CutoffCounts
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.ensemble_file import read_ensemble, serialize_ensemble
from hornbeam.model.intervals import QUANTILE_LEVELS, Calibration
from hornbeam.model.migration import derive_missing_fields, migrate_document
from hornbeam.model.model import Model, PruningSequence, get_fitted_model
from hornbeam.model.p_values import SampleDesign
from hornbeam.model.redaction import redact_columns
from hornbeam.model.tree_file import TreeFields, read_array, read_tree, require, serialize_tree, to_json_list
from hornbeam.objectives.class_labels import build_class_array
from hornbeam.objectives.registry import get_objective
from hornbeam.utils import limits
from hornbeam.utils.files import FilePath, write_atomic

FORMAT, VERSION = "hornbeam-model", 3

type _Fraction = Annotated[float, Meta(ge=0, le=1)]
type _Magnitude = Annotated[float, Meta(ge=0, lt=1e300)]


class _TargetFields(Struct):
    name: str
    objective: str
    classes: list[Level] | None
    spellings: dict[str, Level | None]
    format: ColumnFormat | None
    event: Annotated[int, Meta(ge=0)] | None
    is_event_named: bool
    exposure_unit: Annotated[float, Meta(gt=0, lt=1e300)]
    power: Annotated[float, Meta(ge=1, le=2)] = 1.0
    follow_up: FollowUp | None = None


class _Pairs(Struct):
    """A setting that is a dict. JSON would turn its keys into text."""

    pairs: list[tuple[Level, Any]]


class _SequenceFields(Struct):
    alpha: list[_Magnitude]
    leaves: list[Annotated[int, Meta(ge=1, le=limits.MAX_NODES)]]
    training_loss: list[_Magnitude]
    held_out_loss: list[_Magnitude | None]
    standard_error: list[_Magnitude | None]
    loss: str
    tree: TreeFields
    complexity: list[_Magnitude]
    significance_bonus: _Magnitude = 0.0


class _CalibrationFields(Struct):
    quantiles: list[Any]
    zero_shares: list[_Fraction] | None
    boundaries: list[_Magnitude] | None


class _SharedFields(Struct):
    algorithm: str
    settings: dict[str, Level | list[Any] | _Pairs | None]
    target: _TargetFields
    named: bool
    columns: tuple[Column, ...]
    missing_shares: tuple[_Fraction | None, ...] | None
    costs: list[Any] | None
    class_weight: list[_Magnitude] | None
    baseline: list[Any] | None
    source: Source | None
    directions: tuple[Literal[-1, 0, 1], ...]
    calibration: _CalibrationFields | None
    design: SampleDesign | None
    # The rest are in `_PLAIN_FIELDS`.
    threshold: float | None
    validation_kind: ValidationKind | None
    edits: tuple[str, ...]
    has_sample_weights: bool
    weights_are_counts: bool
    is_reproducible: bool


class _CutoffFields(Struct):
    cutoffs: list[_Fraction]  # without the last, which is infinite
    events: list[_Magnitude]
    others: list[_Magnitude]
    source: str


class _SingleTreeFields(Struct):
    tree: TreeFields
    sequence: _SequenceFields | None
    # The rest are in `_PLAIN_TREE_FIELDS`.
    shrinkage: _Magnitude
    alpha: _Magnitude | None
    has_surrogates: bool
    is_resized: bool
    clips_to_midpoints: bool


# The same in the file as in the model.
_PLAIN_FIELDS = _SharedFields.__struct_fields__[_SharedFields.__struct_fields__.index("threshold") :]
_PLAIN_TREE_FIELDS = _SingleTreeFields.__struct_fields__[2:]


def save(model: Any, path: FilePath) -> None:
    """Write a fitted model as JSON, whole or not at all.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, load, save
        >>> save(ID3Classifier().fit(*datasets.load_tennis()), "tennis.json")
        >>> load("tennis.json").get_n_leaves()
        5
    """
    content = serialize_model(get_any_model(model))
    limits.check_count(len(content), limits.MAX_MODEL_FILE_BYTES, "bytes for a model file (fit smaller or fewer trees)")
    write_atomic(path, content, "model")


def serialize_model(model: BaseModel) -> bytes:
    lines = [_serialize_entry(key, value) for key, value in _build_document(redact_columns(model)).items()]
    lines.append(_serialize_entry("checksum", _hash_lines(lines)))
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def _serialize_entry(key: str, value: Any) -> bytes:
    return json.dumps({key: value}, separators=(",", ":"), sort_keys=True)[1:-1].encode()


def _hash_lines(lines: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()


def compute_checksum(document: Mapping[str, Any]) -> str:
    return _hash_lines(_serialize_entry(key, value) for key, value in document.items() if key != "checksum")


def _to_json_value(setting: Any) -> Any:
    if isinstance(setting, np.generic | np.ndarray):
        return setting.tolist()
    if isinstance(setting, Mapping):  # JSON would turn the keys into text
        return {"pairs": [[_to_json_value(key), _to_json_value(value)] for key, value in setting.items()]}
    if isinstance(setting, str | int | float | None):
        return setting
    return [_to_json_value(part) for part in setting] if isinstance(setting, Iterable) else None


def _build_document(model: BaseModel) -> dict[str, Any]:
    calibration = model.calibration
    arrays = {"costs": model.costs, "class_weight": model.class_weight, "baseline": model.baseline}
    return {
        "format": FORMAT,
        "version": VERSION,
        "algorithm": model.algorithm,
        "settings": {name: _to_json_value(value) for name, value in model.settings.items()},
        "target": asdict(model.target) | {"classes": model.target.classes.tolist() or None},
        "named": model.schema.named,
        "columns": msgspec.to_builtins(model.schema.columns),
        "missing_shares": model.schema.missing_shares,
        **{name: None if array is None else array.tolist() for name, array in arrays.items()},
        **{name: getattr(model, name) for name in _PLAIN_FIELDS},
        "source": model.source and asdict(model.source),
        "calibration": calibration and {name: _to_json_value(value) for name, value in calibration._asdict().items()},
        "cutoffs": model.cutoffs and _serialize_cutoffs(model.cutoffs),
        "design": model.design and asdict(model.design),
        "directions": model.directions,
        **(
            {"ensemble": serialize_ensemble(model)}
            if isinstance(model, Ensemble)
            else _serialize_single_tree(get_fitted_model(model))
        ),
    }


def _serialize_cutoffs(counts: CutoffCounts) -> dict[str, Any]:
    lists = {"cutoffs": counts.cutoffs[:-1], "events": counts.events, "others": counts.others}
    return {name: to_json_list(values) for name, values in lists.items()} | {"source": counts.source}


def _build_cutoffs(document: Any, target: Target) -> CutoffCounts:
    fields = msgspec.convert(document, _CutoffFields)
    cutoffs = np.append(fields.cutoffs, np.inf)
    events, others = (read_array(getattr(fields, name), name, cutoffs.shape) for name in ("events", "others"))
    is_ascending = (np.diff([cutoffs, events, others]) >= 0).all() and events[-1] + others[-1] > 0
    require(is_ascending and target.event is not None, "`cutoffs` must ascend, and needs an event")
    return CutoffCounts(cutoffs, events, others, fields.source)


def _serialize_single_tree(model: Model) -> dict[str, Any]:
    sequence = model.sequence
    return {
        **{name: getattr(model, name) for name in _PLAIN_TREE_FIELDS},
        "tree": serialize_tree(model.tree),
        "sequence": sequence
        and {name: to_json_list(column) for name, column in sequence.table().items()}
        | {
            "loss": sequence.loss,
            "significance_bonus": sequence.significance_bonus,
            "tree": serialize_tree(sequence.tree),
            "complexity": to_json_list(sequence.complexity),
        },
    }


def read_model(path: FilePath) -> BaseModel:
    """Read and validate the model file at `path`. Kernels do not check bounds, so every array is checked here."""
    limits.check_count(os.stat(path).st_size, limits.MAX_MODEL_FILE_BYTES, f"bytes in the model file {os.fspath(path)}")
    try:
        return parse_model(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None


def parse_model(content: bytes) -> BaseModel:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if content.lstrip()[:1] not in (b"{", b""):
            raise ValueError("a model is expected here, and this is not JSON") from None
        raise ValueError(f"it is cut off, or is not JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it is not a Hornbeam model")
    version = document.get("version")
    require(type(version) is int and version >= 1, f"there is no format version {version!r}")
    if document["version"] > VERSION:
        raise ValueError(f"its format version is {version}, newer than this Hornbeam's {VERSION}: upgrade Hornbeam")
    try:
        model = _build_model(migrate_document(document))
        is_intact = document.get("checksum") == compute_checksum(document)
    except (msgspec.ValidationError, RecursionError, OverflowError) as error:
        raise ValueError(f"invalid model file: {error}") from None
    require(is_intact, "it has been edited, since its checksum does not match")
    return derive_missing_fields(model, document["version"]) if isinstance(model, Model) else model


def _build_model(document: dict[str, Any]) -> BaseModel:
    fields = msgspec.convert(document, _SharedFields)
    require(fields.algorithm in ALGORITHM_NAMES, f"there is no algorithm {fields.algorithm!r}")
    schema, target = _build_schema(fields), _build_target(fields.target)
    get_objective(target).check_threshold(fields.threshold)
    require((fields.algorithm == "survival") != (target.follow_up is None), "`follow_up` does not suit the algorithm")
    n_classes, directions = target.n_classes, fields.directions
    has_order = all(column.kind != "category" for column, sign in zip(schema.columns, directions) if sign)
    require(
        not directions or (has_order and n_classes <= 2 and len(directions) == len(schema.columns)),
        "`directions` does not suit the columns and the target",
    )
    if fields.design is not None:
        read_array(fields.design.effects, "effects", (len(schema.columns),), low=1)
    costs = class_weight = baseline = calibration = None
    if fields.costs is not None:
        costs = read_array(fields.costs, "costs", (n_classes, n_classes), low=0)
        require(costs.any(), "`costs` is all zero")
    if fields.class_weight is not None:
        require(n_classes, "`class_weight` requires a classification target")
        class_weight = read_array(fields.class_weight, "class_weight", (n_classes,), low=1e-300)
    if fields.baseline is not None:
        limit = limits.MAX_TARGET_MAGNITUDE
        baseline = read_array(fields.baseline, "baseline", (max(n_classes, 1),), -limit, limit)
    if fields.calibration is not None:
        calibration = _build_calibration(fields.calibration)
    settings = {
        name: dict(value.pairs) if isinstance(value, _Pairs) else value for name, value in fields.settings.items()
    }
    shared: dict[str, Any] = {name: getattr(fields, name) for name in (*_PLAIN_FIELDS, "algorithm", "design")}
    shared |= {
        "schema": schema,
        "target": target,
        "settings": settings,
        "source": fields.source and _check_source(fields.source),
    }
    shared |= {"costs": costs, "class_weight": class_weight, "baseline": baseline, "calibration": calibration}
    if document.get("cutoffs") is not None:
        shared["cutoffs"] = _build_cutoffs(document["cutoffs"], target)
    if fields.algorithm in ("tree_sum", "forest", "boosting"):
        return read_ensemble(document.get("ensemble"), directions, shared)
    single = msgspec.convert(document, _SingleTreeFields)
    return Model(
        tree=read_tree(single.tree, schema, target, directions),
        sequence=None if single.sequence is None else _build_sequence(single.sequence, schema, target, directions),
        **{name: getattr(single, name) for name in _PLAIN_TREE_FIELDS},
        **shared,
    )


def _build_calibration(fields: _CalibrationFields) -> Calibration:
    stratum_count = len(fields.boundaries or ()) + 1
    return Calibration(
        read_array(fields.quantiles, "quantiles", (stratum_count, len(QUANTILE_LEVELS))),
        None if fields.zero_shares is None else read_array(fields.zero_shares, "zero_shares", (stratum_count,)),
        None if fields.boundaries is None else np.array(fields.boundaries),
    )


def _check_column(column: Column) -> None:
    name, levels, column_format = column.name, column.levels, column.format
    require(
        all(level == level for level in levels) and len(set(levels)) == len(levels), f"the levels of {name!r} repeat"
    )
    require(column.has_levels or not levels, f"column {name!r} is a {column.kind} but has levels")
    require(
        column.is_redacted or not column.had_text_levels, f"column {name!r} has `had_text_levels` but is not redacted"
    )
    require(set(column.spellings.values()) <= {*levels, None}, f"a spelling of {name!r} leads to no level")
    if column_format is not None:
        is_known = column_format.decimal in (".", ",") and column_format.date_order in (None, "dmy", "mdy")
        is_in_range = 1000 <= column_format.first_year < 9000 and 0 <= column_format.largest <= 1e300
        require(is_known and is_in_range, f"the format of {name!r} is unknown")


def _build_schema(fields: _SharedFields) -> Schema:
    schema = Schema(fields.columns, fields.named, fields.missing_shares)
    require(0 < len(set(schema.names)) == len(schema.names), "`columns` must have entries, with different names")
    require(len(fields.missing_shares or schema.names) == len(schema.names), "`missing_shares` must match `columns`")
    for column in schema.columns:
        _check_column(column)
    return schema


def _check_source(source: Source) -> Source:
    require(source.cell_options.keys() <= set(CELL_OPTIONS), "`cell_options` has an unknown option")
    msgspec.convert(source.cell_options.get("na", ()), list[str])
    return source


def _build_target(fields: _TargetFields) -> Target:
    labels = fields.classes or []
    limits.check_count(len(labels), limits.MAX_CLASSES, "classes")
    arguments: dict[str, Any] = msgspec.structs.asdict(fields) | {"classes": build_class_array(labels)}
    target = Target(**arguments)
    type_count = int(get_objective(target).task == "classification")
    require(len(set(map(type, labels))) == type_count, f"`classes` does not suit the objective {target.objective!r}")
    require((target.event or 0) < max(len(labels), target.event is None), "`event` is not one of the classes")
    _check_column(target.as_column())
    require((target.follow_up is None) != (target.objective == "survival"), "`follow_up` does not suit the objective")
    if target.follow_up is not None:
        _check_follow_up(target.follow_up)
    return target


def _check_follow_up(follow_up: FollowUp) -> None:
    require(follow_up.event in range(len(follow_up.statuses)), "`event` is not one of the statuses")
    require(len(follow_up.knots) == len(follow_up.hazards) > 1, "`knots` and `hazards` must match")
    for values in ((0.0, *follow_up.event_times), follow_up.knots, follow_up.hazards):
        times = read_array(values, "follow_up", (len(values),), 0, 1e300)
        require(len(times) > 1 and times[0] == 0 and (np.diff(times) > 0).all(), "`follow_up` must ascend from 0")


def _build_sequence(
    fields: _SequenceFields, schema: Schema, target: Target, directions: tuple[int, ...]
) -> PruningSequence:
    tree = read_tree(fields.tree, schema, target, directions)
    require(fields.leaves[:1] == [tree.min_leaf_count], "`sequence` must start from the smallest tree")
    alpha, training_loss, held_out_loss, standard_error = (
        read_array(getattr(fields, name), name, (len(fields.leaves),), allows_null=True)
        for name in ("alpha", "training_loss", "held_out_loss", "standard_error")
    )
    complexity = read_array(fields.complexity, "complexity", (len(tree),))
    return PruningSequence(
        alpha,
        np.array(fields.leaves),
        training_loss,
        held_out_loss,
        standard_error,
        fields.loss,
        tree,
        complexity,
        fields.significance_bonus,
    )
