"""Write the tables of settings into the manual: python docs/settings.py"""

from dataclasses import fields
from pathlib import Path

import hornbeam
from hornbeam.estimators.descriptions import describe_settings

PAGE = Path(__file__).parent / "reference" / "settings.md"
LEARNERS = [name for name in hornbeam.__all__ if name.endswith(("Classifier", "Regressor", "SurvivalTree"))]


def select_learners(*prefixes):
    return [name for name in LEARNERS if name.startswith(prefixes)]


# Tried in this order, so that a list of learners gets the fewest names.
GROUPS = {
    "all": LEARNERS,
    "classifiers": [name for name in LEARNERS if name.endswith("Classifier")],
    "regressors": [name for name in LEARNERS if name.endswith("Regressor")],
    "single trees": select_learners("ID3", "C45", "CART", "CHAID", "Survival"),
    "ensembles": select_learners("TreeSum", "RandomForest", "Gradient"),
    "ID3": ["ID3Classifier"],
    "C4.5": ["C45Classifier"],
    "CART": select_learners("CART"),
    "CHAID": select_learners("CHAID"),
    "survival": ["SurvivalTree"],
    "sums": select_learners("TreeSum"),
    "forests": select_learners("RandomForest"),
    "boosting": select_learners("Gradient"),
}


def format_learners(learners):
    names, remaining = [], set(learners)
    for name, members in GROUPS.items():
        if remaining.issuperset(members):
            names.append(name)
            remaining.difference_update(members)
    *others, last = names + [f"`{learner}`" for learner in sorted(remaining)]
    return f"{', '.join(others)} and {last}" if others else last


def format_row(setting, description):
    learners, learners_by_default = [], {}
    for learner in LEARNERS:
        for field in fields(getattr(hornbeam, learner)):
            if field.name == setting:
                learners.append(learner)
                learners_by_default.setdefault(f"`{field.default!r}`".replace("'", '"'), []).append(learner)
    common, *others = sorted(learners_by_default, key=lambda default: -len(learners_by_default[default]))
    defaults = [common, *(f"{default} in {format_learners(learners_by_default[default])}" for default in others)]
    return f"| `{setting}` | {'; '.join(defaults)} | {format_learners(learners)} | {description} |"


def tables():
    lines = []
    for group, descriptions in describe_settings().items():
        lines += [f"## {group}", "", "| Setting | Default | Taken by | Meaning |", "| --- | --- | --- | --- |"]
        lines += [*(format_row(setting, description) for setting, description in descriptions.items()), ""]
    return "\n".join(lines).rstrip()


if __name__ == "__main__":
    before, opening, rest = PAGE.read_text("utf-8").partition("<!-- settings -->")
    _, closing, after = rest.partition("<!-- end of settings -->")
    PAGE.write_text(f"{before}{opening}\n\n{tables()}\n\n{closing}{after}", "utf-8")
