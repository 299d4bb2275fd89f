"""What the best fit says of a model: least squares, χ², and the notes that need the data."""

from typing import Any, NamedTuple

import numpy as np

from mcfit.analysis.notes.goodness import goodness_of_fit, residual_notes
from mcfit.arrays import FloatArray, IntArray, diagonal, inverse_of, with_diagonal
from mcfit.errors import listing
from mcfit.formula.tree import parameters_in
from mcfit.inference.search.climbing import climb, column_lengths
from mcfit.inference.search.improper import redundant
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.symmetry import Symmetry
from mcfit.model.frame import indices_of
from mcfit.model.model import Model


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


def least_squares(landscape: Landscape, model: Model, point: FloatArray, fit: dict[str, Any]) -> Estimate:
    """Give the usual standard errors at a maximum of the likelihood, with n - p for a fitted noise level."""
    user = landscape.density.to_user(point[None])
    curvature = landscape.target.curvature(user)
    lengths = column_lengths(curvature)
    unknown = lengths[0] == 0
    unknown[redundant(landscape, point, np.arange(landscape.size))] = True
    factor = with_diagonal(curvature, np.where(lengths > 0, np.where(unknown, 1e-9 * lengths, 0), 1))[0]
    axes = inverse_of(factor) if (diagonal(factor) > 0).all() else np.full_like(factor, np.nan)
    axes[unknown] = np.nan
    values = user[0]
    if (scale := landscape.linear.scale if landscape.linear else None) is not None:
        ratio = np.sqrt(np.float64(fit["chi2"]) / fit["dof"]) if fit["dof"] else np.nan
        values[scale] *= ratio
        axes *= ratio
        axes[scale] *= np.sqrt(np.float64(fit["rows"]) / (fit["dof"] or np.nan))
    return Estimate(values, axes)


def redundancy_notes(landscape: Landscape, model: Model, point: FloatArray) -> list[dict[str, Any]]:
    names = [model.names[index] for index in redundant(landscape, point, fitted_indices(model))]
    message = (
        f"The data measure only a combination of {listing(names)}, so each one alone reflects its prior. "
        "Fix one to a number, or fit the combination as one parameter."
    )
    return [{"kind": "unidentified", "message": message, "parameters": names}] if names else []


def interchangeable_notes(symmetry: Symmetry, names: tuple[str, ...]) -> list[dict[str, Any]]:
    notes = []
    for table in symmetry.tables:
        components = listing(f"({', '.join(names[index] for index in sorted(row))})" for row in table)
        order = " < ".join(names[index] for index in table[:, 0])
        message = (
            f"The components {components} can swap places, so they are reported in the order {order}. "
            "The evidence counts every ordering."
        )
        notes.append({"kind": "interchangeable", "message": message})
    return notes


def best_fit_findings(
    likelihood: Landscape, model: Model, mode: FloatArray, typical: FloatArray, hierarchical: bool
) -> dict[str, Any]:
    """Climb from the posterior's mode to the likelihood's; return `fit`, `least_squares` and notes."""
    if not hierarchical and any(dataset.likelihood.deviance for dataset in model.datasets):
        mode = climb(likelihood, mode[None], tolerance=1e-9, steps=40)[0][0]
    best = likelihood.density.to_user(mode[None])[0]
    fit = goodness_of_fit(model, best, counts_parameters=not hierarchical)
    table = None
    if fit and is_least_squares(model) and not hierarchical:
        table = least_squares(likelihood, model, mode, fit).table(model.names, fitted_indices(model))
    # Redundancy is tested at a typical draw, since two components may coincide at the very best fit.
    notes = [] if hierarchical else redundancy_notes(likelihood, model, typical)
    return {"fit": fit, "least_squares": table, "notes": notes + residual_notes(model, best, hierarchical)}
