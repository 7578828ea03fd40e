"""The workbench's downloads. They are built in memory, and the browser saves them."""

from hornbeam.draw.picture import plot_tree
from hornbeam.editing.editor import Editor
from hornbeam.explanation.rules import rules
from hornbeam.export.sql.query import export_sql
from hornbeam.model.model import Model
from hornbeam.model.model_file import serialize_model
from hornbeam.reporting.validation import build_report_context, render_report
from hornbeam.workbench.provenance import describe_validation_bias


def build_download(kind: str, model: Model, editor: Editor) -> tuple[str, str]:
    """Return the file name and content of `model` as `kind`. An unlisted `kind` is treated as a SQL dialect."""
    if kind == "model":
        return "model.json", serialize_model(model).decode()
    if kind == "picture":
        return "tree.svg", plot_tree(model)._repr_svg_()
    if kind == "rules":
        return "rules.md", rules(model).to_markdown()
    if kind == "report":
        note = f"The test rows were in view while the tree was edited. {describe_validation_bias(editor)}".strip()
        notes = [note] * (editor.validation is not None)
        return "report.html", render_report(build_report_context(model, editor.table.inputs, editor.validation, notes))
    return f"tree.{kind}.sql", export_sql(model, kind)
