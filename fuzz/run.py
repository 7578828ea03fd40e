"""Fuzz one of Hornbeam's parsers with atheris. Any exception other than ValueError is a bug.

python fuzz/run.py cells|arff|names|conditions|model CORPUS_DIRECTORY -max_total_time=600
"""

import contextlib
import functools
import json
import re
import sys
import warnings
from pathlib import Path

import atheris
import numpy as np

import hornbeam

ROOT = Path(__file__).parent.parent

# Numba cannot compile instrumented code.
KERNEL_MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in (ROOT / "src").rglob("*.py")
    if re.search(r"hornbeam\.utils\.jit|import numba|from numba", path.read_text("utf-8"))
]

with atheris.instrument_imports(include=["hornbeam"], exclude=KERNEL_MODULES):
    from hornbeam.data.schema import Column, ColumnFormat, Schema
    from hornbeam.data.table import infer_table
    from hornbeam.io.columns import infer_columns
    from hornbeam.io.files import read_content
    from hornbeam.io.model_reader import ModelReader
    from hornbeam.io.names_file import parse_names
    from hornbeam.io.options import ExpectedColumns, ReadOptions
    from hornbeam.model import model_file
    from hornbeam.model.multiway_splits import parse_any_split
    from hornbeam.model.split_parser import SplitExpression, format_threshold


def fuzz_table(content):
    """Parse `content` as training data, and then again with the inferred column formats."""
    options = ReadOptions(encoding="utf-8")
    table = read_content(content, options)
    typed = infer_table(infer_columns(table, table.frame.columns, options)[0])
    for column, cell in zip(typed.schema.columns, typed.cells[0]):
        column.format_encoded_value(cell)
    names = typed.schema.names
    table = read_content(content, options, ExpectedColumns(names, names, "", table.has_header))
    ModelReader(options).read_features(table, typed.schema, range(len(names)))


def serialize_current_models():
    """Return model files that together cover every part of the current format."""
    loans = hornbeam.read_table(ROOT / "examples" / "loans.csv")[:600]
    X, y = loans.select("grade", "income", "region"), loans["defaulted"]
    constraints = {
        "ordered": {"grade": list("ABCDEFG")},
        "monotonic": {"income": "decreasing"},
        "first_splits": ["region"],
    }
    fitted = [
        hornbeam.CARTClassifier(**constraints, threshold=0.1, max_leaf_nodes=5).fit(X, y),
        hornbeam.CARTClassifier(missing="surrogate", costs=[[0, 1], [9, 0]], max_depth=2).fit(X, y),
        hornbeam.CARTRegressor(max_leaf_nodes=4).fit(X, loans["late_payments"], exposure=loans["age"]),
        hornbeam.C45Classifier(pruning=None, max_depth=2).fit(X, y),
        hornbeam.CHAIDClassifier(min_samples_leaf=5, first_splits=["income <= 30000 | 50000 | missing"]).fit(X, y),
        hornbeam.CHAIDRegressor(ordered=constraints["ordered"], alpha_merge=0.5).fit(X, loans["late_payments"]),
        hornbeam.SurvivalTree(max_leaf_nodes=3).fit(X, y, duration=loans["age"]),
        hornbeam.TreeSumRegressor(criterion="gamma").fit(X, loans["debt_ratio"] + loans["late_payments"] + 1),
        hornbeam.GradientBoostingClassifier(n_estimators=2, max_leaf_nodes=3).fit(X, y),
        hornbeam.RandomForestClassifier(n_estimators=2, max_depth=2).fit(X, y),
    ]
    return [model_file.serialize_model(estimator.model_) for estimator in fitted]


@functools.cache
def load_model_files():
    return [
        path.read_bytes() for path in sorted((ROOT / "tests" / "models").glob("v1_[ci]*.json"))
    ] + serialize_current_models()


REPLACEMENT_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    0.5,
    1e300,
    2**70,
    "",
    "date",
    "duration",
    "ordered",
    "number",
    [],
    [[]],
    {},
]


def mutate_model_file(provider):
    """Replace, delete or swap a few entries of a valid model file. Random bytes would rarely be valid JSON."""
    document = json.loads(provider.PickValueInList(load_model_files()))
    for _ in range(provider.ConsumeIntInRange(1, 4)):
        container = document
        while True:
            keys = list(container) if isinstance(container, dict) else list(range(len(container)))
            key = provider.PickValueInList(keys)
            if (
                not container[key]
                or not isinstance(container[key], list | dict)
                or not provider.ConsumeIntInRange(0, 15)
            ):
                break
            container = container[key]
        other_key, mutation = provider.PickValueInList(keys), provider.ConsumeIntInRange(0, 3)
        if mutation == 0:
            del container[key]
        elif mutation == 1:
            container[key], container[other_key] = container[other_key], container[key]
        else:
            container[key] = (
                provider.PickValueInList(REPLACEMENT_VALUES) if mutation == 2 else provider.ConsumeIntInRange(-2, 40)
            )
    return document


def fuzz_model(data):
    document = mutate_model_file(atheris.FuzzedDataProvider(data))
    # With a valid checksum, only structural validation keeps a malformed file from reaching the kernels.
    document["checksum"] = model_file.compute_checksum(document)
    loaded = model_file.parse_model(json.dumps(document).encode())
    loaded.predict(np.tile([[np.nan], [0.0], [-1.0]], len(loaded.schema.columns)))
    hornbeam.export_python(loaded)
    hornbeam.export_sql(loaded, proof=True)
    hornbeam.export_text(loaded)
    hornbeam.export_text(hornbeam.prune(loaded, leaves=2))
    str(hornbeam.rules(loaded))
    hornbeam.export_pmml(loaded)


SCHEMA = Schema(
    (
        Column("age"),
        Column("is in", is_indicator=True),
        Column("price", format=ColumnFormat("%", ",", True, 1.0)),
        Column("region", "category", ("north", "a, b", "or missing")),
        Column("code", "category", (1, 2, 3)),
        Column("grade", "ordered", ("A", "B", "C")),
        Column("day", "date", format=ColumnFormat(date_order="dmy")),
        Column("moment", "datetime", utc=True),
        Column("clock", "time"),
        Column("wait", "duration"),
    ),
    named=True,
)


def fuzz_conditions(data):
    """Parse `data` as a split condition, and check that an accepted split can also be formatted."""
    split = parse_any_split(data.decode(), SCHEMA, lambda _: len(data) % 2 == 0)
    if isinstance(split, SplitExpression) and np.isfinite(split.threshold):
        format_threshold(SCHEMA.columns[split.feature], split.threshold)


TARGETS = {
    "conditions": (
        fuzz_conditions,
        [
            *(b"age <= 30 or missing", b"is in = 1", b"price >= 12,5%", b'region not in {north, "a, b"}', b"code != 2"),
            *(b"grade < B", b"day > 31/01/2024", b"moment <= 2024-01-02 03:04:05+00:00", b"clock < 14:30"),
            *(b"wait > 2 days, 3:04:05.5", b"age is not missing", b"age <= 1 | 2 or missing | rest"),
        ],
    ),
    "model": (fuzz_model, [bytes(range(64))]),
    "arff": (
        fuzz_table,
        [
            b"@relation r\n@attribute a {x,'y z'}\n@attribute b real\n@attribute c date 'yyyy-MM-dd HH:mm'\n"
            b"@data\nx,1.5,'2024-01-02 03:04'\n{1 2}\n?,?,?"
        ],
    ),
    "names": (
        lambda data: parse_names(data.decode()),
        [b"a, b. | classes\nx: continuous.\ny: p, q\\,r.\nz: ignore.\n"],
    ),
    "cells": (
        fuzz_table,
        [
            b'Title\na;b;c;d\n1.234,5;31/01/2024 1:02 pm;"x";$1\n(2);1 Feb 24;X ;NA\nTotal;;;\n',
            b"a,b\n12%,2024-01-02T03:04:05.6+01:00\n1e3,?\n",
        ],
    ),
}


def main():
    (target, seeds), corpus = TARGETS[sys.argv.pop(1)], Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    warnings.simplefilter("ignore")

    def run_target(data):
        with contextlib.suppress(ValueError):
            target(data)

    atheris.Setup(sys.argv, run_target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
