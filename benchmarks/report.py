"""Prints rows as they are measured, sums them up and saves them."""

import dataclasses
import json
import os
import platform
import statistics
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.rows import MEMORY_LIMIT, Row, format_seconds
from benchmarks.settings import Settings

RESULTS = Path(__file__).parent / "results"
PACKAGES = ("tensorcli", "numpy", "h5py", "torch", "onnxruntime", "jax", "opencv-python-headless", "simsimd")
PACKAGES += ("faiss-cpu", "scipy", "imagecodecs", "dask", "xarray")
MEGABYTE = 1 << 20


def publish(suite: str, measured: Iterable[Row], settings: Settings) -> bool:
    """Report a suite; return whether all our results were right."""
    print(f"\n{suite}: {settings.threads} threads on {_processor()}{', quick' if settings.quick else ''}")
    print(f"{'speed-up':>8} {'ours':>9} {'best peer':>9} {'':<36} {'of read':>7}  case")
    rows = []
    for row in measured:
        rows.append(row)
        print(_line(row), flush=True)
        if settings.verbose:
            print("".join(f"{'':>12}{name}: {outcome}\n" for name, outcome in row.trials.items()), end="")
    _summarise(rows, as_sweep=suite == "sweep")
    _save(suite, rows, settings)
    return not any(row.failure for row in rows)


def load(suite: str) -> dict[str, Any] | None:
    """The last whole run of a suite."""
    path = RESULTS / f"{suite}.json"
    return json.loads(path.read_text()) if path.exists() else None


def _line(row: Row) -> str:
    ours, theirs, limit = row.seconds(), row.seconds(row.peer or ""), row.seconds(MEMORY_LIMIT)
    speedup = "FAILED" if row.failure else f"{row.speedup:.2f}x" if row.speedup else ""
    times = " ".join(f"{format_seconds(seconds) if seconds else '':>9}" for seconds in (ours, theirs))
    share = f"{limit / ours:.0%}" if limit and ours else ""
    remarks = [f"{value:{'.0f' if value >= 100 else '.3g'}} {unit}" for unit, value in row.figures.items()]
    remark = "; ".join(filter(None, [*remarks, row.failure]))
    return f"{speedup:>8} {times} {row.peer or '':<36} {share:>7}  {row.case}" + (f"  [{remark}]" if remark else "")


def _summarise(rows: list[Row], as_sweep: bool) -> None:
    ranked = sorted(((row.speedup, row) for row in rows if row.speedup and row.in_mean), key=lambda pair: pair[0])
    if ranked:
        mean = statistics.geometric_mean(speedup for speedup, _ in ranked)
        print(f"geometric mean of {len(ranked)}: {mean:.2f}x; worst {ranked[0][0]:.2f}x ({ranked[0][1].case})")
    if ranked and as_sweep:
        ahead = sum(speedup > 1 for speedup, _ in ranked)
        print(f"ahead in {ahead} of {len(ranked)} ({ahead / len(ranked):.0%})")
        large = [pair for pair in ranked if pair[1].nbytes > MEGABYTE]
        if large:
            print(f"above 1 MB: ahead in {sum(speedup > 1 for speedup, _ in large)} of {len(large)}", end="; ")
            print(f"worst {large[0][0]:.2f}x")
        for title, worst in (("worst ten", ranked[:10]), ("worst above 1 MB", large[:10])):
            print(f"\n{title}:", *(_line(row) for _, row in worst), sep="\n")
    if as_sweep and (unraced := [row for row in rows if not row.peer and not row.failure]):
        print("\nno peer counted:", *(f"  {row.case}" for row in unraced), sep="\n")
    if failed := [row for row in rows if row.failure]:
        print(f"\n{len(failed)} FAILED:", *(f"  {row.case}: {row.failure}" for row in failed), sep="\n")


def _save(suite: str, rows: list[Row], settings: Settings) -> None:
    installed = {each.name.lower(): each.version for each in metadata.distributions() if each.name}
    isa = os.environ.get("TENSORCLI_ISA")
    record = {
        "suite": suite,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "arguments": sys.argv[1:],
        "processor": _processor(),
        "threads": settings.threads,
        "forced_isa": isa,
        "versions": {name: installed[name] for name in PACKAGES if name in installed},
        "rows": [{**dataclasses.asdict(row), "peer": row.peer, "speedup": row.speedup} for row in rows],
    }
    # Only a whole, unforced run takes the plain name, from which the chart is drawn.
    name = [suite, f"seed{settings.seed}" if suite == "sweep" else "", isa, "partial" if settings.partial else ""]
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{'-'.join(filter(None, name))}.json").write_text(json.dumps(record, indent=1))


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
