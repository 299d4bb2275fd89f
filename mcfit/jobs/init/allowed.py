"""What the data allow of each parameter, read from the profiles of the likelihood."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.jobs.init.fits import Fits
from mcfit.jobs.init.profiles import RULED_OUT, Profile, profiles
from mcfit.jobs.init.surface import Surface
from mcfit.jobs.init.symmetries import Symmetries

# Values whose best fit is within this many standard deviations of the best of all are likely.
_LIKELY = 2.2
# A runaway ends where its curve is this many standard deviations from its limit. Stopping sooner would leave
# out truths that the data cannot tell from the limit. Going on would add weight to the plateau, until the
# interval missed truths that the data nearly measure.
_LEVELLED = 0.08
# With a smaller relative error than this, a flat and a logarithmic prior give the same answer.
_LEAST_ERROR = 0.15
_MOST_MEMBERS_WALKED = 6


class Side(NamedTuple):
    """One end of a profile."""

    likely: float  # where values cease to be likely, or else where the curve has all but reached its limit
    possible: float  # the same, for being ruled out
    reached: float  # the last value tried that was not ruled out
    is_open: bool  # whether likely values go on without end
    is_ruled_out: bool  # whether the values beyond `possible` are


class AllowedRange(NamedTuple):
    """What the data allow of one value, around one fit."""

    profile: Profile
    low: Side
    high: Side

    @property
    def is_determined(self) -> bool:
        return self.low.likely < self.high.likely

    @property
    def by_factors(self) -> bool:
        """Whether it is known to within a factor, and not to within an amount."""
        profile = self.profile
        outer, end = (self.high, -1) if profile.start > 0 else (self.low, 0)
        if not outer.is_ruled_out:
            return True
        precision = abs(profile.start) / profile.error
        if not 0 < precision < 1 / _LEAST_ERROR:
            return False
        # Is the outer end nearer to where a Gaussian in the value would put it, or one in its logarithm?
        factor = profile.values[end] / profile.start
        fall = profile.drops[end] - profile.drops[profile.values == profile.start][0]
        return bool(2 * fall < precision**2 * (factor - 1) * math.log(factor))


def what_data_allow(
    surface: Surface, symmetries: Symmetries, fits: Fits, indices: Mapping[str, IntArray]
) -> tuple[FloatArray, dict[str, list[AllowedRange]]]:
    """Return the best fit, and what is allowed of each named parameter's members, around it and its rivals.

    This bounds the surface at zero wherever that removes a mirror image.
    """
    best, errors = fits.best, surface.errors(fits.best)
    top = float(surface.density(np.array([best, *fits.rivals])).max())
    names = {axis: name for name, own in indices.items() for axis in _members_to_walk(own, best, errors)}
    found = _walk(surface, [(best, axis) for axis in names], top)
    if (better := _better_start(surface, found)) is not None:
        best = symmetries.most_positive(better)
        top = max(top, float(surface.density(best[None])[0]))
        found = _walk(surface, [(best, axis) for axis in names], top)
    found += _around_rivals(surface, found, fits.rivals, top)
    allowed = {name: [one for one in found if names[one.profile.axis] == name] for name in indices}
    _remove_mirror_images(surface, symmetries, allowed)
    return best, allowed


def _members_to_walk(indices: IntArray, point: FloatArray, errors: FloatArray) -> list[int]:
    """Of many groups, only those that can stretch their common range matter."""
    if len(indices) <= _MOST_MEMBERS_WALKED:
        return indices.tolist()
    values, reach = point[indices], RULED_OUT * errors[indices]
    extremes = (values - reach, -values - reach, values, -values, np.abs(values), -reach / np.abs(values))
    return list(dict.fromkeys(int(indices[measure.argmin()]) for measure in extremes))


def _walk(surface: Surface, starts: list[tuple[FloatArray, int]], top: float) -> list[AllowedRange]:
    return [
        AllowedRange(profile, _side(surface, profile, -1), _side(surface, profile, 1))
        for profile in profiles(surface, starts, top)
    ]


def _better_start(surface: Surface, found: list[AllowedRange]) -> FloatArray | None:
    """Return a clearly better fit that a walk met, or else one as good that has not run so far away."""
    curve = [one for one in found if surface.in_curve[one.profile.axis]]
    if (least := min((one.profile.drops.min() for one in curve), default=0)) < -1:
        return next(
            one.profile.points[one.profile.drops.argmin()] for one in curve if least in one.profile.drops
        )
    for profile, low, high in curve:
        edge = high if profile.start > 0 else low
        if low.likely < high.likely and edge.is_open and profile.start / edge.likely > 10:
            beyond = profile.values / edge.likely >= 1
            return profile.points[np.where(beyond, np.abs(profile.values), np.inf).argmin()]
    return None


def _around_rivals(
    surface: Surface, found: list[AllowedRange], rivals: list[FloatArray], top: float
) -> list[AllowedRange]:
    """Walk from the rivals that lie furthest beyond each side where the best fit's profile ended."""
    starts = []
    for profile, low, high in found:
        if rivals and surface.in_curve[axis := profile.axis]:
            lowest, highest = (extreme(rivals, key=lambda point: point[axis]) for extreme in (min, max))
            starts += [(lowest, axis)] * bool(
                lowest[axis] < profile.values[0] and (low.is_ruled_out or lowest[axis] * profile.start < 0)
            )
            starts += [(highest, axis)] * bool(
                highest[axis] > profile.values[-1]
                and (high.is_ruled_out or highest[axis] * profile.start < 0)
            )
    # An unlikely plateau is no answer, but it could outweigh one by its mere size.
    return [
        one
        for one in _walk(surface, starts, top)
        if surface.sigmas(one.profile.drops.min()) < _LIKELY
        or (one.low.is_ruled_out and one.high.is_ruled_out)
    ]


def _remove_mirror_images(
    surface: Surface, symmetries: Symmetries, allowed: Mapping[str, list[AllowedRange]]
) -> None:
    """Bound at zero each parameter whose profile went on past zero only to repeat itself."""

    def crossings(name: str) -> list[Profile]:
        return [one.profile for one in allowed[name] if one.profile.values[0] < 0]

    for parameter in symmetries.signed:
        crossing = crossings(parameter.name)
        if crossing and all(profile.start >= 0 for profile in crossing):
            kept = [one for one in symmetries.signed if surface.is_positive(one) or not crossings(one.name)]
            if symmetries.mirror_image(crossing[0].points[0], parameter, kept) is not None:
                surface.lower[parameter.indices] = 0


def _side(surface: Surface, profile: Profile, direction: int) -> Side:
    points = profile.points[::direction]
    points = points[: _steps_to_limit(surface, points, profile)]
    values = points[:, profile.axis]
    drops = profile.drops[::direction][: len(points)] - min(profile.drops.min(), 0)
    sigmas = surface.sigmas(drops) if surface.in_curve[profile.axis] else np.sqrt(2 * drops)

    def last_within(level: float) -> int:
        return int(max(np.flatnonzero(sigmas <= level), default=sigmas.argmin()))

    def end(level: float) -> float:
        if sigmas[-1] > level:
            return _crossing(values[last_within(level) :], sigmas[last_within(level) :], level)
        remaining = surface.distances(points, points[-1:])
        last = max(np.flatnonzero(remaining > _LEVELLED), default=0)
        if last + 2 == len(values):
            return float(values[-1])  # It met the edge of where the model is defined, without levelling off.
        # A limit is approached geometrically, so the logarithm of what remains is nearly straight.
        return _crossing(values[last:], -np.log(remaining[last:] + 1e-9), -math.log(_LEVELLED))

    likely = max(_LIKELY, sigmas.min() + 0.4)  # a rival may be unlikely even at its best
    reached = float(values[last_within(RULED_OUT)])
    return Side(
        end(likely), end(RULED_OUT), reached, bool(sigmas[-1] <= likely), bool(sigmas[-1] > RULED_OUT)
    )


def _steps_to_limit(surface: Surface, points: FloatArray, profile: Profile) -> int:
    """Count the points until longer steps no longer move the curve. Further out, overflow may spoil them."""
    values = points[:, profile.axis]
    moves, strides = surface.distances(points[1:], points[:-1]), np.abs(np.diff(np.log(np.abs(values))))
    first = int((values == profile.start).argmax()) + 1
    for step in range(first, len(moves)):
        is_outwards = abs(values[step + 1]) > abs(values[step])
        is_slowing = strides[step] > strides[step - 1] and moves[step] <= moves[step - 1]
        if is_outwards and is_slowing and moves[step] < _LEVELLED / 2 < moves[:step].max() / 2:
            return step + 2
    return len(points)


def _crossing(values: FloatArray, heights: FloatArray, level: float) -> float:
    """Return where the heights reach a level, between the first two values."""
    first, second = values[0], values[:2][-1]
    share = np.interp(level, heights[:2], np.arange(len(heights[:2])))
    is_one_sign = np.sign(first) * second > 0
    return float(first * (second / first) ** share if is_one_sign else first + share * (second - first))
