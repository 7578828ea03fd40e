"""The editor: a tree, its training rows, and a history of changes."""

import numbers
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.editing.candidates import SplitSuggestion, SplitSuggestions, suggest_splits
from hornbeam.editing.outline import Outline
from hornbeam.editing.refit import record_refit, refit_model
from hornbeam.editing.subtrees import find_open_nodes, have_same_splits, limit_leaves
from hornbeam.engine.given_splits import InvalidSplitError
from hornbeam.engine.nodes import Node
from hornbeam.engine.steps import build_leaf
from hornbeam.evaluation.scoring import compute_model_metrics
from hornbeam.explanation.steps import compute_row_shares
from hornbeam.learners.calibration import compute_calibration, sample_calibration_rows
from hornbeam.learners.configuration import is_default_cart
from hornbeam.learners.fit import fit_inputs
from hornbeam.learners.grower import Grower
from hornbeam.learners.in_memory import InMemoryTable
from hornbeam.learners.inputs import FitInputs
from hornbeam.learners.params import build_alpha_selection
from hornbeam.learners.pipeline import (
    adjust_thresholds,
    build_model,
    mark_indicators,
    mark_significant_splits,
    postprocess_tree,
)
from hornbeam.learners.postprocessing import remove_cost_factors
from hornbeam.learners.settings import Settings
from hornbeam.model.base import replace_model
from hornbeam.model.grafting import attach_children, graft_subtrees
from hornbeam.model.layout import EDITED, NODE
from hornbeam.model.model import Model
from hornbeam.model.multiway_splits import RequestedSplit
from hornbeam.model.redaction import redact_columns, restore_columns
from hornbeam.model.split_parser import SplitExpression
from hornbeam.model.statistics import compute_node_statistics
from hornbeam.model.survival_curves import attach_curves
from hornbeam.model.tree import Tree
from hornbeam.objectives.dataset import Dataset
from hornbeam.presentation.tables import Layout, Report
from hornbeam.pruning.default_size import MAX_LIGHT_SHRINKAGE
from hornbeam.pruning.weakest_link import ALPHA_TOLERANCE, compute_complexities
from hornbeam.utils.errors import ParameterError
from hornbeam.utils.threads import ThreadPool, resolve_thread_count


class Edit(NamedTuple):
    """One change. It prints as the call that repeats it."""

    action: str  # "split", "grow", "regrow" or "prune"
    node: int
    argument: str | int | None = None

    def __repr__(self) -> str:
        arguments = [self.node] if self.argument is None else [self.node, self.argument]
        return f"{self.action}({', '.join(map(repr, arguments))})"


class _EditorState(NamedTuple):
    model: Model
    edit: Edit | None


class Editor(Report):
    """Changes a tree one node at a time. Nodes are numbered as in `print(editor)`, and an edit renumbers later ones."""

    def __init__(
        self,
        estimator: Any,
        initial_model: Model | None,
        settings: Settings,
        inputs: FitInputs,
        grown: bool,
        hold_out: float = 0.0,
    ) -> None:
        self.given_model = initial_model
        self.all_rows = inputs.dataset  # before the share `hold_out` is taken for validation
        inputs = inputs.with_holdout(hold_out)
        self._estimator = estimator
        self.settings = settings
        self.threads = ThreadPool(resolve_thread_count(settings.n_jobs))
        self.validation = inputs.validation
        self.table = InMemoryTable(settings, replace(inputs, validation=None), self.threads)
        self.table.grower.presort(self.threads)
        # The workbench queries the same node and split repeatedly.
        self._get_cached_shares = lru_cache(maxsize=1)(self._compute_shares)
        self._get_cached_candidates = lru_cache(maxsize=64)(self._find_candidates)
        self._get_cached_split = lru_cache(maxsize=1)(self._apply_split)
        if grown and initial_model is None:
            initial_model = fit_inputs(settings, self.table.inputs, self.threads)
        self._fitted_model = initial_model
        model = (
            self._build_initial_model()
            if initial_model is None
            else self._refit_if_rows_differ(restore_columns(initial_model, self.table.schema))
        )
        self._states = [_EditorState(model, None)]
        self._redo_stack: list[_EditorState] = []

    def _build_initial_model(self) -> Model:
        """Return a model with a single leaf, or with only the `first_splits` if the settings have any."""
        grower = self.table.grower
        tree = self.table.uncap(self._postprocess_subtree(grower.build_required_tree(self.threads)), None)
        shrinkage, *other_shrinkages = build_alpha_selection(self.settings, self.table.costs).loss.shrinkages
        if other_shrinkages and self._pruned_model is not None:  # a manual split has passed no test, so it needs some
            shrinkage = max(self._pruned_model.shrinkage, MAX_LIGHT_SHRINKAGE)
        return self._complete_model(build_model(tree, self.settings, self.table, shrinkage))

    def _refit_if_rows_differ(self, model: Model) -> Model:
        """Refit `model` on the editor's rows, unless they are its training rows."""
        refitted_model = refit_model(model, self.table.inputs.dataset, self.threads)
        if model.tree.has_same_totals(refitted_model.tree):
            return replace(model, schema=refitted_model.schema, design=model.design or self.table.design)
        return self._complete_model(record_refit(refitted_model, self.table.dataset))

    def _complete_model(self, model: Model) -> Model:
        """Return `model` with what depends on its whole tree: any survival curves, and any intervals."""
        model = attach_curves(model, self.table.inputs.dataset)
        if self.validation is None or not model.objective.has_intervals:
            return model
        tree_and_rows = model.tree, sample_calibration_rows(self.validation)
        return replace(
            model, calibration=compute_calibration([tree_and_rows], model.shrinkage, self.table.is_never_negative)
        )

    @property
    def current(self) -> Model:
        return self._states[-1].model

    @property
    def model(self) -> Any:
        """The current tree, as an ordinary fitted estimator."""
        return replace_model(self._estimator, redact_columns(self.current))

    @property
    def history(self) -> list[Edit]:
        """The edits that are not undone, oldest first."""
        return [state.edit for state in self._states if state.edit is not None]

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def _compute_shares(self, model: Model, node: int) -> Array:
        if not model.tree.nodes[node].weight:
            raise ValueError(f"no training rows reach node {node}")
        cells = self.table.dataset.cells
        return compute_row_shares(model.tree, cells, node) if node else np.ones(len(cells))

    def shares_at(self, node: int) -> Array:
        """Return the fraction of each training row that reaches `node`."""
        return self._get_cached_shares(self.current, self.current.validate_node(node))

    def _build_engine_node(self, node: int, grower: Grower) -> Node:
        return grower.rebuild_node(self.current.tree, node, self.shares_at(node) if node else None, self.threads)

    @cached_property
    def _manual_split_grower(self) -> Grower:
        """A grower without sorted columns, since an explicit condition needs no split search."""
        return Grower(self.table.dataset, self.settings, self.table.costs, self.threads, searches=False)

    def _postprocess_subtree(self, grown_tree: Tree) -> Tree:
        grower = self.table.grower
        tree = grower.constraints.apply_to_tree(grower.restore_class_codes(grown_tree))
        return remove_cost_factors(adjust_thresholds(tree, self.settings, self.table), grower.cost_factors)

    def _find_candidates(self, _: Model, node: int) -> SplitSuggestions:
        grower = self.table.grower
        return suggest_splits(self._build_engine_node(node, grower), grower, self._postprocess_subtree, self.threads)

    def candidates(self, node: int = 0) -> SplitSuggestions:
        """Return each column's best split at `node`, with its gain, best first."""
        return self._get_cached_candidates(self.current, self.current.validate_node(node))

    def _check_editable_node(self, node: int) -> int:
        if self.current.tree.is_required[self.current.validate_node(node)]:
            raise ParameterError(t"node {node} has one of `first_splits`, which cannot be changed")
        return int(node)

    def _replace_subtrees(self, subtrees: dict[int, Tree], edit: Edit) -> Model:
        model = self.current
        tree = graft_subtrees(model.tree, subtrees)
        schema = (
            mark_indicators(model.schema, tree.tests, self.table.is_indicator)
            if is_default_cart(self.settings)
            else model.schema
        )
        edits = (*model.edits, repr(edit))
        edited_model = replace(
            model, tree=tree, schema=schema, edits=edits, alpha=None, sequence=None, calibration=None, cutoffs=None
        )
        return self._complete_model(edited_model)

    def _commit(self, model: Model, edit: Edit) -> Self:
        self._states.append(_EditorState(model, edit))
        self._redo_stack.clear()
        return self

    def preview(self, node: int, split: str) -> Model:
        """Return the model that would result from `split` at `node`, without changing the editor."""
        return self._get_cached_split(
            self.current, self._check_editable_node(node), split, self.table.grower.constraints.parse_split(split)
        )

    def _apply_split(self, _: Model, node: int, split: str, requested_split: RequestedSplit) -> Model:
        grower = self.table.grower if isinstance(requested_split, int) else self._manual_split_grower
        try:
            split_tree, children = grower.apply_requested_split(
                self._build_engine_node(node, grower), requested_split, self.threads
            )
        except InvalidSplitError as error:
            raise ParameterError(t"cannot split node {node} by {split!r}: {error}") from None
        split_tree.tests["origin"][0] = EDITED
        empty_leaf = replace(split_tree, nodes=np.zeros(1, NODE))
        grown_tree = attach_children(
            split_tree, [build_leaf(child) if len(child.rows) else empty_leaf for child in children]
        )
        subtree = self._postprocess_subtree(grown_tree)
        if (
            isinstance(requested_split, SplitExpression) and not requested_split.levels
        ):  # an explicit threshold is not adjusted
            subtree.tests["threshold"][0] = requested_split.threshold
        subtree = self.table.uncap(subtree, self.shares_at(node))
        return self._replace_subtrees({node: subtree}, Edit("split", node, split))

    def split(self, node: int, split: str | SplitSuggestion) -> Self:
        """Split `node` by `split`, replacing its subtree.

        Args:
            node: The node's number.
            split: A condition, such as `"age <= 30"`, `"grade in {A, B}"` or `"income > 5000 or missing"`;
                several branches, as in `"age <= 30 | 45"` or `"grade in {A} | {B, C} | missing"`; a column's name,
                for its best split; or one of `candidates`.
        """
        text = split.split if isinstance(split, SplitSuggestion) else split
        return self._commit(self.preview(node, text), Edit("split", int(node), text))

    @cached_property
    def _pruned_model(self) -> Model | None:
        """A model with the alpha at which a fit prunes, if the settings use cost-complexity pruning."""
        if self._fitted_model is not None and self._fitted_model.alpha is not None:
            return self._fitted_model
        if self.settings.pruning != "cost_complexity":
            return None
        return fit_inputs(self.settings, self.table.inputs, self.threads)

    def _prune_subtree(self, subtree: Tree) -> Tree:
        if (model := self._pruned_model) is None or model.alpha is None:
            return subtree
        risks = build_alpha_selection(self.settings, self.table.costs).compute_risks(subtree)
        complexity = compute_complexities(subtree, risks) * subtree.nodes[0].weight / self.current.tree.nodes[0].weight
        if model.sequence is not None and model.sequence.significance_bonus:
            complexity += model.sequence.significance_bonus * mark_significant_splits(subtree, complexity, self.table)
        return subtree.cut_at(complexity <= model.alpha * (1 + ALPHA_TOLERANCE))[0]

    def _grow_subtree(self, node: int, depth: int | None) -> Tree:
        grower = self.table.grower
        engine_node = self._build_engine_node(node, grower)
        if depth is not None:
            max_depth = int(min(engine_node.record.depth + depth, 2**31 - 1))
            engine_node.context.params = grower.params._replace(max_depth=max_depth)
        return grower.restore_class_codes(grower.grow_subtree(engine_node, self.threads))

    def _finish_subtree(self, node: int, subtree: Tree, is_pruned: bool) -> Tree:
        subtree = self.table.grower.constraints.apply_to_tree(subtree)
        if is_pruned:
            subtree = postprocess_tree(subtree, self.settings, self.table, self.threads, may_raise=False)
            subtree = self._prune_subtree(subtree)
        else:
            subtree = remove_cost_factors(
                adjust_thresholds(subtree, self.settings, self.table), self.table.cost_factors
            )
        return self.table.uncap(subtree, self.shares_at(node))

    def _grow_nodes(self, action: str, node: int, depth: int | None, open_nodes: list[int]) -> Self:
        if depth is not None and (not isinstance(depth, numbers.Integral) or depth < 1):
            raise ParameterError(t"`depth` must be None or a whole number from 1, not {depth!r}")
        subtrees = {index: self._grow_subtree(index, depth) for index in open_nodes}
        if depth is None and self.settings.max_leaf_nodes is not None:
            subtrees = limit_leaves(self.current.tree, subtrees, self.settings.max_leaf_nodes)
        subtrees = {index: self._finish_subtree(index, subtree, depth is None) for index, subtree in subtrees.items()}
        edit = Edit(action, int(node), None if depth is None else int(depth))
        model = self._replace_subtrees(subtrees, edit)
        return self if have_same_splits(model.tree, self.current.tree) else self._commit(model, edit)

    def grow(self, node: int = 0, depth: int | None = None) -> Self:
        """Grow `node` with the learner. Manual splits stay, with those above them, and the learner grows below them.

        If the tree would not change, no edit is recorded.

        Args:
            node: The node's number.
            depth: Grow this many levels. By default the rest is grown, and pruned as a fit would prune it. The
                prunings `"pre"` and `"reduced_error"` need rows of their own, and are not applied.
        """
        self.shares_at(node)  # raises if no rows reach it
        return self._grow_nodes("grow", node, depth, find_open_nodes(self.current.tree, int(node)))

    def regrow(self, node: int = 0, depth: int | None = None) -> Self:
        """Grow `node` as `grow` does, but replace its whole subtree, including any manual splits."""
        return self._grow_nodes("regrow", node, depth, [self._check_editable_node(node)])

    def prune(self, node: int) -> Self:
        """Replace the subtree at `node` with a leaf."""
        node = self._check_editable_node(node)
        subtree = self.current.tree.extract_subtree(node)
        edit = Edit("prune", node)
        return self._commit(self._replace_subtrees({node: subtree.cut_at(np.ones(len(subtree), bool))[0]}, edit), edit)

    def undo(self) -> Self:
        """Revert the last edit."""
        if len(self._states) == 1:
            raise ValueError("there is no edit to undo")
        self._redo_stack.append(self._states.pop())
        return self

    def redo(self) -> Self:
        """Reapply the last undone edit."""
        if not self._redo_stack:
            raise ValueError("there is no edit to redo")
        self._states.append(self._redo_stack.pop())
        return self

    @property
    def known(self) -> dict[str, Dataset]:
        """The labeled datasets, under the keys "training" and, if there is one, "validation"."""
        training = {"training": self.table.inputs.dataset}
        return training if self.validation is None else training | {"validation": self.validation}

    def outline(self) -> Outline:
        """Return each node's row count and rate, and the tree's metrics, on the training and any validation rows."""
        model = self.current
        statistics = {
            kind: compute_node_statistics(model, dataset, model.objective) for kind, dataset in self.known.items()
        }
        return Outline(
            model, statistics, {kind: compute_model_metrics(model, dataset) for kind, dataset in self.known.items()}
        )

    def to_dict(self) -> dict[str, list[Any]]:
        return self.outline().to_dict()

    def _build_layout(self) -> Layout:
        return self.outline()._build_layout()
