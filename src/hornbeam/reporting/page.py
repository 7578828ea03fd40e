"""Render the report as one HTML page with no scripts and no external resources."""

import functools

import jinja2

from hornbeam.reporting.document import Cautions, Chart, ReportTable, Section, TreeFigure, format_cell
from hornbeam.utils.formatting import escape_control_characters


@functools.cache
def _load_template() -> jinja2.Template:
    from hornbeam.reporting.charts import render_chart  # imports matplotlib, which is slow

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hornbeam.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(single_line=escape_control_characters, format_value=format_cell)
    environment.tests["instance"] = isinstance
    environment.globals.update(
        Cautions=Cautions,
        Chart=Chart,
        TreeFigure=TreeFigure,
        ReportTable=ReportTable,
        render_chart=render_chart,
        zip=zip,
    )
    return environment.get_template("page.html")


def render_report_page(title: str, subtitle: str, sections: list[Section]) -> str:
    """Render `sections` as an HTML document. The first section is unnumbered and has no navigation link."""
    return _load_template().render(title=title, subtitle=subtitle, sections=sections)
