"""Sweeps for mass that a Gaussian at each mode would miss: plateaus, and crowds of small peaks."""

from collections.abc import Sequence

import numpy as np

from mcfit.density import FloatArray
from mcfit.inference import scans
from mcfit.inference.landscape import Landscape
from mcfit.inference.mixture import Histogram
from mcfit.inference.modes import Mode, shares
from mcfit.inference.search import Found, term_axes

# Well below what any summary would show, since the estimates behind it are rough.
SUSPECT_SHARE = 3e-4
_REMOTE_SDS = 4.5

Sweep = tuple[Mode, list[Histogram], float]  # through which mode, how, and the share of mass expected


def _is_remote(positions: FloatArray, axes: Sequence[int] | np.ndarray, modes: Sequence[Mode]) -> np.ndarray:
    remote = np.ones(len(positions), dtype=bool)
    for mode in modes:
        remote &= (np.abs(positions - mode.point[axes]) > _REMOTE_SDS * mode.sd[axes]).any(axis=1)
    return remote


def _single(profile: scans.Profile, found: Found, modes: Sequence[Mode]) -> Sweep:
    grid, masses = profile.grid, scans.cell_masses(profile.grid, profile.log_mass)
    middles = (grid[1:] + grid[:-1]) / 2
    heavy = np.flatnonzero(masses > 1e-9)
    folded = found.symmetry.fold(scans.along(profile.base.point, profile.axis, middles[heavy]))
    axes = found.landscape.nonlinear if found.symmetry.tables else [profile.axis]
    remote = heavy[_is_remote(folded[:, axes], axes, modes)]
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


def _joint(found: Found, axes: np.ndarray, modes: Sequence[Mode], rng: np.random.Generator) -> Sweep:
    """Estimate the mass where several parameters have left the mode together."""
    landscape, base = found.landscape, found.modes[0]
    histograms = [prior_histogram(landscape, axis) for axis in axes]
    count = int(np.clip(2e6 / landscape.density.nanoseconds, 32, 512))
    points = np.tile(base.point, (count + 1, 1))
    points[1:, axes] = np.column_stack([histogram.draw(rng, count) for histogram in histograms])
    _, values, log_volume = landscape.profile(points)
    log_density = sum(histogram.log_density(points[1:, histogram.axis]) for histogram in histograms)
    others = np.setdiff1d(np.arange(landscape.size), np.setdiff1d(landscape.nonlinear, axes))
    rows = np.linalg.inv(np.linalg.qr(base.factor[:, np.append(np.setdiff1d(others, axes), axes)], mode="r"))[
        -len(axes) :, -len(axes) :
    ]
    own = values[0] + log_volume[0] + np.log(np.abs(np.diag(rows)) * np.sqrt(2 * np.pi)).sum()
    ratios = np.exp(np.minimum(values[1:] + log_volume[1:] - log_density - own, 50))
    remote = _is_remote(found.symmetry.fold(points[1:])[:, landscape.nonlinear], landscape.nonlinear, modes)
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
