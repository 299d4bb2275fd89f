"""Sweeps for mass that a Gaussian at each mode would miss: plateaus, and crowds of small peaks."""

from collections.abc import Sequence

import numpy as np

from mcfit.arrays import FloatArray, inverse_of
from mcfit.inference.proposal.mixture import Histogram, scatter_factor
from mcfit.inference.search import scans
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode, shares
from mcfit.inference.search.search import Found, term_axes

# Well below what any summary would show, since the estimates behind it are rough.
SUSPECT_SHARE = 1e-3
_REMOTE_SDS = 5
_WIDENING = 1.0
_PLATEAU_WIDTH = 0.6  # of the prior's sd

Sweep = tuple[Mode, list[Histogram], float]  # through which mode, how, and the share of mass expected


def _is_remote(
    found: Found, points: FloatArray, moved: Sequence[int] | np.ndarray, modes: Sequence[Mode]
) -> np.ndarray:
    """Mark the points whose nonlinear parameters no mode's Gaussian covers."""
    axes, remote = found.landscape.nonlinear, np.ones(len(points), dtype=bool)
    points = found.symmetry.fold(points)[:, axes]
    for mode in modes:
        # A Gaussian as wide as the prior only marks a plateau, and says nothing of its shape.
        if (mode.sd * found.landscape.prior_root)[moved].max() < _PLATEAU_WIDTH:
            whitened = (points - mode.point[axes]) @ inverse_of(scatter_factor(mode.axes[axes]))
            remote &= (whitened**2).sum(axis=1) > _REMOTE_SDS**2 + 2 * (len(moved) - 1)
    return remote


def _single(profile: scans.Profile, found: Found, modes: Sequence[Mode]) -> Sweep:
    grid, masses = profile.grid, scans.cell_masses(profile.grid, profile.log_mass)
    heavy = np.flatnonzero(masses > 1e-9)
    # Where a cell's mass lies: at its middle if it is level, else near its higher end.
    rise = np.clip(np.nan_to_num(np.diff(profile.log_mass)[heavy]), -50, 50) + 1e-5
    centres = grid[heavy] + np.diff(grid)[heavy] * (-1 / np.expm1(-rise) - 1 / rise)
    points = scans.along(profile.base.point, profile.axis, centres)
    # Where the linear parameters are much freer than at the mode, its Gaussian misses them too.
    widening = np.interp(centres, grid, profile.log_volume) - np.interp(
        profile.base.point[profile.axis], grid, profile.log_volume
    )
    remote = heavy[_is_remote(found, points, [profile.axis], modes) | (widening > _WIDENING)]
    share = float(masses[remote].sum())
    if share < SUSPECT_SHARE:
        return profile.base, [], 0.0
    # The other parameters shift the profile, so each cell borrows from its neighbours.
    heights = np.pad(masses / np.diff(grid), 1)
    envelope = (
        np.minimum(np.maximum(heights[:-2], heights[2:]) * np.diff(grid), np.maximum(*_neighbours(masses)))
        / 2
        + masses
    )
    focus = np.zeros(len(masses))
    focus[remote] = envelope[remote]
    blend = 0.5 * envelope / envelope.sum() + 0.45 * focus / focus.sum() + 0.05 / len(masses)
    return profile.base, [Histogram(profile.axis, grid, blend)], share


def _neighbours(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    padded = np.pad(values, 1)
    return padded[:-2], padded[2:]


def prior_histogram(landscape: Landscape, axis: int) -> Histogram:
    edges = landscape.guesses[np.linspace(0, len(landscape.guesses) - 1, 17).astype(int), axis]
    ends = np.array([landscape.lower[axis], landscape.upper[axis]])
    edges[[0, -1]] = np.where(np.isfinite(ends), ends, edges[[0, -1]])
    edges = edges[np.diff(edges, prepend=-np.inf) > 0]
    return Histogram(axis, edges, np.full(len(edges) - 1, 1 / max(len(edges) - 1, 1)))


def _crossed_histogram(found: Found, axis: int) -> Histogram | None:
    """Average a crowded axis's scans over its partners' values, keeping a share for the prior."""
    profiles = [profile for profile in found.crossings if profile.axis == axis and len(profile.grid) > 1]
    if not profiles:
        return None
    edges, prior = (
        max((profile.grid for profile in profiles), key=len),
        prior_histogram(found.landscape, axis),
    )
    tables = [(profile.grid, scans.cell_masses(profile.grid, 0.7 * profile.log_mass)) for profile in profiles]
    below = sum(
        np.interp(edges, grid, np.append(0, np.cumsum(masses)))
        for grid, masses in [*tables, *[prior[1:]] * 2]
    )
    masses = np.diff(below) + 1e-9
    return Histogram(axis, edges, masses / masses.sum())


def _joint(found: Found, axes: np.ndarray, modes: Sequence[Mode], rng: np.random.Generator) -> Sweep:
    """Estimate the mass where several parameters have left the mode together."""
    landscape, base = found.landscape, found.modes[0]
    histograms = [_crossed_histogram(found, axis) or prior_histogram(landscape, axis) for axis in axes]
    count = int(np.clip(2e6 / landscape.density.nanoseconds, 32, 512))
    points = np.tile(base.point, (count + 1, 1))
    points[1:, axes] = np.column_stack([histogram.draw(rng, count) for histogram in histograms])
    _, values, log_volume = landscape.profile(points)
    log_density = sum(histogram.log_density(points[1:, histogram.axis]) for histogram in histograms)
    # The mode's own volume in these axes, with the solved parameters following and the rest held.
    following = [axis for axis in range(landscape.size) if axis not in landscape.nonlinear]
    pivots = np.diag(scatter_factor(base.factor[:, [*following, *axes]].T))[-len(axes) :]
    own = values[0] + log_volume[0] + np.log(np.sqrt(2 * np.pi) / pivots).sum()
    ratios = np.exp(np.minimum(values[1:] + log_volume[1:] - log_density - own, 50))
    remote = _is_remote(found, points[1:], axes, modes)
    mass = float(np.nan_to_num(ratios * remote).mean())
    return base, histograms, mass / (1 + mass)


def suspects(found: Found, modes: Sequence[Mode], rng: np.random.Generator) -> list[Sweep]:
    """List the sweeps that find mass away from `modes`, each with its share of the whole posterior."""
    landscape = found.landscape
    sweeps = [_single(profile, found, modes) for profile in found.profiles]
    for axes in term_axes(landscape):
        if landscape.space.proper[axes].all():
            sweeps.append(_joint(found, axes, modes, rng))
    heaviest = max(mode.log_mass for mode in found.modes)
    if len(landscape.nonlinear) > 1:
        weight = shares(found.modes).max()
        sweeps = [
            (base, how, share * max(0.05, weight * np.exp(min(base.log_mass - heaviest, 0))))
            for base, how, share in sweeps
        ]
    return [sweep for sweep in sweeps if sweep[2] >= SUSPECT_SHARE]
