"""Sparse matrices and pandas tables: one thing that is stored as several arrays, none of which holds its cells."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from tensorcli.formats.metadata import Attributes, text_of

SPARSE = "it is a sparse matrix, and only dense arrays are supported. Make it dense first, as with SciPy's toarray()"
_TABLE = "it is a pandas table, not an array. Load it with pandas.read_hdf, and save its to_numpy()"
# The attributes that `problem_of` looks at.
MARKS = ("pandas_type", "encoding-type", "h5sparse_format")
# SciPy's names, which 10x Genomics uses too: compressed rows, columns or blocks; coordinates; diagonals.
_SPARSE_LAYOUTS = (
    {"data", "indices", "indptr"},
    {"format", "shape", "data", "row", "col"},
    {"format", "shape", "data", "coords"},
    {"format", "shape", "data", "offsets"},
)
_SPARSE_PARTS = {"_is_array"}.union(*_SPARSE_LAYOUTS)


class Composite(NamedTuple):
    # That of its group. It is empty if the file itself is this one thing.
    path: str
    # What it is, for an error.
    problem: str
    parts: tuple[str, ...]

    @property
    def type_name(self) -> str:
        return "sparse" if self.problem is SPARSE else "pandas"


def problem_of(leaves: Collection[str], attributes: Attributes) -> str | None:
    """For a group with arrays of these names directly in it. None if those are arrays in their own right."""
    if "pandas_type" in attributes:
        return _TABLE
    is_marked = "h5sparse_format" in attributes or text_of(attributes, "encoding-type") in ("csr_matrix", "csc_matrix")
    return SPARSE if is_marked or any(layout.issubset(leaves) for layout in _SPARSE_LAYOUTS) else None


def composites_among(names: Iterable[str], top: str, attributes_of: Callable[[str], Attributes]) -> list[Composite]:
    """Those at or under the group `top`, given the paths of its arrays, and the attributes of any group by its path."""
    # For each group, the arrays at any depth, with their paths from it.
    contents: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        steps = name.strip("/").split("/")
        for depth in range(top.count("/") + 1 if top else 0, len(steps)):
            contents["/".join(steps[:depth])]["/".join(steps[depth:])] = name
    found = []
    taken: set[str] = set()
    # A group comes before those in it.
    for group, arrays in contents.items():
        if not taken.issuperset(arrays.values()) and (problem := problem_of(arrays, attributes_of(group))):
            # People save labels beside a sparse matrix, and those remain arrays.
            parts = tuple(name for inner, name in arrays.items() if problem is _TABLE or inner in _SPARSE_PARTS)
            found.append(Composite(group, problem, parts))
            taken.update(parts)
    return found
