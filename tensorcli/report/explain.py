"""`--explain`: what a job would do."""

import sys
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

from tensorcli.arrays import box_shape
from tensorcli.engine.core import instruction_set
from tensorcli.formats.sink import Result
from tensorcli.formats.source import Source
from tensorcli.jobs import Job
from tensorcli.report.text import array_text, print_rows, size_text, value_text
from tensorcli.run.executor import block_count, copied_first


def _array_facts(array: Source | Result) -> dict[str, Any]:
    nbytes = prod(array.shape) * array.dtype.itemsize
    return {"shape": array.shape, "dtype": array.dtype.name, "dims": array.dims, "nbytes": nbytes}


def plan_facts(
    job: Job, outputs: Mapping[str, str], threads: int, memory: int, scheduler: str | None
) -> dict[str, Any]:
    """What `--explain` reports, in the form that `--json` prints. `outputs` has each result's destination by name."""
    plan = job.plan
    plan_own = plan.facts()
    program = [step for source in job.sources for step in source.steps()] + (plan_own.pop("preparation", None) or [])
    facts = {
        "inputs": [{"name": each.label, **_array_facts(each), "storage": each.storage} for each in job.sources],
        "results": [
            {"name": each.name, **_array_facts(each), "output": outputs.get(each.name)} for each in plan.results
        ],
        **plan_own,
        "program": program or None,
        "passes": plan.pass_count,
        "temporary_copy": (scheduler is None and bool(copied_first(plan, job.sources))) or None,
        "blocks": block_count(plan),
        "block_shape": box_shape(plan.reads(plan.tiles.cell(0), 0)[0]) if plan.tiles.count else None,
        "tiles": plan.tiles.count,
        "flops": plan.flops or None,
        "threads": threads,
        "instruction_set": instruction_set(),
        "working_bytes": plan.working_bytes,
        "budget_bytes": memory,
    }
    if scheduler is not None:
        from tensorcli.run.cluster import task_count

        # Each worker has its own values for these two.
        del facts["threads"], facts["instruction_set"]
        facts |= {"scheduler": scheduler, "tasks": task_count(plan)}
    return facts


def _rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if name in ("inputs", "results"):
            for array in value:
                described = array_text(array["dtype"], array["shape"], array["dims"])
                destination = f", to {array['output']}" if array.get("output") else ""
                yield name.removesuffix("s"), f"{array['name']}: {described}, {size_text(array['nbytes'])}{destination}"
                if array.get("storage"):
                    yield "storage", array["storage"]
        elif name == "program":
            yield from ((name, step) for step in value or ())
        elif name.endswith("_bytes"):
            yield f"memory, {name.removesuffix('_bytes')}", size_text(value)
        elif value is not None and name not in ("input", "command"):
            yield name.replace("_", " "), value_text(value)


def show_plan(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        from tensorcli.report.json_lines import print_object

        print_object(facts)
    elif sys.stdout.isatty():
        from tensorcli.report import tables

        tables.show(f"Plan for {facts['command']}", tables.table(["", ""], _rows(facts), left=(0, 1)))
    else:
        print_rows(_rows(facts))
