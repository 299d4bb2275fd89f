"""Whether the residuals at the best fit look like the noise model's."""

import math
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import listing
from mcfit.formula.tree import parameters_in
from mcfit.model.dataset import Dataset
from mcfit.model.defaults import quoted
from mcfit.model.frame import distinct, indices_of
from mcfit.model.load import Reading
from mcfit.model.model import Model
from mcfit.model.noise.kinds import MODEL
from mcfit.model.scope import columns_of

# With these, the two tests together trouble about one healthy fit in 300.
_POOR_FIT_CHANCE = 1e-3
_CORRELATION_SDS = 3.3
# Shorter series have too few neighbours to test.
_FEWEST_PER_SERIES = 4


def chi2_above(chi2: float, dof: int) -> float:
    """Return the chance of a χ² this large, by the finite series for whole degrees of freedom."""
    if not 0 < chi2 < math.inf:
        return float(chi2 <= 0)
    half, odd = chi2 / 2, dof % 2 / 2
    orders = np.arange(dof // 2) + odd
    log_factorials = math.lgamma(odd + 1) + np.cumsum(np.log(np.where(orders >= 1, orders, 1)))
    series = np.exp(orders * math.log(half) - half - log_factorials).sum()
    return min(float(series) + (math.erfc(math.sqrt(half)) if odd else 0), 1.0)


def _curve_parameters(*datasets: Dataset) -> int:
    return len(set(indices_of(*parameters_in(*(dataset.model for dataset in datasets if dataset.model)))))


def _noise_is_given(dataset: Dataset) -> bool:
    return dataset.noise is not None and set(parameters_in(*dataset.noise.trees)) <= {MODEL}


def goodness_of_fit(
    model: Model, best: FloatArray, *, counts_parameters: bool = True
) -> dict[str, Any] | None:
    datasets = [dataset for dataset in model.datasets if dataset.has_data]
    if not datasets:
        return None
    fit: dict[str, Any] = dict.fromkeys(("chi2", "dof", "p_value"))
    counts = any(dataset.noise and dataset.noise.kind.counts for dataset in datasets)
    fit |= {
        "rows": sum(dataset.frame.rows for dataset in datasets),
        "statistic": "deviance" if counts else "chi2",
    }
    if counts_parameters:
        fit["dof"] = max(fit["rows"] - _curve_parameters(*datasets), 0)
    deviances = [(dataset.frame, tree) for dataset in datasets if (tree := dataset.likelihood.deviance)]
    if len(deviances) == len(datasets):
        fit["chi2"] = sum(float(frame.evaluate([tree], best[None])[0].sum()) for frame, tree in deviances)
        if fit["dof"] and all(map(_noise_is_given, datasets)):
            fit["p_value"] = chi2_above(fit["chi2"], fit["dof"])
    return fit


def _where(dataset: Dataset) -> str:
    return f' in "{dataset.name}"' if dataset.name else ""


def _poor_fit(dataset: Dataset, residuals: FloatArray, best: FloatArray, hierarchical: bool) -> str | None:
    assert dataset.noise and dataset.model
    if not (_noise_is_given(dataset) and dataset.likelihood.deviance):
        return None
    variances = np.full(len(residuals), 2.0)
    if counts := dataset.noise.kind.counts:
        # The square of a small count's residual varies more than a Gaussian's.
        spread = dataset.frame.evaluate(
            [dataset.noise.tree(dataset.noise.kind.spread, dataset.model)], best[None]
        )[0][0]
        residuals, variances = residuals[spread > 0.4], 2 + 1 / spread[spread > 0.4] ** 2
    rows, chi2 = len(residuals), float((residuals**2).sum())
    if (dof := rows - (0 if hierarchical else _curve_parameters(dataset))) < 1:
        return None
    shrink, ratio = 2 / variances.mean(), math.sqrt(chi2 / dof)
    # Parameters that other datasets share take fewer degrees of freedom from this one.
    if chi2_above(shrink * chi2, max(round(shrink * (rows if dataset.name else dof)), 1)) < _POOR_FIT_CHANCE:
        remedy = (
            "use negative_binomial(phi) for counts"
            if counts
            else "fit their scale, as in normal(k * dy), or use student_t for outliers"
        )
        return (
            f"The scatter{_where(dataset)} is {ratio:.2g} times what the noise model allows (χ² = {chi2:.4g} "
            f"for {dof:,} degrees of freedom), so the uncertainties are too small. Check the model and the "
            f"errors; or {remedy}."
        )
    if not (counts or hierarchical) and ratio < 0.7 and chi2_above(chi2, dof) > 1 - _POOR_FIT_CHANCE / 4:
        return (
            f"The scatter{_where(dataset)} is only {ratio:.2g} times the given errors (χ² = {chi2:.4g} for "
            f"{dof:,} degrees of freedom). Check whether the errors are overstated or shared between rows, "
            "or the data smoothed."
        )
    return None


def _sort_keys(inputs: dict[str, FloatArray]) -> list[tuple[str, list[FloatArray]]]:
    """Go along each input, and along the finest with the others held, since series can err opposite ways."""
    orders = [(name, [values]) for name, values in inputs.items()]
    if len(inputs) > 1:
        swept, *held = sorted(inputs, key=lambda name: -len(set(inputs[name].tolist())))
        series = set(zip(*(inputs[name].tolist() for name in held), strict=True))
        if len(series) * _FEWEST_PER_SERIES <= len(inputs[swept]):
            orders.append((swept, [inputs[name] for name in (swept, *held)]))
    return orders


def _correlated(dataset: Dataset, residuals: FloatArray) -> str | None:
    """Test neighbours along each input, within groups. Ties are shuffled, as a file may sort them by y."""
    assert dataset.model
    table, rows = dataset.frame.table, np.flatnonzero(np.isfinite(residuals))
    if len(rows) < 10 or np.abs(residuals[rows]).max() < 1e-3 or len(dataset.inputs) > 3:
        return None
    rows = np.random.default_rng(0).permutation(rows)
    groups = [distinct(table.labels(column))[2][rows] for column in sorted(columns_of(dataset.model)[1])]
    limit = 3 * np.sort(np.abs(residuals[rows]))[len(rows) * 2 // 3]  # keeps one outlier from deciding
    for name, keys in _sort_keys({name: table.numbers(name)[rows] for name in dataset.inputs}):
        ordered = np.clip(residuals[rows][np.lexsort([*keys, *groups])], -limit, limit)
        ordered -= ordered.mean()
        correlation = float(ordered[1:] @ ordered[:-1] / (ordered @ ordered + 1e-300))
        if correlation > max(_CORRELATION_SDS / math.sqrt(len(rows)), 0.05):
            return (
                f"Neighbouring residuals{_where(dataset)} are correlated along {name} ({correlation:.2f}), "
                "so the uncertainties are too small. Look at the fit plot for a feature that the model "
                "lacks, or give the noise an ar1 term."
            )
    return None


def residual_notes(model: Model, best: FloatArray, hierarchical: bool) -> list[dict[str, Any]]:
    notes = []
    for dataset in model.datasets:
        if tree := dataset.likelihood.residual:
            residuals = dataset.frame.evaluate([tree], best[None])[0][0]
            notes.append(("poor_fit", _poor_fit(dataset, residuals, best, hierarchical)))
            notes.append(("correlated_residuals", _correlated(dataset, residuals)))
    return [{"kind": kind, "message": message} for kind, message in notes if message]


def reading_notes(readings: list[Reading]) -> list[dict[str, Any]]:
    notes = []
    for reading in readings:
        source, skipped = reading.table.source, reading.skipped.tolist()
        if skipped:
            rows = "1 row" if len(skipped) == 1 else f"{len(skipped):,} rows"
            message = (
                f"Skipped {rows} of {source} with a missing value (line{'s' * (len(skipped) > 1)} "
                f"{listing(skipped)})."
            )
            notes.append({"kind": "rows_skipped", "message": message})
        if reading.unused_errors:
            column = reading.unused_errors[0]
            message = (
                f'Column "{column}" of {source} looks like error bars, but the config gives no noise, so one '
                f'noise level was fitted. To use it, add "noise: normal({quoted(column)})".'
            )
            notes.append({"kind": "unused_errors", "message": message})
    return notes
