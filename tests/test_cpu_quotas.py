"""Control groups as hosts and containers really mount them."""

import pytest

from tensorcli.run.cpus import cgroup_cpus


@pytest.mark.parametrize(
    ("membership", "folder"),
    [
        ("4:cpuacct,cpu:/job", "cpu,cpuacct/job"),
        ("4:cpu,cpuacct:/job", "cpuacct,cpu/job"),
        ("4:cpuacct,cpu:/job", "cpu/job"),
        ("4:cpuset,cpu,cpuacct:/my job", "cpu,cpuacct,cpuset/my job"),
        ("4:cpuacct,cpu:/docker/1f2e", "cpu,cpuacct"),
        ("4:cpuacct,cpu:/docker/1f2e/step", "cpu,cpuacct/step"),
    ],
)
def test_a_version_1_quota_is_found(tmp_path, membership, folder):
    (tmp_path / "membership").write_text(f"5:memory:/other\n{membership}\n0::/\n")
    for name, quota in ((folder, 300_000), ("cpuset", 100_000)):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "cpu.cfs_quota_us").write_text(f"{quota}\n")
        (tmp_path / name / "cpu.cfs_period_us").write_text("100000\n")
    assert cgroup_cpus(str(tmp_path / "membership"), str(tmp_path)) == 3
