"""Alarms for posteriors that cannot be normalised, or that the search could not cover."""

from dataclasses import replace

import numpy as np

from mcfit.arrays import FloatArray, IntArray, column_lengths, in_chunks
from mcfit.errors import listing
from mcfit.inference.search.climb import TYPICAL_STEPS, climb
from mcfit.inference.search.curvature import curvature_at, newton_cost
from mcfit.inference.search.landscape import FAR, Landscape
from mcfit.inference.search.modes import NEGLIGIBLE, Modes, modes_at
from mcfit.inference.search.search import Survey, inside_poles

# Redundant parameters give singular-value ratios near 1e-16, or 1e-8 by way of a Gram matrix or
# finite differences. The hardest sound models give 1e-5, and a cubic in calendar years 1e-8.
_SINGULAR, _SINGULAR_IF_ROUNDED = 1e-11, 3e-7
# The reach applies to all parameters together, so the others may widen by only this much in log volume.
_MOST_WIDENING = 5.0
_LEAST_LOG_SHARE = -4.0  # of the mass that far out, at which the posterior counts as improper
_FAR_SECONDS, _MOST_FREEING = 1.0, 40
_SOUND_EIGENVALUE = 1e-10  # of the scaled information, above which no singular values are needed
_LEAST_PART = 1e-6  # of a flat direction's squared length, for a parameter to be named in it
_MOST_RIDGES, _RIDGE_FACTORS = 3, 2.0 ** np.arange(-1, 14)  # of the fitted scale, at which each is tried
_EXACT_NOISE = 3e-15  # of the data's size
_EQUAL_SHARE, _APART_SDS = 0.3, 5  # of the heaviest fit, for another to count as its copy
_STEEPEST_POLE = 0.99  # a density that grows as 1 / distance has no finite integral
_REMEDY = "a proper prior, such as uniform(low, high)"


def redundant(landscape: Landscape, point: FloatArray, among: IntArray) -> IntArray:
    """Return those of the parameters `among` that can change together with no effect on the fit."""
    structure = landscape.structure
    if not (among.size and structure.rows) or structure.jumping:
        return among[:0]
    curvature = curvature_at(landscape.dense(), point[None])
    among = among[curvature.lengths[0, among] > 0]
    columns = curvature.outer[0][:, among] / curvature.lengths[0, among]
    if not among.size or np.linalg.eigvalsh(columns.T @ columns)[0] > _SOUND_EIGENVALUE:
        return among[:0]
    _, sizes, directions = np.linalg.svd(columns, full_matrices=False)
    limit = _SINGULAR if structure.exact_curvature else _SINGULAR_IF_ROUNDED
    return among[(directions[sizes < limit * sizes[0]] ** 2).sum(axis=0) > _LEAST_PART]


def _open_ends(landscape: Landscape, axes: IntArray) -> IntArray:
    """List each (axis, direction) in which an improper prior has no bound."""
    space = landscape.space
    ends = [(axis, 1) for axis in axes if not space.proper[axis] and space.upper[axis] == np.inf]
    ends += [(axis, -1) for axis in axes if not space.proper[axis] and space.lower[axis] == -np.inf]
    return np.array(ends, dtype=np.intp).reshape(-1, 2)


def _moved(landscape: Landscape, mode: Modes, ends: IntArray, factor: float) -> tuple[FloatArray, FloatArray]:
    """Return positions `factor` times the fitted scale away, and the log length of the way there."""
    (axes, signs), point = ends.T, mode.points[0]
    distance = factor * np.maximum(np.abs(point), 1 / column_lengths(mode.roots[0]))[axes]
    logarithmic = landscape.space.log_scale[axes]
    positions = point[axes] + signs * np.where(logarithmic, np.log1p(factor), distance)
    return positions, np.log(np.where(logarithmic, 1, distance))


def _endless_ridge(landscape: Landscape, mode: Modes) -> list[int]:
    """Follow redundant parameters outwards, in case a bound ends the ridge."""
    suspects = redundant(landscape, mode.points[0], np.flatnonzero(~landscape.space.proper))
    if not len(ends := _open_ends(landscape, suspects[:_MOST_RIDGES])):
        return []
    held, points = np.eye(landscape.size, dtype=bool)[ends[:, 0]], np.tile(mode.points, (len(ends), 1))
    solver, alive = landscape.solving(~landscape.marks(ends[:, 0])), np.ones(len(ends), dtype=bool)
    for factor in _RIDGE_FACTORS:
        points[held] = _moved(landscape, mode, ends, factor)[0]
        points, values = climb(solver, points, held=held, steps=TYPICAL_STEPS, to_beat=None)
        alive &= values > mode.values[0] - NEGLIGIBLE
        if not alive.any():
            return []
    return suspects.tolist()


def _far_mass(landscape: Landscape, mode: Modes, ends: IntArray, most_widening: float) -> FloatArray:
    """Estimate the log mass far out at each end, relative to the mode's."""
    held, starts = np.eye(landscape.size, dtype=bool)[ends[:, 0]], np.tile(mode.points, (len(ends), 1))
    starts[held], log_length = _moved(landscape, mode, ends, FAR)
    value, sds = mode.values[0], mode.gaussians.sds[0]
    starts = landscape.polish(starts)[0]
    points, values = climb(
        landscape,
        starts,
        held=held | landscape.is_scatter,
        steps=TYPICAL_STEPS,
        to_beat=value - 2 * NEGLIGIBLE,
    )
    curvature = curvature_at(landscape, np.where(values[:, None] > -np.inf, points, mode.points))
    # A parameter that has lost its effect out there is taken to keep its width.
    roots = np.where(curvature.lengths > 0, landscape.prior_root, column_lengths(mode.roots))
    log_volumes = curvature.factor(np.maximum(roots, 1 / (FAR * sds)), held).log_volumes
    own = np.log(sds[ends[:, 0]])
    widening = value - mode.log_masses[0] + log_volumes + own
    return values - value + log_length - own + np.minimum(widening, most_widening)


def _runaways(landscape: Landscape, mode: Modes) -> list[int]:
    solved = landscape.marks(landscape.projection.axes if landscape.projection else [])
    step = newton_cost(landscape).affords(_FAR_SECONDS / 100, 1, np.inf)
    # With hundreds of parameters, some stand for the rest.
    ends = _open_ends(landscape, np.flatnonzero(~solved))
    ends = ends[:: 1 + len(ends) // (16 * step)]
    masses = (
        in_chunks(lambda some: _far_mass(landscape, mode, some, _MOST_WIDENING), ends, step)
        if len(ends)
        else 0
    )
    found = ends[masses > _LEAST_LOG_SHARE, 0].tolist() if len(ends) else []
    if landscape.projection and (scale := landscape.projection.scale) is not None:
        ends, solver = _open_ends(landscape, np.array([scale])), landscape.solving(~landscape.marks([scale]))
        if len(ends) and _far_mass(solver, mode, ends, np.inf)[0] > _LEAST_LOG_SHARE:
            found.append(scale)
    return sorted(set(found))


def _freed(landscape: Landscape, mode: Modes) -> list[int]:
    """Find improper linear parameters that another can leave free, as when a peak moves off the data."""
    improper = np.flatnonzero(landscape.is_linear & ~landscape.space.proper)
    axes = landscape.searched[landscape.space.proper[landscape.searched]][:_MOST_FREEING]
    if not (improper.size and axes.size and landscape.projection):
        return []
    points = np.tile(mode.points, (2 * len(axes), 1))
    points[np.arange(len(points)), np.tile(axes, 2)] = np.concatenate(
        [ends[axes] for ends in landscape.reach]
    )
    points, values = landscape.polish(points)
    lengths = curvature_at(landscape, points[values > mode.values[0] - np.log(FAR)]).lengths
    return improper[(lengths * np.sqrt(FAR) < column_lengths(mode.roots))[:, improper].any(axis=0)].tolist()


def _fits_exactly(landscape: Landscape, mode: Modes) -> int | None:
    """Return the noise scale, if it is down to rounding error and nothing stops it there."""
    linear = landscape.structure.linear
    if not linear or linear.scale is None or landscape.space.lower[linear.scale] > 0:
        return None
    user = landscape.density.to_user(mode.points)
    observed = np.linalg.norm(linear.system(user).factor[0, :, -1]) / np.sqrt(linear.rows)
    return linear.scale if user[0, linear.scale] < _EXACT_NOISE * observed + 1e-140 else None


def _repeating(landscape: Landscape, modes: Modes) -> list[int]:
    """Find unbounded parameters in which equally good fits recur, as a phase's or an alias's do."""
    equal = modes.gaussians.means[modes.shares > _EQUAL_SHARE * modes.shares.max()]
    is_apart = np.diff(np.sort(np.abs(equal), axis=0), axis=0) > _APART_SDS * modes.gaussians.sds[0]
    is_endless = (~landscape.space.proper & landscape.space.oscillating)[modes.outer]
    return modes.outer[is_endless & (is_apart.sum(axis=0) >= 2)].tolist()


def _alarm(landscape: Landscape, survey: Survey) -> str | None:
    def names(axes: IntArray | list[int]) -> str:
        return listing(landscape.space.names[axis] for axis in axes)

    mode = survey.modes.take(slice(1))
    if (steep := np.flatnonzero(np.abs(survey.poles) > _STEEPEST_POLE)).size:
        return (
            f"The posterior is improper: its density grows without limit at a bound of {names(steep)}. Move "
            "that bound inwards."
        )
    if landscape.projection and (scale := _fits_exactly(landscape, mode)) is not None:
        return (
            f"The model fits the data exactly, so the noise level {names([scale])} runs to zero. Give the "
            f"error bars, as in noise: normal(0.1), or give {names([scale])} a lower bound."
        )
    if (exact := mode.below_rounding).size:
        return (
            f"The data fix {names(exact)} more finely than floating-point numbers can show. Give larger "
            "error bars, or measure from an origin nearer to the fitted value."
        )
    if not landscape.space.proper.all():
        dense = landscape.dense()
        if landscape.groups or landscape.structure.levels:
            values = landscape.density(mode.points)
            mode = replace(modes_at(dense, mode.points, values), values=values)
        if ridge := _endless_ridge(dense, mode):
            return (
                f"The posterior is improper: {names(ridge)} can change together without limit and fit "
                f"equally well. Fix one to a number, or give it {_REMEDY}."
            )
        if runaways := _runaways(dense, mode) or _freed(dense, mode):
            return (
                f"The posterior is improper: the data do not stop {names(runaways)} from growing without "
                f"limit. Give it {_REMEDY}."
            )
        if repeating := _repeating(landscape, survey.modes):
            return (
                f"The posterior is improper: equally good fits recur without end in {names(repeating)}. Give "
                f"a phase the prior angle, and a frequency {_REMEDY}."
            )
    if survey.unsettled is None:
        return None
    crowded = names(survey.unsettled if survey.unsettled.size else landscape.searched)
    return (
        f"The search kept finding new fits: the prior of {crowded} spans more peaks than can be "
        "searched. Narrow it, or if it is a period or a frequency, put the time "
        "origin among the data."
    )


def with_alarms(landscape: Landscape, survey: Survey) -> Survey:
    alarm = _alarm(inside_poles(landscape, survey.poles), survey)
    return survey._replace(alarms=(alarm,)) if alarm else survey
