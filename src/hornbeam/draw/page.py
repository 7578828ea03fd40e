"""Export the tree as a self-contained HTML page. The template, CSS and JavaScript are in `web/`."""

import base64
import functools
import hashlib
import re
from importlib import resources
from typing import Any

import jinja2

from hornbeam.draw.page_data import build_page_data
from hornbeam.draw.sum_page_data import build_sum_page_data
from hornbeam.evaluation.cutoffs import get_cutoff_counts
from hornbeam.model.base import BaseModel
from hornbeam.model.cutoffs import CutoffCounts
from hornbeam.model.ensemble import TreeSum, get_readable_model
from hornbeam.model.model import get_fitted_model
from hornbeam.presentation.decisions import CUTOFF_HEADINGS, describe_decisions, list_cutoff_notes, list_cutoff_rows
from hornbeam.presentation.display_names import Labels, Units, apply_display_names
from hornbeam.utils.files import FilePath, emit_text

_IMPORT_PATTERN = re.compile(r'^import .* from "\./(\w+\.js)";\n', re.MULTILINE)


def read_web_asset(name: str) -> str:
    return (resources.files(__package__) / "web" / name).read_text("utf-8")


def bundle_modules(entry_module: str) -> str:
    """Concatenate `entry_module` and its transitive imports. Top-level names must be unique across the modules."""
    sources: dict[str, str] = {}

    def add_module(name: str) -> None:
        if name not in sources:
            source = read_web_asset(name)
            for imported in _IMPORT_PATTERN.findall(source):
                add_module(imported)
            sources[name] = re.sub(r"^export (?!default)", "", _IMPORT_PATTERN.sub("", source), flags=re.MULTILINE)

    add_module(entry_module)
    return "\n".join(sources.values())


@functools.cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(read_web_asset("page.html"))


def render_page(title: str, entry_module: str, data: Any, allow_same_origin_requests: bool = False) -> str:
    """Render a page that runs `entry_module` on `data`. Its CSP blocks all requests, unless told otherwise."""
    script = bundle_modules(entry_module)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _load_template().render(
        title=title,
        styles=read_web_asset("page.css"),
        script=script,
        digest=digest,
        data=data,
        allow_same_origin_requests=allow_same_origin_requests,
    )


def _serialize_cutoffs(model: BaseModel, counts: CutoffCounts) -> dict[str, Any]:
    rows = list_cutoff_rows(model, counts, is_abridged=False)
    marked = [index for mark in ("threshold", "least cost") for index, row in enumerate(rows) if mark in row.note]
    return {
        "headings": CUTOFF_HEADINGS,
        "rows": [row.format_cells() for row in rows],
        "start": next(iter(marked), len(rows) // 2),
        "notes": [*describe_decisions(model), *list_cutoff_notes(model, counts.source)],
    }


def export_html(
    model: Any,
    path: FilePath | None = None,
    *,
    title: str | None = None,
    labels: Labels | None = None,
    units: Units | None = None,
    reverse_colors: bool = False,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
) -> str:
    """Return an HTML page for `model` to view its tree and segments, change its size and predict a row.

    The page contains no training rows.

    Args:
        model: A fitted estimator.
        path: If given, the page is also written to this file.
        title: The heading; by default the target's name.
        labels: Texts to show in place of names: `{"grade": "Credit grade", ("grade", "A"): "Prime"}`.
        units: The unit of each numeric column, such as `{"income": "$"}`.
        reverse_colors: Reverse the colour scale, as for an event that is good.
        X: Held-out rows for the slider of cut-offs. A model that `hornbeam fit` saved has those of its estimate.
        y: Their target.
        sample_weight: Their weights.

    Examples:
        >>> from hornbeam import ID3Classifier, datasets, export_html
        >>> export_html(ID3Classifier().fit(*datasets.load_tennis()), "tennis.html")[:15]
        '<!doctype html>'
    """
    fitted = get_readable_model(model, "the web page")
    displayed = apply_display_names(fitted, labels, units)
    counts = get_cutoff_counts(fitted, X, y, sample_weight)
    cutoffs: dict[str, Any] = {"cutoffs": counts and _serialize_cutoffs(displayed, counts)}
    if isinstance(displayed, TreeSum):
        data = build_sum_page_data(displayed, fitted.schema, title, reverse_colors) | cutoffs
        return emit_text(render_page(data["title"], "sum.js", data), path, "picture")
    data = build_page_data(get_fitted_model(displayed), fitted.schema, title, reverse_colors) | cutoffs
    return emit_text(render_page(data["tree"]["title"], "page.js", data), path, "picture")
