import inspect
import re
import runpy
from collections import Counter

import pytest
from manual import CODE_BLOCK_PATTERN, run_examples
from support import LEARNERS, ROOT, import_onnxruntime, make_table_for_learner

import hornbeam
from hornbeam.utils import limits

PAGES = [ROOT / "README.md", ROOT / "architecture.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK_PATTERN.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_documentation_examples_run(page):
    if "import onnxruntime" in page.read_text("utf-8"):
        import_onnxruntime()
    run_examples(page)


def test_every_public_name_has_an_example_and_is_in_the_reference():
    reference = (ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    for name in set(hornbeam.__all__) - {"datasets"}:
        assert ">>>" in inspect.getdoc(getattr(hornbeam, name))
        assert f".{name}\n" in reference


@pytest.mark.parametrize("learner", [*LEARNERS, hornbeam.TreeSumClassifier, hornbeam.TreeSumRegressor])
def test_docstring_lists_every_setting_and_fitted_attribute(learner):
    model = learner().fit(*make_table_for_learner(learner))
    attributes = [name for name in dir(model) if re.fullmatch(r"[a-z]\w+_", name) and name != "model_"]
    documented = re.findall(r"^    (\w+)(?: \(default .*?\))?: [A-Z]", learner.__doc__, re.MULTILINE)
    assert sorted(documented) == sorted([*model.get_params(), *attributes])


def test_settings_page_is_up_to_date():
    script = runpy.run_path(ROOT / "docs" / "settings.py")
    assert script["tables"]() in script["PAGE"].read_text("utf-8"), "run python docs/settings.py"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_link_targets_exist(page):
    for target in re.findall(r"(?:\]\(|src=\")([\w./-]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_every_limit_is_documented():
    page = (ROOT / "docs" / "reference" / "limits.md").read_text("utf-8")
    documented = re.findall(r"\d[\d,]*\d", page.replace("10¹⁰⁰", f"{10**100:,}"))
    values = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    assert len(values) >= 15
    assert not Counter(map(float, values)) - Counter(float(text.replace(",", "")) for text in documented)
