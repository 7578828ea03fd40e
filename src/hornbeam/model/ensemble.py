"""An ensemble: base scores, a link, and trees whose leaves add to the scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix, SparseFeatureMatrix
from hornbeam.data.schema import UNSEEN, Array, Column, Schema, Target
from hornbeam.model.base import BaseModel, create_thread_pool, get_any_model
from hornbeam.model.layout import TEST
from hornbeam.model.leaf_masks import MAX_MASKED_LEAVES, LeafMasks, add_masked_scores, build_leaf_masks
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.model.values import compute_node_values
from hornbeam.objectives.dataset import Dataset
from hornbeam.objectives.links import Link, get_link
from hornbeam.utils import limits
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import SINGLE_THREAD_POOL

_ROWS_PER_TASK = 1 << 16


class Member(NamedTuple):
    """One tree. A node's `value` is what it adds to a score, and an inner node's is the mean over its rows."""

    tree: Tree
    score_index: int = 0
    p_values: Array = np.empty(0)  # by node, as in `Model.p_values`; only a tree sum has them


class Addend(NamedTuple):
    """What one tree adds to one score."""

    model: Model  # the tree, as in `Ensemble.member_models`
    values: Array  # by node


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(BaseModel):
    members: tuple[Member, ...]
    base_scores: Array  # one, or one for each class
    link_name: str
    bands: Tree  # the training rows, divided by `band_column`
    band_class: int = 1  # of two classes, the one whose probability divides the bands
    monotonic_directions: tuple[int, ...] = ()

    @property
    def trees(self) -> tuple[Tree, ...]:
        return tuple(member.tree for member in self.members)

    @property
    def directions(self) -> tuple[int, ...]:
        return self.monotonic_directions

    @property
    def training_totals(self) -> Array:
        totals: Array = self.bands.totals[0]
        return totals

    @property
    def link(self) -> Link:
        return get_link(self.link_name, self.target.power)

    @property
    def split_count(self) -> int:
        return sum(len(tree.tests) for tree in self.trees)

    @property
    def row_count(self) -> float:
        return float(self.bands.nodes[0].count)

    @property
    def display_sign(self) -> int:
        """-1 if the score is the log-odds of the class that is not the event, since views show the event's."""
        return -1 if self.link_name == "logit" and self.target.event == 0 else 1

    @cached_property
    def score_names(self) -> list[str]:
        """What each score is, after `display_sign`."""
        target = self.target
        if self.link_name == "logit":
            return [f"log-odds of {target.event_name}"]
        if target.n_classes:
            return [
                f"{'score' if self.link_name == 'softmax' else 'probability'} of {name}" for name in target.class_names
            ]
        return [
            f"log of {target.name}{' per unit of exposure' * self.objective.takes_exposure}"
            if self.link_name == "log"
            else target.name
        ]

    @cached_property
    def tests(self) -> Array:
        """The tests of all the trees, without their routes."""
        return np.concatenate([np.empty(0, np.uint8), *(tree.tests.view(np.uint8) for tree in self.trees)]).view(TEST)

    def list_table_values(self, feature: int) -> Array:
        """Return one value for each level or range of the column `feature` that a split can tell apart, and then NaN.

        A range is represented by its upper bound.
        """
        if (column := self.schema.columns[feature]).has_levels:
            return np.array([*range(len(column.levels)), UNSEEN, np.nan])
        thresholds = self.tests["threshold"][self.tests["feature"] == feature]
        return np.append(np.unique(np.append(thresholds, np.inf)), np.nan)

    def build_member_model(self, member: Member) -> Model:
        """Return `member` as a regression tree of what it adds, which the views of a single tree accept."""
        nodes = member.tree.nodes.copy()
        nodes["value"] *= self.display_sign
        return Model(
            tree=replace(member.tree, nodes=nodes),
            schema=self.schema,
            target=Target(f"added to the {self.score_names[member.score_index]}", "mean"),
            algorithm="cart",
            settings={"pruning": None},
            source=self.source,
            has_sample_weights=self.has_sample_weights,
            is_reproducible=False,
        )

    @cached_property
    def member_models(self) -> list[Model]:
        return list(map(self.build_member_model, self.members))

    @cached_property
    def member_scores(self) -> list[Array]:
        """By member: a row for each node, of what it adds to the scores from `score_index` on."""
        return [tree.nodes["value"][:, None].copy() for tree in self.trees]

    @property
    def leaf_value_count(self) -> int:
        return sum(tree.n_leaves * values.shape[1] for tree, values in zip(self.trees, self.member_scores))

    @cached_property
    def mean_scores(self) -> Array:
        """The scores of a row of which nothing is known."""
        scores = self.base_scores.copy()
        for member, values in zip(self.members, self.member_scores):
            scores[member.score_index : member.score_index + values.shape[1]] += values[0]
        return scores

    def select_shown_scores(self, scores: Array) -> Any:
        """Return `scores`, whose last axis is by score, for the event or the number alone if there is one."""
        if self.target.n_classes not in (0, 2):
            return scores
        return scores[..., (self.target.event or 0) * (scores.shape[-1] - 1)] * self.display_sign

    def list_addends(self, score_index: int) -> list[Addend]:
        return [
            Addend(model, scores[:, score_index - member.score_index])
            for member, model, scores in zip(self.members, self.member_models, self.member_scores)
            if 0 <= score_index - member.score_index < scores.shape[1]
        ]

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [Predictor(tree, self._was_complete) for tree in self.trees]

    @cached_property
    def _leaf_masks(self) -> LeafMasks | None:
        """The faster way to score dense rows, which needs small trees of one score each."""
        if any(scores.shape[1] > 1 or len(scores) >= 2 * MAX_MASKED_LEAVES for scores in self.member_scores):
            return None
        table_values = {feature: self.list_table_values(feature) for feature in self.used_features}
        trees = [(tree, index, scores[:, 0]) for (tree, index, _), scores in zip(self.members, self.member_scores)]
        return build_leaf_masks(trees, len(self.base_scores), table_values, self.schema)

    def compute_scores(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        scores = np.full((len(cells), len(self.base_scores)), self.base_scores)
        masks = None if isinstance(cells, SparseFeatureMatrix) else self._leaf_masks
        predictors, member_scores = self._predictors if masks is None else [], self.member_scores

        def score_part(part: slice) -> bool:
            if masks is not None:
                return add_masked_scores(masks, cells, part.start, scores[part])
            rows, notices = cells[part], list[bool]()
            rows = rows if isinstance(rows, SparseFeatureMatrix) else np.ascontiguousarray(rows)
            for member, predictor, values in zip(self.members, predictors, member_scores):
                leaves = predictor.find_end_nodes(rows, SINGLE_THREAD_POOL, lambda: notices.append(True))
                scores[part, member.score_index : member.score_index + values.shape[1]] += values.take(leaves, axis=0)
            return bool(notices)

        threads = create_thread_pool(len(cells) * len(self.members) // 8, n_jobs)
        if any(threads.map(score_part, threads.split_range(len(cells), _ROWS_PER_TASK))) and on_missing:
            on_missing()
        return scores

    def predict_values(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        return self.link.compute_values(self.compute_scores(cells, n_jobs, on_missing))

    def predict(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        values = self.predict_values(cells, n_jobs, on_missing)
        return self.target.classes[self.select_classes(values)] if self.target.n_classes else values[:, 0]

    def apply(
        self, cells: FeatureMatrix, n_jobs: int | None = None, on_missing: Callable[[], None] | None = None
    ) -> Array:
        leaves, threads = np.empty((len(cells), len(self.members)), np.intp), create_thread_pool(len(cells), n_jobs)
        for index, predictor in enumerate(self._predictors):
            leaves[:, index] = predictor.find_end_nodes(cells, threads)
        return leaves

    @property
    def band_column(self) -> Column:
        """The column by which rows are put into bands, where a tree has segments."""
        return build_band_column(self.target, self.band_class)

    def to_band_cells(self, values: Array) -> Array:
        """Return the value of `band_column` for each row of predicted `values`, as a matrix."""
        if self.band_column.has_levels:
            return values.argmax(axis=1, keepdims=True).astype(np.float64)
        return values[:, [self.band_class if self.target.n_classes else 0]]

    def compute_band_cells(self, cells: FeatureMatrix) -> Array:
        return self.to_band_cells(self.predict_values(cells))

    def to_band_rows(self, dataset: Dataset) -> Dataset:
        return replace(dataset, schema=self.band_model.schema, cells=self.compute_band_cells(dataset.cells))

    @cached_property
    def band_model(self) -> Model:
        """`bands` as a single tree on `band_column`, so that whatever compares segments can compare bands."""
        return Model(
            tree=self.bands,
            schema=Schema((self.band_column,), named=True),
            target=self.target,
            algorithm="cart",
            settings={"pruning": None},
            source=self.source,
            validation_kind=self.validation_kind,
            class_weight=self.class_weight,
            has_sample_weights=self.has_sample_weights,
            weights_are_counts=self.weights_are_counts,
            design=self.design and replace(self.design, effects=(max(self.design.effects),)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeSum(Ensemble):
    """An ensemble that is small enough to read."""

    value_counts: Mapping[int, Array]  # by column of `tables`: the training rows for each of `list_table_values`

    @cached_property
    def tables(self) -> dict[tuple[int, int], list[int]]:
        """By score and column: the indices of the members that split on that column alone."""
        groups: dict[tuple[int, int], list[int]] = {}
        for index, (tree, score_index, _) in enumerate(self.members):
            if len(tree.used_features) == 1:
                groups.setdefault((score_index, tree.used_features[0]), []).append(index)
        return groups


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest(Ensemble):
    """The mean of trees that each predict the target. The link is the identity, and the base scores are 0."""

    shrinkage: float = 0.0
    out_of_bag_score: float | None = None

    @cached_property
    def member_scores(self) -> list[Array]:
        classes, node_count = range(self.target.n_classes), sum(map(len, self.trees))
        limits.check_count(node_count * len(classes), limits.MAX_NODE_VALUES, "nodes times classes (set max_depth)")
        return [compute_node_values(tree, [self.shrinkage], classes)[:, 0] / len(self.members) for tree in self.trees]

    def build_member_model(self, member: Member) -> Model:
        """Return `member` as a tree of the target, with the counts of its bootstrap sample."""
        shared = {field.name: getattr(self, field.name) for field in fields(BaseModel)}
        settings = {"pruning": None} | {
            name: self.settings[name] for name in ("event", "threshold") if name in self.settings
        }
        shared |= {"algorithm": "cart", "settings": settings, "is_reproducible": False, "design": None}
        return Model(tree=member.tree, shrinkage=self.shrinkage, **shared)


def build_band_column(target: Target, band_class: int) -> Column:
    if target.n_classes not in (0, 2):
        return Column("most probable class", "category", tuple(target.classes.tolist()))
    return Column(f"probability of {target.class_names[band_class]}" if target.n_classes else "prediction")


def get_readable_model(fitted: Any, purpose: str) -> Model | TreeSum:
    """Return the model of `fitted`, as `get_any_model` does, for a `purpose` that shows all of it."""
    model = get_any_model(fitted)
    return model if isinstance(model, TreeSum) else get_fitted_model(model, purpose, "a single tree or a tree sum")


def get_member_model(model: BaseModel, index: int) -> Model:
    if not isinstance(model, Ensemble):
        raise ParameterError(t"`tree` is for an ensemble, and this model is a single tree")
    if index >= len(model.members):
        raise ParameterError(t"`tree` must be below {len(model.members):,}, the number of trees, not {index}")
    return model.build_member_model(model.members[index])


def get_segment_model(model: BaseModel) -> Model:
    """Return the tree whose leaves are the segments of `model`: itself, or its score bands."""
    return model.band_model if isinstance(model, Ensemble) else get_fitted_model(model)
