"""The headline chart, from the saved results of whole runs."""

import math
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks import report

SECTIONS = {
    "reduce": "Reductions",
    "windows": "Pooling and filters",
    "dense": "Dense convolution",
    "pairs": "Cosine, contrast and search",
    "files": "Whole commands on files",
}
AHEAD, BEHIND, INK, FAINT = "#2a78b5", "#d9822b", "#222222", "#777777"
ROW_INCHES = 0.21


def draw(path: Path) -> None:
    records = {title: record for suite, title in SECTIONS.items() if (record := report.load(suite))}
    sections = {
        title: rows
        for title, record in records.items()
        if (rows := [row for row in record["rows"] if row["speedup"] and row["in_mean"]])
    }
    if not sections:
        raise SystemExit(f"no saved results to draw; first run: python -m benchmarks {' '.join(SECTIONS)}")
    speedups = [row["speedup"] for rows in sections.values() for row in rows]
    lines = len(speedups) + len(sections)

    figure = Figure(figsize=(10, 1 + ROW_INCHES * lines), layout="constrained")
    axes = figure.subplots()
    labels: list[str] = []
    headings: list[int] = []
    for title, rows in sections.items():
        headings.append(len(labels))
        labels.append(title)
        for row in rows:
            speedup, line = row["speedup"], len(labels)
            axes.barh(line, speedup - 1, left=1, height=0.7, color=AHEAD if speedup >= 1 else BEHIND)
            note = f"{speedup:.{1 if speedup >= 2 else 2}f}×  {row['peer']}"
            axes.annotate(note, (max(speedup, 1), line), (4, 0), textcoords="offset points", va="center", size=8)
            labels.append(row["case"].removeprefix("reduce "))

    axes.set_yticks(range(lines), labels, size=8, color=INK)
    for line in headings:
        axes.get_yticklabels()[line].set(weight="bold", size=9)
    axes.set_xscale("log", base=2)
    ticks = [2.0**power for power in range(math.floor(math.log2(min(*speedups, 1))), int(math.log2(max(speedups))) + 2)]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks], size=8, color=FAINT)
    axes.set(xlim=(min(*speedups, 1) * 0.9, max(*speedups, 1) * 3), ylim=(lines - 0.3, -0.7), axisbelow=True)
    axes.tick_params(which="both", length=0)
    axes.grid(axis="x", color="#e8e8e8")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.spines[:].set_visible(False)
    machine = next(iter(records.values()))
    axes.set_xlabel(f"{machine['processor']}, {machine['threads']} threads; medians of interleaved runs", color=FAINT)
    figure.suptitle("Speed of tensorcli over the fastest peer in each case", weight="bold", color=INK)

    path.parent.mkdir(parents=True, exist_ok=True)
    # A fixed salt and no date: the same results give the same file.
    with rc_context({"svg.hashsalt": "tensorcli"}):
        figure.savefig(path, dpi=130, metadata={"Date": None})
    print(f"wrote {path}")
