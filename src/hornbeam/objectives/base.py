"""The interface of a kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from hornbeam.data.schema import Array, Target
from hornbeam.data.series import Series
from hornbeam.objectives.scores import Ranking, Scores
from hornbeam.objectives.significance import Sample
from hornbeam.utils.errors import ParameterError

if TYPE_CHECKING:
    from hornbeam.model.model import Model
    from hornbeam.model.statistics import NodeAggregator, NodeStatistics
    from hornbeam.model.tree import Tree
    from hornbeam.objectives.dataset import Dataset

type Task = Literal["classification", "regression"]
type Metrics = dict[str, float]


class Criterion(NamedTuple):
    """One value of the setting `criterion`."""

    engine_name: str  # of the impurity in `engine/criteria.py`
    held_out_loss: int  # a code from `losses.py`, by which pruning scores held-out rows
    impurity_name: str
    risk_name: str  # of the training loss in a pruning table


@dataclass(frozen=True)
class Objective(ABC):
    """A kind of target, bound to one table's `target`."""

    target: Target

    name: ClassVar[str]  # in the model file
    task: ClassVar[Task]
    criteria: ClassVar[Mapping[str, Criterion]]
    takes_exposure: ClassVar[bool] = False
    has_intervals: ClassVar[bool] = False  # for single predictions
    predicts_means: ClassVar[bool] = True  # so that the predictions should add up to the targets
    tests_pairs_only: ClassVar[bool] = False  # in `test_splits`; a multiway split then gets an F test
    main_loss: ClassVar[str]  # a key of `compute_losses`
    holdout_loss: ClassVar[int]  # for pre-pruning and reduced-error pruning

    summary_style: ClassVar[str]  # a key of `SUMMARY_STYLES` in `presentation/summaries.py`
    is_ordered: ClassVar[bool] = True  # the nodes' observed values all measure one thing, and so can be ranked
    value_format: ClassVar[Literal["percent", "number"]]
    measure_name: ClassVar[str]  # of an observed value
    weight_name: ClassVar[str] = "weight"
    size_columns: ClassVar[tuple[str, ...]] = ()  # under which a table of segments always gives their weights
    score_name: ClassVar[str]  # of `score_fold`
    baseline_name: ClassVar[str]
    baseline_description: ClassVar[str]
    pure_node_description: ClassVar[str]

    @classmethod
    def from_target(cls, target: Target) -> Objective:
        return cls(target)

    def simplify(self, row_count: float, has_threshold: bool) -> Objective:
        """Return the objective by which the views show a tree of `row_count` training rows."""
        return self

    # Encoding

    @classmethod
    @abstractmethod
    def infer_target(cls, y: Any, n_rows: int) -> tuple[Target, Array]:
        """Describe the training column `y`, and encode it."""

    @abstractmethod
    def encode(self, y: Any, n_rows: int) -> Array:
        """Encode `y` as the training column was encoded."""

    def check_known(self, encoded: Array, y: Any, is_training: bool) -> None:  # noqa: B027
        """Raise if `encoded` has values that the training column cannot account for."""

    def check_range(self, y: Array) -> None:  # noqa: B027
        """Raise if the loss is not defined for one of `y`, which are the targets of the rows of positive weight."""

    def check_exposure(self, exposure: Any) -> None:
        """Raise unless `exposure` is given exactly where this objective needs it."""
        if exposure is not None:
            raise ParameterError(t"`exposure` is for a model that predicts a rate, and this one was fitted without one")

    def apply_exposure(self, y: Array, exposure: Any) -> tuple[Array, Array | None]:
        """Return the targets to fit, and each row's validated `exposure`."""
        self.check_exposure(exposure)
        return y, None

    def read_durations(self, exposure: Any, row_count: int) -> Array | None:
        """Return the rows' durations, if that is what `exposure` holds."""
        return None

    def fit_baseline(self, y: Array, durations: Array | None, weights: Array | None) -> Target:
        """Return the target with whatever `apply_exposure` must know of these training rows."""
        return self.target

    def select_event(self, event: Any, class_rows: Array) -> Target:
        """Return the target with `event`, or else the default event, as its class of interest."""
        if event is not None:
            raise ParameterError(t"`event` is for classes, and this model predicts a number")
        return self.target

    def check_event_is_stable(self, class_rows: Array) -> None:  # noqa: B027
        """Raise if another sample of the rows could well have another default event."""

    def check_threshold(self, threshold: Any) -> None:
        if threshold is not None:
            raise ParameterError(t"`threshold` is for classes, and this model predicts a number")

    def get_monotonic_sign(self) -> int:
        """Return 1 if "increasing" applies to the last column of the nodes' values, and -1 if to its complement."""
        return 1

    # Training rows

    @abstractmethod
    def get_strata(self, y: Array) -> Array:
        """Return the index of each row's class. Without classes, all rows have index 0."""

    @abstractmethod
    def get_sort_keys(self, y: Array) -> Array:
        """Return the keys by which folds are stratified."""

    @abstractmethod
    def count_class_rows(self, y: Array, counts: Array | None) -> Array:
        """Return the number of rows in each stratum."""

    @abstractmethod
    def compute_baseline(self, dataset: Dataset) -> Array:
        """Return the best row of values that ignores the columns."""

    def find_outliers(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return the indices of the targets that lie far outside the rest, and the nearest ordinary value of each."""
        return np.empty(0, np.intp), np.empty(0)

    def select_population_sizes(self, weights: Array, counts: Array) -> Array:
        """Return which of the sample `weights` and the row `counts` can be compared with a fitted tree's."""
        return weights

    # Partitions of a table on a cluster

    @classmethod
    @abstractmethod
    def label_partition(cls, y: Series) -> tuple[list[Any], Array, Array | None]:
        """Return the labels of the strata in `y`, each row's index among them, and any numeric values."""

    @classmethod
    @abstractmethod
    def infer_target_from_labels(cls, name: str, rows_by_label: Mapping[Any, float]) -> Target:
        """Describe the target `name` from the labels of all the partitions."""

    @abstractmethod
    def arrange_totals(self, totals_by_label: Mapping[Any, float]) -> Array:
        """Return `totals_by_label` as an array by stratum."""

    @abstractmethod
    def compute_baseline_from_sums(self, weights: Array, y_sum: float) -> Array:
        """Return the baseline from the `weights` by stratum and the weighted sum of any numeric values."""

    # Predictions

    def check_outputs(self, with_probabilities: bool, with_totals: bool) -> list[str]:
        """Raise if a requested column of predictions does not apply, and return any notes on the others."""
        if with_totals:
            raise ParameterError(t"`exposure` is for a model that predicts a rate, and this one was fitted without one")
        return []

    @abstractmethod
    def compute_outcomes(self, model: Model) -> Array:
        """Return what each node predicts, in the user's terms."""

    @abstractmethod
    def get_outputs(self, values: Array) -> Array:
        """Return `values`, whose last axis has the model's outputs, in the shape that users get."""

    @abstractmethod
    def select_labels(self, predicted_labels: Array) -> Array:
        """Return the index of the output that a view reports, given each row's or node's predicted class."""

    # Node statistics

    def apply_prior(self, tree: Tree) -> Tree:
        """Return `tree`, as the engine has summed it, with any prior in its values and impurities."""
        return tree

    @abstractmethod
    def aggregate_targets(self, tree: Tree, aggregator: NodeAggregator) -> Tree:
        """Return `tree` with the target sums of the rows in `aggregator`. Its counts and weights are already theirs."""

    @abstractmethod
    def compute_observed(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        """Return each node's observed value, and the same measure over all the rows."""

    @abstractmethod
    def compute_confidence_interval(self, statistics: NodeStatistics) -> tuple[Array, Array]:
        """Return the bounds of a 95% interval for each node's observed value."""

    # Significance tests

    @abstractmethod
    def test_splits(self, tree: Tree, splits: Array, design_effects: Array, has_capped_targets: bool) -> Array:
        """Return the log p-value of the difference between the children of each node in `splits`, unadjusted."""

    @abstractmethod
    def get_tested_values(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return a number and a weight for each row of `dataset`, which stand for it in a design effect."""

    def compute_tie_effect(self, y: Array) -> float:
        """Return the factor by which ties in `y` raise the statistics of `test_splits`."""
        return 1.0

    @abstractmethod
    def compute_variances(self, statistics: NodeStatistics) -> Array:
        """Return the variance of one row's contribution to each node's observed value."""

    @abstractmethod
    def compute_variance_function(self, mean: Array) -> Array:
        """Return the factor by which a row's variance depends on its `mean`."""

    @abstractmethod
    def compute_material_change(self, mean: Array, variance: Array) -> Array:
        """Return the change in `mean` that is about as large as a doubling of the odds, or of the rate."""

    @abstractmethod
    def compare_samples(self, first: Sample, second: Sample) -> Array:
        """Return the log p-values of the differences between the observed values of `first` and `second`."""

    # Scoring

    @abstractmethod
    def square_deviations(self, center: Array, y: Array) -> Array:
        """Return the squared deviation of each of `y` from `center`, a row of values."""

    @abstractmethod
    def multiply_deviations(self, deviations: Array, center: Array, y: Array) -> Array:
        """Return for each row the product of its prediction's `deviations` and the deviation of `y` from `center`."""

    @abstractmethod
    def compute_losses(self, values: Array, labels: Array, y: Array) -> dict[str, Array]:
        """Return each row's losses by name. `values` and their predicted `labels` may be one row for all."""

    def compare_pairs(self, values: Array, dataset: Dataset) -> dict[str, Array]:
        """Return each row's sums over its pairs with other rows, by name. They are added up as its losses are."""
        return {}

    def rank_rows(self, values: Array, dataset: Dataset) -> Ranking | None:
        """Return the ranking from which AUC and KS follow, if they apply."""
        return None

    def merge_scored_rows(self, model: Model, leaves: Array, dataset: Dataset) -> tuple[Array, Dataset]:
        """Return the leaves of an equivalent dataset that is quicker to score, and that dataset."""
        return leaves, dataset

    @abstractmethod
    def compute_metrics(self, scores: Scores) -> Metrics:
        """Return the metrics by key, with the leading one first."""

    @abstractmethod
    def pool_metrics(self, by_fold: Sequence[Scores], is_forward: bool, independent_share: float = 1.0) -> Metrics:
        """Return the metrics over all folds, with any standard errors.

        `is_forward` says that the held-out rows come after the training rows. `independent_share` is below 1 where
        rows are duplicates, which add no precision.
        """

    @abstractmethod
    def evaluate_rows(self, scores: Scores, values: Array, labels: Array, dataset: Dataset) -> tuple[Metrics, Array]:
        """Return the metrics of a test table, and its confusion matrix, which is empty without classes."""

    @abstractmethod
    def score_losses(self, mean_losses: Metrics, dataset: Dataset) -> float:
        """Return the score by which learners are compared, from the `mean_losses` of some rows of `dataset`."""

    def score_folds(self, by_fold: Sequence[Scores], dataset: Dataset) -> list[float]:
        return [self.score_losses(fold.compute_means()[0], dataset) for fold in by_fold]

    # Descriptions

    @property
    @abstractmethod
    def report_parts(self) -> tuple[str, ...]:
        """Keys of `_PARTS` in `reporting/performance.py`."""

    @abstractmethod
    def describe_task(self, exposure_name: str | None) -> list[str]:
        """Return a phrase for the task, and then any sentences on what was assumed about it."""

    @abstractmethod
    def describe_purpose(self, rows: str, overall: float) -> str:
        """Complete "This tree sorts rows into segments ...", given the training `rows` and their observed value."""

    @abstractmethod
    def describe_leaf(self, leaf: Tree) -> str:
        """Describe the targets in the one node of `leaf`, to follow its number of rows."""

    @abstractmethod
    def describe_estimate(self, metrics: Metrics, rows: str) -> list[str]:
        """Return the lines that give the pooled `metrics` on `rows`."""

    @abstractmethod
    def describe_performance(self, metrics: Metrics, rows: str, rank_class: Callable[[int], Ranking]) -> str:
        """Return the report's sentences on `metrics`. `rank_class` ranks one class against the rest on `rows`."""
