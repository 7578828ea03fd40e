import pickle
import re

import pytest
from support import ROOT

from hornbeam.cli.console import format_message
from hornbeam.utils.errors import ParameterError

LOANS = ROOT / "examples" / "loans.csv"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-depth", 0], "--max-depth must be a whole number from 1, not 0"),
        (["--threshold", 2], "--threshold must be a probability"),
        (["--pruning", "none", "--validation", LOANS], "--pruning none has no use for --validation; --pruning pre"),
        (["--search", "lookahead"], "--search lookahead needs --max-leaf-nodes"),
        (["--monotonic", "max_depth=increasing"], "--monotonic names 'max_depth', which"),
        (["--monotonic", "age=up"], "--monotonic takes COL=increasing or COL=decreasing, not 'up'"),
        (["--monotonic", "grade=increasing"], "list them in --ordered first"),
        (["--event", "maybe"], "--event is 'maybe'"),
    ],
)
def test_messages_speak_of_options(run, options, message):
    assert message in run("fit", LOANS, *options, status=1).err


def test_only_marked_parameters_become_options():
    user_text = "`cv=None`"
    error = ParameterError(t"`max_depth` and min_samples_leaf cannot be {user_text}")
    assert (error.parameter, str(error)) == ("max_depth", "max_depth and min_samples_leaf cannot be `cv=None`")
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert format_message(copy) == "--max-depth and min_samples_leaf cannot be `cv=None`"


def test_a_step_in_the_wrong_unit_is_pointed_out(run):
    assert "--rounding needs a smaller step for 'age'" in run("fit", LOANS, "--rounding", "age=100").err
    assert "debt_ratio <= 0.4 " in run("fit", LOANS, "--rounding", "debt_ratio=40%", "--first-splits", "debt_ratio").out


def test_a_flag_is_named_by_its_opposite():
    assert format_message(ParameterError(t"use `subtree_raising=False`")) == "use --no-subtree-raising"


@pytest.mark.parametrize("command", ["fit", "predict", "prune", "drift", "edit", "export", "report", "show"])
def test_help_never_speaks_of_x_and_y(run, command):
    assert not re.search(r"\b(X|y|X_val|y_val)\b", run(command, "--help").out)
