"""Coordinates for Hamiltonian paths: no bounds, and no funnels."""

from collections.abc import Sequence

import numpy as np

from mcfit.density import FloatArray, Level, LogDensity, Target
from mcfit.inference.coordinates import defined


class Unbounded:
    """A logarithm for one bound and a logit for two."""

    def __init__(self, target: Target, restriction: LogDensity | None) -> None:
        self.target, self._restriction = target, restriction
        space = target.space
        has_lower, has_upper = np.isfinite(space.lower), np.isfinite(space.upper)
        self._one, self._two = np.flatnonzero(has_lower ^ has_upper), np.flatnonzero(has_lower & has_upper)
        self._edge = np.where(has_lower, space.lower, space.upper)[self._one]
        self._side = np.where(has_lower, 1.0, -1.0)[self._one]
        self._low, self._width = space.lower[self._two], (space.upper - space.lower)[self._two]

    def transform(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the user's values, and their derivatives."""
        user, slopes = points.copy(), np.ones_like(points)
        slopes[:, self._one] = offsets = self._side * np.exp(points[:, self._one])
        user[:, self._one] = self._edge + offsets
        if self._two.size:
            odds = np.exp(-points[:, self._two])
            user[:, self._two] = self._low + (offsets := self._width / (1 + odds))
            slopes[:, self._two] = offsets / (1 + 1 / odds)
        return user, slopes

    def from_user(self, user: FloatArray) -> FloatArray:
        points = user.copy()
        points[:, self._one] = np.log(np.maximum(self._side * (user[:, self._one] - self._edge), 1e-300))
        share = np.clip((user[:, self._two] - self._low) / self._width, 1e-300, 1 - 1e-16)
        points[:, self._two] = np.log(share / (1 - share))
        return points

    def log_jacobian(self, user: FloatArray, slopes: FloatArray) -> FloatArray:
        values = np.log(np.abs(slopes)).sum(axis=1)
        return values + self._restriction(user) if self._restriction else values

    def add_jacobian_gradient(self, points: FloatArray, gradients: FloatArray) -> None:
        gradients[:, self._one] += 1
        if self._two.size:
            gradients[:, self._two] -= np.tanh(points[:, self._two] / 2)


class NonCentred:
    """Members of a hierarchy as x = (1 - c) location + scale^(1 - c) z, with `centring` c from 0 to 1.

    c = 1 suits members that their data pin down, and c = 0 those that follow the prior
    (Gorinova et al. 2020). A lognormal member's unbounded coordinate is already its logarithm.
    """

    def __init__(self, inner: Unbounded, centring: FloatArray) -> None:
        self._inner = inner
        self._levels = [level for level in inner.target.levels if (centring[level.indices] < 1).any()]
        self._freedom = [1 - centring[level.indices] for level in self._levels]

    def _transform(
        self, points: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray, list[tuple[FloatArray, FloatArray]]]:
        inner, log_jacobian, scales = points.copy(), np.zeros(len(points)), []
        user, slopes = self._inner.transform(inner)
        for level, freedom in zip(self._levels, self._freedom, strict=True):
            location, scale = level.location_and_scale(user)
            log_stretch = freedom * np.log(scale)
            stretch = np.exp(log_stretch)
            inner[:, level.indices] = values = freedom * location + stretch * points[:, level.indices]
            user[:, level.indices] = np.exp(values) if level.logarithmic else values
            if level.logarithmic:
                slopes[:, level.indices] = user[:, level.indices]
            log_jacobian += log_stretch.sum(axis=-1)
            scales.append((scale, stretch))
        return inner, user, slopes, log_jacobian + self._inner.log_jacobian(user, slopes), scales

    def to_user(self, points: FloatArray) -> FloatArray:
        return self._transform(points)[1]

    def from_user(self, user: FloatArray) -> FloatArray:
        points = self._inner.from_user(user)
        for level, freedom in zip(self._levels, self._freedom, strict=True):
            location, scale = level.location_and_scale(user)
            points[:, level.indices] = (points[:, level.indices] - freedom * location) / scale**freedom
        return points

    def __call__(self, points: FloatArray) -> FloatArray:
        _, user, _, log_jacobian, _ = self._transform(points)
        return defined(self._inner.target(user) + log_jacobian)

    def gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        inner, user, slopes, log_jacobian, scales = self._transform(points)
        values, gradients = self._inner.target.gradient(user)
        gradients *= slopes
        self._inner.add_jacobian_gradient(inner, gradients)
        for level, freedom, (scale, stretch) in reversed(
            list(zip(self._levels, self._freedom, scales, strict=True))
        ):
            outer = gradients[:, level.indices]
            gradients[:, level.indices] = own = outer * stretch
            by_scale = freedom / scale * (own * points[:, level.indices] + 1)
            gradients += level.pull_back(user, outer * freedom, by_scale) * slopes
        return defined(values + log_jacobian), gradients


def choose_centring(target: Target, levels: Sequence[Level], user: FloatArray, quantile: float) -> FloatArray:
    """Centre each member by the share of its precision that the data give, when the scatter is small."""
    centring = np.ones(user.shape[1])
    if not levels:
        return centring
    typical = np.median(user, axis=0, keepdims=True)
    precision = (target.curvature(typical)[0] ** 2).sum(axis=0)
    for level in levels:
        own = precision[level.indices] * (typical[0, level.indices] ** 2 if level.logarithmic else 1)
        from_data = np.maximum(own - 1 / np.ravel(level.location_and_scale(typical)[1]) ** 2, 0)
        scales = np.broadcast_to(level.location_and_scale(user)[1], (len(user), len(own)))
        ratio = from_data * np.quantile(scales, quantile, axis=0) ** 2
        share = np.nan_to_num(ratio / (1 + ratio))
        centring[level.indices] = np.where(share < 0.2, 0, np.where(share > 0.85, 1, share))
    return centring
