"""Base classes for results that print as text or Markdown and convert to a data frame."""

import html
import re
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from hornbeam.utils.files import FilePath, open_atomic
from hornbeam.utils.formatting import escape_control_characters

_NUMERIC_PATTERN = re.compile(r"[-+]?[\d.,]+(e[-+]\d+)?[%x]?( ?(±|to|s).*)?|")


def format_text_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` as aligned columns. The first row is the header, and numeric columns are right-aligned."""
    columns = []
    for column in zip(*rows):
        cells = [escape_control_characters(cell) for cell in column]
        widths = list(map(cell_len, cells))
        max_width, is_right_aligned = max(widths), all(_NUMERIC_PATTERN.fullmatch(cell) for cell in cells[1:])
        columns.append(
            [
                " " * (max_width - width) + cell if is_right_aligned else cell + " " * (max_width - width)
                for cell, width in zip(cells, widths)
            ]
        )
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns))


def _escape_markdown(text: str) -> str:
    return re.sub(
        r"([\\`*\[\]|$~]|<(?=\S)(?!= )|&(?=\S)|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", escape_control_characters(text)
    )


type Layout = tuple[list[str], list[list[str]], list[str]]  # lines above a table, its header and rows, lines below


def _format_markdown(layout: Layout) -> list[str]:
    header_lines, rows, footer_lines = layout
    table = [[_escape_markdown(cell) for cell in row] for row in rows]
    table[1:1] = [["---"] * len(row) for row in rows[:1]]
    body = "\n".join(f"| {' | '.join(row)} |" for row in table)
    return [*map(_escape_markdown, header_lines), body, *map(_escape_markdown, footer_lines)]


def _format_text(layout: Layout) -> list[str]:
    header_lines, rows, footer_lines = layout
    header, footer = ("\n".join(map(escape_control_characters, lines)) for lines in (header_lines, footer_lines))
    return [header, format_text_table(rows), footer]


class _TextReprMixin:
    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'


class Figures(_TextReprMixin):
    """Named metrics. `print` shows them as text, and `to_dict` returns their values."""

    def to_dict(self) -> dict[str, Any]:
        """Return the unrounded metrics by name."""
        raise NotImplementedError


class Report(_TextReprMixin):
    """Tabular results. `print` shows them as text, and `to_dict` returns their values."""

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the unrounded results by column."""
        raise NotImplementedError

    def _build_layout(self) -> Layout:
        raise NotImplementedError

    def _list_layouts(self) -> list[Layout]:
        """Return the layouts of a report that may have several tables."""
        return [self._build_layout()]

    def to_frame(self) -> Any:
        """Return the results as a Polars frame."""
        import polars as pl

        return pl.DataFrame(self.to_dict(), strict=False)

    def to_pandas(self) -> Any:
        """Return the results as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.to_dict())

    def save(self, path: FilePath) -> None:
        """Write the results to `path`, a `.csv`, `.tsv`, `.xlsx`, `.jsonl` or `.parquet` file."""
        from hornbeam.io.writing import get_output_format, write_table

        output_format = get_output_format(path)
        with open_atomic(path, "table") as file:
            write_table([self.to_frame()], file, output_format)

    def to_markdown(self) -> str:
        """Return the printed form as Markdown."""
        return "\n\n".join(part for layout in self._list_layouts() for part in _format_markdown(layout) if part)

    def __repr__(self) -> str:
        return "\n\n".join(part for layout in self._list_layouts() for part in _format_text(layout) if part)
