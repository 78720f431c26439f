"""The CF attributes by which one variable names others."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tensorcli.formats.metadata import Attributes, text_of

BOUNDS = ("bounds", "climatology")
# The variables that these name only describe others, and so are not a file's data.
DESCRIBING = ("coordinates", "grid_mapping", "cell_measures", *BOUNDS)
# These name variables that are data in their own right too, such as quality flags or the surface pressure.
ACCOMPANYING = ("ancillary_variables", "formula_terms")


class Reference(str):
    """The value of such an attribute, once it is known to name a variable. Any other is plain text, and is copied."""


def _is_name(attribute: str, word: str) -> bool:
    """A word that ends in a colon is a keyword, as in "area: cell_area". Only a grid mapping's is a name."""
    return attribute == "grid_mapping" or not word.endswith(":")


def _words(attributes: Attributes, attribute: str) -> list[str]:
    return re.findall(r"[^\s:]+:?", text_of(attributes, attribute))


def names_in(attributes: Attributes, attribute: str) -> list[str]:
    return [word.removesuffix(":") for word in _words(attributes, attribute) if _is_name(attribute, word)]


def paths_for(name: str, referrer: str) -> Iterator[str]:
    """Where to look for a name that the variable at `referrer` gives: in its own group, and then in each above."""
    folder = posixpath.dirname(referrer)
    yield posixpath.normpath(posixpath.join("/", folder, name)).lstrip("/")
    while folder and "/" not in name:
        folder = posixpath.dirname(folder)
        yield posixpath.join(folder, name)


def renamed(attributes: Attributes, new_names: Mapping[str, str]) -> dict[str, Any]:
    """The attributes for a file in which the variables have `new_names`, which lists them by their old leaf names.

    A `Reference` to a variable that is not in the file is left out. Cell measures may be in another file, so they
    stay. The caller sets `coordinates` and the bounds anew.
    """
    mended = {
        name: value
        for name, value in attributes.items()
        if not isinstance(value, Reference) or name not in ("coordinates", *BOUNDS)
    }
    for attribute in [name for name, value in mended.items() if isinstance(value, Reference)]:
        words = _words(attributes, attribute)
        for place, word in enumerate(words):
            old = word.removesuffix(":")
            new = new_names.get(posixpath.basename(old))
            if not _is_name(attribute, word):
                continue
            if new is None and attribute != "cell_measures":
                del mended[attribute]
                break
            words[place] = word.replace(old, new or old)
        else:
            mended[attribute] = " ".join(words)
    return with_methods_renamed(mended, new_names)


def with_methods_renamed(attributes: Attributes, new_names: Mapping[str, str]) -> dict[str, Any]:
    """With new names for some of the axes in `cell_methods`."""
    mended = dict(attributes)
    if methods := text_of(attributes, "cell_methods"):
        mended["cell_methods"] = re.sub(r"[^\s:()]+(?=:)", lambda name: new_names.get(name[0], name[0]), methods)
    return mended
