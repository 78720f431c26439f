"""Shortens the names in a table such that no two become alike."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from rich.cells import cell_len, set_cell_size

# Numbers are what tells layers and shards apart, so only runs of letters are shortened.
_WORD = re.compile(r"([^\W\d_]+)")
_ELLIPSIS = "…"


def abbreviated(names: Sequence[str], width: int) -> list[str]:
    """As in `enc.lay.11.att.output.LayerNorm.weight`. A name stays too wide only if it could not be told apart."""
    if all(cell_len(name) <= width for name in names):
        return list(names)
    for fewest_letters in 3, 1:
        short = _with_short_words(names, width, fewest_letters)
        if all(cell_len(name) <= width for name in short):
            return short
    return _without_middles(_with_short_words(names, width, 3), width)


def truncated(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + _ELLIPSIS


def _with_short_words(names: Sequence[str], width: int, fewest_letters: int) -> list[str]:
    """Shortens every word, and then gives back those that there is room for. A word has one form in all the names."""
    # Words are at the odd places.
    split_names = [_WORD.split(name) for name in names]
    # For each word, the rows that have it and how many times, and how near the end of a name it comes.
    uses: dict[str, Counter[int]] = defaultdict(Counter)
    distances: dict[str, int] = {}
    for row, parts in enumerate(split_names):
        for distance, word in enumerate(reversed(parts[1::2])):
            uses[word][row] += 1
            distances[word] = min(distance, distances.get(word, distance))
    forms = _unique_prefixes(set(uses), fewest_letters)

    def spelled(parts: list[str]) -> str:
        return "".join(forms.get(part, part) for part in parts)

    room = [width - cell_len(spelled(parts)) for parts in split_names]
    for word in sorted(uses, key=lambda word: (distances[word], len(word))):
        growth = cell_len(word) - cell_len(forms[word])
        if all(growth * count <= room[row] for row, count in uses[word].items()):
            forms[word] = word
            for row, count in uses[word].items():
                room[row] -= growth * count
    return list(map(spelled, split_names))


def _unique_prefixes(words: set[str], fewest_letters: int) -> dict[str, str]:
    """For each word, its shortest beginning that no other word has, or else all of it."""
    lengths = dict.fromkeys(words, fewest_letters)
    for neighbours in pairwise(sorted(words)):
        needed = next(count for count, (one, other) in enumerate(zip_longest(*neighbours), 1) if one != other)
        for word in neighbours:
            lengths[word] = max(lengths[word], needed)
    return {word: word[:length] for word, length in lengths.items()}


def _without_middles(names: list[str], width: int) -> list[str]:
    """Keeps as much of each name's end as still tells them all apart."""
    for head in range(width):
        short = [_without_middle(name, head, width) for name in names]
        if len(set(short)) == len(set(names)):
            return short
    return names


def _without_middle(name: str, head: int, width: int) -> str:
    if cell_len(name) <= width:
        return name
    return set_cell_size(name, head) + _ELLIPSIS + set_cell_size(name[::-1], width - head - 1)[::-1]
