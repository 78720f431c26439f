from pathlib import Path

import h5py
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The working folder, which holds a.npy, b.npy = a + 100, and named.h5 with a as `grid/t`."""
    monkeypatch.chdir(tmp_path)
    # Tables then have no styles, and the same width everywhere.
    for name, value in {"TERM": "dumb", "COLUMNS": "80", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    cube = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.save("a.npy", cube)
    np.save("b.npy", cube + 100)
    with h5py.File("named.h5", "w") as file:
        dataset = file.create_dataset("grid/t", data=cube, chunks=(1, 3, 4), compression="gzip")
        for axis, name in zip(dataset.dims, ("time", "lat", "lon"), strict=True):
            axis.label = name
    return tmp_path
