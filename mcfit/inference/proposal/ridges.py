"""Follows curved ridges and widening funnels out from a mode.

A Gaussian at the mode leaves a curved ridge at a tangent. Proposals then never reach the ridge's
ends, so no weight ever shows that they are missing.
"""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode, describe

_PROBE_SDS = 3.0
# A ridge is followed if its log mass at the probe exceeds what the Gaussian reaches by this much.
_CURVED_GAIN = 2.5
# A ridge is followed until a stretch of it holds this share of the mode's mass.
_LEAST_LOG_SHARE = -7.5
_MOST_RIDGES, _MOST_STEPS = 4, 14
_COVERED_SDS = 3


def _along_tangent(landscape: Landscape, mode: Mode, axis: np.intp, distance: float) -> FloatArray:
    covariance = mode.axes @ mode.axes[axis]
    return np.clip(mode.point + distance * covariance / covariance[axis], landscape.lower, landscape.upper)


def _crests(landscape: Landscape, points: FloatArray, axes: np.ndarray) -> tuple[FloatArray, FloatArray]:
    """Climb with each point's own axis held."""
    held = np.eye(landscape.size, dtype=bool)[axes]
    return climb(landscape, landscape.polish(points).points, held=held, tolerance=0.05, steps=8, to_beat=None)


def _stretches_at(
    landscape: Landscape, points: FloatArray, values: FloatArray, axes: np.ndarray, lengths: FloatArray
) -> list[Mode | None]:
    """Fit local Gaussians that reach about `lengths` along their axes."""
    roots = np.eye(landscape.size)[axes] / np.abs(0.5 * lengths[:, None])
    found = {mode.point.tobytes(): mode for mode in describe(landscape, points, values, roots)}
    return [found.get(point.tobytes()) for point in points]


def _curved_axes(landscape: Landscape, mode: Mode) -> list[int]:
    """Find the axes along which much more mass lies a few sds out than the mode's Gaussian would reach."""
    axes, sd = np.repeat(landscape.nonlinear, 2), mode.sd
    distances = _PROBE_SDS * sd[axes] * np.resize([-1, 1], len(axes))
    probes = np.array([_along_tangent(landscape, mode, *pair) for pair in zip(axes, distances, strict=True)])
    points, values, _ = landscape.polish(probes)
    reached = np.minimum(
        values - mode.value, -(((points[np.arange(len(axes)), axes] - mode.point[axes]) / sd[axes]) ** 2) / 2
    )
    low = values < mode.value - _PROBE_SDS**2 / 2 - _CURVED_GAIN / 2
    points[low], values[low] = _crests(landscape, points[low], axes[low])
    rows = np.flatnonzero(values > -np.inf)
    there = _stretches_at(landscape, points[rows], values[rows], axes[rows], 2 * sd[axes[rows]])
    masses = np.array(
        [stretch.log_mass - mode.log_mass + np.log(2) / 2 if stretch else -np.inf for stretch in there]
    )
    gains = np.where(masses > -25, masses - reached[rows], 0)
    curved = axes[rows][np.argsort(-gains)[: (gains > _CURVED_GAIN).sum()]]
    return list(dict.fromkeys(curved.tolist()))[:_MOST_RIDGES]


def _distinct(ridges: dict[int, list[Mode]]) -> dict[int, list[Mode]]:
    """Several axes may trace one ridge. Keep the one that follows it furthest, and what the others add."""
    kept: dict[int, list[Mode]] = {}
    for axis in sorted(
        ridges, key=lambda axis: -np.logaddexp.reduce([stretch.log_mass for stretch in ridges[axis]])
    ):
        earlier = [stretch for ridge in kept.values() for stretch in ridge]
        kept[axis] = [
            new for new in ridges[axis] if all(old.distance(new.point) > _COVERED_SDS for old in earlier)
        ]
    return kept


def stretches(landscape: Landscape, mode: Mode) -> dict[int, list[Mode]]:
    """Cover each curved ridge through a mode with short Gaussians, by axis and weightiest first."""
    if len(landscape.nonlinear) < 2 or not landscape.target.smooth:
        return {}
    axes = np.repeat(np.array(_curved_axes(landscape, mode), dtype=np.intp), 2)
    steps = 0.7 * mode.sd[axes] * np.resize([-1, 1], len(axes))
    ends, found = [mode] * len(axes), {int(axis): list[Mode]() for axis in axes}
    for _ in range(_MOST_STEPS):
        if not len(axes):
            break
        guesses = np.array(
            [_along_tangent(landscape, *track) for track in zip(ends, axes, steps, strict=True)]
        )
        going, later = [], []
        for track, stretch in enumerate(
            _stretches_at(landscape, *_crests(landscape, guesses, axes), axes, steps)
        ):
            end = ends[track]
            if not stretch or (stretch.point - end.point)[axes[track]] / steps[track] < 0.2:
                continue  # it has met a bound
            if stretch.log_mass > mode.log_mass + _LEAST_LOG_SHARE:
                going.append(track)
                later.append(stretch)
                found[axes[track]].append(stretch)
                steps[track] *= 1.4 if abs(stretch.value - end.value) < 0.7 and end is not mode else 1
        axes, steps, ends = axes[going], steps[going], later
    return _distinct(found)
