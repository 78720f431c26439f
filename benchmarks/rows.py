"""What was measured for one case."""

import statistics
from dataclasses import dataclass, field

OURS = "tensorcli"
MEMORY_LIMIT = "plain read"


@dataclass
class Row:
    case: str
    nbytes: int = 0
    samples_s: dict[str, list[float]] = field(default_factory=dict)
    """Interleaved times of OURS, MEMORY_LIMIT and the peers that came close to the fastest."""
    trials: dict[str, str] = field(default_factory=dict)
    """Every peer's first time, or why it does not count."""
    figures: dict[str, float] = field(default_factory=dict)
    """Further measurements, by unit."""
    in_mean: bool = True
    """False for a case with a target of its own."""
    failure: str = ""

    def seconds(self, name: str = OURS) -> float | None:
        return statistics.median(self.samples_s[name]) if name in self.samples_s else None

    @property
    def peer(self) -> str | None:
        peers = [name for name in self.samples_s if name not in (OURS, MEMORY_LIMIT)]
        return min(peers, key=lambda name: statistics.median(self.samples_s[name]), default=None)

    @property
    def speedup(self) -> float | None:
        ours, theirs = self.seconds(), self.seconds(self.peer or "")
        return theirs / ours if ours and theirs and not self.failure else None


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def format_seconds(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
