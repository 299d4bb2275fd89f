"""Notes on the best fit: whether its residuals look like the noise, and what the data cannot tell apart."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.analysis.best_fit import BestFit, chi2_above, is_noise_given
from mcfit.analysis.notes import config_lines
from mcfit.analysis.statistics import rank_correlation
from mcfit.arrays import FloatArray, IntArray
from mcfit.errors import listing
from mcfit.formula.parser import quoted
from mcfit.model.binding.names import noise_options
from mcfit.model.dataset import Dataset
from mcfit.model.frame import columns_of, distinct
from mcfit.model.model import Model
from mcfit.records import Note

# With these, the three tests together give a false note on about one healthy fit in 200.
_POOR_FIT_CHANCE = 1e-3
_CORRELATION_SDS = 3.3
_UNEQUAL_SDS = 3.0
# A test needs this many rows, and each series this many, to have neighbours.
_FEWEST_ROWS, _FEWEST_PER_SERIES = 10, 4
# Scatter that changes by less than this factor, from the lowest third of the curve to the highest, does
# little harm to the errors.
_UNEQUAL_RATIO = 1.5
_ENOUGH_ROWS = 50_000  # to measure that factor to 1%


class FitFacts(NamedTuple):
    """What these notes look at."""

    best: BestFit
    typical: FloatArray  # one draw; at the maximum, two terms can coincide and seem redundant
    orderings: Sequence[IntArray] = ()  # (component, parameter) tables of components that were put in order

    def residuals(self) -> Iterator[tuple[Dataset, FloatArray]]:
        """Yield each dataset that has standardised residuals, with them. A censored row's is NaN."""
        for dataset in self.best.datasets:
            if tree := dataset.likelihood.residual:
                yield dataset, self.best.at_best(dataset, tree)


def _where(dataset: Dataset) -> str:
    return f' in "{dataset.name}"' if dataset.name else ""


def _unused(name: str, model: Model) -> str:
    """Lengthen a name for a new parameter until nothing in the config or the data has it."""
    names = [*model.symbols.names.declared, *model.symbols.names.derived]
    names += [column for table in model.tables for column in table.names]
    while name in set(map(str.casefold, names)):
        name += "_new"
    return name


def _config_lines(dataset: Dataset, noise: Mapping[str, str], priors: Mapping[str, str]) -> str:
    """Write the config that changes these keys of a dataset's noise, and adds these priors."""
    has_options = noise_options(dataset.settings.noise).keys() - {"distribution"}
    changed = dict(noise) if has_options or len(noise) > 1 else noise["distribution"]
    return config_lines(dataset.settings.table_name, {"noise": changed}, priors)


def _distribution(dataset: Dataset) -> str:
    noise = dataset.settings.noise
    return noise.distribution.text if noise and noise.distribution else ""


def _scale(dataset: Dataset) -> str:
    """Return the formula inside normal(...) or lognormal(...), ready to be multiplied."""
    text = re.sub(r"^\s*\w+\s*\((\s*\w+\s*=(?!=))?|\)\s*$", "", _distribution(dataset)).strip()
    return text if re.fullmatch(r"[\w.\[\]]+", text) else f"({text})"


def _default_priors(dataset: Dataset, model: Model) -> dict[str, str]:
    """Return the prior that the default noise level needs, once a config spells its noise out."""
    is_default = _distribution(dataset) == "normal(sigma)" and "sigma" in model.names
    return {"sigma": "jeffreys"} if is_default and "sigma" not in model.config.priors else {}


def poor_fit(fitted: FitFacts) -> Iterator[Note]:
    best = fitted.best
    for dataset, misfit in zip(best.datasets, best.misfits, strict=True):
        if not (misfit and is_noise_given(dataset)):
            continue
        counts = bool(dataset.noise and dataset.noise.kind.counts)
        chi2, rows, shrink = _pearson(best, dataset) if counts else (*misfit, 1.0)
        dof = rows if best.is_hierarchy else best.degrees_of_freedom(rows, [dataset])
        if dof < 1:
            continue
        ratio, figures = math.sqrt(chi2 / dof), f"(χ² = {chi2:.4g} for {dof:,} degrees of freedom)"
        # Other datasets and measured priors may bear some of the parameters, and leave this one more freedom.
        freedom = rows if dataset.name or best.measurements else dof
        if chi2_above(shrink * chi2, max(round(shrink * freedom), 1)) < _POOR_FIT_CHANCE:
            message = (
                f"The scatter{_where(dataset)} is {ratio:.2g} times what the noise model allows {figures}, "
                f"so the uncertainties are too small. {_more_scatter(best, dataset, ratio)}"
            )
            yield Note(kind="poor_fit", message=message)
        elif (
            not (counts or best.is_hierarchy)
            and ratio < 0.7
            and chi2_above(chi2, dof) > 1 - _POOR_FIT_CHANCE / 4
        ):
            message = (
                f"The scatter{_where(dataset)} is only {ratio:.2g} times the given errors {figures}. Check "
                "whether the errors are overstated or shared between rows, or the data smoothed."
            )
            yield Note(kind="poor_fit", message=message)


def _pearson(best: BestFit, dataset: Dataset) -> tuple[float, int, float]:
    """Return χ² and its rows for counts, and the factor on both that allows for small counts.

    The square of a small count's residual varies more than a Gaussian's.
    """
    assert dataset.noise and dataset.model and dataset.likelihood.residual
    spread = best.at_best(dataset, dataset.noise.tree(dataset.noise.kind.spread, dataset.model))
    residuals, spread = best.at_best(dataset, dataset.likelihood.residual)[spread > 0.4], spread[spread > 0.4]
    return float(residuals @ residuals), len(spread), 2 * len(spread) / max((2 + 1 / spread**2).sum(), 1)


def _more_scatter(best: BestFit, dataset: Dataset, ratio: float) -> str:
    """Say how to let the noise cover what the model does not."""
    assert dataset.noise and dataset.model and dataset.response
    kind = dataset.noise.kind.name
    look = "Look at the fit plot for outliers, or a feature that the model lacks."
    if kind == "poisson":
        name = _unused("phi", best.model)
        noise, prior = f"negative_binomial({name})", "loguniform(0.01, 100000)"
    elif dataset.noise.kind.counts or dataset.noise.kind.error_bars:
        return look
    elif dataset.correlation and not dataset.correlation.is_scaled_by_sd:
        name = _unused("extra", best.model)
        scatter = best.at_best(dataset, dataset.response - dataset.model).std()
        noise = f"normal(hypot({_scale(dataset)}, {name}))" if _distribution(dataset) else f"normal({name})"
        prior = f"halfnormal({3 * scatter:.2g})"
    else:
        name = _unused("error_scale", best.model)
        noise, prior = f"{kind}({name} * {_scale(dataset)})", f"loguniform(0.1, {100 * ratio:.1g})"
    lines = _config_lines(dataset, {"distribution": noise}, {name: prior})
    return f"{look} If there are none, fit the extra scatter, by merging this into the config:{lines}"


def correlated_residuals(fitted: FitFacts) -> Iterator[Note]:
    """Test neighbours along each input, within groups. Ties are shuffled, as a file may sort them by y."""
    for dataset, residuals in fitted.residuals():
        assert dataset.model
        table, rows = dataset.frame.table, np.flatnonzero(np.isfinite(residuals))
        if len(rows) < _FEWEST_ROWS or np.abs(residuals[rows]).max() < 1e-3 or not dataset.inputs:
            continue
        if not all((np.diff(table.numbers(name)) > 0).all() for name in dataset.inputs):
            rows = np.random.default_rng(0).permutation(rows)
        grouping = sorted(columns_of(dataset.model)[1])
        groups = [distinct(table.labels(column))[2][rows] for column in grouping]
        limit = 3 * np.sort(np.abs(residuals[rows]))[len(rows) * 2 // 3]  # keeps one outlier from deciding
        clipped = np.clip(residuals[rows], -limit, limit)
        orders = _sort_keys({name: table.numbers(name)[rows] for name in dataset.inputs})
        correlation, name = max((_neighbours(clipped, [*keys, *groups]), name) for name, keys in orders)
        # The threshold rises with the number of orders tried, so that chance passes it no more often.
        if correlation > max(math.sqrt((_CORRELATION_SDS**2 + 2 * math.log(len(orders))) / len(rows)), 0.05):
            message = (
                f"Neighbouring residuals{_where(dataset)} are correlated along {name} ({correlation:.2f}), "
                "so the uncertainties are too small. Look at the fit plot for a feature that the model "
                f"lacks. {_correlated_noise(fitted.best.model, dataset, name, grouping)}"
            )
            yield Note(kind="correlated_residuals", message=message)


def _neighbours(residuals: FloatArray, keys: list[np.ndarray]) -> float:
    ordered = residuals[np.lexsort(keys) if len(keys) > 1 else np.argsort(keys[0])] - residuals.mean()
    return float(ordered[1:] @ ordered[:-1] / (ordered @ ordered + 1e-300))


def _sort_keys(inputs: dict[str, FloatArray]) -> list[tuple[str, list[FloatArray]]]:
    """Go along each input, and along the finest with the others held, since series can err opposite ways."""
    orders = [(name, [values]) for name, values in inputs.items()]
    if 1 < len(inputs) <= 3:
        swept, *held = sorted(inputs, key=lambda name: -len(set(inputs[name].tolist())))
        series = set(zip(*(inputs[name].tolist() for name in held), strict=True))
        if len(series) * _FEWEST_PER_SERIES <= len(inputs[swept]):
            orders.append((swept, [inputs[name] for name in (swept, *held)]))
    return orders


def _correlated_noise(model: Model, dataset: Dataset, column: str, grouping: Sequence[str]) -> str:
    """Advise `ar1` only where the config would take it."""
    noise = dataset.noise
    assert noise
    if noise.correlation:
        return "The correlation that the noise already has does not account for it."
    if noise.kind.name != "normal" or noise.uncertain or noise.limits:
        return "If it is the noise that wanders, merge or drop neighbouring rows until they are independent."
    rho = _unused("rho", model)
    changes = {"distribution": _distribution(dataset), "ar1": rho}
    if (np.diff(dataset.frame.table.numbers(column)) < 0).any():
        changes["ar1_order"] = quoted(column)
    changes |= {"ar1_by": quoted(grouping[0])} if grouping else {}
    lines = _config_lines(dataset, changes, _default_priors(dataset, model) | {rho: "uniform(-1, 1)"})
    return f"If it is the noise that wanders, merge this into the config:{lines}"


def unequal_scatter(fitted: FitFacts) -> Iterator[Note]:
    """Where one noise level serves all rows, test whether the residuals' size follows the curve."""
    best = fitted.best
    for dataset, residuals in fitted.residuals():
        assert dataset.noise and dataset.model
        noise, rows = dataset.noise, np.flatnonzero(np.isfinite(residuals))
        is_level = noise.kind.name == "normal" and not _scale(dataset).startswith("(")
        is_level = is_level and not columns_of(noise.arguments["sd"])[0]
        if not is_level or noise.uncertain or len(rows) < _FEWEST_ROWS:
            continue
        if len(rows) > _ENOUGH_ROWS:
            rows = np.random.default_rng(0).choice(rows, _ENOUGH_ROWS, replace=False)
        sizes, curve = np.abs(residuals[rows]), best.at_best(dataset, dataset.model)[rows]
        levels = [np.abs(curve), curve] if curve.min() < 0 < curve.max() else [np.abs(curve)]
        if (ratio := max(_scatter_ratio(sizes, level) for level in levels)) < _UNEQUAL_RATIO:
            continue
        formula, factor = _scatter_law(sizes, curve)
        priors = _default_priors(dataset, best.model)
        # A level that has a prior or a value of its own must keep about its present size.
        scale = f"{_scale(dataset)} * {formula}" + ("" if priors else f" / {1 / factor:.2g}")
        message = (
            f"The scatter{_where(dataset)} follows the curve: it is {ratio:.2g} times as large at one end "
            "of the curve's range as at the other. With one noise level, the rows are weighed wrongly and "
            "the uncertainties are off. Merge this into the config:"
            f"{_config_lines(dataset, {'distribution': f'normal({scale})'}, priors)}"
        )
        yield Note(kind="unequal_scatter", message=message)


def _scatter_ratio(sizes: FloatArray, level: FloatArray) -> float:
    """Compare the scatter at the two ends of `level`. The ratio is 1 if chance could explain it."""
    # Fisher's transform of a rank correlation is about normal, with variance 1.06 / (n - 3).
    if not abs(rank_correlation(sizes, level)) > math.tanh(_UNEQUAL_SDS * math.sqrt(1.06 / (len(sizes) - 3))):
        return 1.0
    low, _, high = (part.mean() for part in np.array_split(sizes[np.argsort(level)], 3))
    return float(max(low, high) / min(low, high)) if min(low, high) > 1e-9 else 1.0


def _scatter_law(sizes: FloatArray, curve: FloatArray) -> tuple[str, float]:
    """Return the formula of `model` that the sizes follow best, and the factor that gives their mean."""
    size, reach = np.abs(curve), np.ptp(curve)
    plain = {"abs(model)": size, "sqrt(abs(model))": np.sqrt(size)}
    floors = [float(f"{floor:.1g}") for floor in size.max() * np.geomspace(0.002, 0.5, 9)]
    rates = [float(f"{rate / reach:.1g}") for rate in (-8, -5, -3, -2, -1, 1, 2, 3, 5, 8)]
    laws = plain | {f"hypot(model, {floor:g})": np.hypot(curve, floor) for floor in floors}
    laws |= {f"exp({rate:g} * model)": np.exp(rate * curve) for rate in rates}

    def misfit(formula: str) -> float:
        """The negative log likelihood of Laplace noise, which outliers sway little. A free number costs 2."""
        law = laws[formula]
        value = np.log(law).sum() + len(sizes) * np.log((sizes / law).sum()) + 2 * (formula not in plain)
        return float(value) if np.isfinite(value) else math.inf

    formula = min(laws, key=misfit)
    return formula, float((sizes / laws[formula]).mean() / sizes.mean())


def redundant_parameters(fitted: FitFacts) -> Iterator[Note]:
    if names := [fitted.best.model.names[index] for index in fitted.best.redundant(fitted.typical)]:
        message = (
            f"The data measure only a combination of {listing(names)}, so each one alone reflects its prior. "
            "Fix one to a number, or fit the combination as one parameter."
        )
        yield Note(kind="unidentified", message=message, parameters=names)


def interchangeable_terms(fitted: FitFacts) -> Iterator[Note]:
    names = fitted.best.model.names
    for table in fitted.orderings:
        components = listing(f"({', '.join(names[index] for index in sorted(row))})" for row in table)
        order = " < ".join(names[index] for index in table[:, 0])
        message = (
            f"The components {components} can swap places, so they are reported in the order {order}. "
            "The evidence counts every ordering."
        )
        yield Note(kind="interchangeable", message=message)


FINDERS = [redundant_parameters, poor_fit, correlated_residuals, unequal_scatter, interchangeable_terms]


def fit_notes(fitted: FitFacts) -> list[Note]:
    return [note for find in FINDERS for note in find(fitted)]


def maximum_notes(
    best: BestFit, at_bounds: Sequence[str], is_walled: bool, has_population: bool
) -> Iterator[Note]:
    """Say where the standard errors of a maximum mislead, as those of draws would not."""
    if at_bounds:
        message = (
            f"The best fit has {listing(at_bounds)} at a bound of the prior, where standard errors mislead. "
            "Widen the prior, or sample with mcfit run."
        )
        yield Note(kind="at_bound", message=message, parameters=list(at_bounds))
    if is_walled:
        message = (
            "The best fit lies against a constraint, or the edge of where the model is defined, so the "
            "standard errors mislead. Sample with mcfit run."
        )
        yield Note(kind="at_bound", message=message)
    if best.is_hierarchy:
        message = (
            "A hierarchy's density has no useful maximum in its scatter, which is held at a rough value here."
        )
        yield Note(kind="unidentified", message=f"{message} Sample with mcfit run.")
    elif has_population:
        message = "Least squares fits each group alone, and leaves out their population."
        yield Note(kind="unidentified", message=f"{message} Use the method map, or sample with mcfit run.")
