"""The reports of `--time` and `--bench`, on stderr."""

from collections.abc import Mapping, Sequence
from statistics import median, stdev
from typing import Any

from rich.table import Table

from tensorcli.report import tables
from tensorcli.report.text import duration_text, size_text, value_text

_STAGE_NAMES = {"read": "read and decode"}
_MAPPED = "Uncompressed files are mapped, so most of their reading counts as compute."
# A run is an outlier if it differs from the median by more than both this many median absolute deviations and this
# share of the median.
_OUTLIER_DEVIATIONS = 10
_OUTLIER_SHARE = 0.2


def bench_figures(
    runs: Sequence[Mapping[str, float]], input_bytes: int, flops: int, machine: Mapping[str, Any]
) -> dict[str, Any]:
    """The object that `--json` prints as `bench`. Each of `runs` has the seconds that one run spent in each stage."""
    samples = [sum(run.values()) for run in runs]
    middle = median(samples)
    median_deviation = median(abs(sample - middle) for sample in samples)
    reach = max(_OUTLIER_DEVIATIONS * median_deviation, _OUTLIER_SHARE * middle)
    figures: dict[str, Any] = {
        "samples_s": samples,
        "median_s": middle,
        "min_s": min(samples),
        "max_s": max(samples),
        "stdev_s": stdev(samples) if len(samples) > 1 else 0.0,
        "outliers": sum(abs(sample - middle) > reach for sample in samples),
        "stages_s": {stage: median(run[stage] for run in runs) for stage in runs[0]},
        "input_bytes": input_bytes,
        "gb_per_s": input_bytes / middle / 1e9,
    }
    if flops:
        figures["gflop_per_s"] = flops / middle / 1e9
    figures.update(machine)
    if "memory_gb_per_s" in figures:
        figures["bandwidth_share"] = figures["gb_per_s"] / figures["memory_gb_per_s"]
    return figures


def _stage_table(seconds: Mapping[str, float], with_total: bool) -> Table:
    total = sum(seconds.values())
    rows = {**seconds, "total": total} if with_total else seconds
    return tables.table(
        ["stage", "time", "share"],
        ([_STAGE_NAMES.get(stage, stage), duration_text(each), f"{each / total:.0%}"] for stage, each in rows.items()),
    )


def show_stages(seconds: Mapping[str, float]) -> None:
    tables.show("", _stage_table(seconds, with_total=True), notes=[_MAPPED], stderr=True)


def _rate(value: float, unit: str, limit: float | None, limit_name: str) -> str:
    """A speed, and its share of the machine's limit if that was measured."""
    text = f"{value:.2g} {unit}" if value < 1 else f"{value:.1f} {unit}"
    return f"{text}, {value / limit:.1%} of {limit_name} ({limit:.0f} {unit} now)" if limit else text


def show_bench(label: str, figures: Mapping[str, Any]) -> None:
    count = len(figures["samples_s"])
    low, high, deviation = (duration_text(figures[name]) for name in ("min_s", "max_s", "stdev_s"))
    rows = {
        "median": duration_text(figures["median_s"]),
        "spread": f"{low} to {high}, standard deviation {deviation}",
        "input": size_text(figures["input_bytes"]),
        "speed": _rate(figures["gb_per_s"], "GB/s", figures.get("memory_gb_per_s"), "memory bandwidth"),
    }
    if "gflop_per_s" in figures:
        peak = figures.get("peak_gflop_per_s")
        rows["arithmetic"] = _rate(figures["gflop_per_s"], "GFLOP/s", peak, "the float32 peak")
    if "cluster" in figures:
        rows |= {name.replace("_", " "): value_text(value) for name, value in figures["cluster"].items()}
    else:
        rows |= {"threads": str(figures["threads"]), "instruction set": figures["instruction_set"]}
    peak_memory = size_text(figures["peak_memory_bytes"])
    rows["peak memory"] = f"{peak_memory} in this process" if "cluster" in figures else peak_memory
    notes: list[tables.Cell] = [_MAPPED, "Only the warm-up delivers the result, so writing is not timed."]
    if figures["outliers"]:
        warning = f"Outliers: {figures['outliers']} of {count} runs. Other programs may be using this machine."
        notes.append(tables.styled(warning, "yellow"))
    tables.show(
        f"{label}: {count} timed {'runs' if count > 1 else 'run'} after a warm-up",
        tables.table(["", ""], rows.items(), left=(0, 1)),
        _stage_table(figures["stages_s"], with_total=False),
        notes=notes,
        stderr=True,
    )
