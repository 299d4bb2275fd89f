"""Alarms for posteriors that cannot be normalised, or that the search could not cover."""

import numpy as np

from mcfit.arrays import FloatArray, diagonal, with_diagonal
from mcfit.errors import listing
from mcfit.inference.search.climbing import climb, column_lengths
from mcfit.inference.search.families import level_scales
from mcfit.inference.search.landscape import FAR, Landscape
from mcfit.inference.search.modes import Mode, shares
from mcfit.inference.search.scans import along, cell_masses
from mcfit.inference.search.search import Found

# Redundant parameters give singular-value ratios near 1e-16, or 1e-8 by way of a Gram matrix or
# finite differences. The hardest sound models give 1e-5, and a cubic in calendar years 1e-8.
_SINGULAR, _SINGULAR_IF_ROUNDED = 1e-11, 3e-7
# The reach applies to all parameters together, so the others may widen by only this much in log volume.
_MOST_WIDENING = 5.0
_REMEDY = "a proper prior, such as uniform(low, high)"


def redundant(landscape: Landscape, point: FloatArray, among: np.ndarray) -> np.ndarray:
    """Return those of the parameters `among` that can change together with no effect on the fit."""
    if not (among.size and landscape.target.rows and landscape.target.smooth):
        return among[:0]
    columns = landscape.density.curvature(point[None])[:, :, among]
    lengths = column_lengths(columns)[0]
    among, columns = among[lengths > 0], columns[0][:, lengths > 0] / lengths[lengths > 0]
    if not among.size:
        return among
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    if sizes[0] > 1e-10:
        return among[:0]
    _, sizes, directions = np.linalg.svd(columns, full_matrices=False)
    limit = _SINGULAR if landscape.target.exact_curvature else _SINGULAR_IF_ROUNDED
    return among[(directions[sizes < limit * sizes[0]] ** 2).sum(axis=0) > 1e-6]


def _open_ends(landscape: Landscape, axes: np.ndarray) -> tuple[np.ndarray, FloatArray]:
    """List each (axis, direction) in which an improper prior has no bound."""
    space = landscape.space
    ends = [(axis, 1) for axis in axes if not space.proper[axis] and space.upper[axis] == np.inf]
    ends += [(axis, -1) for axis in axes if not space.proper[axis] and space.lower[axis] == -np.inf]
    table = np.array(ends, dtype=np.intp).reshape(-1, 2)
    return table[:, 0], table[:, 1].astype(np.float64)


def _moved(
    landscape: Landscape, mode: Mode, axes: np.ndarray, signs: FloatArray, factor: float
) -> tuple[FloatArray, FloatArray]:
    """Return positions `factor` times the fitted scale away, and the log length of the way there."""
    conditional_sd = 1 / column_lengths(mode.factor[None])[0]
    distance = factor * np.maximum(np.abs(mode.point), conditional_sd)[axes]
    logarithmic = landscape.space.log_scale[axes]
    return mode.point[axes] + signs * np.where(logarithmic, np.log1p(factor), distance), np.log(
        np.where(logarithmic, 1, distance)
    )


def _endless_ridge(landscape: Landscape, mode: Mode) -> list[int]:
    """Follow redundant parameters outwards, in case a bound ends the ridge."""
    suspects = redundant(landscape, mode.point, np.flatnonzero(~landscape.space.proper))
    axes, signs = _open_ends(landscape, suspects[:3])
    if not axes.size:
        return []
    held = np.eye(landscape.size, dtype=bool)[axes]
    points, solver = (
        np.tile(mode.point, (len(axes), 1)),
        landscape.solving(~np.isin(np.arange(landscape.size), axes)),
    )
    alive = np.ones(len(axes), dtype=bool)
    for factor in 2.0 ** np.arange(-1, 14):
        if not alive.any():
            return []
        points[held] = _moved(landscape, mode, axes, signs, factor)[0]
        points, values = climb(solver, points, held=held, steps=20, to_beat=None)
        alive &= values > mode.value - 10
    return suspects.tolist() if alive.any() else []


def _far_mass(
    landscape: Landscape, mode: Mode, axes: np.ndarray, signs: FloatArray, most_widening: float
) -> FloatArray:
    """Estimate the log mass far out along each axis, relative to the mode's."""
    positions, log_length = _moved(landscape, mode, axes, signs, FAR)
    held = np.eye(landscape.size, dtype=bool)[axes]
    starts = landscape.polish(along(mode.point, axes, positions)).points
    points, values = climb(
        landscape, starts, held=held | level_scales(landscape), steps=12, to_beat=mode.value - 40
    )
    curvature = landscape.curvature(np.where(values[:, None] > -np.inf, points, mode.point))
    # A parameter that has lost its effect out there is taken to keep its width.
    roots = np.where(column_lengths(curvature) > 0, landscape.prior_root, column_lengths(mode.factor[None]))
    factors = with_diagonal(
        curvature * ~held[:, None], np.where(held, 1, np.maximum(roots, 1 / (FAR * mode.sd)))
    )
    widening = mode.value - mode.log_mass - np.log(diagonal(factors)).sum(axis=1) + np.log(mode.sd[axes])
    return values - mode.value + log_length - np.log(mode.sd[axes]) + np.minimum(widening, most_widening)


def _runaways(landscape: Landscape, mode: Mode) -> list[int]:
    axes, signs = _open_ends(landscape, landscape.nonlinear)
    found = []
    for first in range(0, len(axes), step := max(1, 20_000_000 // landscape.size**3)):
        part = slice(first, first + step)
        found += axes[part][_far_mass(landscape, mode, axes[part], signs[part], _MOST_WIDENING) > -4].tolist()
        if len(found) > 8 or first > 16 * step:
            break
    if landscape.scale is not None:
        axes, signs = _open_ends(landscape, np.array([landscape.scale]))
        if axes.size and _far_mass(landscape.solving(landscape.solved), mode, axes, signs, np.inf)[0] > -4:
            found.append(landscape.scale)
    return sorted(set(found))


def _freed(found: Found) -> list[int]:
    """Find improper linear parameters that a scan has left free, as where a peak moves off the data."""
    landscape = found.landscape
    for profile in found.profiles:
        at_mode = np.interp(profile.base.point[profile.axis], profile.grid, profile.log_volume)
        is_free = profile.log_volume - at_mode > np.log(FAR) / 2
        if cell_masses(profile.grid, profile.log_mass)[is_free[1:] | is_free[:-1]].sum() > 0.01:
            return np.flatnonzero(landscape.solved & ~landscape.space.proper).tolist()
    return []


def _fits_exactly(landscape: Landscape, mode: Mode) -> bool:
    if landscape.scale is None or not landscape.linear or landscape.space.lower[landscape.scale] > 0:
        return False
    user = landscape.density.to_user(mode.point[None])
    observed = np.linalg.norm(landscape.linear.system(user).factor[0, :, -1]) / np.sqrt(landscape.linear.rows)
    return bool(user[0, landscape.scale] < 3e-15 * observed + 1e-140)


def _repeating(found: Found) -> list[int]:
    """Find unbounded parameters in which equally good fits recur, as a phase's or an alias's do."""
    space, weights = found.landscape.space, shares(found.modes)
    equal = np.array(
        [
            mode.point
            for mode, weight in zip(found.modes, weights, strict=True)
            if weight > 0.3 * weights.max()
        ]
    )
    gaps = np.diff(np.sort(np.abs(equal), axis=0), axis=0)
    return np.flatnonzero(
        ~space.proper & space.oscillating & ((gaps > 5 * found.modes[0].sd).sum(axis=0) >= 2)
    ).tolist()


def alarms(found: Found) -> list[str]:
    landscape, mode = found.landscape, found.modes[0]

    def names(axes: list[int]) -> str:
        return listing(landscape.space.names[axis] for axis in axes)

    if (found.poles > 0.99).any():
        steep = names(np.flatnonzero(found.poles > 0.99).tolist())
        return [
            f"The posterior is improper: its density grows without limit at a bound of {steep}. Move that "
            "bound inwards."
        ]
    if _fits_exactly(landscape, mode):
        scale = names([landscape.scale or 0])
        return [
            f"The model fits the data exactly, so the noise level {scale} runs to zero. Give the error bars, "
            f"as in noise: normal(0.1), or give {scale} a lower bound."
        ]
    if not landscape.space.proper.all():
        if ridge := _endless_ridge(landscape, mode):
            return [
                f"The posterior is improper: {names(ridge)} can change together without limit and fit "
                f"equally well. Fix one to a number, or give it {_REMEDY}."
            ]
        if runaways := _runaways(landscape, mode) or _freed(found):
            return [
                f"The posterior is improper: the data do not stop {names(runaways)} from growing without "
                f"limit. Give it {_REMEDY}."
            ]
        if repeating := _repeating(found):
            return [
                f"The posterior is improper: equally good fits recur without end in {names(repeating)}. Give "
                f"a phase the prior angle, and a frequency {_REMEDY}."
            ]
    crowded = [
        profile.axis
        for profile in found.profiles
        if profile.unresolved > 0.25 and landscape.space.proper[profile.axis]
    ]
    if not crowded:
        return []
    return [
        f"The prior of {names(sorted(set(crowded)))} spans more peaks than can be searched. Narrow it, or if "
        "it is a period or a frequency, put the time origin among the data."
    ]
