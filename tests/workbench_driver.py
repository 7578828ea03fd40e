"""Starting the workbench, and operating it in a browser."""

import contextlib
import subprocess
import sys

from playwright.sync_api import expect
from support import ROOT

LOANS = ROOT / "examples" / "loans.csv"


@contextlib.contextmanager
def start_process(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def start_workbench(*arguments):
    with start_process("hornbeam", "edit", *arguments, "--no-browser") as process:
        yield process, process.stdout.readline().strip()


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def select_candidate(page, column):
    page.locator(".candidates button", has_text=column).click()
    expect(page.locator(".preview")).to_contain_text(column)
