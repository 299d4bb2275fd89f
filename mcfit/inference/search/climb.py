"""Levenberg-Marquardt (Fisher scoring) from many starts at once, within bounds."""

import numpy as np

from mcfit.arrays import ROUNDING, BoolArray, FloatArray, finite_or_zero, in_chunks
from mcfit.inference.search.curvature import Curvature, blocked, curvature_at, newton_cost, prior_roots
from mcfit.inference.search.landscape import Landscape
from mcfit.target import Cost

# Each step tries three dampings at once, because a call costs far more than a point. The first is
# Gauss-Newton, whose predicted gain says when to stop.
_DAMPING_TRIALS = np.array([0.0, 0.1, 10.0])
_FIRST_DAMPING = 1e-3
# The damping is multiplied by these after each trial wins, and by the last if none does.
_DAMPING_CHANGES = np.array([0.03, 0.1, 3.0, 1000.0])
# No gradient sees a step in the model, so such parameters also try this many random moves.
_BLIND_TRIALS = 12
_IDLE_STEPS = 6  # in a row, after which a climber stops
TYPICAL_STEPS = 12
ROUGH_TOLERANCE, ROUGH_STEPS = 0.02, 30  # for a climb that need only come near the top
_LARGEST_LOG_STEP = 5.0
_LARGEST = 1e150  # stops a climb that has no summit while squares are still finite
# A climber stops if this far below the best even after as many more steps like its last.
HOPELESS = 25.0
_BLIND_DECADES = (-3.5, -0.5)  # the lengths of random moves, as powers of ten of the prior's width
# Climbers have met within this squared distance in sds. A step's sd is taken as this share of its prior's.
_MET, _STEP_WIDTH = 0.1, 1e-3
_SCATTER_SPACINGS, _SCATTER_GRID = (0.7, 0.15), np.arange(-4, 5)  # of its logarithm: coarse, then fine


def climb_cost(landscape: Landscape) -> Cost:
    """The cost of a typical climb."""
    trials = len(_DAMPING_TRIALS) + _BLIND_TRIALS * landscape.is_jumping.any()
    newton, polish = newton_cost(landscape), landscape.profile_cost.times(1, landscape.density.cost.point)
    return Cost(newton.point + trials * polish.point, newton.call + polish.call).times(TYPICAL_STEPS)


def _trials(
    landscape: Landscape, points: FloatArray, damping: FloatArray, held: BoolArray, step: int
) -> tuple[FloatArray, FloatArray, Curvature]:
    """Return (point, trial, parameter) next points, each parameter's predicted gain, and the curvature."""
    (count, size), repeats = points.shape, len(_DAMPING_TRIALS)
    gradients, curvature = landscape.density.gradient(points)[1], curvature_at(landscape, points)
    blind = landscape.is_jumping & ~held
    held = held | blocked(landscape, points, gradients)
    least = prior_roots(landscape, curvature)
    lengths = np.hypot(curvature.lengths, least)
    lengths = np.where(lengths > 0, lengths, 1 / np.maximum(np.abs(points), 1))
    ratios = np.sqrt(damping[:, None] * _DAMPING_TRIALS[:, None] + ROUNDING**2)
    roots = np.hypot(ratios * lengths[:, None], least[..., None, :]).reshape(-1, size)
    # Where there are steps, the damped trials leave those parameters to the random ones.
    still = (held[:, None] | (blind[:, None] & (_DAMPING_TRIALS[:, None] > 1))).reshape(-1, size)
    factor = curvature.repeated(repeats).factor(roots, still)
    steps, gains = factor.newton(gradients.repeat(repeats, axis=0) * ~still)
    steps = finite_or_zero(steps).reshape(count, repeats, size)
    if blind.any():
        rng, shape = np.random.default_rng(step), (count, _BLIND_TRIALS, size)
        scales = landscape.widths * 10 ** rng.uniform(*_BLIND_DECADES, (count, _BLIND_TRIALS, 1))
        moving = blind[:, None] & (rng.random(shape) < 0.5 + 0.5 * (len(landscape.structure.jumping) == 1))
        steps = np.hstack([steps, moving * scales * rng.standard_normal(shape)])
    limit = np.where(landscape.space.log_scale, _LARGEST_LOG_STEP, np.inf)
    trials = (points[:, None] + steps.clip(-limit, limit)).clip(landscape.lower, landscape.upper)
    gains = np.where(blind, np.inf, gains[::repeats])
    return trials.clip(-_LARGEST, _LARGEST), gains, curvature


def _damping_changes(choices: np.ndarray, moved: BoolArray) -> FloatArray:
    return _DAMPING_CHANGES[np.where(moved & (choices < len(_DAMPING_TRIALS)), choices, -1)]


def _has_joined(
    landscape: Landscape, points: FloatArray, values: FloatArray, rows: np.ndarray, curvature: Curvature
) -> BoolArray:
    """Mark the climbers among `rows` that have all but met a higher one."""
    offsets = points[None] - points[rows, None]
    if curvature.groups:
        distances = ((offsets * curvature.lengths[:, None]) ** 2).sum(axis=2)
    else:
        distances = ((offsets @ curvature.outer.swapaxes(1, 2)) ** 2).sum(axis=2)
    narrowing = np.where(landscape.is_jumping, 1 / _STEP_WIDTH, 1)
    distances += ((offsets * narrowing * landscape.prior_root) ** 2).sum(axis=2)
    return ((distances < _MET) & (values > values[rows, None])).any(axis=1)


def climb(
    landscape: Landscape,
    starts: FloatArray,
    *,
    held: BoolArray | bool = False,
    tolerance: float = 1e-3,
    steps: int = 200,
    to_beat: float | None = -np.inf,
    polished: FloatArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Return where each start ends, and its log density there.

    Those that join a higher one, or cannot come near it or `to_beat`, stop early. None lets all finish.
    `polished` is the log density of starts from `Landscape.polish`. Such a climb omits a last, small step.
    """
    points, values = starts.copy(), landscape.density(starts) if polished is None else polished.copy()
    held = np.broadcast_to(held, points.shape)
    damping, recent = np.full((len(points), 1), _FIRST_DAMPING), np.zeros(len(points))
    idle, rows = np.zeros(len(points), dtype=int), np.flatnonzero(values > -np.inf)
    for step in range(steps):
        if not rows.size:
            break
        trials, promised, curvature = _trials(landscape, points[rows], damping[rows], held[rows], step)
        going = promised.sum(axis=1) > tolerance
        if polished is not None and not going.any():
            break
        ends, heights = landscape.polish(landscape.in_order(trials.reshape(-1, landscape.size)))
        choices = heights.reshape(len(rows), -1).argmax(axis=1)
        chosen = choices + trials.shape[1] * np.arange(len(rows))
        gains = np.maximum(heights[chosen] - values[rows], 0)
        moved = gains > 0
        points[rows[moved]], values[rows[moved]] = ends[chosen[moved]], heights[chosen[moved]]
        damping[rows, 0] = np.minimum(damping[rows, 0] * _damping_changes(choices, moved), _LARGEST)
        idle[rows] = np.where(gains > tolerance, 0, idle[rows] + 1)
        recent[rows] = np.maximum(gains, recent[rows] / 2)
        going &= idle[rows] < _IDLE_STEPS
        if to_beat is not None and step >= 2 and going.any():
            hope = values[rows] + HOPELESS * (1 + np.where(recent[rows] > 0, recent[rows], np.inf))
            going &= hope > max(to_beat, values.max())
            going &= ~_has_joined(landscape, points, values, rows, curvature)
        rows = rows[going]
    return points, values


def group_values(landscape: Landscape, points: FloatArray) -> FloatArray:
    """Return the (point, group) parts of the log density."""
    assert landscape.groups
    jacobians = landscape.density.log_slopes(points)[:, landscape.groups.members].sum(axis=2)
    return landscape.groups.values(landscape.density.to_user(points))[:, :-1] + jacobians


def climb_groups(
    landscape: Landscape, starts: FloatArray, steps: int = ROUGH_STEPS
) -> tuple[FloatArray, FloatArray]:
    """Climb with the shared parameters held, each group by its own steps. Return (point, group) values."""
    assert landscape.groups
    members, shared = landscape.groups.members, landscape.marks(landscape.groups.shared)
    points, values = starts.copy(), group_values(landscape, starts)
    damping, idle = np.full(points.shape, _FIRST_DAMPING), np.zeros(values.shape, dtype=int)
    rows, groups = np.arange(len(points)), np.arange(len(members))
    for step in range(steps):
        held = np.tile(shared, (len(rows), 1))
        trials, promised, _ = _trials(landscape, points[rows], damping[rows], held, step)
        heights = group_values(landscape, landscape.in_order(trials.reshape(-1, landscape.size)))
        heights = heights.reshape(len(rows), -1, len(members))
        choices, gains = heights.argmax(axis=1), heights.max(axis=1) - values[rows]
        ends = trials[:, :, members][np.arange(len(rows))[:, None], choices, groups]
        moved, cells = gains > 0, (rows[:, None, None], members)
        points[cells] = np.where(moved[..., None], ends, points[cells])
        values[rows] = np.maximum(values[rows], heights.max(axis=1))
        damping[cells] = np.minimum(damping[cells] * _damping_changes(choices, moved)[..., None], _LARGEST)
        idle[rows] = np.where(gains > ROUGH_TOLERANCE, 0, idle[rows] + 1)
        going = (promised[:, members].sum(axis=2) > ROUGH_TOLERANCE) & (idle[rows] < _IDLE_STEPS)
        if not (rows := rows[going.any(axis=1)]).size:
            break
    return points, values


def newton_step(landscape: Landscape, points: FloatArray, free: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return where one step in the `free` parameters leads, and the log density that it promises."""

    def of_some(some: FloatArray) -> tuple[FloatArray, FloatArray]:
        (values, gradients), curvature = landscape.density.gradient(some), curvature_at(landscape, some)
        roots = prior_roots(landscape, curvature) + ROUNDING * curvature.lengths + 1e-150
        steps, gains = map(np.nan_to_num, curvature.factor(roots, ~free).newton(gradients * free))
        return np.clip(some + steps, landscape.lower, landscape.upper), values + gains.sum(axis=1)

    return in_chunks(of_some, points, newton_cost(landscape).batch())


def settle_scatter(landscape: Landscape, points: FloatArray) -> FloatArray:
    """Move each scatter of a hierarchy to where the Laplace approximation of its marginal is highest."""
    scatters = np.flatnonzero(landscape.is_scatter)
    free = ~landscape.is_scatter & ~landscape.is_jumping
    for spacing in _SCATTER_SPACINGS:
        # Scatters are logarithms in natural coordinates, wherever that is possible.
        offsets = np.outer(
            spacing * _SCATTER_GRID, np.where(landscape.space.log_scale, 1, landscape.widths / 4)
        )
        moved = points[:, None, None] + offsets * np.eye(landscape.size)[scatters, None]
        moved = np.clip(moved, landscape.lower, landscape.upper)
        trials = moved.reshape(-1, landscape.size)
        (values, gradients), curvature = landscape.density.gradient(trials), curvature_at(landscape, trials)
        factor = curvature.factor(prior_roots(landscape, curvature) + 1e-150, ~free)
        heights = values + factor.newton(gradients * free)[1].sum(axis=1) + factor.log_volumes
        points = points.copy()
        places = moved[:, np.arange(len(scatters)), :, scatters].swapaxes(0, 1)
        points[:, scatters] = _summits(places, heights.reshape(places.shape))
    return points


def _summits(places: FloatArray, heights: FloatArray) -> FloatArray:
    """Return where each line along the last axis is highest, by a parabola through its best three points.

    Many groups fix a scatter more closely than the points are spaced.
    """
    best = np.nan_to_num(heights, nan=-np.inf).argmax(axis=-1, keepdims=True)
    near = np.clip(best + np.arange(-1, 2), 0, places.shape[-1] - 1)
    places, heights = (np.take_along_axis(array, near, axis=-1) for array in (places, heights))
    with np.errstate(all="ignore"):
        rise, fall = np.moveaxis(np.diff(heights) / np.diff(places), -1, 0)
        before, middle, after = np.moveaxis(places, -1, 0)
        summits = (before + middle + (after - before) * rise / (rise - fall)) / 2
    return np.where(np.isfinite(rise - fall) & (rise > fall), summits, middle)
