"""`--group-by time.month` and `--resample time=month`, parsed. `date_groups.py` applies them to an array's dates."""

import os
import re
from typing import Any, NamedTuple

from tensorcli import options
from tensorcli.errors import TensorError, did_you_mean

# What `--group-by` takes of a date, and the periods of `--resample`.
PARTS = ("month", "season", "year", "dayofyear", "hour")
PERIODS = ("hour", "day", "month", "season", "year")
_ALIASES = {
    **{f"{period}s": period for period in PERIODS},
    "hourly": "hour",
    "daily": "day",
    "monthly": "month",
    "seasonal": "season",
    "yearly": "year",
    "annual": "year",
}


class DateKey(NamedTuple):
    # Of a coordinate of dates, or of its axis.
    name: str
    # One of PERIODS if it resamples, and otherwise one of PARTS.
    unit: str
    resamples: bool

    def __str__(self) -> str:
        return f"--resample {self.name}={self.unit}" if self.resamples else f"--group-by {self.name}.{self.unit}"


def resampling_key(given: Any) -> DateKey:
    periods = options.assignments(given, "--resample", "time=month")
    if len(periods) != 1:
        raise TensorError(f"--resample takes one axis, as in --resample time=month, not {given!r}")
    [(name, period)] = periods.items()
    return DateKey(name, options.choice(period, PERIODS, "period for --resample", _ALIASES), resamples=True)


def grouping_key(given: Any) -> DateKey | None:
    """None if it stands for labels: an array, a file or an expression."""
    if not isinstance(given, str):
        return None
    # xarray's users may write time.dt.month.
    match = re.fullmatch(r"\s*([^\W\d]\w*)(?:\.dt)?\s*([.=])\s*([A-Za-z]\w*)\s*", given)
    if match is None:
        return None
    name, separator, word = match.groups()
    part = word.lower().replace("_", "").removesuffix("s")
    if part in PARTS and separator == ".":
        return DateKey(name, part, resamples=False)
    if os.path.lexists(given):
        return None
    if separator == "=":
        raise TensorError(
            f"--group-by takes a dot, as in {name}.month; for a step for each period, give --resample {name}={word}"
        )
    keys = [f"{name}.{each}" for each in PARTS]
    hint = f" For each date, give --resample {name}=day." if part in ("day", "date") else did_you_mean(word, PARTS)
    raise TensorError(f"--group-by {given}: no such file or key.{hint} Dates have the keys {', '.join(keys)}")
