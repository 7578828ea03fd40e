"""hornbeam fit"""

import math
from typing import Annotated, Any, Literal

from typer import Option

from hornbeam.cli import options
from hornbeam.cli.console import print_json, save_and_draw
from hornbeam.editing.outline import format_main_metrics
from hornbeam.explanation.overview import format_tree, summarize_model
from hornbeam.model.base import BaseModel
from hornbeam.objectives.scores import Scores
from hornbeam.utils.formatting import format_amount, format_count, wrap_text
from hornbeam.workflows.destinations import check_destinations
from hornbeam.workflows.training_table import fit_file

EXAMPLES = """
  hornbeam fit penguins.csv
  hornbeam fit sales.xlsx --target churned --ignore name,email --output model.json
  hornbeam fit adult.parquet --algorithm c45 --confidence 0.1 --plot tree.html
  hornbeam fit loans.csv --algorithm tree-sum --plot sum.png
  hornbeam fit survey.sav --target satisfied --weight weight --algorithm chaid
  hornbeam fit customers.csv --target left --duration months
  hornbeam fit loans.csv --algorithm boosting --output boosted.json
  hornbeam fit 'events/*.parquet' --dask --max-depth 10
"""
COMMON_OPTIONS = (
    *("data", "target", "output", "plot", "algorithm", "ignore", "weight", "exposure", "duration", "event", "cost"),
    *("max_leaf_nodes", "max_depth", "min_samples_leaf", "monotonic", "ordered", "group", "time"),
)


@options.expand_option_groups
def run(
    data: options.Data,
    algorithm: Annotated[
        Literal["cart", "chaid", "c45", "id3", "tree-sum", "forest", "boosting"],
        Option(help="The algorithm that grows the tree, or the kind of ensemble."),
    ] = "cart",
    output: options.Output = None,
    plot: options.Plot = None,
    sideways: options.Sideways = False,
    validation: Annotated[
        str | None, Option(metavar="DATA", help="Choose the tree's size on this table, and not by cross-validation.")
    ] = None,
    estimate: Annotated[
        bool, Option(help="Whether to estimate how the tree will do on new rows, which takes further fits.")
    ] = True,
    as_json: options.Json = False,
    *,
    roles: options.RoleOptions,
    learner_options: options.LearnerOptions,
    reader_options: options.ReaderOptions,
    cluster: options.ClusterOptions,
) -> None:
    """Fit a tree to a table, and estimate how well it predicts new rows."""
    check_destinations([data, validation], output, plots=[plot])
    if plot is not None and algorithm in ("forest", "boosting"):
        raise ValueError(f"--algorithm {algorithm} has too many trees for --plot; use show with --plot-importances")
    arguments = (
        data,
        validation,
        reader_options.build_read_options(),
        roles,
        algorithm.replace("-", "_"),
        learner_options,
        estimate,
    )
    if cluster:
        from hornbeam.distributed.file_jobs import fit_files

        model, estimate_result, scores, decisions = fit_files(*arguments, cluster.scheduler)
    else:
        model, estimate_result, scores, decisions = fit_file(*arguments)
    save_and_draw(model, output, plot, sideways=sideways)
    if as_json:
        document: dict[str, Any] = {"estimate": None if estimate_result is None else estimate_result.to_dict()}
        document |= {"decisions": decisions} if decisions else {}
        document |= (
            {} if scores is None else {"validation": {"rows": scores.rows, **model.objective.compute_metrics(scores)}}
        )
        print_json(summarize_model(model) | document)
        return
    paragraphs = [
        format_tree(model, None, saved_as=output),
        wrap_text(" ".join(decisions)),
        "" if scores is None else _describe_validation(model, scores),
    ]
    if estimate_result is not None:
        caution = estimate_result.format_caution() if model.used_features else ""  # a single leaf has its own note
        paragraphs = [caution, *paragraphs, estimate_result.format_figures()]
    print("\n\n".join(filter(None, paragraphs)))


def _describe_validation(model: BaseModel, scores: Scores) -> str:
    metrics = model.objective.compute_metrics(scores)
    text = f"On the {format_count(scores.rows, 'validation row')}, which chose its size: {format_main_metrics(metrics)}"
    if "accuracy" in metrics and math.isclose(scores.weight**2, scores.squared_weight * scores.rows):  # equal weights
        text += (
            f"; {format_amount(round(metrics['accuracy'] * scores.rows, 6))} of {format_amount(scores.rows)} are right"
        )
    return f"{text}."
