"""Times as CF stores them: numbers of a unit since a date, in one of several calendars, which cftime knows."""

import re
import warnings
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array
from tensorcli.formats.conventions.units import calendar_name

_MICROSECOND = timedelta(microseconds=1)
# In microseconds.
SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
# The microseconds in each unit, by its spellings in the singular.
_UNITS: dict[str, int | Fraction] = {
    spelling: length
    for spellings, length in (
        ("nanosecond nanosec ns", Fraction(1, 1000)),
        ("microsecond microsec us", 1),
        ("millisecond millisec msec ms", 1000),
        ("second sec s", SECOND),
        ("minute min", 60 * SECOND),
        ("hour hr h", HOUR),
        ("day d", DAY),
        ("week", 7 * DAY),
    )
    for spelling in spellings.split()
}
# Months and years have a fixed length only in some calendars.
_UNITS_BY_CALENDAR = {
    "360_day": {"month": 30 * DAY, "year": 360 * DAY},
    "noleap": {"year": 365 * DAY, "common_year": 365 * DAY},
}
# cftime counts microseconds in 64 bits, which reach 292,000 years.
_MAX_MICROSECONDS = 2**62


class TimeBase(NamedTuple):
    """What turns numbers into dates."""

    # The microseconds in one unit.
    unit: Fraction
    # The date that 0 stands for, as a `cftime.datetime`.
    epoch: Any

    @property
    def calendar(self) -> str:
        return self.epoch.calendar

    @property
    def second(self) -> Fraction:
        """One second, in units."""
        return SECOND / self.unit

    def date(self, *fields: int) -> Any:
        """The date with this year, month, day and so on. Raises ValueError if the calendar has none."""
        import cftime

        make: Any = cftime.datetime
        with warnings.catch_warnings(action="ignore"):
            return make(*fields, calendar=self.calendar, has_year_zero=self.epoch.has_year_zero)

    def instant(self, date: Any) -> int:
        """The microseconds since the epoch."""
        return (date - self.epoch) // _MICROSECOND

    def date_at(self, instant: int) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return self.epoch + instant * _MICROSECOND

    def number(self, date: Any) -> Fraction:
        return self.instant(date) / self.unit

    def numbers(self, instants: Array) -> Array:
        """In float64."""
        wholes, rests = np.divmod(instants, self.unit.numerator)
        return (wholes + rests / self.unit.numerator) * self.unit.denominator

    def instants(self, numbers: Array) -> tuple[Array, Array]:
        """Each number's instant, and whether it is a date at all, which NaN and most fills are not."""
        with np.errstate(all="ignore"):
            microseconds = numbers.astype(np.float64) * float(self.unit)
        is_date = np.abs(microseconds) < _MAX_MICROSECONDS
        if numbers.dtype.kind == "f":
            # A third of a day is not quite 8 hours in binary, and float32 is coarser still.
            resolution = 1 if self.unit < SECOND else 1000 if numbers.dtype.itemsize == 8 else SECOND
            exact = np.rint(np.where(is_date, microseconds, 0) / resolution).astype(np.int64) * resolution
        else:
            is_date &= numbers != np.iinfo(np.int64).min
            exact = np.where(is_date, numbers, 0).astype(np.int64) // self.unit.denominator * self.unit.numerator
        return exact, is_date

    def dates(self, numbers: Array) -> list[Any]:
        """None for a number that is no date."""
        exact, is_date = self.instants(numbers)
        with warnings.catch_warnings(action="ignore"):
            return [
                self.epoch + count * _MICROSECOND if is_valid else None
                for count, is_valid in zip(exact.tolist(), is_date.tolist(), strict=True)
            ]

    def texts(self, numbers: Array, is_brief: bool = False) -> list[str]:
        """In ISO 8601 form. `is_brief` leaves out the seconds, and the time of day, if they are zero in all."""
        texts = ["" if date is None else date.isoformat() for date in self.dates(numbers)]
        for ending in ("T00:00:00", ":00") if is_brief else ():
            if all(text.endswith(ending) for text in texts):
                return [text.removesuffix(ending) for text in texts]
        return texts

    def converted(self, numbers: Array, other: TimeBase) -> Array:
        """The same dates on the base `other`, of the same calendar. Integers stay integers if that is exact."""
        scale = self.unit / other.unit
        # The calendars may be the two Gregorian ones, whose dates cftime does not subtract from each other.
        offset = other.number(other.date(*self.epoch.timetuple()[:6], self.epoch.microsecond))
        if numbers.dtype.kind != "f":
            exact = [number * scale + offset for number in numbers.ravel().tolist()]
            is_whole = all(number.denominator == 1 and abs(number) < 2**63 for number in exact)
            return np.array(exact, np.int64 if is_whole else np.float64).reshape(numbers.shape)
        return numbers.astype(np.float64) * scale.numerator / scale.denominator + float(offset)


@lru_cache(maxsize=256)
def time_base(units: str, calendar: str) -> TimeBase | None:
    """None unless the attributes define dates."""
    match = re.fullmatch(r"(\w+)\s+since\s+(.+)", units, re.IGNORECASE)
    if match is None:
        return None
    calendar = calendar_name(calendar)
    lengths = _UNITS | _UNITS_BY_CALENDAR.get(calendar, {})
    unit = lengths.get(match[1].lower()) or lengths.get(match[1].lower().removesuffix("s"))
    if unit is None:
        return None
    import cftime

    try:
        with warnings.catch_warnings(action="ignore"):
            return TimeBase(Fraction(unit), cftime.num2date(0, f"seconds since {match[2]}", calendar))
    except ValueError, TypeError, OverflowError:
        return None
