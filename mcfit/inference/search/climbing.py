"""Levenberg-Marquardt (Fisher scoring) from many starts at once, within bounds."""

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, solve_lower, solve_upper, with_diagonal
from mcfit.inference.search.landscape import Landscape

# Each step tries three dampings at once, because a call costs far more than a point. The first is
# Gauss-Newton, whose predicted gain says when to stop.
_DAMPING_TRIALS = np.array([0.0, 0.1, 10.0])
_LARGEST_LOG_STEP = 5.0
_LARGEST = 1e150  # stops a climb that has no summit while squares are still finite
# A climber this far below the best, beyond what its recent gains could make up, is given up.
_HOPELESS = 25.0


def column_lengths(factors: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("prk,prk->pk", factors, factors))


def blocked(landscape: Landscape, points: FloatArray, gradients: FloatArray) -> BoolArray:
    """Mark the parameters that press against a bound."""
    return ((points <= landscape.lower) & (gradients < 0)) | ((points >= landscape.upper) & (gradients > 0))


def _trials(
    landscape: Landscape, points: FloatArray, damping: FloatArray, held: BoolArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return (point, trial, parameter) next points, Gauss-Newton's predicted gain, and the curvature."""
    count, size = points.shape
    gradients, curvature = landscape.density.gradient(points)[1], landscape.curvature(points)
    held = held | blocked(landscape, points, gradients)
    lengths = np.hypot(column_lengths(curvature), landscape.prior_root)
    lengths = np.where((lengths > 0) & ~held, lengths, 1 / np.maximum(np.abs(points), 1))
    ratios = np.sqrt(damping[:, None] * _DAMPING_TRIALS + 1e-28)
    roots = np.hypot(ratios[..., None] * lengths[:, None], landscape.prior_root)
    roots = np.where(held[:, None], 1, roots).reshape(-1, size)
    factors = with_diagonal(np.repeat(curvature * ~held[:, None], len(_DAMPING_TRIALS), axis=0), roots)
    half = solve_lower(factors, np.repeat(gradients * ~held, len(_DAMPING_TRIALS), axis=0))
    steps = np.nan_to_num(solve_upper(factors, half), posinf=0, neginf=0).reshape(count, -1, size)
    limit = np.where(landscape.space.log_scale, _LARGEST_LOG_STEP, np.inf)
    trials = np.clip(points[:, None] + np.clip(steps, -limit, limit), landscape.lower, landscape.upper)
    trials = np.clip(trials, -_LARGEST, _LARGEST)
    promised = (half[:: len(_DAMPING_TRIALS)] ** 2).sum(axis=1) / 2
    return trials, promised, curvature


def _shadowed(
    points: FloatArray, values: FloatArray, rows: np.ndarray, curvature: FloatArray, root: FloatArray
) -> BoolArray:
    """Mark the climbers among `rows` that have joined a higher one."""
    offsets = points[None] - points[rows, None]
    distances = ((offsets @ curvature.swapaxes(1, 2)) ** 2 + (offsets * root) ** 2).sum(axis=2)
    return ((distances < 0.1) & (values > values[rows, None])).any(axis=1)


def climb(
    landscape: Landscape,
    starts: FloatArray,
    *,
    held: BoolArray | None = None,
    tolerance: float = 1e-3,
    steps: int = 200,
    to_beat: float | None = -np.inf,
) -> tuple[FloatArray, FloatArray]:
    """Return where each start ends, and its log density there.

    Those that join a higher one, or cannot come near it or `to_beat`, end at -inf. None lets all finish.
    """
    points, values = starts.copy(), landscape.density(starts)
    held = np.broadcast_to(False if held is None else held, points.shape)
    damping, recent = np.full(len(points), 1e-3), np.zeros(len(points))
    idle = np.zeros(len(points), dtype=int)
    rows = np.flatnonzero(values > -np.inf)
    for step in range(steps):
        if not rows.size:
            break
        trials, promised, curvature = _trials(landscape, points[rows], damping[rows], held[rows])
        polished = landscape.polish(trials.reshape(-1, landscape.size))
        choice = polished.values.reshape(len(rows), -1).argmax(axis=1)
        chosen = choice + len(_DAMPING_TRIALS) * np.arange(len(rows))
        gains = np.maximum(polished.values[chosen] - values[rows], 0)
        moved = gains > 0
        points[rows[moved]], values[rows[moved]] = (
            polished.points[chosen[moved]],
            polished.values[chosen[moved]],
        )
        damping[rows] *= np.where(moved, np.array([0.03, 0.1, 3.0])[choice], 1000)
        idle[rows] = np.where(gains > tolerance, 0, idle[rows] + 1)
        recent[rows] = np.maximum(gains, recent[rows] / 2)
        going = (promised > tolerance) & (idle[rows] < 6)
        if to_beat is not None and step >= 2:
            reach = values[rows] + np.where(recent[rows] > 0, 20 * recent[rows], np.inf) + _HOPELESS
            abandoned = reach < max(to_beat, values.max())
            abandoned |= _shadowed(points, values, rows, curvature, landscape.prior_root)
            values[rows[abandoned & going]] = -np.inf
            going &= ~abandoned
        rows = rows[going]
    return points, values
