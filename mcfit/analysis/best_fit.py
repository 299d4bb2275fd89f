"""The likelihood's maximum, its least-squares errors, and how well it matches the data."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcfit.analysis.predict import curve_of, residuals
from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.tree import Node, parameters_in
from mcfit.inference.optimize.best_fit import Optimiser
from mcfit.model.dataset import Dataset
from mcfit.model.frame import indices_of
from mcfit.model.model import Model
from mcfit.model.noise.simulation import fitted_rows
from mcfit.model.priors.prior import Prior
from mcfit.posterior.posterior import Posterior
from mcfit.records import Estimate, Fit, plain

# A normal prior with under this many times its posterior's sd is a measurement, as a row of data is.
_MEASUREMENT_WIDTH = 2
# Such a parameter is a known constant if one sd of its prior moves the curve by less than this share.
_CONSTANT_EFFECT = 0.25


class Errors(NamedTuple):
    """Values with their errors. The covariance is `axes @ axes.T`."""

    values: FloatArray
    axes: FloatArray  # NaN for a parameter whose error is undefined

    @property
    def stderr(self) -> FloatArray:
        return np.sqrt((self.axes**2).sum(axis=1))

    def table(self, names: Sequence[str], indices: IntArray) -> dict[str, Estimate]:
        stderr = self.stderr
        return plain(
            {names[index]: Estimate(value=self.values[index], stderr=stderr[index]) for index in indices}
        )


class Misfit(NamedTuple):
    """A χ² or deviance, and how many terms it sums."""

    chi2: float
    terms: int


def chi2_above(chi2: float, dof: int) -> float:
    """Return the chance of a χ² this large, by the finite series for whole degrees of freedom."""
    if not 0 < chi2 < math.inf:
        return float(chi2 <= 0)
    half, odd = chi2 / 2, dof % 2 / 2
    orders = np.arange(dof // 2) + odd
    log_factorials = math.lgamma(odd + 1) + np.cumsum(np.log(np.where(orders >= 1, orders, 1)))
    series = np.exp(orders * math.log(half) - half - log_factorials).sum()
    return min(float(series) + (math.erfc(math.sqrt(half)) if odd else 0), 1.0)


def indices_in(*trees: Node) -> IntArray:
    """Return the positions of the parameters that these trees hold, in order."""
    return np.flatnonzero(np.bincount(indices_of(*parameters_in(*trees))))


def is_least_squares(model: Model) -> bool:
    return all(dataset.likelihood.gaussian for dataset in model.datasets)


def is_noise_given(dataset: Dataset) -> bool:
    """Tell whether χ² can be tested. Fitted noise brings it near the number of rows, whatever the model."""
    return dataset.noise is None or dataset.noise.is_given


def normal_priors(model: Model) -> list[Prior]:
    """Return the priors on the curves' parameters that have the form of a measurement."""
    in_curves = parameters_in(*(curve_of(dataset) for dataset in model.datasets if dataset.has_data))
    return [
        prior
        for prior in model.priors
        if prior.distribution.name in ("normal", "lognormal")
        and not prior.conditional
        and prior.leaf in in_curves
    ]


def measurements(posterior: Posterior, point: FloatArray) -> list[Prior]:
    """Return the normal priors that say about as much as the data do, such as a calibration's."""
    if not (normal := normal_priors(posterior.model)):
        return []
    sds = Errors(point, Optimiser(posterior.likelihood_only(normal)).fisher_axes(point)).stderr
    return [
        prior for prior in normal if (_prior_sd(prior, point) < _MEASUREMENT_WIDTH * sds[prior.indices]).all()
    ]


def _prior_sd(prior: Prior, point: FloatArray) -> FloatArray:
    return prior.frame.constant(prior.arguments[1]) * (
        point[prior.indices] if prior.distribution.logarithmic else 1
    )


def _prior_misfit(prior: Prior, point: FloatArray) -> Misfit:
    mean, sd = map(prior.frame.constant, prior.arguments)
    values = np.log(point[prior.indices]) if prior.distribution.logarithmic else point[prior.indices]
    return Misfit(float((((values - mean) / sd) ** 2).sum()), len(values))


class BestFit:
    """The maximum of the likelihood, and of any priors that are measurements, that is nearest to a point.

    A hierarchy's groups are not free, so its point is taken as it is, and has no degrees of freedom.
    """

    def __init__(self, posterior: Posterior, near: FloatArray, *, pooled: bool = True) -> None:
        """With `pooled` off, a hierarchy's groups are free, as they are in least squares."""
        self.model, self.is_hierarchy = posterior.model, pooled and bool(posterior.levels)
        self.datasets = [dataset for dataset in self.model.datasets if dataset.has_data]
        self.fitted = indices_in(*(dataset.likelihood.log_density for dataset in self.model.datasets))
        self.measurements = measurements(posterior, near)
        self._posterior = posterior
        self._likelihood = posterior.likelihood_only(self.measurements)
        self._optimiser = Optimiser(self._likelihood, is_likelihood=True)
        has_maximum = self.datasets and not self.is_hierarchy
        self.point = self._optimiser.nearest_maximum(near) if has_maximum else near

    def at_best(self, dataset: Dataset, tree: Node) -> FloatArray:
        return dataset.frame.evaluate([tree], self.point[None])[0][0]

    @cached_property
    def constants(self) -> list[int]:
        """The parameters that a measurement fixes, so that the data need say nothing of them."""
        return [
            int(index) for prior in self.measurements if self._is_constant(prior) for index in prior.indices
        ]

    def _is_constant(self, prior: Prior) -> bool:
        points = np.tile(self.point, (2, 1))
        points[1, prior.indices] += _prior_sd(prior, self.point)
        curves = (dataset.frame.evaluate([curve_of(dataset)], points)[0] for dataset in self.datasets)
        return all(
            np.linalg.norm(moved - best) <= _CONSTANT_EFFECT * np.linalg.norm(best) for best, moved in curves
        )

    def redundant(self, point: FloatArray) -> IntArray:
        """Return the parameters of which the data measure only a combination."""
        if self.is_hierarchy:
            return self.fitted[:0]
        optimiser = Optimiser(self._posterior.likelihood_only()) if self.measurements else self._optimiser
        return optimiser.redundant(point, self.fitted[~np.isin(self.fitted, self.constants)])

    @cached_property
    def misfits(self) -> list[Misfit | None]:
        """Each dataset's χ² or deviance, if its noise has one."""
        return [self._misfit(dataset) for dataset in self.datasets]

    def _misfit(self, dataset: Dataset) -> Misfit | None:
        tree = dataset.likelihood.deviance
        return Misfit(float(self.at_best(dataset, tree).sum()), dataset.frame.rows) if tree else None

    def degrees_of_freedom(self, count: int, datasets: Sequence[Dataset]) -> int:
        """Return `count` less the number of parameters in these datasets' curves."""
        return max(count - len(indices_in(*map(curve_of, datasets))), 0)

    @cached_property
    def fit(self) -> Fit | None:
        if not self.datasets:
            return None
        rows = sum(dataset.frame.rows for dataset in self.datasets)
        is_deviance = any(not dataset.noise or dataset.noise.kind.counts for dataset in self.datasets)
        chi2, dof, p_value = self._test(rows)
        r_squared, rms = self._unweighted()
        # The likelihood is normalised, and the noise's parameters count.
        deviance = math.nan if self.is_hierarchy else -2 * self._log_likelihood()
        fit = Fit(
            chi2=chi2,
            dof=dof,
            p_value=p_value,
            rows=rows,
            statistic="deviance" if is_deviance else "chi2",
            r_squared=r_squared,
            rms=rms,
            aic=deviance + 2 * len(self.fitted),
            bic=deviance + math.log(rows) * len(self.fitted),
        )
        return plain(fit)

    def _log_likelihood(self) -> float:
        datasets = self.model.datasets
        return sum(float(self.at_best(dataset, dataset.likelihood.log_density).sum()) for dataset in datasets)

    def _test(self, rows: int) -> tuple[float | None, int | None, float | None]:
        """Return χ², its degrees of freedom and its p-value."""
        of_data = [misfit for misfit in self.misfits if misfit]
        if len(of_data) < len(self.datasets):
            return None, None if self.is_hierarchy else self.degrees_of_freedom(rows, self.datasets), None
        misfits = of_data + [_prior_misfit(prior, self.point) for prior in self.measurements]
        chi2 = sum(misfit.chi2 for misfit in misfits)
        if self.is_hierarchy:
            return chi2, None, None
        dof = self.degrees_of_freedom(sum(misfit.terms for misfit in misfits), self.datasets)
        return chi2, dof, chi2_above(chi2, dof) if dof and all(map(is_noise_given, self.datasets)) else None

    def _unweighted(self) -> tuple[float, float]:
        """Return R² and the residuals' rms. Different responses cannot be pooled, as their units differ."""
        observed, misses = [], []
        for dataset in self.datasets:
            is_same_response = dataset.response_text == self.datasets[0].response_text
            if not (dataset.response and dataset.model and is_same_response):
                return math.nan, math.nan
            fitted = self.at_best(dataset, dataset.model)
            raw = residuals(dataset, fitted_rows(dataset), fitted, self.point[None]).raw
            observed.append(dataset.frame.constant(dataset.response)[~np.isnan(raw)])
            misses.append(raw[~np.isnan(raw)])
        y, miss = np.concatenate(observed), np.concatenate(misses)
        if not y.size:
            return math.nan, math.nan
        return 1 - (miss @ miss) / ((y - y.mean()) ** 2).sum(), math.sqrt(miss @ miss / y.size)

    def least_squares(self) -> Errors:
        """Give the usual standard errors. A fitted noise level has rows - parameters degrees of freedom."""
        point, linear = self.point.copy(), self._likelihood.linear
        if not (linear and linear.scale is not None):
            return Errors(point, self._optimiser.fisher_axes(point))
        chi2, rows = (sum(part) for part in zip(*filter(None, self.misfits), strict=True))
        dof = self.degrees_of_freedom(
            rows + sum(len(prior.indices) for prior in self.measurements), self.datasets
        )
        # An exact fit has no scatter to scale the errors by.
        ratio = math.sqrt(chi2 / dof) if dof else math.nan
        point[linear.scale] *= ratio
        axes = self._optimiser.fisher_axes(point if ratio > 0 else self.point) * (1 if ratio > 0 else ratio)
        axes[linear.scale] *= math.sqrt(rows / (dof or math.nan))
        return Errors(point, axes)

    def least_squares_table(self) -> dict[str, Estimate] | None:
        if not self.datasets or self.is_hierarchy or not is_least_squares(self.model):
            return None
        return self.least_squares().table(self.model.names, self.fitted)
