import json
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, load_penguins, predict_outputs

from hornbeam import CARTClassifier, CARTRegressor, SurvivalTree, export_text, load, prune, save
from hornbeam.model import model_file
from hornbeam.utils import limits

MODELS = ROOT / "tests" / "models"
V1_OUTPUTS = json.loads((MODELS / "v1_answers.json").read_text())
# Each model was saved, and each prediction made, by the release that introduced its format.
RELEASED_PREDICTIONS = {
    name: record
    for path in sorted(MODELS.glob("v*_predictions.json"))
    for name, record in json.loads(path.read_text()).items()
}


def read_document(name="cart_classifier"):
    return json.loads((MODELS / f"v1_{name}.json").read_text())


def load_edited(edited, with_checksum=True):
    if with_checksum:
        edited["checksum"] = model_file.compute_checksum(edited)
    Path("edited.json").write_text(json.dumps(edited, indent=2, sort_keys=True))
    return load("edited.json")


def normalize_branch_lines(text):
    """Return each line of `text` with its condition, prediction and numbers, without the numbers' labels."""
    text = re.sub(r"weight |observed |p = |probability ", "", text)
    return re.sub(r"(of [\d.,]+), [\d,]+ rows?", r"\1", text).split("\n")


@pytest.mark.parametrize("name", V1_OUTPUTS)
def test_version_1_files_load_and_round_trip(name):
    model, expected = load(MODELS / f"v1_{name}.json"), V1_OUTPUTS[name]
    np.testing.assert_allclose(predict_outputs(model, expected["rows"]), expected["answers"], rtol=1e-12)
    assert normalize_branch_lines(export_text(model)) == normalize_branch_lines(expected["text"])
    assert prune(model, leaves=3).get_n_leaves() <= 3
    save(model, "again.json")
    reloaded = load("again.json")
    np.testing.assert_array_equal(predict_outputs(reloaded, expected["rows"]), predict_outputs(model, expected["rows"]))
    np.testing.assert_equal(reloaded.pruning_table_, model.pruning_table_)
    assert (export_text(reloaded), reloaded.get_params()) == (export_text(model), model.get_params())


@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
@pytest.mark.parametrize("name", RELEASED_PREDICTIONS)
def test_released_files_give_identical_predictions(name):
    expected, model = RELEASED_PREDICTIONS[name], load(MODELS / f"{name}.json")
    save(model, "again.json")
    for loaded in (model, load("again.json")):
        assert loaded.predict(expected["rows"]).tolist() == expected["predictions"]
        assert predict_outputs(loaded, expected["rows"]).tolist() == expected["answers"]
        assert loaded.apply(expected["rows"]).tolist() == expected["leaves"]
    assert export_text(load("again.json")) == export_text(model)
    assert model.model_.is_reproducible == (name != "v2_imported")
    assert "example.org" not in Path("again.json").read_text()


def test_checksum_ignores_json_formatting():
    assert load_edited(read_document(), with_checksum=False).class_weight == {"Chinstrap": 2}


@pytest.mark.parametrize("with_windows_line_ends", [False, True])
def test_levels_outside_strict_json_round_trip(with_windows_line_ends):
    X = {"size": [np.inf, 1e30, 1.5] * 9, "name": ["\ud800", "a,\n", "é"] * 9}
    save(model := CARTClassifier(categorical_features="all").fit(X, [0, 1, 2] * 9), path := Path("model.json"))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n" if with_windows_line_ends else b"\n"))
    assert load(path).model_.schema == model.model_.schema


def test_checksum_detects_changed_digit():
    Path("model.json").write_bytes(
        (MODELS / "v1_c45.json").read_bytes().replace(b'"shrinkage":0.0', b'"shrinkage":1.0')
    )
    with pytest.raises(ValueError, match="edited"):
        load("model.json")


@pytest.mark.parametrize("labels", [[True, False], [1, 2], [0.5, 1.5], ["1", "2"]])
def test_classes_keep_their_type(labels):
    save(
        CARTClassifier(random_state=np.random.RandomState(0), max_depth=np.int64(3)).fit([[0], [1]] * 9, labels * 9),
        "model.json",
    )
    assert repr(load("model.json").predict([[0], [1]]).tolist()) == repr(labels)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut off"),
        (b'{"format":"hornbeam-model","ver', "cut off"),
        (b"[" * 10**5, "not JSON"),
        (b"\x80\x04", "not JSON"),
        (b"{}", "not a Hornbeam"),
    ],
    ids=range(5),
)
def test_non_model_files_are_rejected(content, message):
    Path("model.json").write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot load model.json: .*{message}"):
        load("model.json")


def test_newer_edited_cyclic_and_oversized_files_are_rejected(monkeypatch):
    with pytest.raises(ValueError, match="newer"):
        load_edited(read_document() | {"version": model_file.VERSION + 1})
    edited = read_document()
    edited["tree"]["tests"]["threshold"][0] += 1
    with pytest.raises(ValueError, match="edited"):
        load_edited(edited, with_checksum=False)
    edited["tree"]["nodes"]["n_children"].reverse()  # children would now come before their parents
    with pytest.raises(ValueError, match="do not form a tree"):
        load_edited(edited)
    monkeypatch.setattr(limits, "MAX_MODEL_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="too many bytes"):
        load("edited.json")


def iterate_key_paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:6]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from iterate_key_paths(child, (*path, key))


def is_usable_after_edit(edited, key_path, replacement):
    """Set `key_path` to `replacement`. Return False if loading fails; otherwise assert that the model works."""
    part = edited
    for key in key_path[:-1]:
        part = part[key]
    part[key_path[-1]] = replacement
    try:
        model = load_edited(edited).model_
    except ValueError:
        return False
    cells = np.tile([[np.nan], [0.0], [-1.0]], len(model.schema.columns))
    assert model.tree.is_leaf[model.apply(cells)].all()
    assert len(model.predict(cells)) == 3
    assert export_text(model)
    return True


@pytest.mark.parametrize("version", [1, model_file.VERSION])
@pytest.mark.parametrize("name", V1_OUTPUTS)
def test_mutated_file_is_rejected_or_gives_usable_model(name, version):
    save(load(MODELS / f"v1_{name}.json"), "current.json")
    text = (MODELS / f"v1_{name}.json" if version == 1 else Path("current.json")).read_text()
    replacements = [None, -1, 0, 1, 2, 3, 10**6, 2**70, 0.5, 1e308, "x", "date", [], {}, True]
    rng = random.Random(0)
    edits = [(key_path, rng.choice(replacements)) for key_path in iterate_key_paths(json.loads(text))]
    n_usable = sum(is_usable_after_edit(json.loads(text), *edit) for edit in edits)
    assert 20 < n_usable < len(edits) - 20


def test_failed_write_preserves_old_file_and_leaves_no_temporary_file(monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    Path("model.json").write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        save(CARTClassifier().fit(*load_penguins()), "model.json")
    assert (os.listdir(), Path("model.json").read_text()) == (["model.json"], "old")


@pytest.mark.parametrize(
    ("key_path", "replacement"),
    [(("columns", 0, "levels"), []), (("class_weight",), [1]), (("target", "follow_up"), None)],
)
def test_inconsistent_survival_file_is_rejected(key_path, replacement):
    model = SurvivalTree(pruning=None, ordered={"size": ["S", "L"]})
    save(model.fit({"size": ["S", "L"]}, [1, 1], duration=[1, 5]), "model.json")
    assert not is_usable_after_edit(json.loads(Path("model.json").read_text()), key_path, replacement)


def test_class_weight_without_classes_is_rejected():
    save(CARTRegressor(pruning=None).fit({"x": [1, 2]}, [1.0, 5.0]), "model.json")
    assert not is_usable_after_edit(json.loads(Path("model.json").read_text()), ("class_weight",), [1])


def test_root_without_rows_is_rejected():
    save(CARTClassifier(class_weight="balanced", max_depth=1).fit(*load_penguins()), "model.json")
    assert not is_usable_after_edit(json.loads(Path("model.json").read_text()), ("tree", "nodes", "count", 0), 0)
