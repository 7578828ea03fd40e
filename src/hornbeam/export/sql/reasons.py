"""The CTEs that rank each row's reasons, as `presentation/reasons.py` does."""

from dataclasses import replace

import numpy as np

from hornbeam.export.sql.renderer import SqlRenderer
from hornbeam.export.sql.scoring import Stage, format_leaf_lookup, iter_case_lines
from hornbeam.presentation.reason_plan import LeafLookup, ReasonPlan, ValueLookup
from hornbeam.utils import limits


def _format_lookup(lookup: int | LeafLookup | ValueLookup, plan: ReasonPlan, renderer: SqlRenderer) -> str:
    if isinstance(lookup, int):
        return str(lookup)
    if isinstance(lookup, LeafLookup):
        leaves = np.flatnonzero(plan.trees[lookup.tree_index].tree.is_leaf)
        results = list(map(str, lookup.results[leaves].tolist()))
        return format_leaf_lookup(leaves.tolist(), results, f"hornbeam_leaf{lookup.tree_index}")
    lines = "".join(
        f"\n      WHEN {renderer.format_condition(condition)} THEN {result}" for condition, result in lookup.cases
    )
    return f"CASE{lines}\n      ELSE {_format_lookup(lookup.default, plan, renderer)}\n    END"


def _list_possible_texts(lookup: ValueLookup) -> set[int]:
    by_leaf = lookup.default.results.tolist() if isinstance(lookup.default, LeafLookup) else []
    return {*by_leaf, *(result for _, result in lookup.cases)} - {-1}


def _format_precedence(other: int, index: int) -> str:
    """Of two equal weights, the earlier column comes first."""
    return f"hornbeam_w{other} {'>=' if other < index else '>'} hornbeam_w{index}"


def build_reason_stages(plan: ReasonPlan, count: int, renderer: SqlRenderer) -> list[Stage]:
    """Return the stages whose last one has the index in `plan.texts` of each of `count` reasons."""
    limits.check_count(len(plan.columns), limits.MAX_QUERY_REASON_COLUMNS, "columns for reasons in one query")
    indices, possible_texts = range(len(plan.columns)), [_list_possible_texts(column.text) for column in plan.columns]
    leaves, lookups, distinct, ranks = {}, {}, {}, {}
    for index, model in enumerate(plan.trees):
        undivided = replace(model, tree=model.tree.disable_fractional_routing())
        leaves[f"hornbeam_leaf{index}"] = "\n    ".join(iter_case_lines(undivided, renderer))
    for i, (_, weights, text) in enumerate(plan.columns):
        lookups[f"hornbeam_w{i}"] = "\n    + ".join(_format_lookup(lookup, plan, renderer) for lookup in weights)
        lookups[f"hornbeam_t{i}"] = _format_lookup(text, plan, renderer)
        repeats = [
            f" AND NOT (hornbeam_t{j} = hornbeam_t{i} AND {_format_precedence(j, i)})"
            for j in indices
            if j != i and possible_texts[i] & possible_texts[j]
        ]
        distinct[f"hornbeam_is{i}"] = f"CASE WHEN hornbeam_w{i} > 0{''.join(repeats)} THEN 1 ELSE 0 END"
        earlier = "".join(
            f" + CASE WHEN {_format_precedence(j, i)} THEN hornbeam_is{j} ELSE 0 END" for j in indices if j != i
        )
        ranks[f"hornbeam_r{i}"] = f"hornbeam_is{i} * (1{earlier})"
    texts = {f"hornbeam_t{i}": f"hornbeam_t{i}" for i in indices}
    reasons = {
        f"hornbeam_reason{rank}": "".join(f" WHEN hornbeam_r{i} = {rank} THEN hornbeam_t{i}" for i in indices)
        for rank in range(1, count + 1)
    }
    reasons = {name: f"CASE{cases} ELSE -1 END" if cases else "-1" for name, cases in reasons.items()}
    return [leaves, lookups, {name: name for name in lookups} | distinct, texts | ranks, reasons]


def format_reason_text(index_column: str, plan: ReasonPlan, renderer: SqlRenderer) -> str:
    lines = "".join(f"\n    WHEN {index} THEN {renderer.text(text)}" for index, text in enumerate(plan.texts or [""]))
    return f"CASE {index_column}{lines}\n  END"
