"""Split tables: every column's score at a node, and the reason for the learner's decision."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.data.feature_matrix import FeatureMatrix
from hornbeam.data.schema import Array
from hornbeam.engine import steps
from hornbeam.engine.criteria import ABSOLUTE_ERROR
from hornbeam.engine.params import FRACTIONAL
from hornbeam.explanation.detail_tables import DetailFormatter, iter_branch_records
from hornbeam.explanation.merge_table import MergeTable, build_merge_table
from hornbeam.explanation.node_search import Candidate, NodeSearch
from hornbeam.explanation.split_details import ColumnScorer, ColumnSplits
from hornbeam.learners.configuration import get_criterion, get_criterion_name, get_model_settings
from hornbeam.learners.grower import Grower
from hornbeam.learners.inputs import read_dataset
from hornbeam.learners.uncapping import cap_outliers
from hornbeam.model.conditions import collect_branches_to
from hornbeam.model.durations import accept_duration
from hornbeam.model.model import Model, get_fitted_model
from hornbeam.model.predictor import Predictor
from hornbeam.model.redaction import restore_columns
from hornbeam.model.tree import Tree
from hornbeam.objectives.classification import Classification
from hornbeam.presentation.tables import Layout, Report
from hornbeam.utils.formatting import format_count, format_number
from hornbeam.utils.threads import SINGLE_THREAD_POOL


@dataclass(frozen=True, repr=False)
class SplitTable(Report):
    """A node's `impurity`, a `Candidate` per column, and the `verdict` in words.

    With `detail=True`, `details` has every split of each column, and `to_dict` has a row for each of their branches.
    """

    node: int
    heading: str
    criterion: str
    impurity: float
    candidates: list[Candidate]
    verdict: str
    impurity_name: str
    notes: tuple[str, ...] = ()
    details: list[ColumnSplits] | None = None
    average_gain: float | None = None  # that a column must reach in C4.5
    _detail_layouts: tuple[Layout, ...] = ()

    def to_dict(self) -> dict[str, list[Any]]:
        if self.details is None:
            return dict(zip(Candidate._fields, map(list, zip(*self.candidates))))
        records = [record for column in self.details for record in iter_branch_records(column)]
        thresholds = [record["threshold"] for record in records if record["threshold"] is not None]
        if len({float if isinstance(value, int | float) else type(value) for value in thresholds}) > 1:
            # A frame's column has one type, and would turn a date into a number.
            records = [r if r["threshold"] is None else r | {"threshold": str(r["threshold"])} for r in records]
        return {name: [record[name] for record in records] for name in (records or [{}])[0]}

    def _tabulate_candidates(self) -> list[list[str]]:
        candidates, format_score = self.candidates, _get_score_formatter(self.criterion)
        columns = {
            "gain": [candidate.gain for candidate in candidates],
            "Gini after": [
                None if candidate.gain is None or self.criterion != "gini" else max(self.impurity - candidate.gain, 0)
                for candidate in candidates
            ],
            "penalty": [candidate.penalty for candidate in candidates],
            "split info": [candidate.split_information for candidate in candidates],
            "gain ratio": [candidate.gain_ratio for candidate in candidates],
        }
        columns = {name: scores for name, scores in columns.items() if any(score is not None for score in scores)}
        rows = [["", "column", *columns, "best split"]]
        for candidate, scores in zip(candidates, zip(*columns.values())):
            cells = ["" if score is None else format_score(score) for score in scores]
            rows.append(["*" * candidate.chosen, candidate.column, *cells, candidate.split])
        return rows if columns else []

    def _list_layouts(self) -> list[Layout]:
        impurity_line = f"{self.impurity_name} {_get_score_formatter(self.criterion)(self.impurity)}"
        summary = [self.heading, impurity_line], self._tabulate_candidates(), [self.verdict, *self.notes]
        return [summary, *self._detail_layouts]


def _get_score_formatter(criterion: str) -> Callable[[float], str]:
    return "{:.4f}".format if criterion in Classification.criteria else format_number


@accept_duration
def split_table(
    model: Any, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None, exposure: Any = None, detail: bool = False
) -> SplitTable | MergeTable:
    """Return every column's score at `node`, computed by the code that grows the tree. CHAID also gives its merges.

    Args:
        model: A fitted estimator.
        X: The rows it was fitted on.
        y: Their target.
        node: The node's number; the root is 0.
        sample_weight: The weights it was fitted with.
        exposure: The exposure it was fitted with.
        detail: Also give every cut and grouping of each column, with the counts and the impurity of each branch.
            For a column that has over 1,000, only the best is given.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, split_table
        >>> X, y = datasets.load_tennis()
        >>> table = split_table(ID3Classifier().fit(X, y), X, y)
        >>> round(table.impurity, 4), [round(column.gain, 4) for column in table.candidates]
        (0.9403, [0.2467, 0.0292, 0.1518, 0.0481])
    """
    return next(
        iter_split_tables(get_fitted_model(model, "a table of splits"), X, y, [node], sample_weight, exposure, detail)
    )


def iter_split_tables(
    model: Model,
    X: Any,
    y: Any,
    nodes: Iterable[int],
    sample_weight: Any = None,
    exposure: Any = None,
    detail: bool = False,
) -> Iterator[SplitTable | MergeTable]:
    settings = get_model_settings(model)
    dataset = read_dataset(settings, X, y, sample_weight, SINGLE_THREAD_POOL, model, exposure)
    model = restore_columns(model, dataset.schema)
    grower = Grower(cap_outliers(dataset, settings), settings, model.costs, SINGLE_THREAD_POOL)
    notes = ("Outlying targets are capped here, as they were for the search.",) * (grower.dataset is not dataset)
    for node in map(model.validate_node, nodes):
        table = _build_split_table(model, grower, node, detail)
        yield replace(table, notes=table.notes + notes) if isinstance(table, SplitTable) else table


def _build_split_table(model: Model, grower: Grower, node_index: int, detail: bool) -> SplitTable | MergeTable:
    terms = collect_branches_to(model, [node_index])[node_index].terms
    heading = f"Node {node_index}: " + (" and ".join(term.text(most_levels=8) for term in terms) or "all rows")
    criterion, impurity_name = get_criterion_name(grower.settings), get_criterion(grower.settings).impurity_name
    shares = compute_row_shares(model.tree, grower.dataset.cells, node_index)
    if not shares.any():
        empty_candidates = [Candidate(name, "no rows") for name in model.schema.names]
        verdict = "No rows come here, so the leaf takes its parent's answer."
        details: list[ColumnSplits] | None = [] if detail else None
        return SplitTable(node_index, heading, criterion, 0.0, empty_candidates, verdict, impurity_name, (), details)
    node = grower.rebuild_node(model.tree, node_index, shares)
    leaf = grower.restore_class_codes(steps.build_leaf(node))
    heading += f" ({format_count(leaf.nodes[0].count, 'row')}{model.objective.describe_leaf(leaf)})"
    if grower.chaid is not None:
        return build_merge_table(grower.chaid, node, node_index, heading, int(model.tree.feature[node_index]))
    search = NodeSearch(model, grower, node_index, node, steps.find_candidates(node))
    table = SplitTable(
        node_index,
        heading,
        criterion,
        float(leaf.nodes[0].impurity),
        search.candidates,
        search.describe_decision(),
        impurity_name,
        search.list_threshold_notes(),
        average_gain=search.average_gain,
    )
    return _add_details(table, search, shares) if detail else table


def _add_details(table: SplitTable, search: NodeSearch, shares: Array) -> SplitTable:
    if search.is_pure:
        return replace(table, details=[])
    grower, format_score = search.grower, _get_score_formatter(table.criterion)
    value_name = "median" if grower.params.criterion == ABSOLUTE_ERROR else search.model.objective.measure_name
    divides_missing = grower.params.algorithm.missing == FRACTIONAL
    formatter = DetailFormatter(table.impurity_name, value_name, divides_missing, format_score)
    details, layouts = [], []
    for feature, candidate in enumerate(table.candidates):
        best = search.best_conditions.get(feature, [])
        details.append(ColumnScorer(grower, search.node, shares, feature).score_splits(best))
        layouts += formatter.list_layouts(details[-1], search.list_score_equations(candidate, format_score))
    if (average_test := search.build_average_test()) is not None:
        layouts.append(average_test)
    return replace(table, details=details, _detail_layouts=tuple(layouts))


def compute_row_shares(tree: Tree, cells: FeatureMatrix, node: int) -> Array:
    """Return the fraction of each row of `cells` that reaches `node`."""
    cut = np.ones(len(tree), bool)
    cut[tree.get_path_to(node)[:-1]] = False
    path_tree, original_indices = tree.cut_at(cut)
    shares = np.zeros(len(cells))
    for rows, leaves, leaf_shares in Predictor(path_tree).iter_leaf_assignments(cells):
        reaches_node = original_indices[leaves] == node
        shares[rows[reaches_node]] = leaf_shares[reaches_node]
    return shares
