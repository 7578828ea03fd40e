"""End-to-end workbench tests with the `hornbeam edit` process and a JupyterLab server."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import sqlite3
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from browsers import assert_in_view, find_serious_violations, launch_firefox
from playwright.sync_api import expect
from selenium.common import WebDriverException
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait
from workbench_driver import LOANS, click_button, select_candidate, start_process, start_workbench

from hornbeam import export_dict, load

pytestmark = pytest.mark.xdist_group("workbench")


def execute_model_script(script):
    namespace = {}
    exec(script, namespace)
    return namespace["model"]


def check_downloaded_sql(query, model):
    table = pd.read_csv(LOANS)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("t", database)
        result = pd.read_sql(query, database)
    np.testing.assert_allclose(result["proba_yes"], model.predict_proba(table)[:, 1])


def test_interactive_edits_match_generated_python_script(page):
    constraint = "--monotonic", "debt_ratio=increasing"
    with start_workbench(LOANS, "--target", "defaulted", *constraint, "--output", "model.json") as (process, url):
        page.goto(url)
        expect(page.locator(".status")).to_contain_text(
            f"6,400 training rows of {LOANS}. The 1,600 validation rows only"
        )
        select_candidate(page, "grade")
        page.locator(".levels label input").first.click()
        click_button(page, "Apply this split")
        expect(page.locator(".card")).to_have_count(3)

        page.click('.card[data-number="1"]')
        select_candidate(page, "income")
        page.locator(".threshold").clear()
        page.locator(".threshold").press_sequentially("soon")
        expect(page.locator(".preview")).to_contain_text("'soon' is not a number")
        page.locator(".chart").click(position={"x": 200, "y": 60})
        expect(page.locator(".preview")).to_contain_text(f"income ≤ {page.input_value('.threshold')}")
        page.locator(".threshold").clear()
        page.locator(".threshold").press_sequentially("30000")
        page.select_option(".missing", "0")
        expect(page.locator(".preview")).to_contain_text("income ≤ 30000 or missing")
        assert_in_view(page, ".preview tr", ".preview button", ".chart", ".scores div", ".details .summary")
        assert not find_serious_violations(page)
        click_button(page, "Apply this split")
        expect(page.locator(".subtitle")).to_contain_text("3 leaves")

        page.click('.card[data-number="2"]')
        for name, leaves in [("Grow one level", 4), ("Prune", 3), ("Undo", 4), ("Undo", 3), ("Redo", 4)]:
            click_button(page, name)
            expect(page.locator(".subtitle")).to_contain_text(f"{leaves} leaves")
        page.reload()
        expect(page.locator(".subtitle")).to_contain_text("4 leaves")
        click_button(page, "Export")
        click_button(page, "Copy the Python")
        expect(page.locator(".message")).to_have_text("Copied the Python.")
        script = page.evaluate("navigator.clipboard.readText()")
        for name, expected_text in [
            ("The picture", "<svg"),
            ("The report", "Validation report"),
        ]:
            with page.expect_download() as download:
                click_button(page, name)
            assert expected_text in Path(download.value.path()).read_text("utf-8")
        with page.expect_download() as download:
            click_button(page, "SQL for SQLite")
        check_downloaded_sql(Path(download.value.path()).read_text("utf-8"), load("model.json"))
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0].strip() == script
        assert process.returncode == 0
    assert os.listdir() == ["model.json"]
    assert load("model.json").get_n_leaves() == 4
    assert export_dict(load("model.json")) == export_dict(execute_model_script(script))

    with start_workbench(LOANS, "--model", "model.json", "--output", "next.json") as (process, url):
        page.goto(url)
        expect(page.locator(".status")).to_contain_text("6,400 training rows")
        page.click('.card[data-number="2"]')
        click_button(page, "Prune")
        expect(page.locator(".subtitle")).to_contain_text("3 leaves")
        process.send_signal(signal.SIGINT)
        assert export_dict(load("next.json")) == export_dict(execute_model_script(process.communicate()[0]))


def test_main_flow_works_in_firefox():
    with start_workbench(LOANS, "--output", "model.json") as (_, url), launch_firefox() as firefox:
        wait = WebDriverWait(firefox, 120, 0.1, [WebDriverException])

        def wait_for_text(selector, text):
            wait.until(lambda _: text in firefox.find_element("css selector", selector).text)

        def click_text(text):
            wait.until(lambda _: firefox.find_element("xpath", f"//button[contains(., '{text}')]").click() is None)

        firefox.set_window_size(1280, 900)
        firefox.get(url)
        click_text("income")
        wait_for_text(".preview", "income")
        threshold = firefox.find_element("css selector", ".threshold")
        threshold.clear()
        threshold.send_keys("30,000")
        wait_for_text(".preview", "income ≤ 30000")
        click_text("Apply this split")
        wait_for_text(".preview", "In place")
        click_text("Grow one level")
        wait_for_text(".subtitle", "4 leaves")
        firefox.find_element("css selector", ".canvas").send_keys(Keys.CONTROL, "z")
        wait_for_text(".subtitle", "2 leaves")
        click_text("grade")
        wait_for_text(".preview", "grade")
        firefox.find_element("css selector", ".chart").click()
        wait_for_text(".preview", "This replaces 1 split (1 made by hand).")
    assert load("model.json").tree_.threshold[0] == 30_000


def test_preview_reports_constraint_violation(page):
    with start_workbench(LOANS, "--start", "tree", "--min-samples-leaf", 500) as (_, url):
        page.goto(url)
        select_candidate(page, "income")
        page.fill(".threshold", "12000")
        expect(page.locator(".preview .error")).to_contain_text("min_samples_leaf")
        assert_in_view(page, ".preview .error")


def test_server_rejects_invalid_token_host_origin_and_body():
    with start_workbench("tennis", "--algorithm", "id3") as (_, url):
        url_parts = urlsplit(url)
        assert url_parts.hostname == "127.0.0.1"

        def get_status(path, body=None, **headers):
            with contextlib.closing(http.client.HTTPConnection(url_parts.netloc)) as connection:
                connection.request("GET" if body is None else "POST", path, body, headers)
                return connection.getresponse().status

        ask_path, state_request = f"/ask?{url_parts.query}", '{"action": "state"}'
        assert (
            get_status(f"/?{url_parts.query}")
            == get_status(ask_path, state_request, Origin=f"http://{url_parts.netloc}")
            == 200
        )
        assert (
            get_status("/")
            == get_status("/?token=guess")
            == get_status("/ask", state_request)
            == get_status("/other")
            == 403
        )
        assert (
            get_status(ask_path, state_request, Host="example.org")
            == get_status(ask_path, state_request, Origin="http://example.org")
            == 403
        )
        assert get_status(ask_path, "[1") == 400
        assert get_status(ask_path, "", **{"Content-Length": "5000000"}) == 413


def test_widget_mutates_notebook_editor(page):
    shutil.copy(LOANS, "loans.csv")
    sources = [
        "import hornbeam\ntable = hornbeam.read_table('loans.csv').drop('loan_id')\n"
        "editor = hornbeam.edit(hornbeam.CARTClassifier(), table.drop('defaulted'), table['defaulted'], hold_out=0.2)",
        "editor",
        "print('Leaves:', editor.model.get_n_leaves())",
    ]
    cells = [
        {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for source in sources
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    Path("work.ipynb").write_text(json.dumps(notebook))
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    directory_variables = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    isolated_environment = {name: str(Path(name).resolve()) for name in directory_variables}
    offline_options = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=secret"]
    with start_process("jupyterlab", *options, *offline_options, env=os.environ | isolated_environment) as process:
        while process.poll() is None:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        page.goto(f"http://127.0.0.1:{port}/lab/tree/work.ipynb?token=secret")
        expect(page.locator(".jp-StatusBar-Widget, #jp-main-statusbar").first).to_contain_text("Idle")
        for cell in range(2):
            page.locator(".jp-Cell .cm-content").nth(cell).press("Shift+Enter")
        select_candidate(page, "income")
        click_button(page, "Apply this split")
        expect(page.locator(".subtitle")).to_contain_text("2 leaves")
        click_button(page, "Grow one level")
        expect(page.locator(".subtitle")).to_contain_text("4 leaves")
        page.press(".canvas", "Control+z")
        expect(page.locator(".subtitle")).to_contain_text("2 leaves")
        click_button(page, "Export")
        with page.expect_download() as download:
            click_button(page, "The model")
        assert load(download.value.path()).get_n_leaves() == 2
        page.locator(".jp-Cell .cm-content").nth(2).press("Shift+Enter")
        expect(page.locator(".jp-OutputArea").nth(2)).to_contain_text("Leaves: 2")
