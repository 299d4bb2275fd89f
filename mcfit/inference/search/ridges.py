"""Follows curved ridges, funnels and long tails out from a mode, and covers them with short Gaussians.

A Gaussian at the mode leaves a curved ridge at a tangent. Proposals then never reach the ridge's
ends, so no weight ever shows that they are missing.
"""

import numpy as np

from mcfit.arrays import ROUNDING, FloatArray, IntArray, any_along
from mcfit.inference.search.climb import ROUGH_TOLERANCE, climb
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Modes, modes_at, reach_of

_PROBE_SDS = 3.0
# A ridge is followed if its log mass at the probe exceeds what the Gaussian has there by this much,
_EXCESS = 2.0
# and until a stretch of it holds this log share of the mode's mass.
_LEAST_LOG_SHARE = -8.5
_MOST_RIDGES, _MOST_STEPS = 4, 32
_MOST_MODES, _LEAST_SHARE = 2, 0.05  # whose ridges are followed
_FIRST_STEP_SDS, _STEP_GROWTH = 0.8, 1.6
# A step's tangent may end this far below the crest, in log density. More leaves gaps between stretches.
_MOST_DRIFT = 20.0
_LEAST_STEP = 1 / 8  # of the way travelled, so that even the thinnest ridge is followed to its end
_DEAR_CALL = 1e-3  # seconds
_CREST_STEPS = 8  # of a climb back to the crest; two if calls are dear
_LEAST_PROGRESS = 0.2  # of a step, short of which the ridge has met a bound
_COVERED_SDS = 1.5  # from an earlier stretch


def _is_dear(landscape: Landscape) -> bool:
    """Whether a call costs as much as hundreds of points, as an ODE's does. Tracing is then rough."""
    return landscape.density.cost.call > _DEAR_CALL


def _stretches(
    landscape: Landscape, ends: Modes, axes: IntArray, steps: FloatArray
) -> tuple[Modes, FloatArray]:
    """Step along each end's tangent, climb back to the crest, and fit a Gaussian as long as the step.

    Return the tangent's log density too.
    """
    shapes, rows = ends.gaussians.axes, np.arange(len(axes))
    covariances = np.einsum("kij,kj->ki", shapes, shapes[rows, axes])
    guesses = ends.points + covariances * (steps / covariances[rows, axes])[:, None]
    points, tangent = landscape.polish(np.clip(guesses, landscape.lower, landscape.upper))
    held, values = np.eye(landscape.size, dtype=bool)[axes], tangent
    if len(landscape.searched) > 1:
        most = 2 if _is_dear(landscape) else _CREST_STEPS
        points, values = climb(
            landscape,
            points,
            held=held,
            tolerance=ROUGH_TOLERANCE,
            steps=most,
            to_beat=None,
            polished=tangent,
        )
    return modes_at(landscape, points, values, held * 2 / np.abs(steps[:, None])), tangent


def _straight_share(drifts: FloatArray) -> FloatArray:
    """Return the multiple of a step that keeps near the crest. The drift grows as its fourth power."""
    return np.clip(_MOST_DRIFT / np.fmax(drifts, ROUNDING), _LEAST_STEP**8, None) ** 0.25


def _ridges(landscape: Landscape, mode: Modes, axes: IntArray) -> Modes:
    """Return stretches of the ridges along these axes that one mode's own Gaussian would miss."""
    axes, reach = np.repeat(axes, 2), reach_of(landscape, mode)
    sds = mode.gaussians.sds[0, axes] * np.resize([-1, 1], len(axes))
    probes, tangent = _stretches(landscape, mode.take(0 * axes), axes, _PROBE_SDS * sds)
    distances = (probes.points - mode.points)[np.arange(len(axes)), axes] / sds
    masses = probes.log_masses - mode.log_masses + np.log1p(4 / _PROBE_SDS**2) / 2
    excess = np.where(
        masses > 2 * _LEAST_LOG_SHARE, masses - np.minimum(tangent - mode.values, -(distances**2) / 2), 0
    )
    tracks = np.argsort(-excess)[: min((excess > _EXCESS).sum(), 2 * _MOST_RIDGES)]
    first = _FIRST_STEP_SDS * (_STEP_GROWTH if _is_dear(landscape) else 1)
    steps = sds * np.minimum(first, _PROBE_SDS * _straight_share(probes.values - tangent))
    axes, steps, ends, found = axes[tracks], steps[tracks], mode.take(0 * tracks), mode.take(slice(0))
    for _ in range(_MOST_STEPS):
        if not len(axes):
            break
        (later, tangent), rows = _stretches(landscape, ends, axes, steps), np.arange(len(axes))
        is_free = (later.points - ends.points)[rows, axes] / steps > _LEAST_PROGRESS
        is_near = (np.abs(later.points - mode.points) < reach).all(axis=1)
        going = is_free & is_near & (later.log_masses > mode.log_masses + _LEAST_LOG_SHARE)
        growth = np.where(np.abs(later.values - ends.values) < 1, _STEP_GROWTH, 1)
        least = _LEAST_STEP * (later.points - mode.points)[rows, axes] / steps
        steps = steps * np.maximum(np.minimum(growth, _straight_share(later.values - tangent)), least)
        axes, steps, ends = axes[going], steps[going], later.take(going)
        # Several axes may follow one ridge.
        is_covered = any_along(np.triu(ends.distances(ends.points) < 1, 1), 0) if len(ends) else going[:0]
        if len(found) and len(ends):
            is_covered |= any_along(found.distances(ends.points) < _COVERED_SDS, 0)
        found = found.joined(ends.take(~is_covered))
    return found


def with_ridges(landscape: Landscape, modes: Modes) -> Modes:
    """Add stretches of the ridges through the heaviest modes."""
    axes = landscape.searched[~landscape.is_jumping[landscape.searched]]
    heaviest = np.argsort(-modes.shares)[: min(_MOST_MODES, (modes.shares > _LEAST_SHARE).sum())]
    for rank in heaviest if axes.size else ():
        modes = modes.joined(_ridges(landscape, modes.take(np.array([rank])), axes))
    return modes
