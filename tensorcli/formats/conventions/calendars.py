"""The hours, days, months, seasons and years that hold many instants, in any calendar.

An instant is a whole number of microseconds since a `TimeBase`'s epoch. No date is made for any of them: cftime says
where the years and the months start, and the instants are looked up among those.
"""

from functools import cached_property

import cftime
import numpy as np

from tensorcli.arrays import Array
from tensorcli.formats.conventions.times import DAY, HOUR, SECOND, TimeBase

SEASONS = ("DJF", "MAM", "JJA", "SON")
_FIXED_LENGTHS = {"hour": HOUR, "day": DAY}


class Timeline:
    """There must be at least one instant, and they may come in any order."""

    def __init__(self, base: TimeBase, instants: Array) -> None:
        self._base = _extended_backwards(base)
        self._instants = instants
        epoch = base.epoch
        # The midnight that starts the epoch's day, as an instant.
        self._midnight = -(epoch.hour * HOUR + (60 * epoch.minute + epoch.second) * SECOND + epoch.microsecond)

    def periods(self, period: str) -> Array:
        """For each instant, the number of the period that holds it. Consecutive periods have consecutive numbers."""
        if period in _FIXED_LENGTHS:
            return (self._instants - self._midnight) // _FIXED_LENGTHS[period]
        return np.searchsorted(self._table(period), self._instants, side="right") - 1

    def starts(self, period: str, numbers: Array) -> Array:
        """The instants at which these periods start. They may go one beyond those that `periods` gives."""
        if period in _FIXED_LENGTHS:
            return numbers * _FIXED_LENGTHS[period] + self._midnight
        return self._table(period)[numbers]

    def parts(self, part: str) -> Array:
        """Each instant's year, month, hour or day of the year, or else its place in SEASONS."""
        if part == "year":
            return np.array(self._years)[self.periods("year")]
        if part == "month":
            return self.periods("month") % 12 + 1
        if part == "season":
            # The table of seasons starts with a March.
            return (self.periods("season") + 1) % len(SEASONS)
        if part == "hour":
            return self.periods("hour") % 24
        return (self._instants - self.starts("year", self.periods("year"))) // DAY + 1

    def _table(self, period: str) -> Array:
        if period == "year":
            return self._year_starts
        return self._month_starts if period == "month" else self._month_starts[2::3]

    @cached_property
    def _years(self) -> list[int]:
        """With some to spare on each side, for a winter that runs over a year's end and for a skipped year 0."""
        first = self._base.date_at(int(self._instants.min())).year
        last = self._base.date_at(int(self._instants.max())).year
        return [year for year in range(first - 2, last + 4) if year or self._base.epoch.has_year_zero]

    @cached_property
    def _year_starts(self) -> Array:
        return np.array([self._month_start(year, 1) for year in self._years])

    @cached_property
    def _month_starts(self) -> Array:
        """Years of one length have the same months, so cftime is asked only about the first of each length."""
        _, examples, kinds = np.unique(np.diff(self._year_starts), return_index=True, return_inverse=True)
        starts = np.array([[self._month_start(self._years[at], month) for month in range(1, 13)] for at in examples])
        within_year = starts - starts[:, :1]
        return (self._year_starts[:-1, None] + within_year[kinds]).ravel()

    def _month_start(self, year: int, month: int) -> int:
        return self._base.instant(self._base.date(year, month, 1))


def _extended_backwards(base: TimeBase) -> TimeBase:
    """TAI has the Gregorian calendar's dates, but cftime refuses those before 1958, and the tables start early."""
    if base.calendar != "tai":
        return base
    return base._replace(epoch=cftime.num2date(0, f"seconds since {base.epoch}", "proleptic_gregorian"))
