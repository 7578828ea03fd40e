"""Run a page's examples in the working directory. Only Hornbeam is required, so an installed copy can be tested.

A `python` block must run. In a `console` block each `$` line must succeed and print what follows it, if
anything does; "..." stands for any text.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_command(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, f"$ {command}\n{result.stderr}"
    return result.stdout


def run_examples(page):
    shutil.copytree(ROOT / "examples", "examples", dirs_exist_ok=True)
    namespace = {"__name__": "example"}
    for language, block in CODE_BLOCK_PATTERN.findall(Path(page).read_text("utf-8")):
        if language == "python":
            exec(block, namespace)
            continue
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, expected = example.partition("\n")
            output, flags = run_command(command), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert not expected.strip() or doctest.OutputChecker().check_output(expected, output, flags), (
                f"$ {command}\n{output}"
            )


if __name__ == "__main__":
    run_examples(sys.argv[1])
