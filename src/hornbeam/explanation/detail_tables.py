"""The arithmetic of each column's splits at a node, laid out as a textbook has it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hornbeam.explanation.split_details import MAX_LISTED_SPLITS, ColumnSplits, RowSums, ScoredSplit
from hornbeam.presentation.tables import Layout
from hornbeam.utils.formatting import format_amount, format_number


def iter_branch_records(column: ColumnSplits) -> Iterator[dict[str, Any]]:
    """Yield the figures of each branch of each split of `column`."""
    for index, split in enumerate(column.splits):
        for branch_name, branch in zip(split.branch_names, split.branches):
            targets: dict[str, Any] = {f"class {name}": total for name, total in branch.class_weights.items()}
            yield {
                "column": column.column,
                "known_share": column.scored_rows.weight / column.node_rows.weight,
                "known_impurity": column.scored_rows.impurity,
                "split": index,
                "threshold": split.threshold,
                "impurity_after": split.impurity,
                "gain": split.gain,
                "best": split.is_best,
                "ruled_out": split.obstacle or None,
                "branch": branch_name,
                "rows": branch.rows,
                "weight": branch.weight,
                "share": branch.weight / column.scored_rows.weight,
                "impurity": branch.impurity,
                **(targets or {"value": branch.value}),
            }


def _format_weight(weight: float) -> str:
    return format_amount(round(weight, 9))


def _format_fraction(part: RowSums, whole: RowSums) -> str:
    return f"{_format_weight(part.weight)}/{_format_weight(whole.weight)}"


@dataclass(frozen=True)
class DetailFormatter:
    impurity_name: str
    value_name: str  # of a numeric target's mean, median or rate
    divides_missing: bool
    format_score: Callable[[float], str]

    def _list_cells(self, sums: RowSums, is_weighted: bool) -> list[tuple[str, str]]:
        """Return the headings and the texts of the figures in `sums`."""
        cells = [("rows", _format_weight(sums.rows)), *[("weight", _format_weight(sums.weight))] * is_weighted]
        if sums.class_weights:
            cells += [(name, _format_weight(total)) for name, total in sums.class_weights.items()]
            return [*cells, (self.impurity_name, self.format_score(sums.impurity))]
        value, loss_name = format_number(sums.value or 0.0), self.impurity_name.removeprefix("mean ")
        return [*cells, (self.value_name, value), (loss_name, format_number(sums.weight * sums.impurity))]

    def _tabulate_splits(self, column: ColumnSplits, is_weighted: bool) -> list[list[str]]:
        """Return a row for each two-way split, with its first branch on the left and its second on the right."""
        headings = [heading for heading, _ in self._list_cells(column.node_rows, is_weighted)]
        is_numeric = not column.node_rows.class_weights
        rows = [["", "first branch", *headings, "|", *headings, "|", "total" if is_numeric else "after", "gain", ""]]
        for split in column.splits:
            first, second = ([text for _, text in self._list_cells(side, is_weighted)] for side in split.branches)
            after = self.format_score(split.impurity * (column.scored_rows.weight if is_numeric else 1))
            figures = [*first, "|", *second, "|", after, self.format_score(split.gain)]
            rows.append(["*" * split.is_best, split.branch_names[0], *figures, split.obstacle])
        return rows

    def _list_equations(self, column: ColumnSplits, split: ScoredSplit) -> list[str]:
        known, branches = column.scored_rows, [branch for branch in split.branches if branch.weight]
        terms = [f"{_format_fraction(branch, known)} × {self.format_score(branch.impurity)}" for branch in branches]
        if not known.class_weights:
            totals = " + ".join(format_number(branch.weight * branch.impurity) for branch in branches)
            terms = [f"({totals}) / {_format_weight(known.weight)}"]
        before, after, gain = map(self.format_score, (known.impurity, split.impurity, split.gain))
        lines = [f"{self.impurity_name} after = {' + '.join(terms)} = {after}"]
        if math.isclose(known.weight, column.node_rows.weight):
            return [*lines, f"gain = {before} − {after} = {gain}"]
        share = _format_fraction(known, column.node_rows)
        lines.insert(0, f"The value is known in {share} of the rows, whose {self.impurity_name} is {before}.")
        lines.append(f"gain = {share} × ({before} − {after}) = {gain}")
        if self.divides_missing:
            shares = ", ".join(_format_fraction(branch, known) for branch in branches)
            lines.append(f"A row that lacks it enters the branches with the weights {shares}.")
        return lines

    def list_layouts(self, column: ColumnSplits, closing_lines: list[str]) -> list[Layout]:
        """Lay out every split of `column`, and then the arithmetic of its best, followed by `closing_lines`."""
        is_weighted = any(not math.isclose(s.rows, s.weight) for split in column.splits for s in split.branches)
        layouts: list[Layout] = []
        if not column.is_complete:
            note = f"{column.column} has over {MAX_LISTED_SPLITS:,} splits or branches, which are not listed."
            layouts.append(([note], [], []))
        elif len(column.splits) > 1:
            layouts.append(([f"Every split of {column.column}"], self._tabulate_splits(column, is_weighted), []))
        for split in (split for split in column.splits if split.is_best or len(column.splits) == 1):
            cells = [self._list_cells(branch, is_weighted) for branch in split.branches]
            rows = [[column.column, *(heading for heading, _ in cells[0])]]
            rows += [[name, *(text for _, text in row)] for name, row in zip(split.branch_names, cells)]
            obstacles = [f"This split is ruled out: {split.obstacle}."] * bool(split.obstacle)
            layouts.append(([], rows, [*self._list_equations(column, split), *closing_lines, *obstacles]))
        return layouts
