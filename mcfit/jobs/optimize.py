"""Best values without sampling: least squares, the posterior's maximum, and simulated annealing."""

import numpy as np

from mcfit.analysis.best_fit import BestFit, Errors, is_least_squares, measurements, normal_priors
from mcfit.analysis.notes.data import data_notes
from mcfit.analysis.notes.fit import FitFacts, fit_notes, maximum_notes
from mcfit.analysis.summary import named_correlations
from mcfit.arrays import FloatArray, IntArray
from mcfit.errors import InputError, argument, listing
from mcfit.inference.optimize.best_fit import Maximum, Optimiser
from mcfit.model.load import Loaded
from mcfit.model.model import Model
from mcfit.posterior.accuracy import CHECKED_DRAWS, accurate_for_derived, check_accuracy
from mcfit.posterior.plan import checked_start, seed_of, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.records import Estimate, Note, Optimum, plain
from mcfit.target import ZeroDensityError

METHODS = ("lsq", "map", "anneal")
_MOST_DROP = 10  # in log density, beyond what is usual among draws


@np.errstate(all="ignore")
def optimize(loaded: Loaded, method: str | None = None, jobs: int = 1) -> Optimum:
    """`lsq` maximises the likelihood within the priors' bounds; `map` and `anneal` maximise the posterior."""
    model, posterior = loaded.model, Posterior(loaded.model, jobs)
    method, seed = _checked_method(posterior, method), seed_of(model.config)
    try:
        maximum = _maximum(posterior, method, seed)
    except ZeroDensityError:
        raise zero_density(posterior) from None
    point = maximum.point
    best, errors, shown = _errors(posterior, point, method)
    nearby = _nearby(posterior, errors.axes, point)
    refinement, alarm = check_accuracy(model, nearby)
    if refinement > model.symbols.runtime.refinement:
        return optimize(loaded._replace(model=model.with_runtime(refinement=refinement)), method, jobs)
    for_derived, derived_alarm = accurate_for_derived(model, nearby)
    at_bounds = [model.names[index] for index in shown if index in maximum.at_bounds]
    unit = errors.axes[shown] / errors.stderr[shown, None]
    return Optimum(
        method=method,
        seed=seed,
        parameters=errors.table(model.names, shown),
        derived=_derived(for_derived, errors),
        correlation=named_correlations([model.names[index] for index in shown], unit @ unit.T),
        fit=best.fit,
        log_posterior=plain(posterior(point[None])[0]),
        notes=[
            *(Note(kind="not_converged", message=text) for text in (alarm, derived_alarm) if text),
            *maximum_notes(best, at_bounds, maximum.is_walled, bool(posterior.levels)),
            *fit_notes(FitFacts(best, point)),
            *data_notes(loaded.readings),
        ],
    )


def _errors(posterior: Posterior, point: FloatArray, method: str) -> tuple[BestFit, Errors, IntArray]:
    """Return the fit, its errors, and the parameters that it shows."""
    if method == "lsq":
        best = BestFit(posterior, point, pooled=False)
        return best, best.least_squares(), best.fitted
    best, errors = BestFit(posterior, point), Errors(point, Optimiser(posterior).laplace_axes(point))
    redundant = best.redundant(point)
    errors.axes[redundant[~posterior.space.proper[redundant]]] = np.nan
    return best, errors, np.arange(len(point))


def _nearby(posterior: Posterior, axes: FloatArray, point: FloatArray) -> FloatArray:
    """Return the maximum and some points within its errors, which stand in for draws."""
    deviates = np.random.default_rng(0).standard_normal((CHECKED_DRAWS - 1, axes.shape[1]))
    points = point + deviates @ np.nan_to_num(axes, posinf=0, neginf=0).T
    is_likely = posterior(points) > posterior(point[None]) - len(point) - _MOST_DROP
    return np.vstack([point, points[is_likely]])


def _checked_method(posterior: Posterior, method: str | None) -> str:
    model = posterior.model
    if method is None:
        return "lsq" if is_least_squares(model) and not posterior.levels else "map"
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". The methods are {listing(METHODS)}.')
    if method == "lsq" and not is_least_squares(model):
        raise InputError(
            f"{model.config.source}: least squares needs plain normal noise. "
            f"Use {argument('method')} map for this model."
        )
    return method


def _maximum(posterior: Posterior, method: str, seed: int) -> Maximum:
    start = checked_start(posterior)
    if method != "lsq":
        annealing = posterior.model.config.annealing if method == "anneal" else None
        return Optimiser(posterior).maximum(start, seed, annealing)
    # Which normal priors are measurements shows only at a fit, so the first search keeps them all.
    normal = normal_priors(posterior.model)
    maximum = Optimiser(posterior.likelihood_only(normal), is_likelihood=True).maximum(start, seed)
    if (measured := measurements(posterior, maximum.point)) != normal:
        return Optimiser(posterior.likelihood_only(measured), is_likelihood=True).maximum(start, seed)
    return maximum


def _derived(model: Model, errors: Errors) -> dict[str, Estimate]:
    """Propagate the errors to first order."""
    steps = 1e-3 * np.nan_to_num(errors.axes).T
    names, values = model.derive(errors.values + np.vstack([np.zeros(len(steps)), steps, -steps]))
    above, below = np.split(values[1:], 2)
    axes = (above - below).T / 2e-3 + (0 if np.isfinite(errors.axes).all() else np.nan)
    return Errors(values[0], axes).table(names, np.arange(len(names)))
