"""A table as a function: straight between its points."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.functions import Function

# In steps. Points this near an even grid are taken to lie on it, as their digits were rounded.
EVEN_WITHIN = 1e-4


class Jump(NamedTuple):
    knot: float
    before: float
    after: float


class Segments(Function):
    """A straight segment between each two knots. Beyond them it is `outside`, or else level."""

    def __init__(
        self, name: str, knots: FloatArray, starts: FloatArray, ends: FloatArray, outside: float | None
    ) -> None:
        self.knots, self.starts, self.ends, self.outside = knots, starts, ends, outside
        super().__init__(f"{name}(x)", self._values, cost=8, kinks=True, jumps=bool(self.steps))
        self.slopes = (ends - starts) / np.diff(knots)
        self._key = name, knots.tobytes(), starts.tobytes(), ends.tobytes(), repr(outside)
        grid, step = np.linspace(knots[0], knots[-1], len(knots), retstep=True)
        self.spacing = float(step) if np.abs(knots - grid).max() < EVEN_WITHIN * step else None
        self.failure = (
            f"its argument is beyond the table, which runs from {knots[0]:.6g} to {knots[-1]:.6g}. "
            'Extend the table, or give it "outside": a number, or nearest.'
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Segments) and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def has_derivatives(self) -> bool:
        return True

    @property
    def is_undefined_outside(self) -> bool:
        return self.outside is not None and bool(np.isnan(self.outside))

    @cached_property
    def derivative(self) -> "Segments":
        return Segments(f"slope of {self.name}", self.knots, self.slopes, self.slopes, 0.0)

    @cached_property
    def steps(self) -> list[Jump]:
        first, last = (self.starts[0], self.ends[-1]) if self.outside is None else (self.outside,) * 2
        before, after = np.append(first, self.ends), np.append(self.starts, last)
        found = np.column_stack([self.knots, before, after])[np.abs(after - before) > 0]
        return [Jump(*row) for row in found.tolist()]

    def _values(self, x: Any) -> Any:
        within = np.clip(x, self.knots[0], self.knots[-1])
        segment = self._segment(within)
        start, slope, knot = (
            each.take(segment, mode="clip") for each in (self.starts, self.slopes, self.knots[:-1])
        )
        values = start + slope * (within - knot)
        if self.outside is None:
            return values
        # An x that was worked out, as from a change of units, may miss an end by rounding.
        return np.where(np.abs(x - within) > 1e-12 * np.abs(within), self.outside, values)

    def _segment(self, x: Any) -> IntArray:
        if self.spacing:
            return ((x - self.knots[0]) / self.spacing).astype(np.intp)
        return np.searchsorted(self.knots, x, side="right") - 1
