"""Differences between new rows and the training rows, counted so that they are reported once per table."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


class DataWarning(UserWarning):
    """New rows differ from the training rows in a way that affects their predictions.

    Examples:
        >>> import warnings
        >>> from hornbeam import DataWarning
        >>> warnings.simplefilter("error", DataWarning)  # a new level now stops a prediction
    """


def format_list(items: Sequence[object], max_items: int = 6) -> str:
    return ", ".join(map(str, items[:max_items])) + (
        f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    )


def _format_rows(count: int) -> str:
    return f"{count:,} row" if count == 1 else f"{count:,} rows"


@dataclass
class WarningCollector:
    """Counts of data warnings by column. Those of a table's partitions can be added."""

    new_levels: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    new_spellings: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    newly_missing: Counter[str] = field(default_factory=Counter)
    remarks: dict[str, None] = field(default_factory=dict)  # whole sentences, in order and without repeats

    def add(self, other: WarningCollector) -> None:
        for totals, additions in ((self.new_levels, other.new_levels), (self.new_spellings, other.new_spellings)):
            for name, counts in additions.items():
                totals[name].update(counts)
        self.newly_missing.update(other.newly_missing)
        self.remarks.update(other.remarks)

    def iter_messages(self) -> Iterator[str]:
        yield from self.remarks
        for name, counts in sorted(self.new_levels.items()):
            levels = format_list([f"{text!r} ({rows:,})" for text, rows in counts.most_common()], 4)
            yield f"Column {name!r} has a level that training never saw in {_format_rows(counts.total())}: {levels}."
        for name, counts in sorted(self.new_spellings.items()):
            yield (
                f"Column {name!r} has a new spelling in {_format_rows(counts.total())}: "
                f"read {format_list(list(counts), 4)}. "
                "A SQL or ONNX export may take it for a new level."
            )
        for name, count in sorted(self.newly_missing.items()):
            yield f"Column {name!r} is missing in {_format_rows(count)}, but was never missing in training."

    def warn(self) -> None:
        for message in self.iter_messages():
            warnings.warn(message, DataWarning, stacklevel=4)
