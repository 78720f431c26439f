"""What `compare` finds."""

from typing import Literal, NamedTuple

from tensorcli.arrays import Shape

Status = Literal["equal", "different", "metadata", "shape", "missing", "unreadable"]


class Comparison(NamedTuple):
    """What was found for one name. A figure is None unless the values were compared and have such a figure."""

    name: str
    status: Status
    # The cause, unless it is the values themselves that differ; or else that it is only part of something.
    detail: str = ""
    shape: Shape | None = None
    mismatches: int | None = None
    max_error: float | None = None
    # The mismatch with the largest error. If all cells match, where `max_error` is, or None if that is 0.
    worst_index: tuple[int, ...] | None = None
    rmse: float | None = None
    cosine: float | None = None
    # The share of the cells that match, from 0 to 1.
    matching: float | None = None
    a_nan_count: int | None = None
    b_nan_count: int | None = None


class Comparisons(list[Comparison]):
    """One for each name. True only if everything was compared and matches, for use in `assert`."""

    # The names that `exclude` left out.
    excluded: tuple[str, ...] = ()

    @property
    def equal(self) -> bool:
        return all(comparison.status == "equal" for comparison in self)

    @property
    def unreadable(self) -> list[Comparison]:
        return [comparison for comparison in self if comparison.status == "unreadable"]

    def failures(self) -> Comparisons:
        failed = Comparisons(comparison for comparison in self if comparison.status != "equal")
        failed.excluded = self.excluded
        return failed

    def __bool__(self) -> bool:
        return self.equal
