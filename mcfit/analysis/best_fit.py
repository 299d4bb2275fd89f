"""What the best fit says of a model: least squares, χ², and the notes that need the data."""

from typing import Any, NamedTuple

import numpy as np

from mcfit.analysis.notes.goodness import goodness_of_fit, residual_notes
from mcfit.arrays import FloatArray, IntArray
from mcfit.errors import listing
from mcfit.formula.tree import parameters_in
from mcfit.inference.optimize.best_fit import Optimiser
from mcfit.model.frame import indices_of
from mcfit.model.model import Model
from mcfit.posterior.posterior import Posterior


class Estimate(NamedTuple):
    """A maximum, in the user's units. `axes` (parameter, any) has the covariance as its Gram matrix."""

    values: FloatArray
    axes: FloatArray  # NaN for a parameter whose error is undefined

    @property
    def stderr(self) -> FloatArray:
        return np.sqrt((self.axes**2).sum(axis=1))

    def table(self, names: tuple[str, ...], indices: IntArray) -> dict[str, dict[str, float]]:
        stderr = self.stderr
        return {names[index]: {"value": self.values[index], "stderr": stderr[index]} for index in indices}


def fitted_indices(model: Model) -> IntArray:
    """Return the parameters that the likelihood holds."""
    return np.flatnonzero(
        np.bincount(
            indices_of(*parameters_in(*(dataset.likelihood.log_density for dataset in model.datasets)))
        )
    )


def is_least_squares(model: Model) -> bool:
    return all(dataset.likelihood.gaussian for dataset in model.datasets)


def least_squares(
    optimiser: Optimiser, posterior: Posterior, point: FloatArray, fit: dict[str, Any]
) -> Estimate:
    """Give the usual standard errors at a maximum of the likelihood, with n - p for a fitted noise level."""
    values, axes = point.copy(), optimiser.fisher_axes(point)
    if (scale := posterior.linear.scale if posterior.linear else None) is not None:
        ratio = np.sqrt(np.float64(fit["chi2"]) / fit["dof"]) if fit["dof"] else np.nan
        values[scale] *= ratio
        axes *= ratio
        axes[scale] *= np.sqrt(np.float64(fit["rows"]) / (fit["dof"] or np.nan))
    return Estimate(values, axes)


def redundancy_notes(optimiser: Optimiser, model: Model, point: FloatArray) -> list[dict[str, Any]]:
    names = [model.names[index] for index in optimiser.redundant(point, fitted_indices(model))]
    message = (
        f"The data measure only a combination of {listing(names)}, so each one alone reflects its prior. "
        "Fix one to a number, or fit the combination as one parameter."
    )
    return [{"kind": "unidentified", "message": message, "parameters": names}] if names else []


def interchangeable_notes(tables: tuple[IntArray, ...], names: tuple[str, ...]) -> list[dict[str, Any]]:
    notes = []
    for table in tables:
        components = listing(f"({', '.join(names[index] for index in sorted(row))})" for row in table)
        order = " < ".join(names[index] for index in table[:, 0])
        message = (
            f"The components {components} can swap places, so they are reported in the order {order}. "
            "The evidence counts every ordering."
        )
        notes.append({"kind": "interchangeable", "message": message})
    return notes


def findings_near(posterior: Posterior, best: FloatArray, typical: FloatArray) -> dict[str, Any]:
    """Climb from the posterior's mode to the likelihood's; return `fit`, `least_squares` and notes."""
    model, hierarchical = posterior.model, bool(posterior.levels)
    likelihood = posterior.likelihood_only()
    optimiser = Optimiser(likelihood, is_likelihood=True)
    if not hierarchical and any(dataset.likelihood.deviance for dataset in model.datasets):
        best = optimiser.nearest_maximum(best)
    fit = goodness_of_fit(model, best, counts_parameters=not hierarchical)
    table = None
    if fit and is_least_squares(model) and not hierarchical:
        table = least_squares(optimiser, likelihood, best, fit).table(model.names, fitted_indices(model))
    # Redundancy is tested at a typical draw, since two components may coincide at the very best fit.
    notes = [] if hierarchical else redundancy_notes(optimiser, model, typical)
    return {"fit": fit, "least_squares": table, "notes": notes + residual_notes(model, best, hierarchical)}
