import os

import pytest

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # or one of scikit-learn's checks skips


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """Examples and tests write files by bare names."""
    monkeypatch.chdir(tmp_path)
