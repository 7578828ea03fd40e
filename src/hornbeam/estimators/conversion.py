"""Converting a fitted scikit-learn tree or forest to a Hornbeam estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from hornbeam.data.schema import Array, Column, Schema, Target
from hornbeam.data.series import to_series
from hornbeam.estimators.loading import build_estimator
from hornbeam.learners.configuration import build_settings, get_settings_class, settings_to_dict
from hornbeam.model.base import describe_wrong_estimator, unwrap_search
from hornbeam.model.ensemble import Forest, Member
from hornbeam.model.layout import CLASS_TOTAL, NODE, ROUTE, SUBSET, TEST
from hornbeam.model.migration import derive_weighting
from hornbeam.model.model import Model
from hornbeam.model.redaction import redact_columns
from hornbeam.model.tree import Tree, build_level_routes
from hornbeam.objectives.base import Task
from hornbeam.objectives.registry import get_objective, select_objective

_FOREST_TYPES = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
_CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}
_SHARED_SETTINGS = (
    *("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "max_leaf_nodes"),
    *("min_impurity_decrease", "max_features", "random_state", "class_weight"),
)
_TRANSLATED_SETTINGS = ("criterion", "splitter", "ccp_alpha", "monotonic_cst", "categorical_features")
_KNOWN_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "left_cat_bitset", "impurity", "n_node_samples"),
    *("weighted_n_node_samples", "missing_go_to_left", "split_kind"),
}
_NUMERIC_SPLIT, _KNOWN_SPLIT_KINDS = 0, {-1, 0, 1, 2}


def _check_node_fields(source: Any) -> None:
    """Raise ValueError if the nodes of `source` have an unknown field or split kind, which may affect routing."""
    fields = set(source.__getstate__()["nodes"].dtype.names)
    unknown = [f"the field {name!r}" for name in sorted(fields - _KNOWN_NODE_FIELDS)]
    unknown += [f"split_kind {kind}" for kind in sorted(set(source.split_kind.tolist()) - _KNOWN_SPLIT_KINDS)]
    if unknown:
        raise ValueError(f"cannot convert this tree: its nodes have {unknown[0]}, which Hornbeam does not know")


def _convert_thresholds(thresholds: Array) -> Array:
    """Return the greatest float64 values that go left at `thresholds` after scikit-learn's cast to float32."""
    nearest = thresholds.astype(np.float32)
    below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    midpoints = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(midpoints.astype(np.float32) == below, midpoints, np.nextafter(midpoints, -np.inf))


def _compute_breadth_first_order(source: Any) -> Array:
    order, left, right = [0], source.children_left.tolist(), source.children_right.tolist()
    for node in order:
        if left[node] >= 0:
            order += left[node], right[node]
    return np.array(order)


def _convert_nodes(source: Any, order: Array) -> Array:
    nodes = np.zeros(len(order), NODE)
    internal_nodes = np.flatnonzero(source.children_left[order] >= 0)
    nodes["parent"] = np.append(-1, np.repeat(internal_nodes, 2))
    nodes["depth"] = source.compute_node_depths()[order] - 1
    nodes["first_child"][internal_nodes] = 1 + 2 * np.arange(len(internal_nodes))
    nodes["n_children"][internal_nodes] = 2
    nodes["first_test"][internal_nodes] = np.arange(len(internal_nodes))
    nodes["n_tests"][internal_nodes] = 1
    nodes["missing_child"][internal_nodes] = nodes["other_child"][internal_nodes] = (
        source.missing_go_to_left[order[internal_nodes]] == 0
    )
    nodes["count"] = source.n_node_samples[order]
    nodes["weight"] = source.weighted_n_node_samples[order] * (nodes["count"][0] / source.weighted_n_node_samples[0])
    nodes["impurity"] = np.maximum(source.impurity[order], 0)
    return nodes


def _convert_tests(source: Any, order: Array, nodes: Array) -> Array:
    is_internal = nodes["n_children"] > 0
    tests = np.zeros(np.count_nonzero(is_internal), TEST)
    tests["feature"] = source.feature[order[is_internal]]
    tests["threshold"] = _convert_thresholds(source.threshold[order[is_internal]])
    risk = nodes["impurity"] * nodes["weight"]
    tests["gain"] = np.maximum(risk[is_internal] - risk[1::2] - risk[2::2], 0)
    # Where it met no missing values, scikit-learn sends them to the larger child.
    larger_child = nodes["count"][1::2] <= nodes["count"][2::2]
    tests["learned_missing"] = (nodes["missing_child"][is_internal] != larger_child) | (tests["threshold"] == np.inf)
    return tests


def _get_categories(tree: Any) -> dict[int, list[Any]]:
    """Return each categorical feature's levels, in the order of their codes. None may be among them."""
    if tree.is_categorical_ is None:
        return {}
    encoder = getattr(tree, "_categorical_encoder", None)  # no public attribute has the levels
    if encoder is None:
        raise ValueError("cannot convert this tree: it splits on categories, but does not hold their levels")
    categories = {}
    for feature, levels in zip(np.flatnonzero(tree.is_categorical_).tolist(), encoder.categories_):
        categories[feature] = [level for level in levels.tolist() if level == level]
        if None in categories[feature] and len(categories[feature]) < len(levels):
            raise ValueError(f"cannot convert this tree: it tells None from NaN in feature {feature}; use only NaN")
    return categories


def _build_schema(names: Sequence[str], categories: dict[int, list[Any]], named: bool) -> Schema:
    columns = list(map(Column, names))
    for feature, levels in categories.items():
        series = to_series([level for level in levels if level is not None], names[feature]).as_category()
        ordered_levels = tuple(series.levels[code] for code in series.values.tolist())
        if len(set(ordered_levels)) < len(ordered_levels):
            raise ValueError(f"cannot convert this tree: column {names[feature]!r} has levels that read alike")
        columns[feature] = Column(names[feature], "category", ordered_levels, series.spellings)
    return Schema(tuple(columns), named)


def _route_levels(source: Any, splits: Array, level_counts: dict[int, int]) -> Iterator[Array]:
    """Yield each level's child at each of `splits`. scikit-learn itself routes them, through a tree of one split."""
    tree_type, arguments, state = source.__reduce__()
    leaf = source.children_left.argmin()
    for node in splits.tolist():
        nodes = state["nodes"][[node, leaf, leaf]]
        nodes["left_child"][0], nodes["right_child"][0] = 1, 2
        stump = tree_type(*arguments)
        stump.__setstate__({"max_depth": 1, "node_count": 3, "nodes": nodes, "values": state["values"][[0, 0, 0]]})
        codes = np.arange(level_counts[nodes["feature"][0]], dtype=np.float32)
        yield stump.apply(np.repeat(codes[:, None], source.n_features, axis=1)) - 1


def _convert_subsets(source: Any, order: Array, tree: Tree, categories: dict[int, list[Any]]) -> Tree:
    """Return `tree` with a subset test in place of each split that `source` makes on a category."""
    internal_nodes = np.flatnonzero(~tree.is_leaf)
    subsets = np.flatnonzero(source.split_kind[order[internal_nodes]] != _NUMERIC_SPLIT)
    level_counts = {feature: len(levels) for feature, levels in categories.items()}
    routes: list[Array] = [np.empty(0, ROUTE)]
    for index, children in zip(subsets.tolist(), _route_levels(source, order[internal_nodes[subsets]], level_counts)):
        node, test = tree.nodes[internal_nodes[index]], tree.tests[index]
        if None in (levels := categories[test.feature]):  # a level to scikit-learn, and a missing value here
            node.missing_child, test.learned_missing = children[levels.index(None)], True
            children = np.delete(children, levels.index(None))
        test.learned_missing |= children.min() == children.max()
        test.kind, test.threshold, test.n_routes = SUBSET, np.nan, len(children)
        routes.append(build_level_routes(children))
    tree.tests["first_route"] = np.cumsum(tree.tests["n_routes"]) - tree.tests["n_routes"]
    return replace(tree, routes=np.concatenate(routes, dtype=ROUTE))


def _get_task(tree: Any) -> Task:
    return "classification" if is_classifier(tree) else "regression"


def _convert_settings(tree: Any, schema: Schema, criterion: str) -> dict[str, Any]:
    """Return the settings with which CART repeats the fit of `tree`."""
    parameters = tree.get_params()
    settings = settings_to_dict(get_settings_class("cart", _get_task(tree))())
    settings |= {name: parameters[name] for name in _SHARED_SETTINGS if name in parameters}
    settings |= {"criterion": criterion, "textbook": True, "search": "greedy", "pruning": None}
    if tree.ccp_alpha:
        settings |= {"pruning": "cost_complexity", "ccp_alpha": tree.ccp_alpha}
    if categorical := [column.name for column in schema.columns if column.has_levels]:
        settings["categorical_features"] = categorical
    if tree.monotonic_cst is not None and any(tree.monotonic_cst):
        signs = zip(schema.names, tree.monotonic_cst)
        settings["monotonic"] = {name: "increasing" if sign > 0 else "decreasing" for name, sign in signs if sign}
        settings |= {"event": tree.classes_.tolist()[-1]} if is_classifier(tree) else {}
    return settings


def _convert_tree(source: Any, n_classes: int, criterion: str, categories: dict[int, list[Any]]) -> Tree:
    _check_node_fields(source)
    order = _compute_breadth_first_order(source)
    nodes, values = _convert_nodes(source, order), source.value[order, 0]
    node_indices, labels = np.nonzero(values[:, :n_classes])
    totals = np.zeros(len(labels), CLASS_TOTAL)
    totals["label"] = labels
    totals["weight"] = values[node_indices, labels] * nodes["weight"][node_indices]
    totals["count"] = totals["weight"].round() if (nodes["weight"] == nodes["count"]).all() else np.nan
    nodes["n_totals"] = np.bincount(node_indices, minlength=len(nodes))
    nodes["first_total"] = np.cumsum(nodes["n_totals"]) - nodes["n_totals"]
    if not n_classes:
        spreads = {"squared_error": np.sqrt(nodes["impurity"]), "absolute_error": nodes["impurity"]}
        nodes["value"], nodes["spread"] = values[:, 0], spreads.get(criterion, np.nan)
    tree = Tree(nodes, _convert_tests(source, order, nodes), np.empty(0, ROUTE), totals, n_classes)
    return _convert_subsets(source, order, tree, categories)


def _convert_single_tree(tree: Any, schema: Schema, target: Target, criterion: str) -> Model:
    settings = _convert_settings(tree, schema, criterion)
    converted = _convert_tree(tree.tree_, target.n_classes, criterion, _get_categories(tree))
    has_known_settings = tree.get_params().keys() <= {*_SHARED_SETTINGS, *_TRANSLATED_SETTINGS}
    model = Model(
        tree=converted,
        schema=schema,
        target=get_objective(target).select_event(settings.get("event"), converted.totals[0]),
        algorithm="cart",
        settings=settings,
        is_reproducible=tree.splitter == "best" and has_known_settings,
    )
    return derive_weighting(model)


def _convert_forest(forest: Any, schema: Schema, target: Target, criterion: str) -> Forest:
    """scikit-learn keeps no scores of the training rows, so there is one band, which has the trees' mean root."""
    categories, class_count = _get_categories(forest), target.n_classes
    trees = [_convert_tree(tree.tree_, class_count, criterion, categories) for tree in forest.estimators_]
    baseline = np.mean([tree.tree_.value[0, 0] for tree in forest.estimators_], axis=0)
    row_count = len(forest.estimators_samples_[0])
    nodes, totals = np.zeros(1, NODE), np.zeros(class_count, CLASS_TOTAL)
    nodes[["weight", "count", "parent", "n_totals", "spread"]] = row_count, row_count, -1, class_count, np.nan
    nodes["value"] = 0.0 if class_count else baseline[0]
    totals["label"], totals["weight"], totals["count"] = range(class_count), baseline[:class_count] * row_count, np.nan
    parameters = forest.get_params() | {"criterion": criterion, "shrinkage": 0.0, "categorical_features": "auto"}
    if parameters.get("class_weight") == "balanced_subsample":
        parameters["class_weight"] = "balanced"
    target = get_objective(target).select_event(None, baseline)
    return Forest(
        members=tuple(map(Member, trees)),
        base_scores=np.zeros(len(baseline)),
        link_name="identity",
        bands=Tree(nodes, np.empty(0, TEST), np.empty(0, ROUTE), totals, class_count),
        band_class=int(target.event != 0),
        out_of_bag_score=float(forest.oob_score_) if forest.oob_score is True else None,
        schema=schema,
        target=target,
        algorithm="forest",
        settings=settings_to_dict(
            build_settings("forest", _get_task(forest), {}, **parameters | {"oob_score": bool(forest.oob_score)})
        ),
        is_reproducible=False,
    )


def from_sklearn(tree: Any, feature_names: Sequence[str] | None = None, *, target_name: str = "y") -> Any:
    """Convert a fitted scikit-learn `tree` to a Hornbeam estimator with the same predictions.

    Args:
        tree: A fitted decision tree, random forest or extra-trees forest with one target, or a fitted search over one.
        feature_names: The columns' names, for a tree that was fitted without them.
        target_name: What to call the target, since scikit-learn does not keep its name.

    Examples:
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> from hornbeam import from_sklearn
        >>> from_sklearn(DecisionTreeRegressor().fit([[0], [1]], [5.0, 7.0])).predict([[0.5], [0.6]])
        array([5., 7.])
    """
    tree = unwrap_search(tree)
    if not isinstance(tree, (BaseDecisionTree, *_FOREST_TYPES)):
        raise ValueError(describe_wrong_estimator(tree, "a fitted scikit-learn decision tree or forest"))
    check_is_fitted(tree)
    if tree.n_outputs_ != 1:
        raise ValueError(f"a Hornbeam tree has one target, and this tree has {tree.n_outputs_}")
    names = getattr(tree, "feature_names_in_", None) if feature_names is None else feature_names
    if names is not None and not len(set(names)) == len(names) == tree.n_features_in_:
        raise ValueError(f"feature_names must be {tree.n_features_in_} different names, not {names!r}")
    categories, default_names = _get_categories(tree), [f"x{feature}" for feature in range(tree.n_features_in_)]
    schema = _build_schema(default_names if names is None else list(map(str, names)), categories, names is not None)
    criterion, labels = _CRITERION_ALIASES.get(tree.criterion, tree.criterion), getattr(tree, "classes_", [0.0])
    target = select_objective(_get_task(tree), criterion).infer_target(labels, len(labels))[0]
    convert = _convert_forest if isinstance(tree, _FOREST_TYPES) else _convert_single_tree
    return build_estimator(redact_columns(convert(tree, schema, replace(target, name=target_name), criterion)))
