"""Reader inputs: the user's options for a file, and the columns that a model requires."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hornbeam.data.units import Percentages, check_percentages
from hornbeam.utils.files import FilePath


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a table file. An option that is None is detected from the file."""

    na: Sequence[str] | None = None
    decimal: str | None = None
    dates: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    names: FilePath | None = None
    catalog: FilePath | None = None
    exact_spellings: bool = False
    percentages: Percentages | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--separator must be one character or 'tab', not {self.separator!r}")
        if self.header_rows is not None and (not isinstance(self.header_rows, int) or self.header_rows < 1):
            raise ValueError(f"--header-rows must be an integer of at least 1, not {self.header_rows!r}")
        if self.header_rows is not None and (self.header is False or self.names is not None):
            raise ValueError("--header-rows cannot be given with --no-header or --names")
        check_percentages(self.percentages)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, "dmy", "mdy"):
            raise ValueError(f"--dates must be 'dmy' or 'mdy', not {self.dates!r}")


class ExpectedColumns(NamedTuple):
    """The columns and header that a model expects in a file."""

    required_names: list[str]  # the names that identify the header row
    positional_names: list[str]  # the names for a file that has no header
    target: str  # the only one of `positional_names` that may be absent
    had_header: bool | None  # in training; None if the model came from an array
    extra_header_digests: Sequence[str] = ()  # of the training file's extra header rows
    has_target: bool = False  # if so, the rows are aggregated, and a subtotal would distort the result
    for_fit: bool = False  # every column is read, and not only those that the tree uses
