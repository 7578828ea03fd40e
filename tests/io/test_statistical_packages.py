"""SPSS, SAS and Stata files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import hornbeam

AGREEMENT = {1: "Never", 2: "Seldom", 3: "Often", 4: "Always", 9: "Refused"}
VALUE_LABELS = {"use": AGREEMENT, "region": {1: "North", 2: "South", 3: "South"}, "age": {18: "or under"}}
LABELS = {"use": "How often they ride", "age": "Age in years", "region": "Same", "town": "Same"}


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"use": rng.choice([1.0, 2, 3, 4, 9], 600), "region": rng.integers(1, 5, 600)})
    table = table.assign(age=rng.choice([18.0, 30, 50, -1], 600), town=rng.choice(["a", "b", ""], 600))
    table["renewed"] = np.where(table["use"].isin([3, 4]), "yes", "no")
    declarations = {"missing_ranges": {"use": [9], "age": [{"lo": -3, "hi": -1}]}, "column_labels": LABELS}
    measures = {"use": "ordinal", "region": "nominal", "age": "scale"}
    pyreadstat.write_sav(table, "t.sav", variable_value_labels=VALUE_LABELS, variable_measure=measures, **declarations)
    return table


def test_spss_declarations_are_applied(survey):
    table = hornbeam.read_table("t.sav")
    assert table["use"].to_list() == [None if code == 9 else AGREEMENT[code] for code in survey["use"]]
    assert table["region"].dtype.categories.to_list() == ["North", "South (2)", "South (3)", "4"]
    assert set(table["age"]) == {18, 30, 50, None}
    assert set(table["town"]) == {"a", "b", None}
    labels = {"use": "How often they ride", "age": "Age in years"}
    assert hornbeam.read_metadata("t.sav") == ({"use": ["Never", "Seldom", "Often", "Always"]}, labels)


def test_model_shows_labels_and_scores_codes(run, survey):
    assert "How often they ride <= Seldom or missing" in run("fit", "t.sav", "-o", "model.json").out
    assert "Rides <= Seldom" in run("show", "model.json", "--label", "use=Rides").out
    survey.to_csv("codes.csv", index=False)
    for name in ("t.sav", "codes.csv"):
        result = run("predict", "model.json", name)
        assert (result.out.split()[1:], result.err) == (survey["renewed"].tolist(), "")
    assert '"use"' in run("export", "model.json", "--to", "sql").out


@pytest.mark.parametrize("version", [10, 15])
def test_stata_labels_become_levels(survey, version):
    pyreadstat.write_dta(survey, "t.dta", version=version, variable_value_labels=VALUE_LABELS, column_labels=LABELS)
    table = hornbeam.read_table("t.dta")
    assert table["use"].to_list() == [AGREEMENT[code] for code in survey["use"]]
    assert table["age"].to_list() == survey["age"].tolist()


@pytest.mark.parametrize("suffix", ["xport", "sas7bdat"])
def test_sas_files_are_read(survey, suffix):
    getattr(pyreadstat, f"write_{suffix}")(survey, "t.data", column_labels=LABELS)
    assert hornbeam.read_table("t.data")["use"].to_list() == survey["use"].tolist()
    assert hornbeam.read_metadata("t.data", ["age"]).labels == {"age": "Age in years"}


@pytest.mark.usefixtures("survey")
def test_truncated_file_is_refused(run):
    Path("cut.sav").write_bytes(Path("t.sav").read_bytes()[:5000])
    assert "not a whole, valid .sav file" in run("fit", "cut.sav", status=1).err
    assert "--catalog is for" in run("fit", "t.sav", "--catalog", "formats.sas7bcat", status=1).err
