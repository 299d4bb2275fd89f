"""Other values that give the same curve: mirror images, later cycles, and components in another order.

They are found by trying them, so that they hold for any formula, and for a Python function.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.jobs.init.parameters import Parameter, alike_components
from mcfit.jobs.init.surface import Surface

# A mirror image may change the signs of two more parameters, from among this many that stand nearest.
_NEIGHBOURS = 4
_SCAN = np.linspace(-0.5, 0.5, 64)


class Ripple(NamedTuple):
    """How far one parameter moves before the curve is another altogether, or else is the same again."""

    length: float
    is_period: bool


class Symmetries:
    def __init__(self, surface: Surface, parameters: Sequence[Parameter], best: FloatArray) -> None:
        self._surface, self._parameters = surface, parameters
        self._errors = surface.errors(best)
        self.ripples: dict[str, float] = {}
        self.periods: dict[str, float] = {}
        self._phases: list[Parameter] = []
        # Time origins come first, since one that lies far from the data makes a period act as a phase.
        for parameter in sorted(parameters, key=lambda one: one.column is None):
            if parameter.may_oscillate:
                ripple = self._ripple(best, parameter)
                (self.periods if ripple.is_period else self.ripples)[parameter.name] = ripple.length
                self._phases += [parameter] * ripple.is_period
                best = self.in_central_cycle(best)
                if ripple.is_period:  # which is measured more exactly from there
                    self.periods[parameter.name] = self._ripple(best, parameter).length
        # A sign is taken from a width or a rate before it is from an amplitude.
        self.signed = [one for one in parameters if one.name not in self.periods]
        self.signed.sort(key=lambda one: one.is_linear)
        self._components = alike_components(surface.model, list(parameters))

    def are_twins(self, point: FloatArray, others: FloatArray, tolerance: float = 1e-3) -> BoolArray:
        """Mark the `others` whose curve is the point's, to within this share of its range."""
        curves = self._surface.curves(np.vstack([point, others]))
        return np.abs(curves[1:] - curves[0]).max(axis=1) <= tolerance * np.ptp(curves[0])

    def mask(self, *parameters: Parameter) -> BoolArray:
        mask = np.zeros(len(self._surface.lower), dtype=bool)
        for parameter in parameters:
            mask[parameter.indices] = True
        return mask

    def with_linear_solved(self, points: FloatArray, held: Parameter) -> tuple[FloatArray, FloatArray]:
        linear = self.mask(*(one for one in self._parameters if one.is_linear and one is not held))
        return self._surface.climb(points, linear, tolerance=1e-6)

    # Periods

    def _ripple(self, best: FloatArray, parameter: Parameter) -> Ripple:
        along, curve = self.mask(parameter), self._surface.curves(best[None])

        def distances(shifts: FloatArray) -> FloatArray:
            change = self._surface.curves(best + along * shifts[:, None]) - curve
            return np.nan_to_num(np.hypot.reduce(change, axis=1), nan=np.inf)

        size = max(np.abs(best[along]).max(), self._errors[along].min())
        shifts = size * np.geomspace(1e-15, 1e4, 95)
        far = distances(shifts)
        furthest = far[np.isfinite(far)].max(initial=0)
        length = float(shifts[(far >= 0.7 * furthest).argmax()])
        # A sine recovers after four such lengths, and a train of narrow pulses after many.
        shifts = length * np.arange(1, 40, 0.25)
        recovered = np.flatnonzero(distances(shifts) < 0.25 * furthest)
        if not recovered.size:
            return Ripple(length, is_period=False)
        period = shifts[recovered[0]]
        for width in length * 0.25 ** np.arange(17):
            shifts = period + width * np.linspace(-1, 1, 9)
            period = shifts[distances(shifts).argmin()]
        # A mirror image comes back once, and a cycle again and again.
        is_period = distances(period * np.array([1, 2])).max() < (1e-8 + 1e-13 * size / period) * furthest
        return Ripple(float(period) if is_period else length, bool(is_period))

    def in_central_cycle(self, point: FloatArray) -> FloatArray:
        """Move each phase to the cycle around zero, and each time origin to the middle of the data.

        There it is best known, and least tied to the period.
        """
        point = point.copy()
        for phase in self._phases:
            period, centre = self.periods[phase.name], np.mean(phase.column or 0)
            turns = np.round((centre - point[phase.indices]) / period)
            point[phase.indices] += period * turns
            # Many turns multiply the period's own error, so the place in the cycle is found again.
            for axis in phase.indices[np.abs(turns) > 10]:
                own = np.arange(len(point)) == axis
                trials = np.where(own, centre + period * _SCAN[:, None], point)
                start = trials[[self._surface.density(trials).argmax()]]
                point = self._surface.climb(start, own, tolerance=1e-9)[0][0]
        return point

    # Mirror images

    def mirror_image(
        self, point: FloatArray, parameter: Parameter, kept: Sequence[Parameter]
    ) -> FloatArray | None:
        """Find the same curve with `parameter` positive, and with none of `kept` newly negative."""
        trials = np.array(list(self._reflections(point, parameter)))
        trials, heights = self.with_linear_solved(trials, parameter)
        (point,), (height,) = self.with_linear_solved(point[None], parameter)
        spoils = ((trials < 0) & (point >= 0) & self.mask(*kept)).any(axis=1)
        trials = trials[(np.abs(heights - height) < 0.01 + 1e-6 * abs(height)) & ~spoils]
        return next(iter(trials[self.are_twins(point, trials)]), None)

    def _reflections(self, point: FloatArray, lead: Parameter) -> Iterator[FloatArray]:
        """Yield the point with `lead` made positive, and with other signs and phases changed to suit."""
        negative = point[lead.indices] < 0

        def members(parameter: Parameter) -> BoolArray:
            own = (
                parameter.indices[negative] if len(parameter.indices) == len(negative) else parameter.indices
            )
            return np.isin(np.arange(len(point)), own)

        def nearest(candidates: Sequence[Parameter]) -> list[Parameter]:
            place = self._parameters.index
            return sorted(candidates, key=lambda one: abs(place(one) - place(lead)))[:_NEIGHBOURS]

        others = [] if lead.is_linear else [one for one in self.signed if not (one.is_linear or one is lead)]
        for count in range(3):
            for partners in itertools.combinations(nearest(others), count):
                flipped = np.where(np.any([*map(members, (lead, *partners))], axis=0), -point, point)
                yield flipped
                for phase in nearest(self._phases):
                    half = self.periods[phase.name] / 2
                    for turned in (flipped + half, -flipped, half - flipped):
                        yield np.where(members(phase), turned, flipped)

    def most_positive(self, point: FloatArray) -> FloatArray:
        for position, parameter in enumerate(self.signed):
            if (point[parameter.indices] < 0).any():
                image = self.mirror_image(point, parameter, self.signed[:position])
                point = point if image is None else image
        return point

    # Order

    def orderings(self, point: FloatArray) -> list[list[Parameter]]:
        """For each set of alike components, list the parameters that tell them apart best."""
        errors = self._surface.errors(point) if self._components else point

        def separation(parameters: tuple[Parameter, ...]) -> tuple[bool, float]:
            values, spreads = (
                np.array([np.median(of[one.indices]) for one in parameters]) for of in (point, errors)
            )
            order = values.argsort()
            gaps = np.diff(values[order]) / (spreads[order][1:] + spreads[order][:-1])
            return not parameters[0].is_linear, float(gaps.min())

        return [list(max(zip(*terms, strict=True), key=separation)) for terms in self._components]

    def in_order(self, point: FloatArray, orderings: list[list[Parameter]]) -> FloatArray:
        point = point.copy()
        for terms, ordering in zip(self._components, orderings, strict=True):
            keys = np.array([point[parameter.indices] for parameter in ordering])  # (component, group)
            if any(len(parameter.indices) != keys.shape[1] for parameter in terms[0]):
                keys = np.median(keys, axis=1, keepdims=True)
            for alike in zip(*terms, strict=True):
                indices = np.array([parameter.indices for parameter in alike])
                point[indices] = np.take_along_axis(point[indices], keys.argsort(axis=0), axis=0)
        return point
