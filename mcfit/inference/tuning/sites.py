"""Fits the sites by which each group is proposed, and finds how many particles they need."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, diagonal, in_chunks, log_sum, median
from mcfit.inference.coordinates.groups import Marginal, Sites, level_priors, log_prior_heights
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.mixture import whole_turns
from mcfit.inference.search.climb import climb_groups, group_values
from mcfit.inference.search.curvature import curvature_at
from mcfit.inference.search.groups import group_modes, widened
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import NEGLIGIBLE, Modes, laplace_factor
from mcfit.inference.search.search import Survey
from mcfit.inference.tuning.chart import Charts, Choice
from mcfit.inference.tuning.defence import LEAST_SHARE, RIVAL_SHARE, defended, evenly, explored
from mcfit.inference.tuning.pool import resample
from mcfit.target import defined, parents

_MOST_MODES, _MOST_SEARCHED = 64, 8  # of the shared parameters that get sites, and a search of every group
_MOST_SITES = 12
_HEAVY_DEGREES = 8.0
# The groups get more sites if draws that weigh this many times the mean add this much to the variance of one.
_HEAVY_WEIGHT, _POOR_VARIANCE = 4.0, 0.3
_BIRTHS, _BIRTH_ROUNDS = 3, 3
_SEARCH_SECONDS = 0.1
_LEAST_SEARCH = 0.2  # the share of that time which even a light mode gets
_LINE_POINTS = 256  # since one group's narrow peak leaves no sign on a coarse line
# Each group's first site is taken at this log multiple of the fitted scatter, and the rest at a wide one.
_LOOSENING = 0.7
_FLAT_SDS = 6.0  # stand in for an improper prior's width
_FLAT_SHARE = 0.1  # before it is measured
_PATH_POINTS, _SHALLOW_DIP = 12, 0.1  # between two sites, and the fall in log density that is no valley
_FIRST_POINTS = (2e-4, 8, 32)  # the seconds, and the fewest and most points, for each first correction
_LIGHTER_GAIN = 0.8  # lighter tails are kept if they leave less than this share of the variance
_PARTICLES = 16  # at each point, to correct the sites
_LEAST_SINGULAR = 1e-3  # of the features' singular values, as a share of the largest
_MOST_PILOT_PARTICLES = 32
_SLACK_DRAWS = 30  # over all the groups
_DEFENDED_GROUPS = 0.5  # the defensive share draws about this many groups of each particle


class _Leads(NamedTuple):
    """Where the sites of one mode are taken."""

    points: FloatArray  # (lead, parameter); the first has every group at a maximum
    narrowing: FloatArray  # (lead, parameter): a further 1 / sd
    counts: BoolArray  # (lead, group)


def _sites_at(landscape: Landscape, found: _Leads) -> list[FloatArray]:
    """Return the arrays of `Sites` for one mode, as (site, group, ...), taking each lead as a maximum."""
    assert landscape.groups
    leads, members, size = found.points, landscape.groups.members, landscape.groups.members.shape[1]
    roots, centres = laplace_factor(landscape, leads, found.narrowing).inner, leads[:, members]
    locations, tightness = (np.moveaxis(array, 0, -1) for array in level_priors(landscape.density, leads))
    values, is_angle = group_values(landscape, leads), landscape.space.periodic[members[0]]
    masses = defined(values - np.log(diagonal(roots)).sum(axis=2) + np.log(found.counts))
    for lead, centre in enumerate(centres):
        offsets = centres - centre
        offsets -= is_angle * whole_turns(offsets)
        is_near = (np.einsum("gij,lgj->lgi", roots[lead], offsets) ** 2).sum(axis=2) < 1
        is_lower = (values < values[lead]) | (
            (values == values[lead]) & (np.arange(len(leads)) > lead)[:, None]
        )
        masses[is_near & is_lower & (masses[lead] > -np.inf)] = -np.inf
    masses[masses < masses.max(axis=0) - NEGLIGIBLE] = -np.inf
    precisions = roots.swapaxes(2, 3) @ roots
    diagonal(precisions)[...] = np.maximum(diagonal(precisions) - tightness, 0)
    slopes = tightness * (centres - locations)
    heights = values + (slopes * (centres - locations)).sum(axis=2) / 2
    heights -= log_prior_heights(np.moveaxis(tightness, -1, 0))
    heights = np.where(masses > -np.inf, heights - log_sum(masses), -np.inf)
    # What a level's location and scale do is worked out exactly, and the rest to first order.
    is_parent = landscape.marks([])
    for level in landscape.structure.levels:
        is_parent |= np.logical_or(*parents(level, landscape.density.to_user(leads[:1])))
    couplings = -curvature_at(landscape, leads).inner[..., size:] * ~is_parent[landscape.outer]
    rows = np.argsort(-masses, axis=0)[: np.clip((masses > -np.inf).sum(axis=0).max(), 1, _MOST_SITES)]
    arrays = [
        array[rows, np.arange(len(members))] for array in (centres, precisions, slopes, heights, couplings)
    ]
    root = np.where(is_angle, 2 / np.pi, landscape.prior_root[members])
    own = diagonal(arrays[1][0]) / _FLAT_SDS**2
    flat = (
        np.where(landscape.prior_root[members] > 0, landscape.centre[members], arrays[0][0]),
        np.eye(size) * np.where(tightness[0] > 0, 0, np.where(root > 0, root**2, own))[..., None],
        0 * slopes[0],
        np.full(len(members), np.log(_FLAT_SHARE)),
        0 * couplings[0],
    )
    return [np.concatenate([array, last[None]]) for array, last in zip(arrays, flat, strict=True)]


def _sites_of(landscape: Landscape, modes: Modes, leads: list[_Leads]) -> Sites:
    assert landscape.groups
    found = [_sites_at(landscape, own) for own in leads]
    count = max(len(arrays[0]) for arrays in found)
    for arrays in found:
        own = len(arrays[0])
        arrays[:] = [array[np.minimum(np.arange(count), own - 1)] for array in arrays]
        arrays[3][own - 1 : -1] = -np.inf
    centres, precisions, slopes, heights, couplings = (
        np.stack(arrays, axis=1) for arrays in zip(*found, strict=True)
    )
    groups, members = len(landscape.groups.members), landscape.groups.members.size
    return Sites(
        modes.gaussians,
        np.array([own.points[0] for own in leads]),
        np.moveaxis(centres, 3, 0).copy(),
        np.moveaxis(precisions, (3, 4), (0, 1)).copy(),
        np.moveaxis(slopes, 3, 0).copy(),
        heights,
        np.moveaxis(couplings, (4, 3), (0, 1)).copy(),
        np.array([modes.gaussians.means, modes.gaussians.sds]),
        np.zeros((1 + 2 * len(landscape.outer), 2 * members // groups + 1, *heights.shape)),
        degrees=_HEAVY_DEGREES,
        # The safeguard costs a little in every group, so the more groups, the lighter it must be.
        defence=evenly(min(_DEFENDED_GROUPS * (count - 1) / groups, _FLAT_SHARE), heights),
    )


def _uncovered(natural: Natural, sites: Sites, shared: FloatArray, rng: np.random.Generator) -> _Leads | None:
    """Find where a group's weights are heaviest, as at the ends of a curved ridge, if any vary too much."""
    sites = refitted(natural, sites, shared.repeat(natural.cost.affords(*_FIRST_POINTS), axis=0), rng)
    members, weights, values = explored(natural, sites, shared, rng)
    marginal, weights = Marginal(natural, sites, 1), weights[:, 0]
    ratios = np.nan_to_num(np.exp(values - marginal.conditional(shared).log_density(members)))[:, 0]
    needs = np.nan_to_num(weights * ratios * (ratios > _HEAVY_WEIGHT / 2))
    if (needs * (ratios > _HEAVY_WEIGHT)).sum(axis=0).max() < _POOR_VARIANCE:
        return None
    # The first to ring of some exponential clocks are a draw by their rates, without replacement.
    rows = np.argsort(rng.standard_exponential(needs.shape) / needs, axis=0)[:_BIRTHS]
    members, counts = np.nan_to_num(members[:, :, 0]), np.take_along_axis(needs, rows, axis=0) > 0
    points, groups = sites.points.repeat(_BIRTHS, axis=0), marginal.groups
    chosen = np.moveaxis(np.take_along_axis(members, rows[None], axis=1), 0, -1)
    points[:, groups.members] = np.where(counts[..., None], chosen, points[:, groups.members])
    points[:, groups.shared] = shared
    # The curvature at one point says little of a ridge's length, so a site is no wider than its group.
    offsets = members - (weights * members).sum(axis=1, keepdims=True)
    narrowing = np.zeros(points.shape)
    narrowing[:, groups.members.T] = np.nan_to_num((weights * offsets**2).sum(axis=1) ** -0.5, posinf=0)
    return _Leads(points, narrowing, counts)


def _covering(charts: Charts, mode: Modes, leads: _Leads, rng: np.random.Generator) -> _Leads:
    """Add leads until the sites of one mode cover every group."""
    for _ in range(_BIRTH_ROUNDS):
        chart = charts[Choice(sites=(sites := _sites_of(charts.landscape, mode, [leads])))]
        if not (born := _uncovered(chart.natural, sites, chart.unbiased(mode.gaussians).means, rng)):
            break
        leads = _Leads._make(map(np.vstack, zip(leads, born, strict=True)))
    return leads


def _first_sites(charts: Charts, survey: Survey, rng: np.random.Generator) -> Sites:
    landscape, shares = charts.landscape, survey.modes.shares
    assert landscape.groups
    members = landscape.groups.members
    modes = survey.modes.take(np.argsort(-shares)[: min((shares > LEAST_SHARE).sum(), _MOST_MODES)])
    points = modes.points + _LOOSENING * (landscape.is_scatter & landscape.space.log_scale)
    points = np.minimum(points, landscape.upper)
    points = climb_groups(landscape, points)[0] if landscape.is_scatter.any() else points
    leads = []
    for rank, (point, share) in enumerate(zip(points, modes.shares, strict=True)):
        is_searched = rank < _MOST_SEARCHED and not landscape.is_linear[members].all()
        seconds = _SEARCH_SECONDS * survey.effort**0.5 * max(share, _LEAST_SEARCH)
        found = point[None]
        if is_searched:
            (scanned,) = group_modes(landscape, widened(landscape, found), seconds, rng, _LINE_POINTS)
            found = np.vstack([found, scanned.points])
        own = _Leads(found, np.zeros(found.shape), np.ones((len(found), len(members)), dtype=bool))
        if is_searched and share > RIVAL_SHARE:
            own = _covering(charts, modes.take(slice(rank, rank + 1)), own, rng)
        leads.append(own)
    return _sites_of(landscape, modes, leads)


def _regression(features: FloatArray, responses: FloatArray) -> FloatArray:
    """Fit (point, ...) responses by least squares, shrunk by what noise could explain (James-Stein)."""
    (count, size), flat = features.shape, responses.reshape(len(responses), -1)
    coefficients = np.linalg.pinv(features, _LEAST_SINGULAR) @ flat
    fitted = features @ coefficients
    chance = ((flat - fitted) ** 2).sum(axis=0) * size / (count - size)
    trust = np.maximum(1 - chance / ((fitted**2).sum(axis=0) + 1e-300), 0)
    return (trust * coefficients).reshape(size, *responses.shape[1:])


def _measured(marginal: Marginal, shared: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, ...]:
    """Weigh particles at each point. Return, with the point first, what they say of each site and group.

    That is the sites' expected and measured shares, their steps times the latter, and the groups' variances.
    """
    conditional, particles = marginal.conditional(shared), marginal.particles
    members = conditional.members(marginal.noise(rng, particles, len(shared)))
    standard = conditional.standard(members)
    parts = conditional.log_parts(standard)
    log_weights = defined(marginal.parts(shared, members)[2][..., :-1] - (log_proposal := log_sum(parts)))
    weights = np.nan_to_num(np.exp(log_weights - log_sum(log_weights)))
    shares, standard = np.nan_to_num(np.exp(parts - log_proposal)), np.nan_to_num(standard)
    measured = (shares * weights).sum(axis=1)
    # A step of EM for a Student-t. Less the step that equal weights give, it has little noise near its end.
    excess = shares * (weights - (measured / (shares.sum(axis=1) + 1e-300))[:, None])
    excess *= (conditional.degrees + len(members)) / (conditional.degrees + (standard**2).sum(axis=0))
    steps = np.vstack([(excess * standard).sum(axis=2), (excess * standard**2).sum(axis=2) / 2])
    variances = np.maximum(particles * (weights**2).sum(axis=0) - 1, 0)
    defence = marginal.sites.defence[:, marginal.nearest(shared)]
    expected = np.maximum(conditional.weights - defence, 0) / (1 - defence.sum(axis=0))
    return (*(np.moveaxis(array, -2, 0) for array in (expected, measured, steps)), variances)


def refitted(natural: Natural, sites: Sites, shared: FloatArray, rng: np.random.Generator) -> Sites:
    """Correct the sites by importance sampling at (point, shared) values, and measure their variance."""
    marginal = Marginal(natural, sites, _PARTICLES)
    expected, measured, steps, variances = in_chunks(
        lambda some: _measured(marginal, some, rng), shared, marginal.chunk
    )
    modes, is_inside = marginal.nearest(shared), measured.any(axis=(1, 2))
    heights, frames, corrections = sites.log_heights.copy(), sites.frames.copy(), sites.corrections.copy()
    # An empty site keeps a share of about this many draws, and every group pays for that.
    slack = min(_SLACK_DRAWS / measured.shape[-1], 1) / _PARTICLES
    for mode in np.flatnonzero(np.bincount(modes)):
        rows = np.flatnonzero((modes == mode) & is_inside)
        points, totals = shared[rows], measured[rows].sum(axis=0)
        ratios = (totals + slack) / (expected[rows].sum(axis=0) + slack)
        heights[:, mode] += np.log(ratios)
        if len(set(points[:, :1].ravel().tolist())) < 2 * len(corrections):
            continue
        responses = np.hstack([steps[rows], (measured[rows] - ratios * expected[rows])[:, None]])
        responses[:, :-1, -1] = 0  # the flat site keeps its shape
        responses *= len(rows) / (totals + len(corrections))  # a site that holds little changes little
        moves = sites.moves(frames[0, mode], points)
        frames[:, mode] = frames[0, mode] + moves.mean(axis=0), moves.std(axis=0)
        old, new = (each.features(points, modes[rows]) for each in (sites, sites._replace(frames=frames)))
        kept = np.tensordot(np.linalg.pinv(new, _LEAST_SINGULAR) @ old, corrections[..., mode, :], axes=1)
        corrections[..., mode, :] = kept + _regression(new, responses)
    variance = float(median(variances[is_inside].sum(axis=1))) if is_inside.any() else 0.0
    return sites._replace(log_heights=heights, frames=frames, corrections=corrections, variance=variance)


def _has_rivals(natural: Natural, sites: Sites, shared: FloatArray) -> bool:
    """Say whether a valley parts any group's heaviest site from another that counts.

    A climb also stops on a level place of one hill, as where a jitter that is added in quadrature is zero.
    """
    marginal = Marginal(natural, sites._replace(defence=0 * sites.defence), 1)
    conditional, members = marginal.conditional(shared), marginal.groups.members.T[:, None, None]
    means = np.clip(conditional.means, natural.lower[members], natural.upper[members])
    heaviest = conditional.weights[:-1].argmax(axis=0)
    top, fractions = conditional.chosen(means, heaviest[None]), np.linspace(0, 1, _PATH_POINTS)[:, None, None]
    for site, weights in enumerate(conditional.weights[:-1]):
        if (counts := (weights > RIVAL_SHARE) & (heaviest != site)).any():
            path = marginal.parts(shared, top + fractions * (means[:, site, None] - top))[2][..., :-1]
            is_one_hill = path.min(axis=0) > np.minimum(path[0], path[-1]) - _SHALLOW_DIP
            if (counts & ~is_one_hill).any():
                return True
    return False


def fitted_sites(charts: Charts, survey: Survey, rng: np.random.Generator) -> tuple[Choice, bool]:
    """Return the coordinates that integrate the groups out, and whether any group has several modes."""
    sites = _first_sites(charts, survey, rng)
    chart = charts[Choice(sites=sites)]
    natural, count = chart.natural, chart.natural.cost.affords(*_FIRST_POINTS)
    centres = chart.unbiased(sites.modes).means[resample(np.log(sites.modes.weights) / 2, count, rng)]
    for _ in range(2):
        sites = refitted(natural, sites, centres, rng)
    if (degrees := sites.centres[:, 0, 0].size / 2) > sites.degrees:
        # Among many groups that are near Gaussian, most of the variance comes from the heavy tails.
        lighter = refitted(natural, sites._replace(degrees=degrees), centres, rng)
        sites = lighter if lighter.variance < _LIGHTER_GAIN * sites.variance else sites
    has_rivals = _has_rivals(natural, sites, centres)
    if not np.delete(charts.landscape.is_linear, chart.axes).all():  # linear members have no plateaus
        sites = defended(chart, sites, rng)
    return Choice(sites=sites, particles=min(sites.particles, _MOST_PILOT_PARTICLES)), has_rivals
