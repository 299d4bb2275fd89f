"""Best values without sampling: least squares, the posterior's maximum, and simulated annealing."""

from typing import Any

import numpy as np

from mcfit.analysis import best_fit as findings
from mcfit.analysis.best_fit import Estimate
from mcfit.analysis.notes.goodness import goodness_of_fit, reading_notes, residual_notes
from mcfit.errors import InputError
from mcfit.inference.optimize.best_fit import Maximum, Optimiser
from mcfit.model.load import Loaded
from mcfit.model.model import Model
from mcfit.posterior.plan import checked_start, seed_of, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.records import plain
from mcfit.target import ZeroDensityError

_WALLED = (
    "The best fit lies against a constraint, or the edge of where the model is defined, so the standard "
    "errors mislead. Sample with mcfit run."
)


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
    method, seed, posterior = _method(model, method), seed_of(model.config), Posterior(model, jobs)
    with np.errstate(all="ignore"):
        start = checked_start(posterior)
        target = posterior.likelihood_only() if method == "lsq" else posterior
        optimiser = Optimiser(target, is_likelihood=method == "lsq")
        try:
            maximum = optimiser.maximum(start, seed, model.config.annealing if method == "anneal" else None)
        except ZeroDensityError:
            raise zero_density(posterior) from None
        found = _described(loaded, optimiser, target, method, maximum)
        found["log_posterior"] = posterior(maximum.point[None])[0]
        if maximum.is_walled:
            found["notes"].append({"kind": "at_bound", "message": _WALLED})
        return plain({"method": method, "seed": seed, **found})


def _described(
    loaded: Loaded, optimiser: Optimiser, target: Posterior, method: str, maximum: Maximum
) -> dict[str, Any]:
    model, hierarchical, best = loaded.model, bool(target.levels), maximum.point
    fit = goodness_of_fit(model, best, counts_parameters=not hierarchical)
    notes = [] if hierarchical else findings.redundancy_notes(optimiser, model, best)
    if method == "lsq" and fit:
        estimate, shown = findings.least_squares(optimiser, target, best, fit), findings.fitted_indices(model)
    else:
        unknown = [model.names.index(name) for note in notes for name in note["parameters"]]
        estimate, shown = Estimate(best, optimiser.laplace_axes(best)), np.arange(len(best))
        estimate.axes[[axis for axis in unknown if not target.space.proper[axis]]] = np.nan
    if bounded := [model.names[axis] for axis in shown if axis in maximum.at_bounds]:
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
        "log_posterior": None,
        "notes": notes + residual_notes(model, best, hierarchical) + reading_notes(loaded.readings),
    }
