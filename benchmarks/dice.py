"""The kinds of random choice that the sweep's jobs are drawn with."""

import math
import random

from benchmarks.jobs import Shape


class Dice(random.Random):
    def weighted(self, weights: dict[str, int]) -> str:
        return self.choices(list(weights), list(weights.values()))[0]

    def log_uniform(self, low: float, high: float) -> int:
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def lengths(self, elements: float, shortest: Shape) -> Shape:
        """Random lengths, none under its `shortest`, with about this product."""
        room = max(1.0, elements / math.prod(shortest))
        shares = [self.uniform(0.3, 1) for _ in shortest]
        return tuple(round(low * room ** (share / sum(shares))) for low, share in zip(shortest, shares, strict=True))
