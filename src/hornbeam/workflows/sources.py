"""Opening a table by name: a file or, where there is none of that name, one of the textbook tables."""

from collections.abc import Iterator
from pathlib import Path

from hornbeam import datasets
from hornbeam.io.files import read_batches, read_content, read_file
from hornbeam.io.options import ExpectedColumns, ReadOptions
from hornbeam.io.raw_table import RawTable
from hornbeam.io.tables import get_expected_columns
from hornbeam.model.base import BaseModel
from hornbeam.utils.progress import Progress


def is_built_in(data: str) -> bool:
    return data in datasets.NAMES and not Path(data).exists()


def open_table(data: str, options: ReadOptions, expected: ExpectedColumns | None = None) -> RawTable:
    if is_built_in(data):
        return read_content(datasets.read_csv_bytes(data), options, expected)
    return read_file(data, options, expected)


def open_batches(data: str, options: ReadOptions, model: BaseModel, on_progress: Progress) -> Iterator[RawTable]:
    """Open `data` a part at a time, for `model` to read."""
    if is_built_in(data):
        return iter([open_table(data, options, get_expected_columns(model))])
    return read_batches(data, options, get_expected_columns(model), on_progress)
