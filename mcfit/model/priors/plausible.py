"""Values on the scales that the data suggest, to start a search where a prior gives no hint."""

from collections.abc import Sequence

import numpy as np

from mcfit.arrays import FloatArray


class DataScales:
    def __init__(self, inputs: Sequence[FloatArray], responses: Sequence[FloatArray]) -> None:
        self._inputs = list(inputs or responses) or [np.array([0.0, 1.0])]
        self._sizes = np.array([np.abs(column).max() or 1.0 for column in responses] or [1.0])
        self._lows = np.array([column.min() for column in self._inputs])
        self._spans = np.array([np.ptp(column) or abs(column[0]) or 1.0 for column in self._inputs])
        self._rows = max(len(column) for column in self._inputs)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        def decades(low: float, high: float) -> FloatArray:
            return 10 ** rng.uniform(low, high, count)

        column = rng.integers(len(self._spans), size=count)
        span, size = self._spans[column], rng.choice(self._sizes, count)
        sign = np.where(rng.random(count) < 0.25, -1, 1)
        with np.errstate(all="ignore"):
            kinds = {
                "a place along x": (0.25, self._lows[column] + span * rng.uniform(-0.1, 1.1, count)),
                "a width or a lifetime": (0.2, sign * span * decades(-max(2, np.log10(self._rows)), 1)),
                "a rate or a frequency": (0.17, sign * decades(-1, np.log10(4 * self._rows + 100)) / span),
                "a pure number": (0.15, sign * decades(-2, 1.5)),
                "a height": (0.07, sign * size * decades(-2, 0.5)),
                "a coefficient": (
                    0.13,
                    sign
                    * size ** rng.integers(-1, 2, count)
                    * span ** rng.integers(-3, 3, count)
                    * decades(-1, 1),
                ),
                "anything": (0.03, sign * decades(-30, 30)),
            }
        shares, values = zip(*kinds.values(), strict=True)
        return np.nan_to_num(np.choose(rng.choice(len(shares), count, p=shares), values))

    def yardstick(self, values: FloatArray) -> FloatArray:
        """Return the size of each value, or the span of a column if it is a place along that one."""
        near = np.abs(values[..., None] - self._lows) < 10 * self._spans
        return np.minimum(np.abs(values), np.where(near, self._spans, np.inf).min(axis=-1))
