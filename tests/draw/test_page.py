"""The HTML export in headless browsers, driven by mouse and keyboard events."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsers import (
    DESKTOP,
    IS_IN_VIEW_SCRIPT,
    MIN_FONT_SIZE_SCRIPT,
    PHONE,
    assert_in_view,
    find_serious_violations,
    launch_chromium,
    launch_firefox,
)
from playwright.sync_api import expect
from support import (
    ROOT,
    load_penguins,
    make_edge_case_rows,
    make_mixed_table,
    make_special_character_table,
    make_sum_table,
)

from hornbeam import (
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
    TreeSumClassifier,
    TreeSumRegressor,
    explain,
    export_html,
    load,
    prune,
    read_table,
    rules,
)

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    pages, errors = [], []

    def open_page(model, viewport=DESKTOP, labels=None, held_out=None, **options):
        pages.append(page := browser.new_page(viewport=viewport, offline=True, **options))
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or errors.append(request.url))
        export_html(model, "tree.html", labels=labels, **held_out or {})
        page.goto(Path("tree.html").resolve().as_uri())
        page.wait_for_selector(".card, .term")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture(scope="module")
def loans():
    table = read_table(ROOT / "examples" / "loans.csv").drop("loan_id")
    return prune(CARTClassifier().fit(table.drop("defaulted"), table["defaulted"]), leaves=8)


def locate_input(page, name):
    return page.locator("form label").filter(has=page.get_by_text(name, exact=True)).locator("input")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_segment_selection_and_row_form_are_visible_and_accessible(open_page, loans, viewport, scheme):
    page = open_page(loans, viewport, color_scheme=scheme)
    assert_in_view(page, ".segments tbody tr:first-child", ".key")
    rates = [float(text.strip("%")) for text in page.locator(".segments tbody b").all_inner_texts()]
    assert len(rates) == 8
    assert rates == sorted(rates, reverse=True)
    page.click(".segments tbody tr:first-child")
    expect(page.locator(".details h2")).to_have_text(f"Leaf {rules(loans)[0].leaf}")
    assert_in_view(page, ".card.selected", ".details h2", ".details .summary")
    assert not find_serious_violations(page)

    page.get_by_role("button", name="Try a row").click()
    locate_input(page, "income").press_sequentially("25000")
    expect(page.locator(".verdict")).to_contain_text("defaulted")
    assert_in_view(page, ".verdict", ".path li:first-child", ".canvas .selected")
    assert not find_serious_violations(page)


def test_keyboard_navigation_synchronizes_segment_list_and_tree(open_page, loans):
    page = open_page(loans)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(".canvas:focus").count():
            break
    for _ in range(8):
        page.keyboard.press("ArrowRight")
    assert_in_view(page, ".card.leaf.selected", '.segments [aria-current="true"]', ".details h2")
    while not page.locator("th button:focus").count():
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".details h2")).to_have_text(f"Leaf {rules(loans)[-1].leaf}")


def test_collapse_pan_zoom_and_reset_update_view(open_page):
    page = open_page(CARTClassifier().fit(*load_penguins()))
    n_cards, root = page.locator(".card").count(), page.locator('.card[data-number="0"]')
    initial_box = root.bounding_box()
    root.locator(".toggle").click()
    expect(page.locator(".card")).to_have_count(1)
    page.get_by_role("button", name="Reset view").click()
    page.mouse.move(20, 140)
    page.mouse.down()
    page.mouse.move(120, 150)
    page.mouse.up()
    assert root.bounding_box()["x"] == pytest.approx(initial_box["x"] + 100, abs=2)
    page.mouse.wheel(0, 200)
    expect(page.locator(".chip").first).to_be_visible()
    page.press(".canvas", "0")
    expect(page.locator(".card")).to_have_count(n_cards)


def test_size_slider_and_browser_history_update_page(open_page):
    model = CARTClassifier().fit(*load_penguins())
    page = open_page(model)
    page.press(".size input", "Home")
    for leaves in range(1, 7):
        expect(page.locator(".subtitle")).to_contain_text(f": {leaves} lea")
        numbers = page.locator(".card.leaf").evaluate_all("(cards) => cards.map((card) => +card.dataset.number)")
        assert set(numbers) <= {rule.leaf for rule in rules(prune(model, leaves=leaves))}
        expect(page.locator(".segments tbody tr")).to_have_count(leaves)
        page.press(".size input", "ArrowRight")
    page.go_back()
    expect(page.locator(".subtitle")).to_contain_text(": 6 leaves")
    expect(page.locator(".size input")).to_have_value("5")


@pytest.mark.parametrize(
    "model", [C45Classifier(), CARTClassifier(), CARTClassifier(missing="surrogate", costs=1 - np.eye(3))]
)
def test_form_prediction_matches_model(open_page, model):
    X, y = make_mixed_table(0, 300, missing=0.15)
    X["smooth"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((X["smooth"] * 20).round(), "D")
    model = model.fit(X, y)
    page, rows = open_page(model), make_edge_case_rows(model, X)[300:].sample(10, random_state=0)
    page.get_by_role("button", name="Try a row").click()
    for (_, row), expected_path, label, probabilities in zip(
        rows.iterrows(), model.decision_path(rows), model.predict(rows), model.predict_proba(rows)
    ):
        for input_element in page.locator("form input:visible").all():
            cell = row.iloc[int(input_element.get_attribute("name"))]
            input_element.fill(" " if pd.isna(cell) else str(cell).removesuffix(" 00:00:00"))
        path = page.locator(".path li").evaluate_all("(steps) => steps.map((step) => +step.dataset.number)")
        assert {0, *path} == set(expected_path.indices)
        verdict, _, probability = page.inner_text(".verdict").rpartition(" ")
        assert label in verdict
        assert float(probability.rstrip(".")) == pytest.approx(
            probabilities[list(model.classes_).index(label)], abs=6e-4
        )
        assert_in_view(page, ".verdict", ".canvas .selected")


def test_form_parses_values_like_cli(open_page, run):
    rng = np.random.default_rng(0)
    role, pay, share, day = (rng.integers(2, size=400) for _ in range(4))
    lines = [
        f'{("Husband", "Wife")[r]},"${(900, 7688)[p]:,}",{(5, 20)[s]}%,{("13/01", "28/03")[d]}/2024,c{r}{p}{s}{d},x'
        for r, p, s, d in zip(role, pay, share, day)
    ]
    Path("train.csv").write_text("\n".join(["role,pay,share,day,y,unused", *lines]))
    run("fit", "train.csv", "--target", "y", "--no-estimate", "--output", "model.json")
    page = open_page(load("model.json"))
    page.get_by_role("button", name="Try a row").click()
    expect(page.locator("form input:visible")).to_have_count(4)
    for input_values in (
        ["husband", "$7,688", "10%", "02/03/2024"],
        [" WIFE ", "$1,000", "19%", "2024-01-20"],
        ["?", "7,688", "?", "01/04/2024"],
    ):
        pd.DataFrame([input_values], columns=["role", "pay", "share", "day"]).to_csv("row.csv", index=False)
        expected = run("predict", "model.json", "row.csv").out.split()[-1].split(",")[-1]
        for name, text in zip(("role", "pay", "share", "day"), input_values):
            locate_input(page, name).clear()
            locate_input(page, name).press_sequentially(text)
        expect(page.locator(".verdict")).to_contain_text(expected)
    locate_input(page, "day").fill("30/02/2024")
    expect(locate_input(page, "day")).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".verdict")).to_have_text("No answer, because day cannot be read.")


def test_special_characters_in_names_are_displayed_verbatim(open_page):
    page = open_page(CARTClassifier().fit(*make_special_character_table()))
    assert sorted(page.locator(".key > span").all_inner_texts()) == sorted(set(make_special_character_table()[1]))
    expect(page.locator("form")).to_contain_text("$x$ <b> 纹理")
    expect(page.locator("form")).to_contain_text("</script>; --")


def test_long_levels_have_distinct_labels_and_full_text_in_details(open_page):
    levels = [f"Manufacture of other products that are not classified elsewhere, group {n}" for n in range(90)]
    page = open_page(CARTClassifier().fit(pd.DataFrame({"trade": levels * 20}), [n % 2 for n in range(90)] * 20))
    labels = page.locator(".card .label").all_inner_texts()
    assert len(set(labels)) == len(labels) == 3
    page.click('.card[data-number="1"]')
    assert page.inner_text(".details").count("Manufacture") == 1
    page.click(".details summary")
    assert page.inner_text(".details").count("Manufacture") == 1 + 45


def test_large_tree_page_has_compact_overview_and_omits_training_values(open_page):
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    page = open_page(CARTRegressor(pruning=None, max_leaf_nodes=2500, min_samples_leaf=2).fit(X, X.sum(axis=1)))
    page.get_by_role("button", name="Whole tree").click()
    assert 10 < page.locator(".chip").count() < 500
    assert_in_view(page, ".key .ramp")
    assert repr(float(X[0, 0])) not in Path("tree.html").read_text("utf-8")


@pytest.mark.parametrize("size", [(1280, 800), (500, 800)])
def test_segment_selection_and_row_form_work_in_firefox(loans, size):
    export_html(loans, "tree.html")
    with launch_firefox() as firefox:

        def find_visible_element(selector):
            element = firefox.find_element("css selector", selector)
            assert firefox.execute_script(f"return ({IS_IN_VIEW_SCRIPT})(arguments[0])", element), selector
            return element

        firefox.set_window_size(*size)
        firefox.implicitly_wait(10)
        firefox.get(Path("tree.html").resolve().as_uri())
        find_visible_element(".segments tbody button").click()
        assert find_visible_element(".details h2").text == f"Leaf {rules(loans)[0].leaf}"
        find_visible_element(".tabs button:last-child").click()
        income_index = list(loans.feature_names_in_).index("income")
        firefox.find_element("css selector", f"input[name={json.dumps(str(income_index))}]").send_keys("25000")
        row = pd.DataFrame([{name: 25000 if name == "income" else None for name in loans.feature_names_in_}])
        assert find_visible_element(".verdict").is_displayed()
        assert find_visible_element(".canvas .selected").get_attribute("data-number") == str(loans.apply(row)[0])
        assert firefox.execute_script(f"return ({MIN_FONT_SIZE_SCRIPT})()") >= 11


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def list_node_numbers(page, selector):
    return sorted(page.locator(selector).evaluate_all("(nodes) => nodes.map((node) => +node.dataset.number)"))


def test_divided_row_lights_every_branch_with_its_share(open_page):
    X = pd.DataFrame({"status": ["married"] * 45 + ["single"] * 30 + ["widowed"] * 25, "age": np.arange(100) % 5})
    model = C45Classifier().fit(X, (X["status"] == "married") & (X["age"] > 0))
    page = open_page(model)
    click_button(page, "Try a row")
    locate_input(page, "age").fill("3")
    steps = explain(model, pd.DataFrame({"status": [None], "age": [3]}))[0].path
    assert list_node_numbers(page, ".canvas .lit[data-number]") == sorted(step.node for step in steps)
    for step in steps[1:]:
        for view in (".path li", ".canvas .lit"):
            expect(page.locator(f'{view}[data-number="{step.node}"]')).to_contain_text(f"{step.share:.0%} of the row")
    expect(page.locator(".verdict")).to_contain_text("Prediction: False")
    expect(page.locator(".details h2")).to_have_text("Node 0")  # the heaviest leaf would say True


def test_path_says_when_a_surrogate_or_the_default_branch_decided(open_page):
    X = pd.DataFrame({"height": np.arange(100.0), "mass": np.arange(100.0) + 5 * (np.arange(100) % 3)})
    page = open_page(CARTClassifier(missing="surrogate").fit(X, X["height"] > 40))
    click_button(page, "Try a row")
    locate_input(page, "mass").fill("5")
    expect(page.locator(".path")).to_have_text("height ≤ 40 (height is missing, so mass decided)")
    locate_input(page, "height").fill("70")
    expect(page.locator(".path")).to_have_text("height > 40")
    click_button(page, "Clear")
    expect(page.locator(".path")).to_have_text("height > 40 (height is missing)")


@pytest.mark.parametrize("width", [1280, 700])
def test_view_buttons_work_while_a_row_is_lit(open_page, loans, width):
    page = open_page(prune(loans, leaves=15), {"width": width, "height": 800})
    initial_numbers = list_node_numbers(page, ".card")
    click_button(page, "Try a row")
    locate_input(page, "grade").fill("G")
    click_button(page, "Whole tree")
    assert list_node_numbers(page, ".chip") == list(range(29))
    assert_in_view(page, ".chip")
    click_button(page, "Segments")
    click_button(page, "Reset view")
    assert list_node_numbers(page, ".card") == initial_numbers


def test_form_works_in_a_short_window_and_with_its_only_field_empty(open_page):
    X = pd.DataFrame({"wind": [1.0] * 50 + [np.nan] * 30})
    page = open_page(CARTClassifier().fit(X, X["wind"].isna()), {"width": 844, "height": 340})
    click_button(page, "Try a row")
    expect(page.locator(".verdict")).to_contain_text("Prediction: True")
    locate_input(page, "wind").click()
    page.keyboard.type("4")
    expect(page.locator(".verdict")).to_contain_text("Prediction: False")
    assert_in_view(page, "form input", ".verdict")


def test_cards_cut_no_figure_and_no_distinguishing_text(open_page):
    levels = [f"MANUFACTURE OF OTHER PRODUCTS NOT ELSEWHERE CLASSIFIED {n} (REVISED)" for n in ("1990", "1991", "2000")]
    classes = ["diaporthe-pod-and-stem-blight", "phytophthora-rot", "alternarialeaf-spot"]
    page = open_page(C45Classifier().fit(pd.DataFrame({"trade": levels * 9}), classes * 9))
    assert len(set(page.locator(".card .label").all_inner_texts())) == 4
    is_cut = (
        "(all) => all.some((each) => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight + 2)"
    )
    assert not page.locator(".card .label, .figures span").evaluate_all(is_cut)
    assert_in_view(page, ".figures span")


def test_rule_stays_in_view_beside_a_split_of_200_levels(open_page):
    codes, amounts = np.arange(8000) % 200, np.arange(8000) // 200
    X = pd.DataFrame({"store": [f"Store {code}" for code in codes], "amount": amounts})
    page = open_page(CARTClassifier().fit(X, (codes % 2 == 0) & (amounts > 3)))
    page.click(".segments tbody tr:first-child")
    expect(page.locator(".details li")).to_have_count(2)
    assert_in_view(page, ".details li")


def test_every_size_has_a_held_out_loss_or_a_reason(open_page, loans):
    page = open_page(loans)
    page.press(".size input", "Home")
    notes = []
    for _ in range(16):
        notes.append(page.inner_text(".size-note").split("; ")[1])
        page.press(".size input", "ArrowRight")
    assert {note.split(" ")[0] for note in notes} == {"held-out", "no"}
    assert all("because pruning tested other trees" in note for note in notes if note.startswith("no"))
    expect(open_page(C45Classifier().fit(*load_penguins())).locator(".size-note")).to_contain_text("scored no sizes")


def test_show_more_moves_focus_to_the_first_new_segment(open_page):
    page = open_page(CARTRegressor(pruning=None).fit(np.arange(300)[:, None], np.arange(300.0)))
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(".segments tbody tr").nth(200).locator("button")).to_be_focused()


def test_printed_page_lists_every_node_legibly(open_page, loans):
    page = open_page(prune(loans, leaves=35))
    page.pdf(format="A4")
    page.set_viewport_size({"width": 718, "height": 1040})
    page.emulate_media(media="print")
    expect(page.locator(".printout tr")).to_have_count(69)
    assert page.evaluate(MIN_FONT_SIZE_SCRIPT) >= 12
    assert page.evaluate("document.documentElement.scrollWidth") <= 718  # or the browser would shrink the page


def test_form_takes_a_level_by_its_label_or_its_name(open_page, loans):
    page = open_page(loans, labels={"grade": "Credit grade", ("grade", "G"): "Worst"})
    click_button(page, "Try a row")
    for text in ("Worst", "G", "g"):
        locate_input(page, "Credit grade").fill(text)
        expect(page.locator(".path li").first).to_have_text("Credit grade in {E, F, Worst}")


@pytest.mark.filterwarnings("ignore::hornbeam.DataWarning")
@pytest.mark.parametrize("kind", ["event", "classes", "mean"])
def test_page_of_a_sum_scores_a_typed_row(open_page, kind):
    X, y = make_sum_table(kind)
    model = (TreeSumRegressor if kind == "mean" else TreeSumClassifier)().fit(X, y)
    page, rows = (
        open_page(model),
        make_edge_case_rows(model, X[:5]).replace([np.inf, -np.inf], 9).sample(12, random_state=0),
    )
    explanation = explain(model, rows)
    scores = explanation.base + explanation.contributions.sum(axis=1)
    for row, expected in zip(rows.to_dict("records"), scores):
        for column in model.model_.used_columns:
            locate_input(page, column.name).fill("" if pd.isna(row[column.name]) else str(row[column.name]))
        totals = [float(text.replace(",", "")) for text in page.locator(".equations b").all_text_contents()]
        assert totals == pytest.approx(np.ravel(expected), abs=0.051 if kind == "mean" else 0.0051)
        assert page.locator('[aria-current="true"]').count() == page.locator(".term").count()
    assert not find_serious_violations(page)


@pytest.mark.parametrize("learner", [CARTClassifier, TreeSumClassifier])
def test_slider_moves_through_the_cutoffs(open_page, learner):
    table = read_table(ROOT / "examples" / "loans.csv")
    X, y = table.drop("loan_id", "defaulted"), table["defaulted"]
    model = learner(costs={("yes", "no"): 8}).fit(X[:6000], y[:6000])
    page = open_page(model, held_out={"X": X[6000:], "y": y[6000:]})
    if learner is CARTClassifier:
        page.get_by_text("Cut-off").first.click()
    expect(page.locator(".cutoffs .mark")).to_contain_text("least cost")
    page.locator(".cutoffs input").press("End")
    expect(page.locator(".cutoffs .mark")).to_contain_text("accept everyone")
    expect(page.locator(".cutoffs tr").last).to_contain_text(f"{8 * (y[6000:] == 'yes').mean():.4g}")
    assert not find_serious_violations(page)
