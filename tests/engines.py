"""Runners for the exports on real engines. Each returns (predictions, probabilities or None, leaves or None)."""

import datetime as dt
import importlib

import numpy as np
import onnx
import pandas as pd
from databases import DATABASES, TABLE, convert_to_arrow
from support import import_onnxruntime

from hornbeam import export_onnx, export_pmml, export_python, export_sql


def connect(dialect):
    return DATABASES[dialect].connect()


def split_outputs(model, outputs):
    """Return the first of `outputs`, the list of those between, and the last, which only a single tree has."""
    predictions, *others = outputs
    return (predictions, others[:-1], others[-1]) if hasattr(model, "tree_") else (predictions, others, None)


def run_sql(database, dialect, model, X):
    database.load(convert_to_arrow(X.reset_index(drop=True).assign(key=range(len(X)))))
    result_rows = database.rows(export_sql(model, dialect, TABLE, keep=["key"]))
    predictions, probabilities, leaves = split_outputs(model, list(zip(*sorted(result_rows)))[1:])
    return predictions, np.array(probabilities, float).T if probabilities else None, leaves


def run_python(model, X):
    module = {}
    exec(export_python(model), module)
    rows = X.to_dict("records")
    probabilities = list(map(module["predict_proba"], rows)) if "predict_proba" in module else None
    leaves = list(map(module["leaf"], rows)) if hasattr(model, "tree_") else None
    return list(map(module["predict"], rows)), probabilities, leaves


def run_pmml(model, X):
    engine = importlib.import_module("pypmml").Model.fromString(export_pmml(model))
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    results = map(engine.predict, rows)
    names = sorted(engine.outputNames, key=lambda name: not name.startswith("prediction"))  # a threshold puts it last
    outputs = zip(*([result[name] for name in names] for result in results))
    predictions, probabilities, leaves = split_outputs(model, outputs)
    return predictions, np.array(probabilities).T if probabilities else None, leaves and list(map(int, leaves))


def create_onnx_session(exported):
    return import_onnxruntime().InferenceSession(exported.SerializeToString())


def run_onnx(model, X):
    exported = export_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session, feeds = create_onnx_session(exported), {}
    for graph_input in session.get_inputs():
        column = X[graph_input.name]
        if isinstance(column.iloc[0], dt.date | dt.time) and column.dtype.kind == "O":
            date_prefix = "1970-01-01 " if isinstance(column.iloc[0], dt.time) else ""
            column = pd.to_datetime(date_prefix + column.map(str, na_action="ignore"), format="ISO8601")
        if column.dtype.kind in "Mm":
            column = (column if column.dtype.kind == "m" else column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(
                1, "us"
            )
        is_text = graph_input.type == "tensor(string)"
        feeds[graph_input.name] = (
            column.astype(object).fillna("").to_numpy() if is_text else column.to_numpy(float, na_value=np.nan)
        )[:, None]
    predictions, probabilities, leaves = split_outputs(model, session.run(None, feeds))
    return predictions, probabilities[0] if probabilities else None, leaves
