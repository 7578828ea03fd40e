"""Recorded output of J48, Id3 and rpart. It is not redistributable, so these tests are skipped if it is absent."""

import json
import os
from pathlib import Path

import pandas as pd
from support import ROOT

RECORDS_DIRECTORY = Path(os.environ.get("HORNBEAM_RECORDS", ROOT.parent / "shared"))


def load_records(kind):
    return {
        path.stem: json.loads(path.read_text("utf-8"))
        for path in sorted((RECORDS_DIRECTORY / "reference" / kind).glob("*.json"))
    }


def read_table(kind, name):
    """Return the features, the target (class indices or numbers) and the classes of the dataset `name`."""
    schema = json.loads((RECORDS_DIRECTORY / "data" / kind / f"{name}.schema.json").read_text("utf-8"))
    text = pd.read_csv(
        RECORDS_DIRECTORY / "data" / kind / f"{name}.csv", dtype=str, keep_default_na=False, na_values=[""]
    )
    X = pd.DataFrame(
        {
            column["name"]: text[column["name"]].astype(
                float
                if column["kind"] == "numeric"
                else pd.CategoricalDtype(column["levels"], column["kind"] == "ordered")
            )
            for column in schema["columns"]
        }
    )
    classes, y = schema.get("classes"), text[schema["target"]]
    return X, (y.map(classes.index) if classes else y.astype(float)).to_numpy(), classes


def split_train_test(X, y):
    """Return (X_train, y_train, X_test) as in the records, where every fourth row of `X` is a test row."""
    is_test = X.index % 4 == 3
    return X[~is_test], y[~is_test], X[is_test]
