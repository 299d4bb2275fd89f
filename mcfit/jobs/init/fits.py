"""The fits that the priors must leave room for: the best, in its plainest form, and its real rivals."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.errors import InputError
from mcfit.inference.optimize.best_fit import Optimiser
from mcfit.jobs.init.parameters import Parameter
from mcfit.jobs.init.profiles import RULED_OUT, WIDEST_PLATEAU, profiles
from mcfit.jobs.init.surface import Surface
from mcfit.jobs.init.symmetries import Symmetries
from mcfit.posterior.plan import checked_start, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.target import ZeroDensityError

_RIVAL = 3.0  # standard deviations below the best fit, where a peak of equal width holds 1% as much
_TIE = 0.02  # in log likelihood
_ROUNDING = 1e-11
_MOST_RIVALS = 24
_FAR = 1e3  # times a value, or over it: where the curve has all but reached its limit


class Fits(NamedTuple):
    best: FloatArray
    rivals: list[FloatArray]  # other curves, or other explanations of the same one, that the data allow
    aliases: list[FloatArray]  # the best fit's curve again, at frequencies that the rows cannot tell apart
    orderings: list[list[Parameter]]  # each in increasing order, so that components keep their names


def best_fits(
    surface: Surface, parameters: list[Parameter], with_positive: Callable[[list[str]], Posterior]
) -> FloatArray:
    """Return the (fit, parameter) local maxima, best first.

    Most laws have positive constants, and a search among those alone finds fits that one among all signs
    misses. The second search is made only if the first ends at a negative constant.
    """
    constants = [one for one in parameters if not one.has_origin]
    indices = [index for one in constants for index in one.indices]

    def among_all() -> FloatArray:
        return _drawn_back(surface, parameters, _maxima(surface.density))

    def among_positive() -> FloatArray:
        found = _drawn_back(surface, parameters, _maxima(with_positive([one.name for one in constants])))
        # The best may be held at zero.
        return np.vstack([surface.climb(found[:1], surface.in_curve, steps=30)[0], found[1:]])

    # Negative rates make differential equations blow up, which is slow to find out.
    is_differential = bool(surface.model.config.odes)
    first, second = (among_positive, among_all) if is_differential else (among_all, among_positive)
    found = first()
    # A linear law has one fit, and a wave's signs come from its phase.
    is_settled = all(one.is_linear for one in parameters) or any(one.may_oscillate for one in parameters)
    if (found[0, indices] < 0).any() and (is_differential or not is_settled):
        with suppress(InputError):  # the model may be undefined wherever its constants are positive
            more = second()
            heights = surface.density(np.array([found[0], more[0]]))
            return np.vstack([more, found] if heights[1] > heights[0] + _TIE else [found, more])
    return found


def _maxima(posterior: Posterior) -> FloatArray:
    # A fixed seed, so that the same file always gives the same config.
    rng = np.random.default_rng(posterior.model.config.seed or 0)
    try:
        return Optimiser(posterior).maxima(checked_start(posterior), rng)
    except ZeroDensityError:
        raise zero_density(posterior) from None


def _drawn_back(surface: Surface, parameters: list[Parameter], found: FloatArray) -> FloatArray:
    """Walk the best fit back if an amplitude ran far along a plateau.

    One profile cannot reach the plateau's edge from there, so the priors would hold only absurd values.
    """
    best, amplitudes = found[0], [index for one in parameters if one.is_linear for index in one.indices]
    for axis in amplitudes:
        while abs(best[axis]) > WIDEST_PLATEAU**0.5:  # so that the next walk has room to spare
            (profile,) = profiles(surface, [(best, axis)], surface.density(best[None])[0])
            nearest = np.where(profile.drops < _TIE, np.abs(profile.values), np.inf).argmin()
            if not abs(profile.values[nearest]) < abs(best[axis]) / 2:
                break
            best = profile.points[nearest]
    is_nearer = np.abs(found[:, amplitudes]).max(axis=1, initial=0) <= WIDEST_PLATEAU
    return found if (best == found[0]).all() else np.vstack([best, found[is_nearer]])


def plainest_fits(surface: Surface, symmetries: Symmetries, found: FloatArray) -> Fits:
    """Choose among the (fit, parameter) maxima that were `found`. This may bound the surface at 0."""
    surface.lower = np.where(
        surface.in_curve, surface.lower, np.maximum(surface.lower, _least_noise(surface, found[0]))
    )
    # All are judged by the same noise.
    found = np.where(surface.in_curve, found, np.maximum(found[0], surface.lower))
    top = surface.density(found[:1])[0]
    found = found[surface.sigmas(top - surface.density(found)) < _RIVAL][:_MOST_RIVALS]
    is_twin = symmetries.are_twins(found[0], found, 0.01)
    rippled = symmetries.mask(*(one for one in symmetries.signed if one.name in symmetries.ripples))
    is_alias = is_twin & ~np.isclose(np.abs(found), np.abs(found[0]), rtol=0.01, atol=0)[:, rippled].all(
        axis=1
    )
    # A peak that falls between rows can have any height. The least is on the data's scale.
    linear = symmetries.mask(*(one for one in symmetries.signed if one.is_linear))
    twins = sorted(
        found[is_twin & ~is_alias],
        key=lambda point: (_negatives(symmetries, point), np.abs(point[linear]).sum()),
    )
    best = symmetries.most_positive(symmetries.in_central_cycle(twins[0]))
    best, branches = _across_limits(surface, symmetries, best, top)
    orderings = symmetries.orderings(best)

    def plain(point: FloatArray) -> FloatArray:
        point = symmetries.most_positive(symmetries.in_central_cycle(point))
        return symmetries.in_order(symmetries.in_central_cycle(point), orderings)

    best = plain(best)
    same_signs = [twin for twin in twins if (np.sign(twin) == np.sign(twins[0])).all()]
    rivals = [
        rival
        for rival in map(plain, [*same_signs, *found[~is_twin], *branches])
        if (rival >= surface.lower).all() and _negatives(symmetries, rival) <= _negatives(symmetries, best)
    ]
    return Fits(best, rivals, list(np.abs(found[is_alias])), orderings)


def _least_noise(surface: Surface, best: FloatArray) -> float:
    """Return a floor for the noise if the data are computed values, whose scatter is only rounding."""
    floors = [-np.inf]
    for dataset in surface.model.datasets:
        assert dataset.response and dataset.model
        observed, fitted = dataset.frame.evaluate([dataset.response, dataset.model], best[None])
        floor = _ROUNDING * (np.abs(observed).max() or 1)
        floors += [floor] if np.abs(observed - fitted).max() < floor else []
    return max(floors)


def _negatives(symmetries: Symmetries, point: FloatArray) -> int:
    """Count the negative values, but for those whose sign depends on the choice of an origin."""
    counted = symmetries.mask(*(one for one in symmetries.signed if not one.has_origin))
    return int((point[counted] < 0).sum())


def _across_limits(
    surface: Surface, symmetries: Symmetries, best: FloatArray, top: float
) -> tuple[FloatArray, list[FloatArray]]:
    """Look for the fits that continue the best one where a value passes through infinity.

    Nearly straight data bend either way by chance. A lifetime or a saturation constant then passes through
    infinity, and its positive side is meant. A rate passes through zero as its amplitude passes through
    infinity, and the side with fewer negative values is meant; if neither has, the other side is a rival.
    """
    branches = []
    for parameter in symmetries.signed:
        if parameter.is_linear or parameter.column or surface.is_positive(parameter):
            continue
        reach = 2 * surface.errors_for(RULED_OUT) * surface.errors(best)
        vague = symmetries.mask(parameter) & (np.abs(best) < reach)
        if not vague.any():
            continue
        moved = vague & (best < 0) if (best[vague] < 0).any() else vague
        if (other := _beyond(surface, symmetries, best, parameter, moved, _FAR, top)) is not None:
            best = other if (best[moved] < 0).all() else best
            surface.lower[symmetries.mask(parameter) & (best > 0)] = 0
        elif (other := _beyond(surface, symmetries, best, parameter, moved, 1 / _FAR, top)) is not None:
            best, other = sorted([best, other], key=lambda point: _negatives(symmetries, point))
            branches.append(other)
    return best, branches


def _beyond(
    surface: Surface,
    symmetries: Symmetries,
    best: FloatArray,
    parameter: Parameter,
    moved: BoolArray,
    factor: float,
    top: float,
) -> FloatArray | None:
    """Return a good fit with the `moved` values times -`factor`, if something passes through infinity."""
    ends = np.where(moved, factor * np.array([best, -best]), best)
    (near, far), _ = symmetries.with_linear_solved(ends, parameter)
    is_infinite = factor > 1 or (near * far < 0)[~moved].any()
    if not (is_infinite and symmetries.are_twins(near, far[None], 0.01)[0]):
        return None
    (far,), heights = surface.climb(far[None], surface.in_curve & ~moved)
    # Each further group that is moved to its limit costs a little.
    return far if surface.sigmas(top - heights - (moved.sum() - 1))[0] < RULED_OUT else None
