"""The periods and the parts of many dates, beside cftime's date for each."""

import cftime
import numpy as np
import pytest

from tensorcli.formats.conventions.calendars import Timeline
from tensorcli.formats.conventions.times import time_base

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
# They lie around the year 1, the Gregorian reform and a century's end, and some are not at midnight.
EPOCHS = ["0001-01-01", "1582-10-01 06:30", "1900-02-28 12:00:00", "2000-01-01 00:00:00 +05:30"]
PARTS = {
    "year": lambda date: date.year,
    "month": lambda date: date.month,
    "season": lambda date: date.month % 12 // 3,
    "dayofyear": lambda date: date.dayofyr,
    "hour": lambda date: date.hour,
}

pytestmark = pytest.mark.filterwarnings("ignore::cftime.CFWarning")


def drawn(calendar, epoch, seed):
    """Unsorted times, many of them at the very start or end of an hour."""
    rng = np.random.default_rng(seed)
    units = f"seconds since {epoch}"
    seconds = rng.integers(-60_000, 60_000, 500) * 1800 + rng.integers(-1, 1, 500)
    base = time_base(units, calendar)
    return base, Timeline(base, base.instants(seconds)[0]), cftime.num2date(seconds, units, calendar)


@pytest.mark.parametrize("epoch", EPOCHS)
@pytest.mark.parametrize("calendar", CALENDARS)
def test_parts(calendar, epoch, seed):
    _, timeline, dates = drawn(calendar, epoch, seed)
    for part, of_date in PARTS.items():
        assert timeline.parts(part).tolist() == list(map(of_date, dates)), part


@pytest.mark.parametrize("epoch", EPOCHS)
@pytest.mark.parametrize("calendar", CALENDARS)
def test_each_date_lies_in_a_whole_period(calendar, epoch, seed):
    base, timeline, dates = drawn(calendar, epoch, seed)
    for period, fixed_count in ("hour", 4), ("day", 3), ("month", 2), ("season", 2), ("year", 1):
        numbers = timeline.periods(period)
        edges = zip(*(timeline.starts(period, numbers + more).tolist() for more in (0, 1)), strict=True)
        for date, instants in zip(dates, edges, strict=True):
            start, end = map(base.date_at, instants)
            assert start <= date < end
            for edge in start, end:
                assert edge.timetuple()[fixed_count:6] == (1, 1, 0, 0, 0)[fixed_count - 1 :]
            if period == "season":
                assert start.month % 3 == 0 and end.month == start.month % 12 + 3
            else:
                assert start.timetuple()[:fixed_count] == date.timetuple()[:fixed_count]
