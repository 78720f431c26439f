"""The choices made on the command line."""

from dataclasses import dataclass
from pathlib import Path

QUICK_SHRINK = 16


@dataclass(frozen=True)
class Settings:
    threads: int
    select: str = ""
    quick: bool = False
    verbose: bool = False
    screening: bool = True
    scratch: Path | None = None
    seed: int = 0
    jobs: int = 200
    max_size: int = 1 << 30
    only: str | None = None
    job: int | None = None

    @property
    def shrink(self) -> int:
        """How many times smaller than stated the inputs are."""
        return QUICK_SHRINK if self.quick else 1

    @property
    def rounds(self) -> int:
        return 3 if self.quick else 9

    @property
    def partial(self) -> bool:
        return self.quick or bool(self.select) or self.only is not None or self.job is not None

    def selects(self, case: str) -> bool:
        return self.select.lower() in case.lower()
