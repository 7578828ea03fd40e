"""The options that several commands share.

A group is a dataclass, which `expand_option_groups` expands into a command's signature. The learners' options derive
from the settings' declarations. They have no defaults here: one that is not given is not passed on.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Argument, Option

import hornbeam
from hornbeam.cli.console import format_as_option
from hornbeam.io.options import ReadOptions
from hornbeam.learners.domains import parse_named_costs
from hornbeam.learners.settings import DECLARATIONS
from hornbeam.model.base import BaseModel
from hornbeam.model.model_file import read_model
from hornbeam.objectives.base import Task
from hornbeam.workflows.roles import RoleRequest

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Excel, Parquet, SPSS, SAS, Stata, JSON Lines or ARFF file, or - for standard input.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, as written by fit --output.")]
Algorithm = Literal["cart", "chaid", "c45", "id3"]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, for scripts.")]
Markdown = Annotated[bool, Option("--markdown", help="Print the result as Markdown.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw the tree to a .svg, .png, .pdf or .html file.")]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COL", help="Copy this column, such as a key, into the result. Repeat it for more columns."),
]
Weight = Annotated[
    str | None, Option(metavar="COL", help="The column that holds each row's weight. A saved model remembers its name.")
]
Exposure = Annotated[
    str | None,
    Option("--exposure", "--duration", metavar="COL", help="The column of times at risk, if it has another name here."),
]
EvaluationTarget = Annotated[
    str | None, Option(metavar="COL", help="The column that holds the answers, if its name is not the one in training.")
]
Sideways = Annotated[bool, Option("--sideways", help="Draw from left to right, to fit a 16:9 slide.")]
Group = Annotated[
    str | None,
    Option(metavar="COL", help="Hold out together the rows that share a value in this column, such as a customer."),
]
Time = Annotated[
    str | None, Option(metavar="COL", help="Train on rows that are earlier in this column, and test on later ones.")
]
Percentages = Annotated[
    Literal["shares", "points"] | None,
    Option(help="Whether 12% comes as 0.12 (shares) or as 12 (points), in a column that had percentages."),
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Save the model to this file.")]
Cost = Annotated[
    list[str] | None,
    Option(
        metavar="ACTUAL:PREDICTED=N",
        help="The cost of one kind of mistake, such as bad:good=8. Repeat it for more. Any other mistake costs 1.",
    ),
]


def _build_option(name: str) -> Any:
    """Return the annotation of the option for the setting `name`."""
    declaration = DECLARATIONS[name]
    variants = [domain for task in get_args(Task.__value__) if (domain := declaration.get_domain(task))]
    choices = list(dict.fromkeys(word for domain in variants for word in domain.choices))
    summary = "".join(
        text if i % 2 == 0 else text.strip('"') if text.startswith('"') else format_as_option(text)
        for i, text in enumerate(declaration.summary.split("`"))
    )
    usage = f"It is one of {', '.join(choices)}." if choices else variants[0].usage
    option = Option(metavar=variants[0].metavar or None, help=f"{summary} {usage}".strip(), show_default=False)
    return Annotated[variants[0].option_type | None, option]


_SETTING_DOMAINS = {
    name: domain for name, setting in DECLARATIONS.items() if (domain := setting.get_domain("classification"))
}
_THRESHOLD_OPTION, _EVENT_OPTION = map(_build_option, ("threshold", "event"))


class LearnerOptions(dict[str, Any]):
    """The parsed learner settings that were given on the command line."""

    def __init__(self, cost: list[str] | None = None, **arguments: Any) -> None:
        given = {name: value for name, value in arguments.items() if value not in (None, [])}
        super().__init__({name: _SETTING_DOMAINS[name].parse(value) for name, value in given.items()})
        if cost and "costs" in self:
            raise ValueError("give either --cost or --costs")
        self.update({"costs": parse_named_costs(cost)} if cost else {})


@dataclass
class DecisionOptions:
    """Overrides of a saved model's threshold, event and costs."""

    threshold: _THRESHOLD_OPTION = None  # type: ignore[valid-type]
    event: _EVENT_OPTION = None  # type: ignore[valid-type]
    cost: Cost = None

    def load_model(self, path: Path) -> BaseModel:
        model = read_model(path)
        model = model.with_costs(parse_named_costs(self.cost)) if self.cost else model
        if self.threshold is None and self.event is None:
            return model
        return model.with_threshold(model.threshold if self.threshold is None else self.threshold, self.event)


@dataclass
class ScorecardOptions:
    base_points: Annotated[float, Option(metavar="N", help="For --scorecard, the total at the base odds.")] = 600
    base_odds: Annotated[
        float, Option(metavar="N", help="For --scorecard, the odds against the event at that total.")
    ] = 50
    points_to_double_odds: Annotated[
        float, Option(metavar="N", help="For --scorecard, the points that double the odds.")
    ] = 20

    def build_scorecard(self, model: BaseModel, **display: Any) -> Any:
        return hornbeam.build_scorecard(model, **dataclasses.asdict(self), **display)


@dataclass
class ReasonOptions:
    reasons: Annotated[
        int | None, Option(metavar="N", help="Add up to N reasons why each row's risk is higher, strongest first.")
    ] = None
    reason_codes: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A table of your own wording for --reasons. Under its header, each row has a condition or a column's "
            "name, and then the text to give in its place.",
        ),
    ] = None

    def read_codes(self) -> dict[str, str] | None:
        if self.reason_codes is None:
            return None
        if self.reasons is None:
            raise ValueError("--reason-codes needs --reasons")
        from hornbeam.workflows.sources import open_table

        frame = open_table(self.reason_codes, ReadOptions(header=True)).frame
        if frame.width != 2 or any(frame.null_count().row(0)):
            raise ValueError(f"{self.reason_codes} must have two full columns: a condition or a column, and its text")
        return {str(key).strip(): str(text).strip() for key, text in frame.iter_rows()}


@dataclass
class ReaderOptions:
    na: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A text that stands for a missing value. It replaces the usual ones, such as NA. Repeat it for more.",
        ),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark in this file.")] = None
    dates: Annotated[
        Literal["dmy", "mdy"] | None,
        Option(help="Whether the day or the month comes first in dates such as 01/02/2024."),
    ] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The character between cells, or the word tab or space.")
    ] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The file's encoding, such as cp1252.")] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet to read. By default it is the workbook's largest.")
    ] = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.", show_default=False)] = None
    header_rows: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The number of header rows. The first of them gives the columns' names."),
    ] = None
    names: Annotated[
        Path | None,
        Option(metavar="FILE", help="A file that names the columns: a C4.5 .names file, or one name on each line."),
    ] = None
    catalog: Annotated[
        Path | None, Option(metavar="FILE", help="The .sas7bcat file that has a SAS table's value labels.")
    ] = None
    exact_spellings: Annotated[
        bool, Option("--exact-spellings", help="Do not merge levels that differ only in spaces or letter case.")
    ] = False
    percentages: Percentages = None

    def build_read_options(self) -> ReadOptions:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        return ReadOptions(**dataclasses.asdict(dataclasses.replace(self, separator=separator)))


@dataclass
class RoleOptions(RoleRequest):
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict. By default it is the last one.")
    ] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="What to predict. By default, text or up to ten different whole numbers are classes."),
    ] = None
    ignore: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Leave this column out. For more columns, repeat the option or use commas."),
    ] = None
    use: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Use this column even if it seems to identify the rows, or is named by --time."),
    ] = None
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Treat this column's numbers as categories. The word all means every column."),
    ] = None
    weight: Weight = None
    exposure: Annotated[
        str | None,
        Option(metavar="COL", help="The column that holds each row's time at risk. The model then predicts a rate."),
    ] = None
    duration: Annotated[
        str | None,
        Option(
            metavar="COL", help="For a survival tree, each row's time. The target says whether it ended in the event."
        ),
    ] = None
    group: Group = None
    time: Time = None


@dataclass
class ClusterOptions:
    dask: Annotated[
        bool, Option("--dask", help="Start a Dask cluster on this machine. DATA may then be a folder or a pattern.")
    ] = False
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster whose scheduler has this address.")
    ] = None

    def __bool__(self) -> bool:
        return self.dask or self.scheduler is not None


def _list_group_options(group: Any) -> list[inspect.Parameter]:
    declared: list[tuple[str, Any, Any]]
    if group is LearnerOptions:
        declared = [("cost", None, Cost), *((name, None, _build_option(name)) for name in _SETTING_DOMAINS)]
    else:
        declared = [(field.name, field.default, field.type) for field in dataclasses.fields(group)]
    kind = inspect.Parameter.KEYWORD_ONLY
    return [inspect.Parameter(name, kind, default=default, annotation=option) for name, default, option in declared]


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each option group of `command` into its fields for Typer, and pass `command` the group instances.

    The help begins with any `COMMON_OPTIONS` of the command's module.
    """
    declared_parameters = inspect.signature(command).parameters.values()
    groups = {
        p.name: p.annotation
        for p in declared_parameters
        if p.annotation
        in (
            DecisionOptions,
            ScorecardOptions,
            ReasonOptions,
            ReaderOptions,
            RoleOptions,
            ClusterOptions,
            LearnerOptions,
        )
    }
    members = {name: _list_group_options(group) for name, group in groups.items()}
    parameters = [p for p in declared_parameters if p.name not in groups] + [
        p for group in members.values() for p in group
    ]
    ranks = {name: rank for rank, name in enumerate(command.__globals__.get("COMMON_OPTIONS", ()))}
    parameters = [
        p.replace(kind=p.KEYWORD_ONLY) for p in sorted(parameters, key=lambda p: ranks.get(p.name, len(ranks)))
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        group_values = {
            name: group(**{p.name: arguments.pop(p.name) for p in members[name]}) for name, group in groups.items()
        }
        command(**arguments, **group_values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper
