"""The one error that users see."""

from collections.abc import Iterable


class TensorError(ValueError):
    """Bad input, or a job that cannot be done. The message names the cause and, where there is one, the fix."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the choice nearest to `word`; empty if none is near."""
    import difflib

    spelled = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), spelled, n=1)
    return f" Did you mean {spelled[near[0]]!r}?" if near else ""
