"""Printing of results, and writing them to the docs."""

import argparse
import os
import platform
import re
from importlib import metadata
from pathlib import Path

import numpy as np

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs" / "how-it-works"
# These are printed and not published, since their tables played a part in tuning or they have too many cases.
UNPUBLISHED_SECTIONS = {
    "rare",
    "classic",
    "regression",
    "ablation",
    "defaults",
    "other",
    "small tables",
    "monotonic",
    "tuning",
    "solvers",
}
SUMMARIZED_SECTIONS = {("accuracy.md", name) for name in ("set-aside", "greedy")}


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def format_table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def describe_machine(*packages):
    cpuinfo_path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo_path.read_text()) if cpuinfo_path.exists() else None
    installed = {distribution.name.lower(): distribution.version for distribution in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in ("numba", "numpy", *packages) if name in installed)
    processor = match[1] if match else platform.processor()
    return (
        f"Measured on {os.cpu_count()} cores of an {processor} ({platform.system()}), "
        f"with Python {platform.python_version()}, {versions}."
    )


def select_summary_rows(text):
    """Return `text` with only the header and the rows in bold of each table."""
    lines = text.split("\n")
    return "\n".join(
        line
        for line, next_line in zip(lines, [*lines[1:], ""])
        if not line.startswith("|") or line.startswith(("| **", "| ---")) or next_line.startswith("| ---")
    )


def publish_section(page, section, text, write):
    """Print `text` and, if `write` is true, insert it between the markers of `section` in the docs file `page`."""
    print(f"\n## {section}\n\n{text}", flush=True)
    if write and section not in UNPUBLISHED_SECTIONS:
        text = select_summary_rows(text) if (page, section) in SUMMARIZED_SECTIONS else text
        before, opening, rest = (DOCS_DIRECTORY / page).read_text("utf-8").partition(f"<!-- {section} -->")
        _, closing, after = rest.partition(f"<!-- end of {section} -->")
        if not closing:
            raise SystemExit(f"{DOCS_DIRECTORY / page} has no markers for {section!r}")
        (DOCS_DIRECTORY / page).write_text(f"{before}{opening}\n\n{text}\n\n{closing}{after}", "utf-8")


def run_sections(description, page, sections):
    """Run the functions in `sections` that the command line names, and publish their results to `page`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=sections)
    parser.add_argument("--write", action="store_true", help="put the results into the manual")
    arguments = parser.parse_args()
    for name in arguments.only or sections:
        publish_section(page, name, sections[name](), arguments.write)
