"""ONNX export: a `TreeEnsemble` computes an ensemble's sums, or a tree's leaf index for its lookup tables."""

import functools
from typing import Any

import numpy as np

from hornbeam import __version__
from hornbeam.data.schema import UNSEEN, Array, level_to_text
from hornbeam.data.units import Percentages
from hornbeam.export.naming import reserve_unique_name
from hornbeam.export.units import convert_percentages
from hornbeam.model.base import BaseModel, get_any_model
from hornbeam.model.conditions import Splits
from hornbeam.model.ensemble import Ensemble
from hornbeam.model.layout import INTERVALS, THRESHOLD
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.objectives.scores import TIE
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.extras import require_extra
from hornbeam.utils.files import FilePath, write_atomic

with require_extra("onnx"):
    from onnx import ModelProto, TensorProto, helper, numpy_helper

_ML_DOMAIN = "ai.onnx.ml"
_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6  # TreeEnsemble's modes
_PLACEHOLDER_LEVEL = -2.0  # so that no set is empty


class _GraphBuilder:
    def __init__(self, reserved_names: list[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = set(reserved_names)

    def reserve_name(self, preferred_name: str) -> str:
        return reserve_unique_name(preferred_name, self._names)

    def add_constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, self.reserve_name(f"constant_{len(self.constants)}")))
        return str(self.constants[-1].name)

    def add_node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = self.reserve_name(output or f"{operator.lower()}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def export_onnx(model: Any, path: FilePath | None = None, *, percentages: Percentages = "shares") -> ModelProto:
    """Export `model` as an ONNX model with the outputs `prediction`, `probabilities` (for classes) and `leaf`.

    Each column is an input of shape [rows, 1]: strings for text levels, with "" for a missing value, and otherwise
    doubles, with NaN. A model fitted on a plain matrix of numbers has the one input `X`.

    Args:
        model: A fitted CART estimator with `missing="learn"`, the default, or an ensemble, which has no `leaf`.
        path: Also write the model here.
        percentages: For a column that had percentages in training, `"shares"` takes 0.12 for 12%, and `"points"` 12.

    Examples:
        >>> from hornbeam import CARTRegressor, export_onnx
        >>> exported = export_onnx(CARTRegressor(pruning=None).fit({"age": [20, 60]}, [1.0, 3.0]))
        >>> [output.name for output in exported.graph.output]
        ['prediction', 'leaf']
    """
    fitted = convert_percentages(get_any_model(model), percentages)
    graph = _GraphBuilder(fitted.schema.names)
    inputs, matrix = _build_inputs(fitted, graph)
    if isinstance(fitted, Ensemble):
        outputs = _add_sum_outputs(fitted, graph, matrix)
    else:
        outputs = _add_tree_outputs(get_fitted_model(fitted), graph, matrix)
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "hornbeam", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(_ML_DOMAIN, 5)],
        ir_version=10,
        producer_name="hornbeam",
        producer_version=__version__,
    )
    if path is not None:
        write_atomic(path, exported.SerializeToString(), "export")
    return exported


def _add_leaf_index(model: Model, graph: _GraphBuilder, matrix: str) -> str:
    """Return the name of each row's index among the leaves of `model`."""
    attributes = _build_ensemble_attributes([(_describe_nodes(model), 0, np.arange(float(model.tree.n_leaves)))], 1)
    output = graph.add_node("TreeEnsemble", matrix, domain=_ML_DOMAIN, **attributes)
    flat_output = graph.add_node("Reshape", output, graph.add_constant(np.array([-1])))
    index, zeros = graph.add_node("Cast", flat_output, to=TensorProto.INT64), _check_magnitudes(model, graph, matrix)
    return index if zeros is None else graph.add_node("Add", index, zeros)


def _add_lookup_output(graph: _GraphBuilder, name: str, table: Array, index: str) -> Any:
    output = graph.add_node("Gather", graph.add_constant(table), index, output=name)
    return helper.make_tensor_value_info(output, graph.constants[-1].data_type, ["rows", *table.shape[1:]])


def _add_tree_outputs(model: Model, graph: _GraphBuilder, matrix: str) -> list[Any]:
    if model.predictor.is_fractional or (model.tree.nodes["n_tests"] > 1).any():
        needed = "follow surrogates"
        if model.predictor.is_fractional:
            needed = "divide rows at missing values, as ID3 and C4.5 do"
        raise ParameterError(
            t'ONNX trees cannot {needed}; use CART with `missing="learn"` (the default), or export to SQL or Python'
        )
    if (model.tree.nodes["n_children"] > 2).any() or (model.tree.tests["kind"] == INTERVALS).any():
        raise ValueError("ONNX trees cannot have multiway splits; export to SQL, PMML or Python")
    leaves, leaf_index = np.flatnonzero(model.tree.is_leaf), _add_leaf_index(model, graph, matrix)
    tables = {
        "prediction": model.outcomes[leaves],
        "probabilities": model.probabilities[leaves],
        "leaf": leaves.astype(np.int64),
    }
    return [_add_lookup_output(graph, name, table, leaf_index) for name, table in tables.items() if table.size]


def _add_class_index(ensemble: Ensemble, graph: _GraphBuilder, probabilities: str) -> str:
    """Return the name of each row's predicted class, as `select_classes` finds it."""
    utilities, class_count = probabilities, ensemble.target.n_classes
    if ensemble.threshold is not None:
        is_reached = graph.add_node(
            "GreaterOrEqual", probabilities, graph.add_constant(np.array(ensemble.threshold - TIE))
        )
        verdicts = graph.add_node("Where", is_reached, *(graph.add_constant(np.array(value)) for value in (2.0, -1.0)))
        is_event = graph.add_constant(np.arange(class_count) == ensemble.target.event)
        utilities = graph.add_node("Where", is_event, verdicts, probabilities)
    elif ensemble.costs is not None:
        utilities = graph.add_node("MatMul", probabilities, graph.add_constant(-ensemble.costs / ensemble.costs.max()))
    best = graph.add_node("ReduceMax", utilities, graph.add_constant(np.array([1])))
    # Utilities within the tolerance of the best become equal, so that the first of them wins.
    capped = graph.add_node("Min", utilities, graph.add_node("Sub", best, graph.add_constant(np.array(TIE))))
    return graph.add_node("ArgMax", capped, axis=1, keepdims=0)


def _add_member_sums(ensemble: Ensemble, graph: _GraphBuilder, matrix: str, first_score: int) -> str:
    """Return the name of the trees' sums by score. A leaf has one target, so a tree is repeated for each of its own."""
    score_count = len(ensemble.base_scores)
    describe_nodes = functools.cache(_describe_nodes)
    trees = [
        (describe_nodes(model), first_score + index, values[model.tree.is_leaf])
        for index in range(score_count)
        for model, values in ensemble.list_addends(index)
    ]
    attributes = _build_ensemble_attributes(trees, first_score + score_count)
    sums = graph.add_node("TreeEnsemble", matrix, domain=_ML_DOMAIN, **attributes)
    if (zeros := _check_magnitudes(ensemble, graph, matrix)) is None:
        return sums
    column = graph.add_node("Reshape", zeros, graph.add_constant(np.array([-1, 1])))
    return graph.add_node("Add", sums, graph.add_node("Cast", column, to=TensorProto.DOUBLE))


def _add_sum_outputs(ensemble: Ensemble, graph: _GraphBuilder, matrix: str) -> list[Any]:
    first_score = int(ensemble.link_name == "logit")  # the first of two classes has a score of 0
    base_scores = np.append([0.0] * first_score, ensemble.base_scores)
    row_shape = graph.add_node(
        "Concat", graph.add_node("Shape", matrix, end=1), graph.add_constant(np.array([1])), axis=0
    )
    scores = graph.add_node("Expand", graph.add_constant(base_scores), row_shape)
    limits.check_count(ensemble.leaf_value_count, limits.MAX_ONNX_LEAF_VALUES, "leaves times classes for ONNX")
    if ensemble.members:
        scores = graph.add_node("Add", scores, _add_member_sums(ensemble, graph, matrix, first_score))
    if not ensemble.target.n_classes:
        values = graph.add_node("Exp", scores) if ensemble.link_name == "log" else scores
        output = graph.add_node("Reshape", values, graph.add_constant(np.array([-1])), output="prediction")
        return [helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows"])]
    link, attributes = ("Identity", {}) if ensemble.link_name == "identity" else ("Softmax", {"axis": 1})
    probabilities = graph.add_node(link, scores, output="probabilities", **attributes)
    return [
        _add_lookup_output(
            graph, "prediction", ensemble.target.classes, _add_class_index(ensemble, graph, probabilities)
        ),
        helper.make_tensor_value_info(probabilities, TensorProto.DOUBLE, ["rows", len(base_scores)]),
    ]


def _check_magnitudes(model: BaseModel, graph: _GraphBuilder, matrix: str) -> str | None:
    """Return the name of a 0 per row, if `matrix` needs a range check. ONNX has no assertion, so an index fails."""
    magnitudes = np.full(len(model.schema.columns), np.inf)
    magnitudes[model.used_features] = [column.max_magnitude or np.inf for column in model.used_columns]
    if np.isinf(magnitudes).all():
        return None
    is_too_large = graph.add_node("Greater", graph.add_node("Abs", matrix), graph.add_constant(magnitudes))
    flags = graph.add_node("Cast", is_too_large, to=TensorProto.INT64)
    counts = graph.add_node("ReduceSum", flags, graph.add_constant(np.array([1])), keepdims=0)
    return graph.add_node(
        "Gather", graph.add_constant(np.array([0])), counts, name="a number is too large for its unit"
    )


def _build_inputs(model: BaseModel, graph: _GraphBuilder) -> tuple[list[Any], str]:
    columns = model.schema.columns
    if not model.schema.named and not any(column.has_levels for column in columns):
        return [helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["rows", len(columns)])], "X"
    inputs, encoded_columns, used_features = [], [], set(model.used_features)
    for feature, column in enumerate(columns):
        column = column if feature in used_features else column.redact()
        name = column.name or graph.reserve_name("unnamed")
        inputs.append(
            helper.make_tensor_value_info(
                name, TensorProto.STRING if column.is_text else TensorProto.DOUBLE, ["rows", 1]
            )
        )
        if column.has_levels:
            known_values: list[Any] = ["", *map(level_to_text, column.levels), *column.spellings]
            if not column.is_text:
                known_values = [np.nan, *column.levels, *column.missing_numbers]
            codes = {key: column.encode_level(key) for key in known_values}
            codes[known_values[0]] = np.nan if codes[known_values[0]] == UNSEEN else codes[known_values[0]]
            codes = dict.fromkeys(column.missing_texts if column.is_text else (), np.nan) | codes
            keys = np.array(list(codes), object if column.is_text else np.float64)
            values = np.array(list(codes.values()), np.float64)
            tensors = {"keys_tensor": keys, "values_tensor": values, "default_tensor": np.array([UNSEEN])}
            name = graph.add_node(
                "LabelEncoder",
                name,
                domain=_ML_DOMAIN,
                **{key: numpy_helper.from_array(t) for key, t in tensors.items()},
            )
        for number in () if column.has_levels else column.missing_numbers:
            is_missing = graph.add_node("Equal", name, graph.add_constant(np.array(number)))
            name = graph.add_node("Where", is_missing, graph.add_constant(np.array(np.nan)), name)
        encoded_columns.append(name)
    return inputs, graph.add_node("Concat", *encoded_columns, axis=1)


def _describe_nodes(model: Model) -> dict[str, Array]:
    """Return the attributes of the inner nodes of `model`, and its `membership_values`."""
    tree, splits = model.tree, Splits(model)
    internal_nodes = np.flatnonzero(~tree.is_leaf)
    nodes, tests = tree.nodes[internal_nodes], tree.tests
    is_categorical = tests["kind"] != THRESHOLD
    # A set lists the levels of the child that unseen levels are not routed to.
    true_child = np.where(is_categorical, 1 - nodes["other_child"], 0)
    members: list[float] = []
    for test in np.flatnonzero(is_categorical).tolist():
        members += [
            *(sorted(splits.get_child_conditions(test)[true_child[test]].levels) or [_PLACEHOLDER_LEVEL]),
            np.nan,
        ]
    compact_index = np.where(tree.is_leaf, np.cumsum(tree.is_leaf), np.cumsum(~tree.is_leaf)) - 1
    true_nodes, false_nodes = nodes["first_child"] + true_child, nodes["first_child"] + 1 - true_child
    node_attributes = {
        "featureids": tests["feature"],
        "truenodeids": compact_index[true_nodes],
        "trueleafs": tree.is_leaf[true_nodes],
        "falsenodeids": compact_index[false_nodes],
        "falseleafs": tree.is_leaf[false_nodes],
        "missing_value_tracks_true": nodes["missing_child"] == true_child,
        "modes": np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ),
        "splits": np.where(is_categorical, 0.0, tests["threshold"]),
    }
    if not len(internal_nodes):  # a single leaf still requires a parent node
        node_attributes = {
            name: np.array([name.endswith("leafs")], column.dtype) for name, column in node_attributes.items()
        }
    return node_attributes | {"members": np.array(members, np.float64)}


def _build_ensemble_attributes(trees: list[tuple[dict[str, Array], int, Array]], target_count: int) -> dict[str, Any]:
    """Return the attributes of a `TreeEnsemble`. Each of `trees` has its nodes, its target and its leaves' values."""
    nodes, targets, leaf_values = zip(*trees)
    node_counts, leaf_counts = np.array([len(tree["modes"]) for tree in nodes]), np.array(list(map(len, leaf_values)))
    roots, first_leaves = np.cumsum(node_counts) - node_counts, np.cumsum(leaf_counts) - leaf_counts
    columns = {name: np.concatenate([tree[name] for tree in nodes]) for name in nodes[0]}
    for side in ("true", "false"):
        offsets = np.where(
            columns[f"{side}leafs"], *(np.repeat(starts, node_counts) for starts in (first_leaves, roots))
        )
        columns[f"{side}nodeids"] += offsets
    members = columns.pop("members")
    attributes = {
        "nodes_modes": numpy_helper.from_array(columns.pop("modes").astype(np.uint8)),
        "nodes_splits": numpy_helper.from_array(columns.pop("splits")),
        "leaf_targetids": np.repeat(targets, leaf_counts).tolist(),
        "leaf_weights": numpy_helper.from_array(np.concatenate(leaf_values)),
        "tree_roots": roots.tolist(),
        "n_targets": target_count,
        "membership_values": numpy_helper.from_array(members) if len(members) else None,
    }
    return attributes | {f"nodes_{name}": column.astype(np.int64).tolist() for name, column in columns.items()}
