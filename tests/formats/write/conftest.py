import os
from pathlib import Path

import pytest


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["unnamed", "named"])
def either_kind_of_draft(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """Runs a test again without the calls that only Linux has."""
    if request.param == "named":
        for name in ("O_TMPFILE", "copy_file_range", "posix_fallocate"):
            monkeypatch.delattr(os, name, raising=False)
