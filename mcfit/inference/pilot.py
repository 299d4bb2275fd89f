"""From the search's modes to a first proposal, in whichever coordinates a pilot batch prefers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.density import FloatArray, LogDensity
from mcfit.diagnostics import normalised_weights
from mcfit.inference import improper, ridges, sweeps
from mcfit.inference.adaptation import Adapted, point_nanoseconds, with_tails
from mcfit.inference.coordinates import Coordinates, Natural
from mcfit.inference.families import Landmark
from mcfit.inference.landscape import Landscape
from mcfit.inference.mixture import Component, Mixture, mixture_of, scatter_factor
from mcfit.inference.modes import Mode, shares
from mcfit.inference.pool import autocorrelation_time, draw_pool, fill_pool, resample
from mcfit.inference.refitting import degrees_for, refit, split
from mcfit.inference.search import Found
from mcfit.inference.standardised import Standardised
from mcfit.inference.survey import Survey

# Past this many parameters, a Gaussian is rarely near enough for independent proposals.
MOST_INDEPENDENT_PARAMETERS = 40
_LEAST_MODE_SHARE = 1e-4


class Pilot(NamedTuple):
    density: Coordinates
    first: Adapted  # with a component for each mode, stretch of ridge and sweep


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
    if not isinstance(density, Standardised):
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


def pilot_from(density: Coordinates, core: Mixture, rng: np.random.Generator) -> Pilot:
    proposal = with_tails(core)
    pool = fill_pool(density, proposal, int(np.clip(3e7 / density.nanoseconds, 300, 1000)), rng)
    return Pilot(density, Adapted(core, proposal, pool, autocorrelation_time(pool)))


def _expense(pilot: Pilot) -> float:
    """The work per effective draw, with long waits counted extra since they also hide tails."""
    pool = pilot.first.pool
    point = point_nanoseconds(pilot.density, pilot.first.proposal, pool.points.shape[1])
    return pilot.first.steps**1.3 * point * (pool.drawn / (len(pool.points) + 1)) ** 0.3


def _pilots(
    found: Found, modes: Sequence[Mode], suspects: Sequence[sweeps.Sweep], rng: np.random.Generator
) -> list[Pilot]:
    """Try standardised coordinates first, if there are any, then natural ones where those are safe.

    Away from a mode, only standardised coordinates keep the linear parameters where they belong.
    """
    landscape, pilots = found.landscape, []
    for standardised in [True, False] if landscape.can_solve else [False]:
        density = coordinates(landscape, found.modes[0].point, found.symmetry or None, standardised)
        pilots.append(pilot_from(density, _core(found, density, modes, suspects), rng))
        if suspects and (pilots[0].first.steps < 30 or (landscape.linear and landscape.linear.exact)):
            break
    return pilots


def _best(pilots: list[Pilot]) -> Pilot:
    """A proposal that misses mass looks all the more efficient, but it also finds less evidence."""
    most = max(pilot.first.pool.log_evidence - 2 * pilot.first.pool.evidence_error for pilot in pilots)
    return min(
        pilots,
        key=lambda pilot: (
            pilot.first.pool.log_evidence + 2 * pilot.first.pool.evidence_error < most,
            _expense(pilot),
        ),
    )


def _witnesses(
    found: Found, pilot: Pilot, swept: bool, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    pool = pilot.first.pool
    if swept:
        # Unrestricted, so that a sweep may carry one component past another.
        density = coordinates(
            found.landscape, found.modes[0].point, None, isinstance(pilot.density, Standardised)
        )
        evened = mixture_of(pilot.first.core.components, np.sqrt(pilot.first.core.weights))
        pool = draw_pool(density, evened, int(np.clip(5e7 / density.nanoseconds, 500, 4000)), rng)
    return found.symmetry.fold(pool.user), normalised_weights(pool.log_weights)


def _landmarks(found: Found) -> list[Landmark]:
    """Mark each rival mode on the axis where it differs most from the best."""
    landscape, best, marks = found.landscape, found.modes[0], list(found.landmarks)
    for mode, share in zip(found.modes, shares(found.modes), strict=True):
        axis = int((np.abs(mode.point - best.point) / (mode.sd + best.sd)).argmax())
        position = landscape.density.to_user(mode.point[None])[0, axis]
        marks.append(
            Landmark(
                axis, position, mode.sd[axis] * (position if landscape.space.log_scale[axis] else 1), share
            )
        )
    return marks


def survey_and_pilot(
    found: Found, rng: np.random.Generator, *, always: bool = False
) -> tuple[Survey, Pilot | None]:
    """Unless `always`, there is no pilot for a hierarchy, a pole at a bound, or too many parameters."""
    landscape, best = found.landscape, found.modes[0]
    survey = Survey(
        best.point,
        best.sd,
        found.symmetry,
        improper.alarms(found),
        np.empty((0, landscape.size)),
        np.empty(0),
        [],
    )
    linear = (
        landscape.linear
        and landscape.linear.constant
        and landscape.linear.exact
        and landscape.size <= 300
        and not landscape.space.log_scale[landscape.solved].any()
    )
    if not always and (
        landscape.target.levels
        or (found.poles.any() and not survey.alarms)
        or (landscape.size > MOST_INDEPENDENT_PARAMETERS and not linear)
    ):
        return survey._replace(landmarks=_landmarks(found)), None
    modes = [
        mode
        for mode, share in zip(found.modes, shares(found.modes), strict=True)
        if share > _LEAST_MODE_SHARE
    ]
    suspects = [] if survey.alarms else sweeps.suspects(found, modes, rng)
    major = (
        []
        if survey.alarms
        else [modes[rank] for rank in np.argsort(-shares(modes))[:3] if shares(modes)[rank] > 0.05]
    )
    stretches = [stretch for mode in major for stretch in ridges.stretches(landscape, mode)]
    pilots = _pilots(found, [*modes, *stretches], suspects, rng)
    pilot = _best(pilots)
    witnesses, weights = _witnesses(found, pilots[0], bool(suspects or stretches), rng)
    survey = survey._replace(witnesses=witnesses, weights=weights)
    return survey, _mended(pilot, survey, rng) if (suspects and found.symmetry.tables) or pilot is not pilots[
        0
    ] else pilot


def gaussian_around(points: FloatArray, least: FloatArray | None = None) -> Component:
    """Match the points' mean and covariance, widened by the scatter factor `least`."""
    offsets = (points - points.mean(axis=0)) / np.sqrt(len(points))
    factor = scatter_factor((offsets if least is None else np.vstack([offsets, least])).T)
    return Component(points.mean(axis=0), factor, degrees_for(points.shape[1]))


def _mended(pilot: Pilot, survey: Survey, rng: np.random.Generator) -> Pilot:
    """Add components for witnesses that lie where the proposal is thin: folded ones, or other coordinates'."""
    if not len(survey.weights):
        return pilot
    points = pilot.density.from_user(survey.witnesses)
    log_weights = pilot.density(points) - pilot.first.proposal.log_density(points)
    uncovered = survey.weights * (log_weights > pilot.first.pool.log_mean_weight + np.log(30))
    if uncovered.sum() < 0.002:
        return pilot
    chosen = points[resample(np.log(uncovered) / 2, 1000, rng)]
    ones = np.ones(len(chosen))
    patch = mixture_of([gaussian_around(chosen, 0.3 * pilot.first.core.components[0].factor)], [1.0])
    for _ in range(2):
        patch = refit(split(patch, chosen, ones, ones), chosen, ones, 3)
    return pilot_from(
        pilot.density, pilot.first.core.with_share(patch, float(np.clip(uncovered.sum(), 0.05, 0.8))), rng
    )
