"""Headless browsers, and assertions on element visibility and accessibility."""

import contextlib
import os

from playwright.sync_api import sync_playwright
from selenium import webdriver
from support import ROOT, require, require_program

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 720}
_NO_NETWORK_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

# True if the centre of the first line is neither covered by another element nor clipped by a scroll container.
IS_IN_VIEW_SCRIPT = """(element) => {
  const box = element.getBoundingClientRect();
  const found = document.elementFromPoint(box.x + box.width / 2, box.y + Math.min(box.height / 2, 10));
  return box.height > 0 && element.contains(found);
}"""

MIN_FONT_SIZE_SCRIPT = """() => {
  const sizes = [...document.querySelectorAll(".hornbeam *")]
    .filter((each) => each.checkVisibility() && each.tagName !== "title")
    .filter((each) => [...each.childNodes].some((child) => child.nodeType === 3 && child.data.trim()))
    .map((each) => {
      const card = each.closest(".card");
      const scale = card ? card.getBoundingClientRect().width / card.offsetWidth : (each.getScreenCTM?.().a ?? 1);
      return parseFloat(getComputedStyle(each).fontSize) * scale;
    });
  return Math.min(...sizes);
}"""


@contextlib.contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require_program(os.environ.get("CHROMIUM", "chromium")), args=_NO_NETWORK_FLAGS
        )


def launch_firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = require_program("firefox-esr")
    options.add_argument("--headless")
    service = webdriver.FirefoxService(require_program(os.environ.get("GECKODRIVER", "geckodriver")))
    return webdriver.Firefox(options, service)


def assert_in_view(page, *selectors):
    for selector in selectors:
        assert page.locator(selector).count(), selector
        for element in page.locator(selector).all():
            assert element.evaluate(IS_IN_VIEW_SCRIPT), selector
    assert page.evaluate(MIN_FONT_SIZE_SCRIPT) >= 11


def find_serious_violations(page):
    axe_path = ROOT / "node_modules" / "axe-core" / "axe.min.js"
    require(axe_path.exists(), "axe-core, which `make lint` installs")
    page.evaluate(axe_path.read_text("utf-8"))
    violations = page.evaluate("axe.run({ preload: false })")["violations"]
    return [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
