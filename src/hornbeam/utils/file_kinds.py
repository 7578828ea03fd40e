"""The kind of an existing file, so that an output never replaces a file of another kind."""

import mmap
import os
import re
from pathlib import Path
from typing import Literal

type FileKind = Literal["model", "table", "picture", "report", "export"]

_KIND_NAMES: dict[FileKind, str] = {
    "model": "a model",
    "table": "a table",
    "picture": "a picture",
    "report": "a report",
    "export": "an export",
}
_SIGNATURES: dict[FileKind, re.Pattern[bytes]] = {
    "model": re.compile(rb'\s*\{.*?"format"\s*:\s*"hornbeam-model"', re.DOTALL),
    "export": re.compile(
        rb'WITH hornbeam_|"""A [a-z ]+, exported by Hornbeam|<\?xml[^>]*>\s*<PMML |digraph '
        rb'|\x08.\x12\x08hornbeam|\{\n  "',
        re.DOTALL,
    ),
    "report": re.compile(rb"<!doctype html>.{0,2000}?<title>Validation report: ", re.DOTALL | re.IGNORECASE),
    "table": re.compile(rb"\s*[\[{]"),
}
_KIND_BY_SUFFIX: dict[str, FileKind | None] = {
    **dict.fromkeys((".svg", ".png", ".pdf", ".html", ".htm"), "picture"),
    **dict.fromkeys((".sql", ".py", ".pmml", ".xml", ".onnx", ".dot", ".gv"), "export"),
    ".json": None,  # a JSON model or table has a signature
}


def _is_report_workbook(path: Path) -> bool:
    import python_calamine as calamine

    try:
        with calamine.CalamineWorkbook.from_path(path) as workbook:
            return workbook.sheet_names[:1] == ["Summary"] and workbook.sheet_names[-1] == "Chart data"
    except calamine.CalamineError:
        return False


def detect_file_kind(path: Path) -> FileKind | None:
    """Detect the kind of `path` from its content, or else its suffix. Return None if it is safe to overwrite."""
    if not path.is_file() or not path.stat().st_size:
        return None
    if path.suffix.lower() == ".xlsx" and _is_report_workbook(path):
        return "report"
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for kind, signature in _SIGNATURES.items():
            if signature.match(content):
                return kind
    return _KIND_BY_SUFFIX.get(path.suffix.lower(), "table")


def check_replaceable(path: str | os.PathLike[str], kind: FileKind) -> None:
    """Raise `ValueError` if `path` is an existing file of a kind other than `kind`."""
    existing_kind = detect_file_kind(Path(path))
    if existing_kind not in (None, kind):
        raise ValueError(
            f"{os.fspath(path)} holds {_KIND_NAMES[existing_kind]}, and would be replaced by {_KIND_NAMES[kind]}; "
            "choose another name for the output, or delete that file first"
        )
