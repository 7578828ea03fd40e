"""Format trees in Weka's notation, and run Weka as a subprocess."""

import subprocess
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import pandas as pd
from support import require, require_program

from hornbeam.model.conditions import iter_branches

JAR = Path("/usr/share/java/weka.jar")


def _round_half_up(number, decimals):
    return float(Decimal(repr(round(float(number), decimals + 5))).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def _format_condition(condition):
    if condition.column.has_levels:
        return condition.text()
    sign, bound = ("<=", condition.at_most) if condition.above is None else (">", condition.above)
    return f"{condition.column.name} {sign} " + f"{_round_half_up(bound, 6):f}".rstrip("0").rstrip(".")


def format_weka_tree(estimator, classes, id3=False):
    model, lines = estimator.model_, []
    for node, depth, condition, *_ in iter_branches(model):
        line = ("|  " if id3 else "|   ") * (depth - 1) + _format_condition(condition) if condition else ""
        if model.tree.is_leaf[node]:
            weight, label = model.tree.nodes[node].weight, classes[model.outcomes[node]]
            errors = weight - model.tree.totals[node, model.labels[node]]
            counts = f"{_round_half_up(weight, 2)}" + (f"/{_round_half_up(errors, 2)}" if errors > 1e-6 else "")
            line += f": {label if weight else 'null'}" if id3 else f": {label} ({counts})"
        if line:
            lines.append(line)
    return "\n".join(lines)


def run_j48(X, y, classes, options):
    """Run J48 with `options` on `X` and `y`, and return the tree that it prints."""
    require(JAR.exists(), "Debian's weka")
    table = X.assign(target=pd.Categorical.from_codes(y, classes))
    header = ["@relation table"]
    for name, column in table.items():
        levels = ",".join(f"'{level}'" for level in column.cat.categories) if column.dtype == "category" else None
        header.append(f"@attribute '{name}' " + ("numeric" if levels is None else f"{{{levels}}}"))
    cells = table.apply(lambda column: column.astype(object).map("'{}'".format)).mask(table.isna(), "?")
    Path("train.arff").write_text("\n".join([*header, "@data", *map(",".join, cells.to_numpy())]) + "\n")
    command = [
        require_program("java"),
        "-cp",
        JAR,
        "weka.classifiers.trees.J48",
        *options.split(),
        "-t",
        "train.arff",
        "-no-cv",
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return report.partition("-" * 18)[2].partition("Number of Leaves")[0].strip("\n")
