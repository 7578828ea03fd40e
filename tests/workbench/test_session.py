"""Workbench session request handling, without a browser."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, make_mixed_table

from hornbeam import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier, edit, export_text
from hornbeam.editing.profile import compute_profile
from hornbeam.io.options import ReadOptions
from hornbeam.workbench.session import Session
from hornbeam.workbench.startup import EditRequest, start_session
from hornbeam.workflows.roles import RoleRequest


def send_request(session, action, node=0, **parameters):
    reply = session.handle_request({"action": action, "node": node, "version": session.version, **parameters})
    return json.loads(json.dumps(reply, allow_nan=False))


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (CARTClassifier(), 2),
        (CARTClassifier(missing="surrogate", class_weight="balanced"), 3),
        (C45Classifier(), 3),
        (CARTRegressor(), 0),
        (CARTRegressor(criterion="absolute_error"), 0),
    ],
)
def test_best_split_of_each_column_can_be_profiled_previewed_and_applied(estimator, n_classes):
    X, y = make_mixed_table(0, 400, n_classes=n_classes)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((X["smooth"] * 20).round(), "D")
    X["wait"] = pd.to_timedelta((X["smooth"] * 1e5 - 2e5).round(2), "s")
    X["moment"] = pd.Timestamp("2024-01-01", tz="UTC") + X["wait"]
    X["clock"] = X["moment"].dt.time
    session = Session(edit(estimator, X, y, hold_out=0.25))
    candidates = send_request(session, "candidates")["candidates"]
    for index, candidate in enumerate(entry for entry in candidates if entry["note"].startswith("net gain")):
        profile = send_request(session, "profile", feature=candidate["feature"])["profile"]
        non_missing_count = sum(histogram_bin["rows"] for histogram_bin in profile["bins"])
        assert non_missing_count == np.count_nonzero(
            ~np.isnan(session.editor.table.dataset.cells[:, candidate["feature"]])
        )
        preview = send_request(session, "preview", feature=candidate["feature"], **profile["best"])["preview"]
        candidate_preview = session.editor.preview(0, session.editor.candidates()[index].split)
        np.testing.assert_array_equal(
            candidate_preview.tree.totals, session.editor.preview(0, preview["text"]).tree.totals
        )
        state = send_request(session, "split", text=preview["text"])["state"]
        assert state["scores"] == preview["scores"]
        in_place = send_request(session, "profile", feature=candidate["feature"], isInPlace=True)["profile"]["best"]
        assert send_request(session, "preview", feature=candidate["feature"], **in_place)["preview"]["isInPlace"]
        assert [line.split(": ")[1] + "." for line in state["scores"]] == [
            line.split(": ")[1] for line in repr(session.editor).splitlines()[-2:]
        ]
        assert sum(node["validation"]["rows"] for node in state["tree"]["nodes"][1:]) == pytest.approx(100)
    for kind in ("model", "picture", "rules", "sqlite"):
        assert send_request(session, "file", kind=kind)["file"]["content"]


@pytest.mark.parametrize("estimator", [CARTClassifier(), CARTRegressor(), CARTRegressor(criterion="poisson")])
def test_profile_gains_match_applied_splits(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000)})
    y = (X["x"] + rng.normal(size=2000) > 0) * 1
    editor = edit(estimator, X, y, rng.integers(1, 4, 2000))
    profile = compute_profile(editor.table.grower, editor.known["training"], editor.shares_at(0), 0, None)
    assert len(profile.gains) > 15
    for threshold, gain in zip(profile.cuts, profile.gains):
        nodes = editor.preview(0, f"x <= {threshold}").tree.nodes
        risks = nodes["impurity"] * nodes["weight"]
        assert gain == pytest.approx((risks[0] - risks[1:].sum()) / nodes["weight"][0])


def test_request_with_stale_version_is_rejected():
    session = Session(edit(ID3Classifier(), [["a"], ["b"]], [0, 1]))
    session.editor.grow()
    reply = session.handle_request({"action": "prune", "node": 0, "version": 0})
    assert "changed elsewhere" in reply["error"]
    assert len(reply["state"]["tree"]["nodes"]) == 3


def test_save_failure_keeps_edit_and_reports_error(tmp_path):
    session = Session(edit(ID3Classifier(), [["a"], ["b"]], [0, 1]), output=tmp_path / "gone" / "model.json")
    reply = send_request(session, "grow")
    assert reply["state"]["savedNote"].startswith("Could not save")
    assert reply["state"]["canUndo"]


def test_temporal_holdout_excludes_latest_rows_from_fit():
    X, y = make_mixed_table(0, 400, missing=0, n_classes=2)
    editor = edit(C45Classifier(), X, y, hold_out=0.25, time=np.arange(400), grown=True)
    assert export_text(editor.model) == export_text(C45Classifier().fit(X[:300], y[:300]))


@pytest.mark.parametrize(
    ("rows", "arguments", "expected"),
    [
        (slice(200), {}, "They are the rows of the given model. No rows are held out."),
        (slice(200, 400), {}, "The first splits are those of the given model, whose own figures were from 200 rows."),
        (slice(200), {"hold_out": 0.25}, "50 validation rows. They helped to choose the splits of the given model"),
        (slice(400), {"hold_out": 0.25}, "If any of them helped to choose the splits"),
        (slice(200, 400), {"validation": slice(200)}, "They helped to choose the splits"),
        (slice(200), {"validation": slice(150, 250)}, "50 of them are also training rows"),
        (slice(200), {"validation": slice(200, 400)}, "The 200 validation rows only check it."),
    ],
)
def test_rows_note_says_which_rows_chose_the_splits(rows, arguments, expected):
    X, y = make_mixed_table(0, 400, n_classes=0)
    if validation := arguments.get("validation"):
        arguments = {"X_val": X[validation], "y_val": y[validation]}
    editor = edit(CARTRegressor().fit(X[:200], y[:200]), X[rows], y[rows], **arguments)
    assert expected in Session(editor).get_state()["rowsNote"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_rows_note_doubts_validation_rows_that_may_have_shaped_the_model(is_edited):
    X, y = make_mixed_table(0, 400)
    training, validation = (X[:200], y[:200]), {"X_val": X[200:], "y_val": y[200:]}
    model = CARTClassifier(pruning="reduced_error").fit(*training, **validation)
    if is_edited:
        model = edit(CARTClassifier(), *training, **validation).grow(0, depth=1).model
    assert "If any of them helped" in Session(edit(model, *training, **validation)).get_state()["rowsNote"]


def test_growth_says_how_many_earlier_splits_it_replaced():
    X, y = make_mixed_table(0, 400)
    session = Session(edit(CARTClassifier(pruning=None, max_depth=2).fit(X, y), X, y))
    assert "Replaced 2 earlier splits" in send_request(session, "grow", depth=1)["notice"]
    assert send_request(session, "grow")["notice"] == ""


def test_column_without_values_is_named_in_the_error():
    X, y = make_mixed_table(0, 100)
    session = Session(edit(CARTClassifier(), X.assign(smooth=np.nan), y))
    assert send_request(session, "profile", feature=0)["error"] == "Smooth is missing in every row of this node."


def test_script_for_a_saved_model_reads_its_exposure_as_numbers(run):
    claims = str(ROOT / "examples" / "claims.csv")
    run("fit", claims, "--target", "claims", "--exposure", "years", "--max-depth", 2, "--output", "rate.json")
    request = EditRequest(claims, claims, Path("rate.json"), "cart", False, None, None, False)
    session, namespace = start_session(request, ReadOptions(), RoleRequest(), {}), {}
    exec(session.python, namespace)
    assert export_text(namespace["editor"].model) == export_text(session.editor.model)


def test_candidates_have_the_units_of_the_file():
    Path("t.csv").write_text("share,y\n" + "10%,a\n30%,b\n" * 10)
    request = EditRequest("t.csv", None, None, "cart", False, None, None, False)
    session = start_session(request, ReadOptions(), RoleRequest(), {})
    assert send_request(session, "candidates")["candidates"][0]["split"] == "share ≤ 20%"
