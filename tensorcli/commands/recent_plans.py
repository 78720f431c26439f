"""Shards and layers mostly share a few layouts, and planning takes longer than computing a small one."""

from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from tensorcli.formats.source import Source
from tensorcli.run.plan import Plan

# More than the shapes that a model's layers repeat.
_REMEMBERED = 16
# All that a planner sees of a source, but for the names in its messages.
_layout = attrgetter(
    "shape", "dtype", "value_type", "dims", "order", "cuts", "seams", "marks_missing", "forward_only", "in_memory"
)


class RecentPlans:
    def __init__(self) -> None:
        # The latest plans that were made, each with its settings and the layouts of its sources.
        self._plans: deque[tuple[list[Any], Plan]] = deque(maxlen=_REMEMBERED)

    def get(self, settings: object, sources: Sequence[Source], make: Callable[[], Plan]) -> Plan:
        """`settings` are whatever else the result of `make` depends on."""
        key = [settings, *[(_layout(each), each.cell_bytes(), each.cell_bytes(is_deferred=True)) for each in sources]]
        for known_key, plan in self._plans:
            if key == known_key:
                return plan
        plan = make()
        self._plans.appendleft((key, plan))
        return plan
