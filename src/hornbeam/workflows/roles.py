"""Resolve which column of a file is the target, which are features, and which have other roles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

from hornbeam.data.schema import ColumnRoles
from hornbeam.io.columns import find_column
from hornbeam.io.raw_table import RawTable
from hornbeam.objectives.base import Task
from hornbeam.objectives.registry import get_criteria


@dataclass
class RoleRequest:
    """The column roles that the user specified. The command's options have the same names."""

    target: str | None = None
    task: Task | None = None
    ignore: list[str] | None = None
    use: list[str] | None = None
    categorical: list[str] | None = None
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    duration: str | None = None  # it takes the role of the exposure

    def resolve_task(self, given_settings: Mapping[str, Any]) -> Task | None:
        """Return the task that the user has named or implied, or None if the target is to decide."""
        is_numeric = self.exposure or self.duration or given_settings.get("criterion") in get_criteria("regression")
        return self.task or ("regression" if is_numeric else None)


class ColumnSelection(NamedTuple):
    target: str
    roles: ColumnRoles
    features: list[str]
    categorical: list[str]

    def list_typed_columns(self, task: Task | None) -> tuple[list[str], set[str]]:
        """Return the columns that a fit for `task` reads, and the subset that is forced to be categorical."""
        names = list(dict.fromkeys([self.target, *self.features, *filter(None, asdict(self.roles).values())]))
        labels = [self.roles.group, self.target if task == "classification" else None]
        return names, {*self.categorical, *filter(None, labels)}


def find_columns(entries: Iterable[str] | None, names: Sequence[str], purpose: str) -> list[str]:
    """Match each of `entries`, which may list several columns with commas, against `names`."""
    parts = (part for entry in entries or () for part in ([entry] if entry in names else entry.split(",")))
    return [find_column(part, names, purpose) for part in parts]


def resolve_column_roles(request: RoleRequest, table: RawTable) -> ColumnSelection:
    names = table.frame.columns
    requested = {field.name: getattr(request, field.name) for field in fields(ColumnRoles)}
    roles = ColumnRoles(**{role: name and find_column(name, names, f"--{role}") for role, name in requested.items()})
    if request.duration is not None:
        if request.exposure is not None:
            raise ValueError("give either --duration or --exposure")
        roles = replace(roles, exposure=find_column(request.duration, names, "--duration"))
    ignored = {roles.weight, roles.group, roles.exposure, *find_columns(request.ignore, names, "--ignore")}
    ignored |= {roles.time, *table.unused_columns}.difference(find_columns(request.use, names, "--use"))
    available = [name for name in names if name not in ignored]
    target = table.target or (available or names)[-1]
    if request.target is not None:
        target = find_column(request.target, names, "--target")
    features = [name for name in available if name != target]
    if not features:
        raise ValueError(
            f"there is no column to learn from beside the target {target!r}; if the file has more, name its --separator"
        )
    is_all = request.categorical == ["all"] and "all" not in names
    categorical = features if is_all else find_columns(request.categorical, names, "--categorical")
    return ColumnSelection(target, roles, features, [name for name in features if name in categorical])
