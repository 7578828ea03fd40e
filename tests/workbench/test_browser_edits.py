"""What an analyst does in the workbench: no click loses work, and each figure and refusal is explained."""

import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsers import assert_in_view, find_serious_violations
from playwright.sync_api import expect
from workbench_driver import LOANS, click_button, select_candidate, start_workbench

from hornbeam import export_text, load

pytestmark = pytest.mark.xdist_group("workbench edits")


def preview_threshold(page, column, text):
    select_candidate(page, column)
    page.fill(".threshold", text)
    expect(page.locator(".preview")).to_contain_text(text.replace(",", ""))


def test_manual_split_survives_double_click_and_growth(page):
    with start_workbench(LOANS, "--output", "model.json") as (_, url):
        page.goto(url)
        select_candidate(page, "income")
        for x in range(40, 380, 45):
            page.locator(".chart").click(position={"x": x, "y": 60})
            assert re.fullmatch(r"\d{2,3}000", page.input_value(".threshold"))
        preview_threshold(page, "income", "30,000")
        box = page.get_by_role("button", name="Apply this split").bounding_box()
        for delay in (0, 350, 1000):
            page.wait_for_timeout(delay)
            page.mouse.click(box["x"] + box["width"] - 20, box["y"] + box["height"] / 2)
        expect(page.locator(".preview")).to_contain_text("In place")
        expect(page.locator(".threshold")).to_have_value("30000")
        assert len(load("model.json").model_.edits) == 1
        assert load("model.json").shrinkage_ > 0

        click_button(page, "Grow the rest")
        expect(page.locator(".subtitle")).not_to_contain_text(": 2 leaves")
        assert "income <= 30000 or missing [edited]" in export_text(load("model.json"))
        click_button(page, "Grow the rest")
        expect(page.locator(".message")).to_contain_text("Nothing changed")
        click_button(page, "Regrow")
        expect(page.locator(".message")).to_contain_text("(1 made by hand). Undo restores the tree.")
        assert "[edited]" not in export_text(load("model.json"))
        for key in ("Control+z", "Control+z", "Control+z", "Control+Shift+z"):
            page.keyboard.press(key)
        expect(page.locator(".preview")).to_contain_text("income ≤ 30000")
        expect(page.locator(".subtitle")).to_contain_text(": 2 leaves")
        click_button(page, "Prune")
        expect(page.locator(".message")).to_contain_text("can no longer be redone")


def test_saved_model_on_other_rows_names_its_sources_and_lists_new_levels(page, run):
    loans = pd.read_csv(LOANS)
    loans[:4000].to_csv("q1.csv", index=False)
    loans[4000:].replace({"grade": {"G": "H"}}).to_csv("q2.csv", index=False)
    run("fit", "q1.csv", "--no-estimate", "--output", "q1.json")
    with start_workbench("q2.csv", "--model", "q1.json", "--output", "q2.json") as (_, url):
        page.goto(url)
        expect(page.locator(".status")).to_contain_text(
            "3,200 training rows of q2.csv. The first splits are those of q1.json"
        )
        expect(page.locator(".status")).to_contain_text("If any of them helped to choose the splits of q1.json")
        page.locator(".candidates button", has_text="grade").last.click()
        expect(page.locator(".preview")).to_contain_text("Preview")
        expect(page.locator(".chooser")).not_to_contain_text("Missing")
        page.locator(".chart").click(position={"x": 65, "y": 60})
        page.locator(".levels label", has_text="H").locator("input").check()
        expect(page.locator(".preview")).to_contain_text(re.compile(r"\{[A-D], H\}"))
        click_button(page, "Apply this split")
        expect(page.locator(".subtitle")).to_contain_text("2 leaves")
    assert load("q2.json").apply(loans[:2].assign(grade=["H", "F"])).tolist() == [1, 2]


def test_many_levels_can_be_searched_sorted_and_cut_in_the_chart(page):
    codes = np.arange(4000) % 100
    pd.DataFrame({"store": [f"s{code}" for code in codes], "y": np.arange(4000) // 40 < codes}).to_csv(
        "t.csv", index=False
    )
    with start_workbench("t.csv", "--hold-out", 0) as (_, url):
        page.goto(url)
        select_candidate(page, "store")
        click_button(page, "None")
        expect(page.locator(".preview")).to_contain_text("Select at least one level")
        page.get_by_label("Search the levels").fill("s9")
        click_button(page, "All")
        expect(page.locator(".levels legend")).to_contain_text("11 of 100")
        expect(page.locator(".preview")).to_contain_text("of 440")
        page.get_by_label("Sort the levels").select_option("By name")
        assert [text.split()[0] for text in page.locator(".levels label").all_inner_texts()] == [
            "s9",
            *(f"s{n}" for n in range(90, 100)),
        ]
        page.locator(".chart").click(position={"x": page.locator(".chart").bounding_box()["width"] / 2, "y": 60})
        expect(page.locator(".levels legend")).to_contain_text("50 of 100")
        expect(page.locator(".preview")).to_contain_text("of 2,000")
        assert not find_serious_violations(page)


def test_missing_test_is_applied_as_such(page):
    wind = np.where(np.arange(300) % 3, np.arange(300) / 7, np.nan)
    pd.DataFrame({"wind": wind, "y": np.isnan(wind)}).to_csv("t.csv", index=False)
    with start_workbench("t.csv", "--output", "model.json") as (_, url):
        page.goto(url)
        select_candidate(page, "wind is missing")
        click_button(page, "Apply this split")
        expect(page.locator(".preview")).to_contain_text("In place")
    assert load("model.json").apply(pd.DataFrame({"wind": [1e6, np.nan]})).tolist() == [1, 2]


def test_monotonic_constraint_gives_its_reasons(page):
    cells = [(0, 0, 10), (0, 1, 80), (1, 0, 50), (1, 1, 60)]
    rows = [(a, b, -a, row < rate) for a, b, rate in cells for row in range(100)]
    pd.DataFrame(rows, columns=["a", "b", "opposite", "y"]).to_csv("t.csv", index=False)
    with start_workbench("t.csv", "--monotonic", "a=increasing,opposite=increasing", "--hold-out", 0) as (_, url):
        page.goto(url)
        page.locator(".candidates button", has_text="not monotonic").click()
        expect(page.locator(".preview .error")).to_contain_text("opposite to the monotonic constraint")
        page.locator(".candidates button", has_text="a ≤ 0").click()
        expect(page.locator(".preview")).to_contain_text("a = 0")
        click_button(page, "Apply this split")
        page.click('.card[data-number="1"]')
        expect(page.locator(".preview")).to_contain_text(
            re.compile(r"To stay monotonic, ✎ b = 1 predicts [\d.]+% and not")
        )


def test_failed_save_is_still_shown_after_reload(page):
    Path("models").mkdir()
    with start_workbench("tennis", "--output", "models/model.json") as (_, url):
        shutil.rmtree("models")
        page.goto(url)
        click_button(page, "Grow one level")
        expect(page.locator(".saved.error")).to_contain_text("Your edits are not saved")
        page.reload()
        expect(page.locator(".saved.error")).to_contain_text("Your edits are not saved")
        Path("models").mkdir()
        click_button(page, "Save")
        expect(page.locator(".saved")).to_have_text("Saved to models/model.json.")


@pytest.mark.parametrize("width", [1280, 700])
def test_whole_tree_and_chart_are_legible(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    with start_workbench(LOANS, "--start", "tree", "--pruning", "none", "--max-leaf-nodes", 15) as (_, url):
        page.goto(url)
        click_button(page, "Whole tree")
        expect(page.locator(".chip")).to_have_count(29)
        assert_in_view(page, ".chip")
        page.locator(".preview button").scroll_into_view_if_needed()
        assert (
            page.locator(".splitting .scrolls").bounding_box()["height"]
            > page.locator(".chart").bounding_box()["height"]
            > 150
        )


def test_old_tab_names_the_cause(page):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    with start_workbench("tennis", "--port", port) as (_, url):
        page.goto(url)
        select_candidate(page, "outlook")
    click_button(page, "Grow the rest")
    expect(page.locator(".message")).to_contain_text("The command that served this tab has stopped")
    with start_workbench("tennis", "--port", port):
        click_button(page, "Grow the rest")
        expect(page.locator(".message")).to_contain_text("This tab is from an earlier run")


def test_typed_split_has_three_branches(page):
    with start_workbench(LOANS, "--output", "model.json") as (_, url):
        page.goto(url)
        expect(page.locator(".preview")).to_contain_text("Apply this split")
        page.get_by_label("Or type a split").fill("income <= 30,000 | 60,000")
        page.keyboard.press("Enter")
        expect(page.locator(".preview")).to_contain_text("30000 < income ≤ 60000")
        click_button(page, "Apply this split")
        expect(page.locator(".subtitle")).to_contain_text(": 3 leaves")
        expect(page.locator(".preview")).to_contain_text("In place")
        assert load("model.json").get_n_leaves() == 3
