"""Restarting `hornbeam edit` preserves all edits."""

from pathlib import Path

import pytest
from support import ROOT

from hornbeam import load
from hornbeam.workbench.server import Server

COMMAND = ["edit", ROOT / "examples" / "loans.csv", "--output", "model.json", "--no-browser"]
EDITS = [
    {"action": "split", "node": 0, "text": "grade in {A, B}"},
    {"action": "grow", "node": 2},
    {"action": "grow", "node": 1, "depth": 1},
    {"action": "prune", "node": 1},
]


@pytest.fixture
def run_edit(run, monkeypatch):
    """Return a function that runs `hornbeam edit` with `options`, handles `requests` and returns the replies."""

    def run_edit(requests, *options):
        replies = []

        def serve_requests(server, session):
            server.socket.close()
            for request in requests:
                replies.append(
                    request() if callable(request) else session.handle_request({"version": session.version} | request)
                )

        monkeypatch.setattr(Server, "serve_session", serve_requests)
        run(*COMMAND, *options)
        return replies

    return run_edit


@pytest.mark.parametrize("options", [[], ["--start", "tree"], ["--model", "start.json"]])
def test_the_same_command_resumes_with_its_undo_history(run, run_edit, options):
    run("fit", COMMAND[1], "--max-depth", 3, "--no-estimate", "--output", "start.json")
    states = [reply["state"] for reply in run_edit([{"action": "state"}, *EDITS], *options)]
    resumed = [
        reply["state"] for reply in run_edit([{"action": "state"}, *[{"action": "undo"}] * len(EDITS)], *options)
    ]
    assert [state["tree"] for state in resumed] == [state["tree"] for state in reversed(states)]
    assert resumed[0]["python"] == states[-1]["python"]
    assert not resumed[-1]["canUndo"]


@pytest.mark.parametrize("options", [["--hold-out", "0.5"], ["--ignore", "grade"], ["--threshold", "0.1"]])
def test_resume_is_rejected_when_options_differ(run, run_edit, options):
    run_edit(EDITS[:1])
    content = Path("model.json").read_bytes()
    assert "cannot resume model.json" in run(*COMMAND, *options, status=1).err
    assert Path("model.json").read_bytes() == content


def test_fitted_model_is_replaced_only_with_overwrite_option(run, run_edit):
    run("fit", COMMAND[1], "--no-estimate", "--output", "model.json")
    assert "--overwrite" in run(*COMMAND, status=1).err
    run_edit(EDITS[:1], "--overwrite")
    assert load("model.json").get_n_leaves() == 2


def test_externally_modified_file_is_not_overwritten(run_edit):
    *_, reply = run_edit([EDITS[0], lambda: Path("model.json").write_text("another program's"), EDITS[1]])
    assert "another program has changed that file" in reply["state"]["savedNote"]
    assert Path("model.json").read_text() == "another program's"
