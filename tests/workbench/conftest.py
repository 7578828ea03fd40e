import pytest
from browsers import DESKTOP, launch_chromium
from playwright.sync_api import expect


@pytest.fixture
def page():
    with launch_chromium() as browser:
        page = browser.new_page(viewport=DESKTOP, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(120_000)  # kernels may have to be compiled
        expect.set_options(timeout=120_000)
        yield page
