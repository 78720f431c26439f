"""Whether two `units` or `calendar` attributes say the same thing. Nothing is converted: kelvins are not degrees."""

import re
from collections import Counter
from contextlib import suppress

from tensorcli.formats.metadata import Attributes, text_of

# The attributes that say what values mean.
MEANING = ("units", "calendar")
# From the CF conventions, and from the IRI Data Library, which leaves out the "_day".
_CALENDAR_ALIASES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap", "360": "360_day"}
# Each symbol with its other spellings, in lower case and in the singular.
_SPELLINGS = {
    "K": "kelvin degk deg_k degreek degree_k degrees_k",
    "degC": "celsius degc deg_c degreec degree_c degrees_c degree_celsius degrees_celsius °c",
    "degree": "degree deg",
    "degree_north": "degree_north degrees_north degree_n degrees_n degreen degreesn",
    "degree_east": "degree_east degrees_east degree_e degrees_e degreee degreese",
    "m": "meter metre",
    "mm": "millimeter millimetre",
    "um": "micrometer micrometre micron",
    "cm": "centimeter centimetre",
    "km": "kilometer kilometre",
    "kg": "kilogram",
    "g": "gram",
    "s": "second sec",
    "min": "minute",
    "h": "hour hr",
    "d": "day",
    "Pa": "pascal",
    "hPa": "hectopascal millibar",
    "W": "watt",
    "J": "joule",
    "%": "percent",
}
_SYMBOLS = {name: symbol for symbol, names in _SPELLINGS.items() for name in names.split()}
# In a symbol the case matters: a Mbar is no mbar.
_OTHER_SYMBOLS = {"mb": "hPa", "mbar": "hPa", "\N{MICRO SIGN}m": "um", "\N{GREEK SMALL LETTER MU}m": "um"}
# One factor of a product, such as `kg`, `/s`, `m-2`, `m^2` or `s**-1`.
_FACTOR = re.compile(r"\s*([/*.]?)\s*((?:[^\W\d]|[%°])+)(?:(?:\^|\*\*)?([-+]?\d{1,2}))?")
_EPOCH = re.compile(
    r"(-?\d{1,6})-(\d\d?)-(\d\d?)(?:[T\s]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)?\s*(?:Z|UTC|[-+]00?(?::?00)?)?"
)


def means_the_same(attribute: str, one: str, other: str) -> bool:
    """For two values of `units` or of `calendar`."""
    meaning = calendar_name if attribute == "calendar" else _units
    return one == other or meaning(one) == meaning(other)


def unlike_meanings(one: Attributes, other: Attributes) -> list[str]:
    """Where both arrays say what their values mean, and differ, as in "units 'K' and 'degC'"."""
    unlike = []
    for attribute in MEANING:
        ours = text_of(one, attribute)
        theirs = text_of(other, attribute)
        if ours and theirs and not means_the_same(attribute, ours, theirs):
            unlike.append(f"{attribute} {ours!r} and {theirs!r}")
    return unlike


def calendar_name(name: str) -> str:
    """Its name in the CF conventions. An empty one is their default."""
    return _CALENDAR_ALIASES.get(name.lower(), name.lower() or "standard")


def is_longitude_unit(units: str) -> bool:
    return _SYMBOLS.get(units.lower()) == "degree_east"


def is_latitude_unit(units: str) -> bool:
    return _SYMBOLS.get(units.lower()) == "degree_north"


def _units(units: str) -> tuple[object, object]:
    """The unit, and for times the epoch, in a form to compare. A part that cannot be parsed stays text."""
    unit, _, epoch = " ".join(units.split()).partition(" since ")
    date = _EPOCH.fullmatch(epoch)
    if date is None:
        return _powers(unit), epoch
    return _powers(unit), [float(field or 0) for field in date.groups()]


def _powers(unit: str) -> object:
    """The power of each symbol in a product."""
    with suppress(ValueError):
        return float(unit)
    unit = re.sub(r"\b(deg|degrees?) ([CK])\b", r"\1_\2", unit)
    # Dividing by a product divides by each of its factors.
    unit = re.sub(r"/ ?\(([^()/]*)\)", lambda divisor: "/" + re.sub(r"[ .]|(?<!\*)\*(?!\*)", "/", divisor[1]), unit)
    powers: Counter[str] = Counter()
    position = 0
    while position < len(unit):
        factor = _FACTOR.match(unit, position)
        if factor is None:
            return unit
        operator, name, exponent = factor.groups()
        symbol = _SYMBOLS.get(name.lower()) or _SYMBOLS.get(name.lower().removesuffix("s"))
        symbol = symbol or _OTHER_SYMBOLS.get(name, name)
        powers[symbol] += int(exponent or 1) * (-1 if operator == "/" else 1)
        position = factor.end()
    return dict(powers)
