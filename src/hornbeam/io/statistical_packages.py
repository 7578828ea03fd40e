"""SPSS, SAS and Stata files, with their value labels, variable labels and declared missing values."""

import io
import math
import re
from collections import Counter
from typing import Any

import polars as pl

from hornbeam.data.schema import Level, level_to_text
from hornbeam.io.options import ReadOptions
from hornbeam.io.raw_table import RawTable, check_names
from hornbeam.utils.extras import require_extra

_MAX_RANGE_LENGTH, _MAX_LABEL_LENGTH = 100, 60
_SIGNATURES = {
    "sav": re.compile(rb"\$FL[23]@\(#\)"),
    "dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00"),  # the second is for Stata 12 and earlier
    "sas7bdat": re.compile(rb"\x00{12}\xc2\xea\x81\x60\xb3\x14\x11\xcf"),
    "xport": re.compile(rb"HEADER RECORD\*{7}LIB"),
}


def detect_package_format(content: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(content)), None)


def _read_file(content: bytes, file_format: str, options: ReadOptions) -> tuple[pl.DataFrame, Any]:
    with require_extra("spss"):
        import pyreadstat

    read = getattr(pyreadstat, f"read_{file_format}")
    try:
        frame, metadata = read(io.BytesIO(content), encoding=options.encoding, output_format="polars")
        if file_format == "sav":  # only this setting gives the declarations, and it would keep the values too
            declared = read(io.BytesIO(content), metadataonly=True, user_missing=True, output_format="dict")[1]
            metadata.missing_ranges = declared.missing_ranges
        if options.catalog is not None:
            formats = pyreadstat.read_sas7bcat(options.catalog, output_format="dict")[1].value_labels
            pairs = metadata.variable_to_label.items()
            metadata.variable_value_labels = {name: formats[key] for name, key in pairs if key in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise ValueError(f"it is not a whole, valid .{file_format} file ({error})") from None
    return frame, metadata


def _label_values(values: list[Any], value_labels: dict[Any, str]) -> dict[Any, str]:
    """Return the level of each of `values` and of each labeled code, in the codes' order. Equal labels get the code."""
    is_text = any(isinstance(value, str) for value in values)
    codes = sorted({*values, *(code for code in value_labels if isinstance(code, str) == is_text)})
    labels = [value_labels.get(code, "").strip() or level_to_text(code) for code in codes]
    counts = Counter(labels)
    return {
        code: label if counts[label] == 1 else f"{label} ({level_to_text(code)})" for code, label in zip(codes, labels)
    }


def _shorten_label(label: str) -> str:
    """Cut `label`, which may be a whole question, to a length that suits every line of a tree."""
    label = " ".join(label.split())
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1].rstrip()}…"


def _list_missing_codes(ranges: list[Any]) -> list[Any]:
    """Return the single values among the declared `ranges`, and the integers of any short range."""
    codes = []
    for low, high in ((entry["lo"], entry["hi"]) for entry in ranges):
        if low == high:
            codes.append(low)
        elif high - low < _MAX_RANGE_LENGTH:
            codes += range(math.ceil(low), math.floor(high) + 1)
    return codes


def read_package_file(content: bytes, file_format: str, options: ReadOptions) -> RawTable:
    frame, metadata = _read_file(content, file_format, options)
    check_names(frame.columns)
    table = RawTable(frame.with_columns(pl.col(pl.String).replace("", None)), declares_types=True)
    labels = {name: _shorten_label(label or "") for name, label in metadata.column_names_to_labels.items()}
    labels = {name: label for name, label in labels.items() if label}
    counts = Counter([*labels.values(), *(name for name in frame.columns if name not in labels)])
    table.labels = {name: label for name, label in labels.items() if counts[label] == 1}
    for column in table.frame.get_columns():
        name, measure = column.name, metadata.variable_measure.get(column.name)
        spellings: dict[str, Level | None] = {}
        value_labels = metadata.variable_value_labels.get(name, {})
        is_text = column.dtype == pl.String
        if (value_labels and column.dtype.is_numeric()) or (is_text and (value_labels or measure == "ordinal")):
            values = column.drop_nulls().unique().to_list()
            # A measurement may have labels for a few values, such as the ends of its scale.
            if is_text or measure in ("nominal", "ordinal") or all(value in value_labels for value in values):
                levels = _label_values(values, value_labels)
                used_levels = {code: levels[code] for code in sorted(values)}
                labeled = column.replace_strict(used_levels, return_dtype=pl.Enum(used_levels.values()))
                table.frame = table.frame.with_columns(labeled)
                if measure == "ordinal":
                    table.ordered_levels[name] = list(used_levels.values())
                spellings = {level_to_text(code): level for code, level in used_levels.items()}
                spellings = {code: level for code, level in spellings.items() if code != level}
                spellings = {} if spellings.keys() & set(used_levels.values()) else spellings  # they would be ambiguous
        if (column := table.frame[name]).dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
            table.frame = table.frame.with_columns(column.cast(pl.Int64))  # these formats hold a key as a float
        missing_codes = _list_missing_codes(metadata.missing_ranges.get(name, []))
        spellings |= dict.fromkeys(map(level_to_text, missing_codes))
        # pandas writes the integers of a column that has missing values with a decimal point.
        table.spellings[name] = spellings | {f"{code}.0": level for code, level in spellings.items() if code.isdigit()}
    return table
