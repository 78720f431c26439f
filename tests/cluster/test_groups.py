"""Groups on a cluster give the bits that they give here."""

import numpy as np
from cli.labels.fields import field, saved
from drawing import same_bits

import tensorcli


def test_groups_and_anomalies(cluster, tmp_path):
    path = tmp_path / "in.nc"
    saved(field(time=200, freq="3D"), path, encoding={"sst": {"chunksizes": (7, 5, 3), "zlib": True}})
    np.save(tmp_path / "rings.npy", np.arange(30).reshape(5, 6) % 4 - 1)
    data = f"{path}:sst"
    normal = tensorcli.reduce(data, "mean", group_by="time.month")
    for call in (
        lambda **options: tensorcli.reduce(data, "mean", group_by="time.season", weights="time", **options),
        lambda **options: tensorcli.reduce(data, "median", resample="time=month", **options),
        lambda **options: tensorcli.reduce(data, "std", group_by=tmp_path / "rings.npy", **options),
        lambda **options: tensorcli.calc("x - c", data, let={"c": normal}, group_by="time.month", **options),
    ):
        assert same_bits(call(memory="16K", scheduler=cluster.address), call(memory="16K"))
