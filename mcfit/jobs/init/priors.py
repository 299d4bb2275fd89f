"""Proper priors, in round numbers, that hold all that the data allow, and hold it once."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.jobs.init.allowed import AllowedRange, Side, what_data_allow
from mcfit.jobs.init.fits import Fits, plainest_fits
from mcfit.jobs.init.parameters import Parameter, Span, hull
from mcfit.jobs.init.surface import Surface
from mcfit.jobs.init.symmetries import Symmetries
from mcfit.rounding import plus_minus

# A well-measured value gets more room than it needs, so that the config suits similar data too: as far as
# zero is, but within this many widths of its likely values, which keeps a Unix time near the data.
_MOST_WIDTHS = 250
_MOST_RIPPLES = 6  # of room for a frequency, so that its aliases stay outside
_RIVAL_FACTOR = 2  # a uniform prior would favour the larger of two rival values by as much
_DETECTED = 5  # standard deviations: the highest of many peaks in pure noise can pass 4
_NOISE_ROOM = 10  # times the noise levels that the data allow
_UNDETERMINED_ROOM = 10  # times a value that the data do not determine at all
_MOST_HALVED_DECADES = 6  # a longer range ends at whole decades


class PriorRange(NamedTuple):
    needed: Span
    roomy: Span
    limits: Span  # which rounding must not pass
    is_logarithmic: bool = False
    remark: str = ""

    def within(self, limits: Span) -> "PriorRange":
        return self._replace(
            needed=self.needed.within(limits),
            roomy=self.roomy.within(limits),
            limits=self.limits.within(limits),
        )


class Suggestion(NamedTuple):
    prior: str
    comment: str = ""


class Suggestions(NamedTuple):
    priors: dict[str, Suggestion]  # by the parameter's name
    orders: list[list[str]]  # parameters that need a constraint to stay in increasing order
    needed: dict[str, Span]


def suggest_priors(
    surface: Surface, parameters: list[Parameter], noise: Mapping[str, IntArray], found: FloatArray
) -> Suggestions:
    """Suggest priors for the curve's `parameters` and the `noise`'s, from the maxima that were `found`."""
    symmetries = Symmetries(surface, parameters, found[0])
    fits = plainest_fits(surface, symmetries, found)
    indices = {one.name: one.indices for one in symmetries.signed} | dict(noise)
    best, allowed = what_data_allow(surface, symmetries, fits, indices)
    fits = fits._replace(best=best)
    ranges = {
        one.name: _range(surface, symmetries, fits, one, allowed[one.name]) for one in symmetries.signed
    }
    ranges |= {name: _noise_range(surface, allowed[name], own) for name, own in noise.items()}
    orders = [names for ordering in fits.orderings if (names := _separate(ordering, ranges))]
    errors = surface.errors(best) * (math.sqrt(surface.rows / surface.dof) if noise else 1)
    priors = {
        name: Suggestion(
            _written_prior(ranges[name]), _comment(best[own], errors[own], allowed[name], ranges[name])
        )
        for name, own in indices.items()
    }
    for parameter in parameters:
        if period := symmetries.periods.get(parameter.name):
            priors[parameter.name] = _one_cycle(best[parameter.indices], period)
    return Suggestions(priors, orders, {name: span.needed for name, span in ranges.items()})


# Ranges


def _range(
    surface: Surface, symmetries: Symmetries, fits: Fits, parameter: Parameter, allowed: list[AllowedRange]
) -> PriorRange:
    values = fits.best[parameter.indices]
    ends = [side.possible for one in allowed if one.is_determined for side in (one.low, one.high)]
    limits = bounds = Span(surface.lower[parameter.indices].min(), surface.upper[parameter.indices].max())
    possible = hull([*ends, *values]).within(limits)
    column = parameter.column if parameter.column and parameter.column.within(possible).width >= 0 else None
    if column and parameter.is_break:
        limits = limits.within(_limits_of_a_break(column, allowed))
    if not (column or parameter.is_offset or possible.low < 0 < possible.high):
        # A sign that the data settle is kept, which also leaves out every mirror image.
        limits = limits.within(Span(-math.inf, 0) if possible.low < 0 else Span(0, math.inf))
    is_scale = not parameter.has_origin and 0 in limits and math.isinf(limits.width)
    if is_scale and all(one.profile.start for one in allowed) and _spans_factors(allowed):
        needed = hull([end for one in allowed for end in _with_margins(one, is_logarithmic=True)])
        if not (parameter.is_linear and _may_be_absent(surface, symmetries, fits.best, parameter)):
            return PriorRange(needed, needed, limits, is_logarithmic=True)
        reach = min(np.abs(needed).max(), _UNDETERMINED_ROOM * np.abs(values).max())
        either_sign = Span(-reach, reach)
        return PriorRange(
            either_sign, either_sign, bounds, remark="the data cannot tell this from zero"
        ).within(bounds)
    needed = hull([end for one in allowed for end in _with_margins(one, is_logarithmic=False)])
    room = column or hull([end for one in allowed if one.is_determined for end in _room(one)] or needed)
    if ripple := symmetries.ripples.get(parameter.name):
        halfway = [np.abs(alias[parameter.indices] - np.abs(values)).max() / 2 for alias in fits.aliases]
        reach = min([_MOST_RIPPLES * ripple, *halfway])
        room = room.within(Span(values.min() - reach, values.max() + reach))
    return PriorRange(needed, hull([*needed, *room]), limits).within(limits)


def _may_be_absent(surface: Surface, symmetries: Symmetries, best: FloatArray, amplitude: Parameter) -> bool:
    """Tell whether its term could be noise, so that a log prior, which leaves out zero, would invent it."""
    without = np.where(symmetries.mask(amplitude), 0, best)
    _, heights = symmetries.with_linear_solved(np.array([best, without]), amplitude)
    return bool(heights[0] - heights[1] < _DETECTED**2 / 2)


def _spans_factors(allowed: list[AllowedRange]) -> bool:
    """Tell whether some value is known only to within a factor, around one fit or between rival fits."""
    return any(one.by_factors for one in allowed) or any(
        one.profile.axis == other.profile.axis and one.profile.start / other.profile.start > _RIVAL_FACTOR
        for one, other in itertools.permutations(allowed, 2)
    )


def _limits_of_a_break(column: Span, allowed: list[AllowedRange]) -> Span:
    """Beyond its column a break changes nothing, unless the data measure it there, as they do a threshold."""
    measured = hull([*column, *(side.reached for one in allowed for side in one[1:] if side.is_ruled_out)])
    return Span(
        -math.inf if measured.low < column.low else column.low,
        math.inf if measured.high > column.high else column.high,
    )


def _with_margins(allowed: AllowedRange, *, is_logarithmic: bool) -> Span:
    """Reach about 5.5 standard deviations where the data allow no more, and to the end of a runaway."""
    start, low, high = allowed.profile.start, allowed.low, allowed.high
    if not allowed.is_determined:
        reach = _UNDETERMINED_ROOM * (abs(start) or 1)
        return hull(
            [start / _UNDETERMINED_ROOM, start * _UNDETERMINED_ROOM] if is_logarithmic else [-reach, reach]
        )
    sign, smallest = math.copysign(1, start), min(abs(value) for value in (low.likely, high.likely) if value)

    def scaled(value: float) -> float:
        return sign * math.log(max(sign * value, 0) or smallest / 30) if is_logarithmic else value

    width = scaled(high.likely) - scaled(low.likely)

    def end(side: Side, direction: int) -> float:
        gap = abs(scaled(side.possible) - scaled(side.likely))
        margin = max(2.5 * gap if side.is_ruled_out else gap, 0 if side.is_open else width / 4)
        # Far beyond the likely values, an unlikely plateau would gain weight by its mere size.
        margin = min(margin, (2 if is_logarithmic else 5) * width)
        if is_logarithmic and low.is_open and high.is_open:  # the curve hardly changes between two plateaus
            margin = max(margin, math.log(_UNDETERMINED_ROOM))
        moved = scaled(side.likely) + direction * margin
        return sign * math.exp(min(max(sign * moved, -690), 690)) if is_logarithmic else moved

    return hull([end(low, -1), end(high, 1)])


def _room(allowed: AllowedRange) -> Span:
    _, low, high = allowed
    middle, reach = (low.likely + high.likely) / 2, _MOST_WIDTHS * (high.likely - low.likely)
    # Data without noise give a width of nothing but rounding.
    reach = min(reach, abs(middle)) if reach > 1e-6 * abs(middle) else abs(middle)
    return Span(middle - reach, middle + reach)


def _noise_range(surface: Surface, allowed: list[AllowedRange], indices: IntArray) -> PriorRange:
    high = max(
        min(one.high.possible, _NOISE_ROOM * one.high.likely) if one.is_determined else one.profile.start
        for one in allowed
    )
    lows = [one.low.possible / _NOISE_ROOM for one in allowed if one.low.is_ruled_out]
    # A level that the data cannot tell from zero has no smallest decade.
    low = min(lows, default=surface.lower[indices].min())
    # Upwards, its posterior falls only as the power dof.
    span = Span(low, high * _NOISE_ROOM ** max(1, 3 / surface.dof))
    return PriorRange(span, span, Span(0, math.inf), is_logarithmic=span.low > 0)


def _separate(ordering: list[Parameter], ranges: dict[str, PriorRange]) -> list[str]:
    """Keep alike components apart by cutting their ranges. Return their names if it takes a constraint."""
    names, overlap = [parameter.name for parameter in ordering], False
    for below, above in itertools.pairwise(names):
        gap = Span(ranges[below].needed.high, ranges[above].needed.low)
        if gap.width <= 0:
            overlap = True
            continue
        exponent = math.floor(math.log10(gap.width))
        border = _decimal(round((gap.low + gap.high) / 2 / 10.0**exponent), exponent)
        ranges[below] = ranges[below].within(Span(-math.inf, border))
        ranges[above] = ranges[above].within(Span(border, math.inf))
    return names if overlap else []


# Round numbers


def _written_prior(span: PriorRange) -> str:
    low, high = (_in_decades if span.is_logarithmic else _rounded_outwards)(span.roomy).within(span.limits)
    return f"{'loguniform' if span.is_logarithmic else 'uniform'}({_written(low)}, {_written(high)})"


def _rounded_outwards(span: Span) -> Span:
    exponent = math.floor(math.log10(span.width / 2))
    low, high = (end / 10.0**exponent for end in span)
    return Span(_decimal(math.floor(low + 1e-9), exponent), _decimal(math.ceil(high - 1e-9), exponent))


def _in_decades(span: Span) -> Span:
    """Round outwards to 1 or 3 times a power of ten."""
    small, large = sorted(2 * math.log10(abs(end)) for end in span)
    step = 2 if large - small > 2 * _MOST_HALVED_DECADES else 1
    halves = step * math.floor(small / step), step * math.ceil(large / step)
    return hull([math.copysign(_decimal(1 + half % 2 * 2, half // 2), span.low) for half in halves])


def _one_cycle(values: FloatArray, period: float) -> Suggestion:
    if math.isclose(period, math.tau, rel_tol=1e-6):
        return Suggestion("angle", "every turn fits alike")
    # The cycle ends in the widest gap between the groups' values.
    places = values[0] + np.sort((values - values[0]) % period)
    gaps = np.diff(places, append=places[0] + period)
    exponent = math.floor(math.log10(period)) - 1
    high = (places[gaps.argmax()] + gaps.max() / 2) / 10.0**exponent
    digits = math.ceil(high - period / 10.0**exponent), math.floor(high)
    low, high = (_written(_decimal(whole, exponent)) for whole in digits)
    return Suggestion(f"uniform({low}, {high})", "one cycle, as every other cycle fits alike")


def _decimal(digits: int, exponent: int) -> float:
    return float(f"{digits}e{exponent}")


def _written(value: float) -> str:
    text = f"{value:z.15g}"
    short = np.format_float_scientific(float(text), trim="-", exp_digits=1).replace("e+", "e")
    return short if "e" in text or len(text) > len(short) + 2 else text


def _comment(values: FloatArray, errors: FloatArray, allowed: list[AllowedRange], span: PriorRange) -> str:
    if not any(one.is_determined and not (one.low.is_open and one.high.is_open) for one in allowed):
        return "the data do not determine this: fix it, or give it a prior from what you know"
    if len(values) > 1:
        return f"best fits {_brief(values.min())} to {_brief(values.max())}"
    _, low, high = allowed[0]
    if span.remark:
        return span.remark
    if low.is_open != high.is_open:
        return f"the data give only {'an upper' if low.is_open else 'a lower'} limit"
    if span.is_logarithmic:
        return f"best fit {_brief(values[0])}"
    # The place of a jump has no standard error, however well it is known.
    return f"best fit {plus_minus(values[0], errors[0] if errors[0] < span.roomy.width else None)}"


def _brief(value: float) -> str:
    return _written(float(f"{value:.3g}"))
