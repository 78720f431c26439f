"""Dates as `--sel` takes them. Each stands for a whole period: a year, a month, a day, an hour and so on."""

import re
from datetime import date, timedelta
from fractions import Fraction

import numpy as np

from tensorcli.arrays import Array
from tensorcli.formats.conventions.times import TimeBase
from tensorcli.formats.read.agreement import tolerance

# The lookaheads keep the year after a range's colon from being read as minutes or seconds.
_TIME = r"[T ]\d\d?(?::\d\d(?![\d-])(?::\d\d(?![\d-])(?:\.\d+)?)?)?Z?"
_DATE = rf"(?:\d{{8}}|\d{{1,6}}(?:[-/]\d\d?(?:[-/]\d\d?(?:{_TIME})?)?)?)"
_RANGE = re.compile(rf"({_DATE})?\s*(?:(:)\s*({_DATE})?)?")
# The length of a period that is given down to its day, hour, minute or second.
_LENGTHS = {3: timedelta(days=1), 4: timedelta(hours=1), 5: timedelta(minutes=1), 6: timedelta(seconds=1)}


def edge_slack(times: Array, base: TimeBase) -> float:
    """For floats: a time that rounding has put no more than this before midnight belongs to the next day."""
    return min(tolerance(times), max(float(base.second) / 2, float(np.spacing(np.abs(times).max(initial=0)))))


def period_of(text: str, base: TimeBase) -> tuple[Fraction | None, Fraction | None]:
    """Where `DATE` or `DATE:DATE` starts, and where what follows it starts, in the base's units.

    None is an open end. Raises ValueError with the cause.
    """
    match = _RANGE.fullmatch(text)
    if match is None:
        raise ValueError("write dates as in 2001, 2001-06, 2001-06-30 or 2001-06-30T12:00, and a range as 1990:1999")
    first, colon, last = match.groups()
    if not colon:
        return _period(first, base, is_range_end=False)
    start = _period(first, base, is_range_end=True) if first else None
    end = _period(last, base, is_range_end=True) if last else None
    if start and end and start[0] >= end[1]:
        start, end = end, start
    return start[0] if start else None, end[1] if end else None


def _period(text: str, base: TimeBase, is_range_end: bool) -> tuple[Fraction, Fraction]:
    whole, _, fraction = text.removesuffix("Z").partition(".")
    is_compact = len(whole) == 8 and whole.isdigit()
    fields = list(map(int, (whole[:4], whole[4:6], whole[6:]) if is_compact else re.findall(r"\d+", whole)))
    year, month, day = [*fields, 1, 1][:3]
    next_month = (year + month // 12, month % 12 + 1, 1)
    try:
        start = base.date(year, month, day, *fields[3:])
    except ValueError:
        if not (is_range_end and _is_real_day(fields)):
            raise ValueError(f"the {base.calendar} calendar has no {text}") from None
        # People end a range on the 31st whatever the calendar. Such a day lies just before the next month.
        return base.number(base.date(*next_month)), base.number(base.date(*next_month))
    if fraction:
        last_place = base.second / 10 ** len(fraction)
        return base.number(start) + int(fraction) * last_place, base.number(start) + (int(fraction) + 1) * last_place
    if len(fields) in _LENGTHS:
        return base.number(start), base.number(start + _LENGTHS[len(fields)])
    return base.number(start), base.number(base.date(*(next_month if len(fields) == 2 else (year + 1, 1, 1))))


def _is_real_day(fields: list[int]) -> bool:
    try:
        return len(fields) >= 3 and date(*fields[:3]).day > 28
    except ValueError:
        return False
