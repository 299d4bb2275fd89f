"""Follows curved ridges out from a mode.

A Gaussian at the mode leaves a curved ridge at a tangent. Proposals then never reach the ridge's
ends, so no weight ever shows that they are missing.
"""

import numpy as np

from mcfit.density import FloatArray
from mcfit.inference.climbing import climb
from mcfit.inference.landscape import Landscape
from mcfit.inference.modes import Mode, describe

_PROBE_SDS = 3.0
# A probe that climbs this much further once the other parameters follow has left a curved ridge.
_CURVED_GAIN = 2.5
# A ridge is followed until a stretch of it holds this share of the mode's mass.
_LEAST_LOG_SHARE = -7.5
_MOST_RIDGES, _MOST_STEPS = 3, 10


def _along_tangent(landscape: Landscape, mode: Mode, axis: int, distance: float) -> FloatArray:
    covariance = mode.axes @ mode.axes[axis]
    return np.clip(mode.point + distance * covariance / covariance[axis], landscape.lower, landscape.upper)


def _crests(
    landscape: Landscape, points: FloatArray, axes: np.ndarray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Climb with each point's axis held. Return the values before that, and the points and values after."""
    points, before, _ = landscape.polish(points)
    held = np.eye(landscape.size, dtype=bool)[axes]
    return before, *climb(landscape, points, held=held, tolerance=0.05, steps=8, to_beat=None)


def _curved_axes(landscape: Landscape, mode: Mode) -> list[int]:
    axes, sd = np.repeat(landscape.nonlinear, 2), mode.sd
    distances = _PROBE_SDS * sd[axes] * np.resize([-1, 1], len(axes))
    probes = np.array([_along_tangent(landscape, mode, *pair) for pair in zip(axes, distances, strict=True)])
    low = landscape.polish(probes).values < mode.value - _PROBE_SDS**2 / 2 - _CURVED_GAIN / 2
    before, _, after = _crests(landscape, probes[low], axes[low])
    gains = np.where(after > mode.value - 9, after - before, 0)
    unit, chosen = mode.axes / sd[:, None], []
    for axis in axes[low][np.argsort(-gains)[: (gains > _CURVED_GAIN).sum()]]:
        if all(abs(unit[axis] @ unit[other]) < 0.9 for other in chosen):  # else it is the same ridge
            chosen.append(axis)
    return chosen[:_MOST_RIDGES]


def stretches(landscape: Landscape, mode: Mode) -> list[Mode]:
    """Cover the curved ridges through a mode with short Gaussians. Return none if all are straight."""
    if len(landscape.nonlinear) < 2 or not landscape.target.smooth:
        return []
    axes = np.repeat(np.array(_curved_axes(landscape, mode), dtype=np.intp), 2)
    steps = 0.7 * mode.sd[axes] * np.resize([-1, 1], len(axes))
    ends, found = [mode] * len(axes), []
    for _ in range(_MOST_STEPS):
        if not len(axes):
            break
        guesses = np.array(
            [_along_tangent(landscape, *track) for track in zip(ends, axes, steps, strict=True)]
        )
        _, points, values = _crests(landscape, guesses, axes)
        roots = np.eye(landscape.size)[axes] / np.abs(0.5 * steps[:, None])
        going, later = [], []
        for track, end in enumerate(ends):
            rows = slice(track, track + 1)
            for stretch in describe(landscape, points[rows], values[rows], roots[rows]):
                advanced = (stretch.point - end.point)[axes[track]] / steps[track] > 0.2
                if advanced and stretch.log_mass > mode.log_mass + _LEAST_LOG_SHARE:
                    going.append(track)
                    later.append(stretch)
                    steps[track] *= 1.4 if stretch.value > end.value - 0.7 and end is not mode else 1
        axes, steps, ends = axes[going], steps[going], later
        found += later
    return found
