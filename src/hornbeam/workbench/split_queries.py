"""The workbench's questions about a node: its candidate splits, a column's profile, and the preview of a split."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.editing.editor import Editor
from hornbeam.editing.profile import compute_profile
from hornbeam.editing.subtrees import count_manual_splits, find_open_nodes
from hornbeam.engine.params import FRACTIONAL, SUBSETS
from hornbeam.model.conditions import Condition
from hornbeam.model.layout import EACH_LEVEL
from hornbeam.model.model import Model
from hornbeam.model.multiway_splits import RequestedSplit
from hornbeam.model.split_parser import SplitExpression, to_split_expression
from hornbeam.presentation.descriptions import describe_split
from hornbeam.presentation.summaries import summarize_nodes
from hornbeam.utils.formatting import escape_control_characters, format_count, format_number, shorten_decimal
from hornbeam.workbench import view_data

Message = dict[str, Any]


def describe_replaced_splits(model: Model, node: int) -> str:
    """Return a text such as "3 splits (1 made by hand)", for the subtree at `node`."""
    tree = model.tree
    split_count, manual_count = tree.sum_upwards(~tree.is_leaf * 1)[node], count_manual_splits(tree)[node]
    return format_count(split_count, "split") + f" ({manual_count:,} made by hand)" * bool(manual_count)


def _format_split_text(text: str) -> str:
    return escape_control_characters(" ".join(map(shorten_decimal, text.split(" ")))).replace(" <= ", " ≤ ")


class SplitQueries:
    def __init__(self, editor: Editor, get_view: Callable[[Model], tuple[Message, list[str]]]) -> None:
        self.editor = editor
        self._get_view = get_view
        self._cuts: Array = np.empty(0)  # bin edges or levels of the displayed profile
        self._choice_in_place: Message | None = None  # if that profile is of the column that its node splits on

    def _explain_unusable_column(self, node: int, feature: int) -> str:
        grower = self.editor.table.grower
        if grower.ranked.columns["is_excluded"][feature]:
            return "too many levels"
        if grower.ranked.columns["monotonic"][feature]:
            values = grower.dataset.cells[:, feature][self.editor.shares_at(node) > 0]
            return "not monotonic" if np.fmin.reduce(values) < np.fmax.reduce(values) else "no valid split"
        return "no valid split"

    def _add_unit(self, text: str) -> str:
        """Return the split `text` with its threshold in the unit of its column, as the tree shows it."""
        split = self.editor.table.grower.constraints.parse_split(text)
        if not isinstance(split, SplitExpression) or not math.isfinite(split.threshold):
            return text
        column = self.editor.current.schema.columns[split.feature]
        if column.format is None or not column.format.unit:
            return text
        bound = "above" if split.has_explicit_missing and split.missing_child else "at_most"
        bounds: dict[str, Any] = {bound: split.threshold}
        return Condition(split.feature, column, missing=split.has_explicit_missing, **bounds).text(None)

    def list_candidates(self, request: Message) -> Message:
        model, node = self.editor.current, request["node"]
        candidates, features = self.editor.candidates(node), {name: i for i, name in enumerate(model.schema.names)}
        max_gain = max([candidate.gain - candidate.penalty for candidate in candidates] + [0.0]) or 1.0
        entries = [
            {
                "feature": features.pop(candidate.column),
                "split": _format_split_text(self._add_unit(candidate.split)),
                "note": f"net gain {format_number(candidate.gain - candidate.penalty, digits=3)}",
                "strength": max(candidate.gain - candidate.penalty, 0.0) / max_gain,
            }
            for candidate in candidates
        ]
        entries += [
            {
                "feature": feature,
                "split": escape_control_characters(name),
                "note": self._explain_unusable_column(node, feature),
                "strength": 0,
            }
            for name, feature in features.items()
        ]
        if not model.tree.is_leaf[node]:
            text = _format_split_text(describe_split(model, node))
            in_place = {"feature": int(model.tree.feature[node]), "split": text, "note": "the split in place"}
            entries.insert(0, in_place | {"strength": 0, "isInPlace": True})
        # On a deeper subtree of the learner's, growing one level would remove splits.
        can_grow_level = bool(model.tree.is_leaf[find_open_nodes(model.tree, node)].all())
        return {"candidates": entries, "canGrowLevel": can_grow_level}

    def _get_split_in_place(self, node: int) -> SplitExpression | int:
        tree = self.editor.current.tree
        test = tree.tests[tree.nodes[node].first_test]
        is_multiway = test.kind == EACH_LEVEL or len(tree.children(node)) > 2
        return int(test.feature) if is_multiway else to_split_expression(tree, node)

    def _find_best_split(self, node: int, feature: int, gains: Array) -> SplitExpression | int:
        """Return the column's best split or, if it has no valid one, the best cut of its profile, to show why."""
        grower, column = self.editor.table.grower, self.editor.current.schema.columns[feature]
        for candidate in self.editor.candidates(node):
            if candidate.column == column.name:
                split = grower.constraints.parse_split(candidate.split)
                return split if isinstance(split, SplitExpression) and grower.chaid is None else feature
        cuts = self._cuts[: 1 + (gains.argmax() if len(gains) else 0)].tolist()
        if column.kind != "category":
            return SplitExpression(feature, cuts[-1])
        return (
            SplitExpression(feature, levels=tuple(cuts)) if grower.params.algorithm.level_splits == SUBSETS else feature
        )

    def build_profile(self, request: Message) -> Message:
        editor, model, node, feature = self.editor, self.editor.current, request["node"], request["feature"]
        column, grower, summary = model.schema.columns[feature], editor.table.grower, summarize_nodes(model)
        label, measure = summary.select_profile(node)
        profile = compute_profile(grower, editor.known["training"], editor.shares_at(node), feature, label)
        if not len(profile.cuts):
            raise ValueError(f"{column.name} is missing in every row of this node")
        self._cuts, is_fractional = profile.cuts, grower.params.algorithm.missing == FRACTIONAL

        def serialize_profile(split: SplitExpression | int) -> Any:
            return view_data.serialize_profile(summary, column, profile, split, measure, is_fractional)

        in_place = serialize_profile(self._get_split_in_place(node)) if model.tree.feature[node] == feature else None
        self._choice_in_place = in_place and in_place["best"]
        if not (request.get("isInPlace") or self._choice_in_place or is_fractional):
            self._choice_in_place = None  # the column's best multiway split need not be the one in place
        if request.get("isInPlace") and in_place:
            return {"profile": in_place}
        return {"profile": serialize_profile(self._find_best_split(node, feature, profile.gains))}

    def _parse_choice(self, feature: int, choice: Message) -> RequestedSplit:
        name, missing = self.editor.current.schema.names[feature], choice.get("missing")
        parse_split = self.editor.table.grower.constraints.parse_split
        if missing == view_data.MISSING_ALONE:
            return SplitExpression(feature, math.inf)
        if "levels" in choice:
            if not choice["levels"]:
                raise ValueError("select at least one level")
            split: RequestedSplit = SplitExpression(feature, levels=tuple(choice["levels"]))
        else:
            split = parse_split(f"{name} <= {choice['threshold']}") if "threshold" in choice else feature
        if not isinstance(split, SplitExpression) or missing is None:
            return split
        return split._replace(missing_child=missing, has_explicit_missing=True)

    def _list_pooling_notes(self, model: Model, tree_data: Message) -> list[str]:
        """Return a sentence for each leaf whose prediction `monotonic` changes."""
        if not any(model.tree.directions):
            return []
        free_model = replace(model, tree=replace(model.tree, directions=()))
        constrained, free = summarize_nodes(model), summarize_nodes(free_model)
        leaves = np.flatnonzero(model.tree.is_leaf & (model.values[:, -1] != free_model.values[:, -1]))
        return [
            f"To stay monotonic, {tree_data['nodes'][leaf]['label']} predicts {constrained.format_predicted(leaf)} "
            f"and not {free.format_predicted(leaf)}."
            for leaf in leaves[:4].tolist()
        ]

    def build_preview(self, request: Message) -> Message:
        current, node, is_in_place = self.editor.current, request["node"], False
        if "text" in request:
            split = self.editor.table.grower.constraints.parse_split(text := request["text"])
        else:
            choice: Message = {key: request[key] for key in ("threshold", "levels", "missing") if key in request}
            choice |= {"levels": sorted(choice["levels"])} if "levels" in choice else {}
            split = self._parse_choice(feature := int(request["feature"]), choice)
            text = current.schema.names[split] if isinstance(split, int) else split.text(current.schema)
            is_in_place = bool(current.tree.feature[node] == feature) and choice == self._choice_in_place
        model = current if is_in_place else self.editor.preview(node, text)
        tree, scores = self._get_view(model)
        notes = self._list_pooling_notes(model, tree)
        if not is_in_place and not current.tree.is_leaf[node]:
            notes.append(f"This replaces {describe_replaced_splits(current, node)}.")
        threshold = split.threshold if isinstance(split, SplitExpression) else math.nan
        preview = {
            "text": text,
            "isInPlace": is_in_place,
            "bin": int(np.count_nonzero(self._cuts <= threshold)) - 1 if math.isfinite(threshold) else None,
            "branches": view_data.serialize_branches(tree, node),
            "scores": scores,
            "evidence": tree["nodes"][node]["evidence"],
            "notes": notes,
        }
        return {"preview": preview}
