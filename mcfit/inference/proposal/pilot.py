"""From the search's modes to a first proposal, in whichever coordinates a pilot batch prefers."""

from collections.abc import Sequence

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import normalised_weights
from mcfit.inference.coordinates.natural import Coordinates, Natural
from mcfit.inference.coordinates.standardised import Standardised
from mcfit.inference.coordinates.straightened import Straightened, bend_through
from mcfit.inference.proposal import ridges, sweeps
from mcfit.inference.proposal.adaptation import Tuned, tried, with_tails
from mcfit.inference.proposal.mixture import Component, Mixture, mixture_of, scatter_factor
from mcfit.inference.proposal.pool import draw_pool, resample
from mcfit.inference.proposal.refitting import degrees_for, refit, split
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode, shares
from mcfit.inference.search.search import Found
from mcfit.inference.search.survey import Survey
from mcfit.target import LogDensity

# Past this many parameters, a Gaussian is rarely near enough for independent proposals,
MOST_INDEPENDENT_PARAMETERS = 40
# unless the model is linear in them all.
_MOST_LINEAR_PARAMETERS = 300
_LEAST_MODE_SHARE = 1e-4
_MOST_WITNESSES = 4000
_EXCELLENT = 1.5  # steps per effective draw
# A proposal is mended if it is this many times too thin where this share of the mass lies.
_THIN, _UNCOVERED_SHARE = 30, 0.002


def suits_independence(found: Found) -> bool:
    """Whether a mixture could cover the posterior: not so for a hierarchy's funnel, or a pole."""
    landscape, linear = found.landscape, found.landscape.linear
    is_linear = (
        linear and linear.constant and linear.exact and not landscape.space.log_scale[landscape.solved].any()
    )
    most = _MOST_LINEAR_PARAMETERS if is_linear else MOST_INDEPENDENT_PARAMETERS
    return landscape.size <= most and not landscape.target.levels and not 0 < found.poles.max() < 0.99


def coordinates(
    landscape: Landscape, best: FloatArray, restriction: LogDensity | None, standardised: bool
) -> Coordinates:
    return (
        Standardised(landscape, best, restriction) if standardised else Natural(landscape.target, restriction)
    )


def _unbiased(landscape: Landscape, mode: Mode) -> Mode:
    """The noise level at the maximum is too low, by the degrees of freedom that the fit uses up."""
    if landscape.scale is None or not landscape.linear:
        return mode
    used = landscape.size - ((mode.sd * landscape.prior_root) ** 2).sum() - 0.3
    point, rows = mode.point.copy(), landscape.linear.rows
    point[landscape.scale] = min(
        point[landscape.scale] + np.log(rows / max(rows - used, 1)) / 2, landscape.upper[landscape.scale]
    )
    return mode._replace(point=point, axes=mode.axes * np.exp(point - mode.point)[landscape.scale])


def _component(landscape: Landscape, density: Coordinates, mode: Mode) -> Component:
    """Carry a mode's Gaussian into other coordinates."""
    mode = _unbiased(landscape, mode)
    if isinstance(density, Natural):
        return Component(mode.point, scatter_factor(mode.axes), degrees_for(landscape.size))
    step = 0.02
    probes = mode.point + step * np.vstack([np.zeros(landscape.size), mode.axes.T, -mode.axes.T])
    centre, *moved = density.from_user(landscape.density.to_user(probes))
    above, below = np.split(np.array(moved), 2)
    axes = np.nan_to_num((above - below).T / (2 * step), posinf=0, neginf=0)
    return Component(np.nan_to_num(centre), scatter_factor(axes), degrees_for(landscape.size))


def _core(
    found: Found, density: Coordinates, modes: Sequence[Mode], suspects: Sequence[sweeps.Sweep]
) -> Mixture:
    landscape = found.landscape
    core = mixture_of(
        [_component(landscape, density, mode) for mode in modes], np.maximum(shares(modes), 0.003)
    )
    if not suspects:
        return core
    swept = [_component(landscape, density, base).swept(how, 6) for base, how, _ in suspects]
    expected = np.array([share for _, _, share in suspects]) + 0.01
    return core.with_share(mixture_of(swept, expected), float(min(2 * expected.sum(), 0.9)))


def gaussian_around(points: FloatArray, least: FloatArray | None = None) -> Component:
    """Match the points' mean and covariance, widened by the scatter factor `least`."""
    offsets = (points - points.mean(axis=0)) / np.sqrt(len(points))
    factor = scatter_factor((offsets if least is None else np.vstack([offsets, least])).T)
    return Component(points.mean(axis=0), factor, degrees_for(points.shape[1]))


def pilot_of(density: Coordinates, core: Mixture, rng: np.random.Generator) -> Tuned:
    return tried(
        density, core, core, with_tails(core), int(np.clip(3e7 / density.nanoseconds, 300, 1000)), rng
    )


def _pilots(
    found: Found, modes: Sequence[Mode], suspects: Sequence[sweeps.Sweep], rng: np.random.Generator
) -> list[Tuned]:
    """Try standardised coordinates first, if there are any, then natural ones where those are safe.

    Away from a mode, only standardised coordinates keep the linear parameters where they belong.
    """
    landscape, pilots = found.landscape, []
    for standardised in [True, False] if landscape.can_solve else [False]:
        density = coordinates(landscape, found.modes[0].point, found.symmetry or None, standardised)
        pilots.append(pilot_of(density, _core(found, density, modes, suspects), rng))
        natural = landscape.density.nanoseconds
        if pilots[0].steps < _EXCELLENT and density.nanoseconds < 1.25 * natural:
            break  # natural coordinates could not do much better
        if suspects and (pilots[0].steps < 30 or (landscape.linear and landscape.linear.exact)):
            break
    return pilots


def _straightened_pilots(
    found: Found,
    inner: Coordinates,
    modes: list[Mode],
    axis: int,
    ridge: list[Mode],
    rng: np.random.Generator,
) -> list[Tuned]:
    """Try coordinates that follow the most curved ridge, which may be too thin for any mixture."""
    if len(ridge) < 4:
        return []
    crest = found.landscape.density.to_user(
        np.array([_unbiased(found.landscape, mode).point for mode in (modes[0], *ridge)])
    )
    density = Straightened(inner, bend_through(np.nan_to_num(inner.from_user(crest)), axis))
    return [pilot_of(density, _core(found, density, modes + ridge, []), rng)]


def _best(pilots: list[Tuned]) -> Tuned:
    """A proposal that misses mass looks all the more efficient, but it also finds less evidence."""
    most = max(pilot.pool.log_evidence - 2 * pilot.pool.evidence_error for pilot in pilots)

    def demerit(pilot: Tuned) -> tuple[bool, float]:
        # Long waits count extra, since they also hide tails. Proposals outside the support cost little.
        work = pilot.steps**2.5 * pilot.nanoseconds * (pilot.pool.drawn / (len(pilot.pool.points) + 1)) ** 0.3
        return pilot.pool.log_evidence + 2 * pilot.pool.evidence_error < most, work

    return min(pilots, key=demerit)


def _witnessed(survey: Survey, found: Found, pilot: Tuned, swept: bool, rng: np.random.Generator) -> Survey:
    pool = pilot.pool
    if swept:
        # Unrestricted, so that a sweep may carry one component past another.
        density = coordinates(found.landscape, survey.best, None, isinstance(pilot.density, Standardised))
        evened = mixture_of(pilot.core.components, np.sqrt(pilot.core.weights))
        count = int(np.clip(5e7 / density.nanoseconds, 500, _MOST_WITNESSES))
        # A density with no rows is cheap, and has no data to show its features from afar.
        pool = draw_pool(density, evened, count if found.landscape.target.rows else 10 * count, rng)
    weights = normalised_weights(pool.log_weights)
    rows = np.arange(len(weights))
    if len(rows) > _MOST_WITNESSES:
        counts = np.bincount(resample(pool.log_weights, _MOST_WITNESSES, rng))
        rows, weights = np.flatnonzero(counts), counts / _MOST_WITNESSES
    return survey._replace(witnesses=found.symmetry.fold(pool.user[rows]), weights=weights[rows])


def _mended(pilot: Tuned, survey: Survey, rng: np.random.Generator) -> Tuned:
    """Add components for witnesses that lie where the proposal is thin."""
    points = pilot.density.from_user(survey.witnesses)
    log_weights = pilot.density(points) - pilot.proposal.log_density(points)
    uncovered = survey.weights * (log_weights > pilot.pool.log_mean_weight + np.log(_THIN))
    if uncovered.sum() < _UNCOVERED_SHARE:
        return pilot
    chosen = points[resample(np.log(uncovered) / 2, 1000, rng)]
    ones = np.ones(len(chosen))
    patch = mixture_of([gaussian_around(chosen, 0.3 * pilot.core.components[0].factor)], [1.0])
    for _ in range(2):
        patch = refit(split(patch, chosen, ones, ones), chosen, ones, 3)
    return pilot_of(
        pilot.density, pilot.core.with_share(patch, float(np.clip(uncovered.sum(), 0.05, 0.8))), rng
    )


def first_proposal(found: Found, survey: Survey, rng: np.random.Generator) -> tuple[Survey, Tuned]:
    """Return the survey with its witnesses, and the best of the pilots."""
    weighted = list(zip(found.modes, shares(found.modes), strict=True))
    modes = [mode for mode, share in weighted if share > _LEAST_MODE_SHARE]
    suspects: list[sweeps.Sweep] = []
    traced: list[dict[int, list[Mode]]] = []
    if not survey.alarms:
        suspects = sweeps.suspects(found, modes, rng)
        traced = [ridges.stretches(found.landscape, mode) for mode, share in weighted[:4] if share > 0.05]
    stretches = [stretch for ridge in traced for along in ridge.values() for stretch in along]
    pilots = _pilots(found, modes + stretches, suspects, rng)
    if len(traced) == 1 and traced[0] and shares(found.modes)[0] > 0.5:
        pilots += _straightened_pilots(
            found, pilots[0].density, modes, *next(iter(traced[0].items())), rng=rng
        )
    survey, pilot = _witnessed(survey, found, pilots[0], bool(suspects or stretches), rng), _best(pilots)
    may_miss = pilot is not pilots[0] or bool(suspects)
    return survey, _mended(pilot, survey, rng) if may_miss and len(survey.weights) else pilot
