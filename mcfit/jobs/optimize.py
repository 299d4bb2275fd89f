"""Best values without sampling: least squares, the posterior's maximum, and simulated annealing."""

from typing import Any

import numpy as np

from mcfit.analysis import best_fit as findings
from mcfit.analysis.best_fit import Estimate
from mcfit.analysis.notes.goodness import goodness_of_fit, reading_notes, residual_notes
from mcfit.analysis.summary import plain
from mcfit.arrays import FloatArray
from mcfit.errors import InputError
from mcfit.inference.driver import PREPARING, SAMPLING, stream
from mcfit.inference.optimize.aliases import TIE, plainest, slowest_alias
from mcfit.inference.optimize.annealing import anneal
from mcfit.inference.optimize.walls import is_walled, slide
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.families import level_scales
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Mode, describe
from mcfit.inference.search.search import search
from mcfit.inference.search.starts import ZeroDensityError
from mcfit.jobs import requests
from mcfit.model.load import Loaded
from mcfit.model.model import Model
from mcfit.posterior.posterior import Posterior

_WALLED = (
    "The best fit lies against a constraint, or the edge of where the model is defined, so the standard "
    "errors mislead. Sample with mcfit run."
)


def _refined(landscape: Landscape, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    return climb(landscape, points, held=level_scales(landscape), tolerance=1e-14, steps=500, to_beat=None)


def _best(landscape: Landscape, model: Model, method: str, start: FloatArray, seed: int) -> FloatArray:
    rng, exact = stream(seed, PREPARING), landscape.unregularised() if method == "lsq" else landscape
    if method == "anneal":
        points, values = _refined(exact, anneal(landscape, start, *model.config.annealing, rng)[:4])
        return points[values.argmax()]
    modes = search(landscape, start, rng).modes
    rivals = np.array([mode.point for mode in modes if mode.value >= modes[0].value - 1][:12])
    best = slowest_alias(landscape, plainest(landscape, *_refined(exact, rivals)), rng).point
    # Of equally good fits, the one that the user's start leads to comes first.
    given = landscape.density.from_user(start[None])[0]
    given = np.where(np.isnan(given), best, given)[None]
    from_start = [given, landscape.polish(given).points] if np.isfinite(start).any() else []
    points, values = _refined(exact, np.concatenate([*from_start, best[None]]))
    return points[(values >= values.max() - TIE).argmax()]


def _observed_axes(landscape: Landscape, mode: Mode) -> FloatArray:
    """Correct the Fisher information to the Hessian, by differences of the gradient along its axes."""
    steps = 1e-3 * mode.axes.T
    (above, rising), (below, falling) = (
        landscape.density.gradient(mode.point + sign * steps) for sign in (1, -1)
    )
    hessian = (falling - rising) @ mode.axes / 2e-3
    sizes, vectors = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
    is_usable = np.isfinite(above + below).all() and sizes[0] > 1e-2
    return mode.axes @ (vectors / np.sqrt(sizes)) if is_usable else mode.axes


def _laplace(landscape: Landscape, point: FloatArray, unknown: list[int]) -> Estimate:
    user = landscape.density.to_user(point[None])[0]
    axes = np.full((len(user), len(user)), np.nan)
    for mode in describe(landscape, point[None], landscape.density(point[None])):
        axes = _observed_axes(landscape, mode) * np.where(landscape.space.log_scale, user, 1)[:, None]
    axes[unknown] = np.nan
    return Estimate(user, axes)


def _derived(model: Model, estimate: Estimate) -> dict[str, dict[str, float]]:
    """Propagate the errors to first order."""
    steps = 1e-3 * np.nan_to_num(estimate.axes).T
    names, values = model.derive(estimate.values + np.vstack([np.zeros(len(steps)), steps, -steps]))
    above, below = np.split(values[1:], 2)
    axes = (above - below).T / 2e-3 + (0 if np.isfinite(estimate.axes).all() else np.nan)
    return Estimate(values[0], axes).table(tuple(names), np.arange(len(names)))


def _method(model: Model, method: str | None) -> str:
    if method == "lsq" and not findings.is_least_squares(model):
        raise InputError(
            f"{model.config.source}: least squares needs plain normal noise. Use --method map for this model."
        )
    return method or ("lsq" if findings.is_least_squares(model) else "map")


def optimize(loaded: Loaded, method: str | None = None, jobs: int = 1) -> dict[str, Any]:
    """`lsq` maximises the likelihood within the priors' bounds; `map` and `anneal` maximise the posterior."""
    model = loaded.model
    method, seed, posterior = _method(model, method), requests.seed_of(model.config), Posterior(model, jobs)
    with np.errstate(all="ignore"):
        start = requests.checked_start(posterior)
        landscape = Landscape(posterior.likelihood_only() if method == "lsq" else posterior, jacobian=False)
        try:
            point = _best(landscape, model, method, start, seed)
        except ZeroDensityError:
            raise requests.zero_density(posterior) from None
        walled = [
            mode
            for mode in describe(landscape, point[None], landscape.density(point[None]))
            if is_walled(landscape, mode)
        ]
        if walled and not landscape.target.levels:
            point = slide(landscape, walled[0], stream(seed, SAMPLING))
        found = _described(loaded, landscape, posterior, method, point)
        if walled:
            found["notes"].append({"kind": "at_bound", "message": _WALLED})
        return plain({"method": method, "seed": seed, **found})


def _described(
    loaded: Loaded, landscape: Landscape, posterior: Posterior, method: str, point: FloatArray
) -> dict[str, Any]:
    model, hierarchical = loaded.model, bool(landscape.target.levels)
    best = landscape.density.to_user(point[None])
    fit = goodness_of_fit(model, best[0], counts_parameters=not hierarchical)
    notes = [] if hierarchical else findings.redundancy_notes(landscape, model, point)
    if method == "lsq" and fit:
        estimate, shown = findings.least_squares(landscape, model, point, fit), findings.fitted_indices(model)
    else:
        unknown = [model.names.index(name) for note in notes for name in note["parameters"]]
        estimate, shown = (
            _laplace(landscape, point, [axis for axis in unknown if not landscape.space.proper[axis]]),
            np.arange(len(point)),
        )
    if bounded := [
        model.names[axis] for axis in shown if point[axis] in (landscape.lower[axis], landscape.upper[axis])
    ]:
        message = (
            f"The best fit has {', '.join(bounded)} at a bound of the prior, where standard errors mislead. "
            "Widen the prior, or sample with mcfit run."
        )
        notes.append({"kind": "at_bound", "message": message})
    if hierarchical:
        message = (
            "A hierarchy's density has no useful maximum in its scatter, which is held at a rough value "
            "here. Sample with mcfit run."
        )
        notes.append({"kind": "unidentified", "message": message})
    unit = estimate.axes[shown] / estimate.stderr[shown, None]
    names = [model.names[axis] for axis in shown]
    return {
        "parameters": estimate.table(model.names, shown),
        "derived": _derived(model, estimate),
        "correlation": {
            name: dict(zip(names, row, strict=True)) for name, row in zip(names, unit @ unit.T, strict=True)
        },
        "fit": fit,
        "log_posterior": posterior(best)[0],
        "notes": notes + residual_notes(model, best[0], hierarchical) + reading_notes(loaded.readings),
    }
