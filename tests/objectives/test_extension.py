"""The steps that CONTRIBUTING.md gives for a new kind of target."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import hornbeam
from hornbeam.objectives import registry
from hornbeam.objectives.base import Criterion
from hornbeam.objectives.losses import SQUARED
from hornbeam.objectives.mean import Mean


class Proportion(Mean):
    name = "proportion"
    criteria: ClassVar = {"proportion": Criterion("squared_error", SQUARED, "mean squared error", "squared error")}
    value_format = "percent"
    measure_name = "proportion"

    @classmethod
    def infer_target(cls, y, n_rows):
        target, values = super().infer_target(y, n_rows)
        if values.min() < 0 or values.max() > 1:
            raise ValueError("a proportion must be from 0 to 1")
        return target, values


def test_a_new_objective_needs_only_its_class_and_its_registration(run, monkeypatch):
    monkeypatch.setattr(registry, "OBJECTIVES", [*registry.OBJECTIVES, Proportion])
    table = pd.DataFrame({"x": np.arange(200) % 2, "recovered": [0.25, 0.75] * 100})
    table.to_csv("t.csv", index=False)
    assert "x = 1: 75.0% (100 rows)" in run("fit", "t.csv", "--criterion", "proportion", "-o", "model.json").out
    run("report", "model.json", "t.csv", "-o", "report.html")
    assert "The highest proportion is where x = 1: 75.0%" in Path("report.html").read_text()
    model = hornbeam.load("model.json")
    assert "75.0%" in hornbeam.plot_tree(model).svg()
    assert "0.75" in hornbeam.export_sql(model)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.fit(table[["x"]], 2 * table["recovered"])
