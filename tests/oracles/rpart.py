"""Compare a tree with rpart's recorded output for the same dataset.

Every difference must be explained by one of the reasons below, each of which is checked where it is
claimed. `compare_with_record` returns the reasons that it needed.
"""

from dataclasses import replace

import numpy as np
import pytest

from hornbeam import CARTClassifier, CARTRegressor, prune
from hornbeam.model.conditions import Splits
from hornbeam.model.layout import NODE
from hornbeam.pruning.weakest_link import Risks, compute_pruning_sequence

TIE = "another split has the same gain"
NEAR_PERFECT = "quirk: rpart drops a categorical surrogate with under two errors"
INEXACT = "quirk: rpart's complexities are not the exact weakest-link values"
ON_THRESHOLD = "a test value lies on a threshold, where we test <= and rpart <"
MAJORITY = "quirk: rpart predicts by the majority after surrogates have routed rows, or stops at equal sides"


def fit_with_rpart_options(options, X, y, **settings):
    settings |= {"min_samples_split": options["minsplit"], "min_samples_leaf": options["minbucket"]}
    settings |= {"textbook": True, "missing": "surrogate", "criterion": options["criterion"]}
    if options["criterion"] == "squared_error":
        return CARTRegressor(**settings).fit(X, y)
    if options.get("priors"):
        settings["class_weight"] = dict(enumerate(np.array(options["priors"]) / np.bincount(y)))
    return CARTClassifier(risk="error", costs=options.get("loss"), **settings).fit(X, y)


def _is_test_swapped(sides, rpart_split):
    """Return None if `sides` and `rpart_split` are different tests, else whether their children are swapped."""
    column = sides[0].column
    if column.name != rpart_split["feature"]:
        return None
    assert column.has_levels != ("threshold" in rpart_split)
    if "threshold" in rpart_split:
        low = int(sides[0].at_most is None)
        return (
            (rpart_split["below"] == "right") != low
            if sides[low].at_most == pytest.approx(rpart_split["threshold"])
            else None
        )
    level_sets = [{column.levels[level] for level in side.levels} for side in sides]
    left, right = set(rpart_split["left"]), set(rpart_split["right"])
    return False if level_sets == [left, right] else True if level_sets == [right, left] else None


class Comparison:
    def __init__(self, record, estimator, X):
        self.rpart_nodes = {node["id"]: node for node in record["nodes"]}
        self.record, self.estimator, self.model = record, estimator, estimator.model_
        self.splits, self.cells = Splits(self.model), self.model.read(X)
        self.decision_paths = estimator.decision_path(X).tocsc()
        self.unit = np.log(2) if record["options"]["criterion"] == "entropy" else 1.0
        self.reasons = set()
        self.rpart_ids = {0: 1}
        self.divergences = {}  # node index -> the reason why routing may differ from rpart there

    def record_divergence(self, node, reason):
        self.reasons.add(reason)
        self.divergences[node] = reason

    def compare_nodes(self):
        tree, pending = self.model.tree, [0]
        while pending:
            node = pending.pop()
            rpart_node = self.rpart_nodes[self.rpart_ids[node]]
            if tree.nodes[node].count != rpart_node["n"]:
                assert self.divergences.get(tree.parents[node]) in (NEAR_PERFECT, TIE), (
                    f"node {rpart_node['id']} has other rows"
                )
                self.record_divergence(node, self.divergences[tree.parents[node]])
                self.reasons.add("other rows")
            elif tree.is_leaf[node]:
                assert "split" not in rpart_node, f"node {rpart_node['id']} is pruned only by us"
            else:
                assert "split" in rpart_node, f"node {rpart_node['id']} is pruned only by rpart"
                pending += self.compare_split(node, rpart_node)

    def compare_split(self, node, rpart_node):
        tree, split = self.model.tree, self.splits[node]
        first = tree.nodes[node].first_test
        assert tree.tests[first].gain * self.unit == pytest.approx(rpart_node["split"]["improvement"])
        swapped = _is_test_swapped(split.tests[0], rpart_node["split"])
        if swapped is None:
            self.record_divergence(node, TIE)
            self.reasons.add("other rows")
            return []
        rows = self.cells[self.decision_paths[:, node].nonzero()[0]]
        child_masks = [side.compute_mask(rows) for side in split.tests[0]]
        surrogates = []
        for test_index, sides in enumerate(split.tests[1:], 1):
            errors = sum(np.count_nonzero(child_masks[k] & sides[1 - k].compute_mask(rows)) for k in (0, 1))
            if sides[0].column.kind == "category" and errors < 2:
                self.record_divergence(node, NEAR_PERFECT)
            else:
                surrogates.append((sides, tree.tests[first + test_index].gain))
        assert len(surrogates) == len(rpart_node["surrogates"]) or (len(split.tests) == 6 and node in self.divergences)
        for (sides, adjusted), surrogate in zip(surrogates, rpart_node["surrogates"]):
            assert adjusted == pytest.approx(surrogate["adjusted"])
            if _is_test_swapped(sides, surrogate) != swapped:
                self.record_divergence(node, TIE)
        for side, child in enumerate(tree.children(node)):
            self.rpart_ids[child] = 2 * rpart_node["id"] + (side ^ swapped)
        return list(tree.children(node))

    def compute_rpart_tree_sequence(self):
        """Return Hornbeam's pruning table for rpart's tree, for use when a tie makes the trees differ."""
        ids = sorted(self.rpart_nodes)  # which is breadth first
        nodes = np.zeros(len(ids), NODE)
        nodes["parent"] = [ids.index(id // 2) if id > 1 else -1 for id in ids]
        nodes["first_child"] = [ids.index(2 * id) if 2 * id in ids else 0 for id in ids]
        nodes["n_children"] = 2 * (nodes["first_child"] > 0)
        risks = Risks(
            np.array([float(self.rpart_nodes[id]["risk"]) for id in ids]), np.zeros(len(ids)), np.zeros(len(ids), bool)
        )
        return compute_pruning_sequence(replace(self.model.tree, nodes=nodes), risks).table()

    def compare_table(self):
        table = self.compute_rpart_tree_sequence() if "other rows" in self.reasons else self.estimator.pruning_table_
        root_loss = table["training_loss"][0]
        cp, n_splits, error = np.array([(r["cp"], r["nsplit"], r["rel_error"]) for r in self.record["cptable"]]).T
        alpha, actual_error, n = table["alpha"] / root_loss, table["training_loss"] / root_loss, len(cp)
        is_same = table["leaves"][:n].tolist() == (n_splits + 1).tolist() and np.allclose(alpha[: n - 1], cp[:-1])
        if is_same:
            assert actual_error[:n] == pytest.approx(error)
            return
        # rpart's sequence is not optimal at every alpha. Hornbeam's is, and includes rpart's optimal subtrees.
        self.reasons.add(INEXACT)
        assert not self.record["cptable_is_exact"]
        for complexity in cp[:-1]:
            assert (actual_error + complexity * (table["leaves"] - 1)).min() <= (
                error + complexity * n_splits
            ).min() + 1e-9
        _, actual_indices, rpart_indices = np.intersect1d(table["leaves"] - 1, n_splits, return_indices=True)
        assert len(actual_indices) > n / 2
        assert (actual_error[actual_indices] <= error[rpart_indices] + 1e-9).all()

    def compare_predictions(self, X, classes):
        fitted, cells = self.record["test"]["fitted"], self.model.read(X)
        for row, leaf, rpart_leaf, expected in zip(
            cells, self.estimator.apply(X), fitted["node"], fitted["prediction"]
        ):
            path = self.model.tree.get_path_to(leaf)
            if self.rpart_ids.get(leaf) == rpart_leaf and leaf not in self.divergences:
                actual = self.model.outcomes[leaf]
                assert classes[actual] == expected if classes else actual == pytest.approx(expected)
                continue
            rpart_path = {rpart_leaf >> shift for shift in range(31)}
            last_common_node = [node for node in path if self.rpart_ids.get(node) in rpart_path][-1]
            if last_common_node not in self.divergences:
                self.reasons.add(self.explain_divergence(self.splits[last_common_node], row))

    @staticmethod
    def explain_divergence(split, row):
        for sides in split.tests:
            if any(side.compute_mask(row[None])[0] for side in sides):
                assert row[sides[0].feature] in (sides[0].at_most, sides[0].above)
                return ON_THRESHOLD
        return MAJORITY


def compare_with_record(record, X, y, X_test, classes):
    options = record["options"]
    full = fit_with_rpart_options(options, X, y, ccp_alpha=0.0)
    estimator = prune(full, alpha=options["cp"] * full.pruning_table_["training_loss"][0])
    comparison = Comparison(record, estimator, X)
    comparison.compare_nodes()
    comparison.compare_table()
    comparison.compare_predictions(X_test, classes)
    return comparison.reasons - {"other rows"}
