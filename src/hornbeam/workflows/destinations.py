"""Checks of a command's output paths, made before the work starts."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from hornbeam.utils.file_kinds import FileKind, check_replaceable


def check_destinations(
    inputs: Sequence[str | Path | None],
    output: Path | None = None,
    output_kind: FileKind = "model",
    plots: Sequence[Path | None] = (),
) -> None:
    """Raise unless `output` and each of `plots` is a separate path that replaces no input and no other kind of file."""
    destinations: list[tuple[Path, FileKind]] = [] if output is None else [(output, output_kind)]
    for plot in filter(None, plots):
        from hornbeam.draw.picture import check_suffix

        check_suffix(plot)
        destinations.append((plot, "picture"))
    resolved_paths = [path.resolve() for path, _ in destinations]
    for path, kind in destinations:
        if not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(path.parent))
        if resolved_paths.count(path.resolve()) > 1:
            raise ValueError(f"{path} is named for two outputs; give each its own name")
        if path.is_file() and any(source and os.path.isfile(source) and path.samefile(source) for source in inputs):
            raise ValueError(f"{path} is an input; choose another name for the output")
        check_replaceable(path, kind)
