"""Where windows lie: kernel, stride, dilation, padding and ceil mode, for `pool`, `conv` and `filter` alike."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from tensorcli import options
from tensorcli.arrays import ceil_div
from tensorcli.errors import TensorError

# A number, one for each axis, (before, after) for each axis, the same as text, or the name of a mode.
Pad = int | str | Sequence[int | Sequence[int]]

PAD_MODES = ("valid", "same", "same-lower")
# One window, with its dilation, is held in memory whole.
MAX_WINDOW = 2**28


class Window(NamedTuple):
    """The windows along one axis. The defaults leave an axis as it is."""

    length: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil_mode: bool = False

    @property
    def is_identity(self) -> bool:
        return self == Window(self.length)

    @property
    def keeps_places(self) -> bool:
        """Whether there is a result for each position of the input, as in a running mean."""
        return self.stride == 1 and self.count == self.length

    @property
    def is_whole_axis(self) -> bool:
        return self.kernel == self.length and not self.before and not self.after

    @property
    def reach(self) -> int:
        """How many positions of the input one window spans."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many windows there are."""
        room = self.before + self.length + self.after - self.reach
        count = max(room // self.stride + 1, 0)
        # Ceil mode adds a window that overhangs the end, unless it would start in the padding.
        has_partial = self.ceil_mode and room % self.stride and count * self.stride < self.before + self.length
        return count + 1 if has_partial else count

    def covered(self, results: range) -> range:
        """The positions that these windows span, padding included."""
        start = results.start * self.stride - self.before
        return range(start, start + (len(results) - 1) * self.stride + self.reach)

    def needed(self, results: range, border: str, past_ends: bool = False) -> range:
        """The part of the input that these windows read, with what a border mirrors or wraps.

        A wrapped part is the whole axis, unless the input can be read `past_ends`.
        """
        covered = self.covered(results)
        start, stop = covered.start, covered.stop
        if border == "wrap" and (start < 0 or stop > self.length):
            return covered if past_ends and len(covered) < self.length else range(self.length)
        if border == "reflect":
            # Positions past either end read the input from that end inwards.
            start, stop = min(start, 2 * self.length - stop), max(stop, -start)
        start = min(max(start, 0), self.length)
        return range(start, min(max(stop, start), self.length))


def per_axis(values: Sequence[Any], count: int, option: str) -> Sequence[Any]:
    if len(values) not in (1, count):
        raise TensorError(f"{option} has {len(values)} values for {count} window axes; give one, or one for each")
    return values if len(values) == count else list(values) * count


def pad_mode(pad: Pad | None) -> str | None:
    if isinstance(pad, str) and pad.strip()[:1].isalpha():
        return options.choice(pad, PAD_MODES, "--pad", {"sameupper": "same"})
    return None


def pad_sizes(pad: Pad | None) -> list[tuple[int, int]]:
    """(before, after) for each value given. A mode, or no value, gives (0, 0)."""
    sizes = []
    for item in [0] if pad is None or pad_mode(pad) else options.items(pad):
        sides = item.split(":") if isinstance(item, str) else options.items(item)
        if len(sides) not in (1, 2):
            raise TensorError(f"--pad takes a number or before:after for each axis, not {item!r}")
        sizes.append((options.integer(sides[0], "--pad", 0), options.integer(sides[-1], "--pad", 0)))
    return sizes


def place_windows(
    label: str,
    shape: Sequence[int],
    axes: Sequence[int],
    kernel: Sequence[int],
    *,
    stride: options.Integers,
    dilation: options.Integers | None,
    pad: Pad | None,
    ceil_mode: bool = False,
) -> tuple[Window, ...]:
    """A window for each axis of `shape`. The settings follow the order of `axes`."""
    strides = per_axis(options.integers(stride, "--stride"), len(axes), "--stride")
    dilations = per_axis(options.integers(1 if dilation is None else dilation, "--dilation"), len(axes), "--dilation")
    pads = per_axis(pad_sizes(pad), len(axes), "--pad")
    mode = pad_mode(pad)
    windows = [Window(length) for length in shape]
    for axis, size, step, spacing, (before, after) in zip(axes, kernel, strides, dilations, pads, strict=True):
        window = Window(shape[axis], size, step, spacing, before, after, ceil_mode and not mode)
        if mode in ("same", "same-lower"):
            total = max((ceil_div(window.length, step) - 1) * step + window.reach - window.length, 0)
            before = total // 2 if mode == "same" else total - total // 2
            window = window._replace(before=before, after=total - before)
        elif window.reach > (padded := window.before + window.length + window.after):
            dilated = f" (kernel {size}, dilation {spacing})" if spacing > 1 else ""
            with_padding = f" ({padded} with padding)" if padded > window.length else ""
            raise TensorError(
                f"{label}: a window of {window.reach}{dilated} is larger than axis {axis} of length "
                f"{window.length}{with_padding}; use a smaller kernel or more --pad"
            )
        windows[axis] = window
    check_window_size(label, windows)
    return tuple(windows)


def check_window_size(label: str, windows: Sequence[Window]) -> None:
    if (size := prod(window.reach for window in windows)) > MAX_WINDOW:
        raise TensorError(f"{label}: a window spans {size:,} elements, and the limit is {MAX_WINDOW:,}")
