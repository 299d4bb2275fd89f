"""Coordinates for Hamiltonian paths: no bounds, and no funnels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, median
from mcfit.inference.coordinates.natural import Evaluated
from mcfit.target import Level, LogDensity, Target, defined, parents

# Where the data outweigh the prior by this much at every draw, a level has no funnel to remove.
_FULLY_CENTRED = 30
_PRECISIONS = np.geomspace(1e-2, 1e4, 19)  # that are tried for a member's data, as multiples of its prior's
_PRESSING_SDS = 0.3  # from a bound


class Unbounded:
    """A logarithm for one bound and a logit for two. The bounds of the `walled` levels stay as walls.

    A scale with a `knee` is knee * sinh|u|: linear near zero, where a logarithm would stretch a
    little mass into a long tail that paths cross only slowly.
    """

    def __init__(
        self,
        target: Target,
        restriction: LogDensity | None,
        walled: Sequence[Level] = (),
        knees: FloatArray | None = None,
    ) -> None:
        self.target, self._restriction = target, restriction
        lower, upper = target.space.lower.copy(), target.space.upper.copy()
        for level in walled:
            lower[level.indices], upper[level.indices] = 0 if level.logarithmic else -np.inf, np.inf
        knees = np.full(len(lower), np.nan) if knees is None else knees
        self.mirrored = np.flatnonzero(knees > 0)
        self._knees = knees[self.mirrored]
        has_lower, has_upper = (np.isfinite(bounds) & np.isnan(knees) for bounds in (lower, upper))
        self._one, self._two = np.flatnonzero(has_lower ^ has_upper), np.flatnonzero(has_lower & has_upper)
        self._edge = np.where(has_lower, lower, upper)[self._one]
        self._side = np.where(has_lower, 1.0, -1.0)[self._one]
        self._low, self._width = lower[self._two], (upper - lower)[self._two]

    def transform(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the user's values, and their derivatives."""
        user, slopes = points.copy(), np.ones_like(points)
        slopes[:, self._one] = offsets = self._side * np.exp(points[:, self._one])
        user[:, self._one] = self._edge + offsets
        if self._two.size:
            odds = np.exp(-points[:, self._two])
            user[:, self._two] = self._low + (offsets := self._width / (1 + odds))
            slopes[:, self._two] = offsets / (1 + 1 / odds)
        if self.mirrored.size:
            signed = points[:, self.mirrored]
            user[:, self.mirrored] = self._knees * np.sinh(np.abs(signed))
            slopes[:, self.mirrored] = np.copysign(self._knees * np.cosh(signed), signed)
        return user, slopes

    def from_user(self, user: FloatArray) -> FloatArray:
        points = user.copy()
        points[:, self._one] = np.log(np.maximum(self._side * (user[:, self._one] - self._edge), 1e-300))
        share = np.clip((user[:, self._two] - self._low) / self._width, 1e-300, 1 - 1e-16)
        points[:, self._two] = np.log(share / (1 - share))
        points[:, self.mirrored] = np.arcsinh(user[:, self.mirrored] / self._knees)
        return points

    def log_jacobian(self, user: FloatArray, slopes: FloatArray) -> FloatArray:
        values = np.log(np.abs(slopes)).sum(axis=1)
        return values + self._restriction(user) if self._restriction else values

    def add_jacobian_gradient(self, points: FloatArray, gradients: FloatArray) -> None:
        gradients[:, self._one] += 1
        if self._two.size:
            gradients[:, self._two] -= np.tanh(points[:, self._two] / 2)
        if self.mirrored.size:
            gradients[:, self.mirrored] += np.tanh(points[:, self.mirrored])


class _Member(NamedTuple):
    """One level's terms at some points."""

    pull: FloatArray  # the prior's share of the precision
    offset: FloatArray  # of the location from the data's estimate
    scale: FloatArray
    sd: FloatArray


def _conditional(location: FloatArray, scale: FloatArray, centring: FloatArray) -> tuple[FloatArray, _Member]:
    precision, estimate = centring
    pull = 1 / (1 + precision * scale**2)
    member = _Member(pull, location - estimate, scale, scale * np.sqrt(pull))
    return estimate + pull * member.offset, member


class NonCentred:
    """Each member of a hierarchy, standardised by its mean and sd given the level above.

    `centring` (3, parameter) holds each member's data as a precision and an estimate, and each
    scatter's knee; it is NaN where those do not apply. The coordinates are then non-centred
    wherever the scatter is small beside that precision and centred wherever it is large, so neither
    end has a funnel. A lognormal member is standardised by its logarithm.
    """

    def __init__(self, target: Target, restriction: LogDensity | None, centring: FloatArray) -> None:
        self.cost = target.structure.cost.times(1.5)
        self._levels = [
            (level, slice(level.indices[0], level.indices[-1] + 1), centring[:2, level.indices])
            for level in target.structure.levels
            if not np.isnan(centring[0, level.indices[0]])
        ]
        self._inner = Unbounded(target, restriction, [level for level, _, _ in self._levels], centring[2])

    def _transform(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, list[_Member]]:
        log_jacobian, members = np.zeros(len(points)), []
        user, slopes = self._inner.transform(points)
        for level, columns, centring in self._levels:
            mean, member = _conditional(*level.location_and_scale(user), centring)
            user[:, columns] = mean + member.sd * points[:, columns]
            if level.logarithmic:
                slopes[:, columns] = user[:, columns] = np.exp(user[:, columns])
            log_jacobian += np.log(member.sd).sum(axis=-1)
            members.append(member)
        return user, slopes, log_jacobian + self._inner.log_jacobian(user, slopes), members

    def to_user(self, points: FloatArray) -> FloatArray:
        return self._transform(points)[0]

    def from_user(self, user: FloatArray) -> FloatArray:
        points = self._inner.from_user(user)
        for level, columns, centring in self._levels:
            mean, member = _conditional(*level.location_and_scale(user), centring)
            points[:, columns] = (points[:, columns] - mean) / member.sd
        return points

    def evaluate(self, points: FloatArray, _: object = None) -> Evaluated:
        user, _, log_jacobian, _ = self._transform(points)
        log_posterior = self._inner.target(user)
        # Only Hamiltonian paths, which use `gradient`, may enter the mirror image.
        log_jacobian[(points[:, self._inner.mirrored] < 0).any(axis=1)] = -np.inf
        return Evaluated(points, defined(log_posterior + log_jacobian), user, log_posterior)

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.evaluate(points).values

    def gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        user, slopes, log_jacobian, members = self._transform(points)
        values, gradients = self._inner.target.gradient(user)
        gradients *= slopes
        self._inner.add_jacobian_gradient(points, gradients)
        for (level, columns, _), (pull, offset, scale, sd) in zip(
            self._levels[::-1], members[::-1], strict=True
        ):
            outer = gradients[:, columns]
            by_scale = pull / scale * (outer * (sd * points[:, columns] - 2 * (1 - pull) * offset) + 1)
            upwards = level.pull_back(user, outer * pull, by_scale)
            outer *= sd
            gradients += upwards * slopes
        return defined(values + log_jacobian), gradients


def no_centring(size: int) -> FloatArray:
    return np.full((3, size), np.nan)


def _presses_bounds(target: Target, level: Level, user: FloatArray) -> bool:
    """Whether paths would often hit the bounds of a truncated level, were they left as walls."""
    values, lower, upper = (
        user[:, level.indices],
        target.space.lower[level.indices],
        target.space.upper[level.indices],
    )
    room = np.minimum(np.where(level.logarithmic & (lower == 0), np.inf, values - lower), upper - values)
    return bool((room < _PRESSING_SDS * values.std(axis=0)).mean(axis=0).sum() > 0.5)


def fitted_centring(target: Target, user: FloatArray) -> FloatArray:
    """Fit each member's precision and estimate to (point, parameter) draws, by maximum likelihood."""
    centring, scatters = no_centring(user.shape[1]), np.zeros(user.shape[1], dtype=bool)
    for level in target.structure.levels:
        values = np.log(user[:, level.indices]) if level.logarithmic else user[:, level.indices]
        location, scale = (np.broadcast_to(part, values.shape) for part in level.location_and_scale(user))
        fits, misfits = [], []
        for precision in np.outer(_PRECISIONS, median(scale) ** -2.0):
            pull = 1 / (1 + precision * scale**2)
            weight, rest = 1 / (scale**2 * pull), values - pull * location
            estimate = (weight * (1 - pull) * rest).sum(axis=0) / (weight * (1 - pull) ** 2).sum(axis=0)
            fits.append([precision, estimate])
            misfits.append((weight * (rest - (1 - pull) * estimate) ** 2 - np.log(weight)).mean(axis=0))
        best = np.array(fits)[np.argmin(misfits, axis=0), :, np.arange(len(level.indices))].T
        if (best[0] * scale.min(axis=0) ** 2 < _FULLY_CENTRED).any() and not _presses_bounds(
            target, level, user
        ):
            centring[:2, level.indices] = best
            scatters |= parents(level, user[:1])[1]
    space, ordered = target.space, np.sort(user, axis=0)
    reaches_zero = scatters & np.isnan(centring[0]) & (space.lower == 0) & (2 * ordered[-1] < space.upper)
    centring[2, reaches_zero] = ordered[len(user) // 2, reaches_zero] / 2
    return centring
