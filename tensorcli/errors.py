"""The one error that users see."""

from collections.abc import Iterable


class TensorError(ValueError):
    """Bad input, or a job that cannot be done. The message names the cause and, where there is one, the fix."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the choice nearest to `word`; empty if none is near."""
    import difflib

    near = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
