"""A file that names the columns of a table with no header: C4.5's own `.names` format, or a plain list."""

import re
from typing import NamedTuple

import polars as pl

from hornbeam.io.raw_table import RawTable, check_names

_COMMENT = re.compile(r"(?<!\\)\|.*")
_END_OF_ENTRY = re.compile(r"(?<!\\)\.(?=\s|$)|\n(?=[^\n:,]*+:)")  # a period, or the start of the next attribute
_NUMERIC_TYPES, _IGNORED_TYPES = ("continuous", "date", "time", "timestamp"), ("ignore", "label")


class Declarations(NamedTuple):
    names: list[str]
    levels: dict[str, list[str]]
    unused: list[str]
    target: str | None


def _split_unescaped(text: str, delimiter: str) -> list[str]:
    return re.split(rf"(?<!\\){delimiter}", text)


def _unescape_text(text: str) -> str:
    return " ".join(re.sub(r"\\(.)", r"\1", text).split())


def parse_names(text: str) -> Declarations:
    """Parse `text`. Its first entry lists the classes of the last column or, in C5.0's format, names the target."""
    text = _COMMENT.sub("", text)
    if ":" not in text:
        names = [_unescape_text(name) for name in _split_unescaped(text, "[,\n]") if name.strip()]
        check_names(names)
        return Declarations(names, {}, [], None)
    classes, *entries = (entry for entry in _END_OF_ENTRY.split(text) if entry.strip())
    names, levels, unused = [], {}, []
    for entry in entries:
        name, *kinds = _split_unescaped(entry, ":")
        if len(kinds) != 1 or kinds[0].startswith("=") or not name.strip():
            raise ValueError(
                f"{_unescape_text(entry)[:40]!r} is not a name, a colon, and then 'continuous' or some levels"
            )
        names.append(_unescape_text(name))
        kind = _unescape_text(kinds[0]).lower()
        if kind in _IGNORED_TYPES:
            unused.append(names[-1])
        elif kind not in _NUMERIC_TYPES and not kind.startswith("discrete "):
            levels[names[-1]] = list(
                dict.fromkeys(map(_unescape_text, _split_unescaped(kinds[0].replace("[ordered]", ""), ",")))
            )
    target = _unescape_text(classes)
    if target not in names:
        target = "class" if "class" not in names else "target"
        names.append(target)
        levels[target] = list(dict.fromkeys(map(_unescape_text, _split_unescaped(classes, ","))))
    check_names(names)
    return Declarations(names, levels, unused, target)


def apply_declarations(table: RawTable, declarations: Declarations) -> None:
    """Cast each categorical column of `table` to its levels in `declarations`. A row may end in a period."""
    for name in table.frame.columns:
        if (levels := declarations.levels.get(name)) is None:
            continue
        texts = table.frame[name].str.strip_chars()
        texts = texts.zip_with(texts.is_in(levels), texts.str.strip_suffix(".")).replace(["?", ""], None)
        for row in (~texts.is_in(levels)).arg_true()[:1]:
            raise ValueError(
                f"{texts[row]!r} in {table.format_location(row)} is not among the declared levels of {name!r}"
            )
        table.frame = table.frame.with_columns(texts.cast(pl.Enum(levels)))
    table.unused_columns, table.target = declarations.unused, declarations.target
