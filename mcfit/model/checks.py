"""Refuses, before any sampling, data that the noise model cannot have produced."""

from collections.abc import Iterator

import numpy as np

from mcfit.density import BoolArray, FloatArray
from mcfit.errors import InputError
from mcfit.formula.tree import Node, parameters_in, substitute
from mcfit.formula.tree import number as constant
from mcfit.model.dataset import Dataset
from mcfit.model.linear import scales_noise
from mcfit.model.model import Model

_COUNT_REMEDY = "Fit the raw counts, with any background or exposure in the model, or use normal noise."


def check_model(model: Model) -> None:
    for prior in model.drawing_order:
        prior.check()
    for quantity in model.derived:
        quantity.frame()
    for dataset in model.datasets:
        for bad, problem in _impossible_rows(dataset):
            if bad.any():
                raise InputError(f"{dataset.frame.lines_of(bad)}: {problem}")
        if dataset.covariance is not None:
            _check_covariance(dataset, dataset.covariance)
    for prior in model.priors:
        unbounded = prior.distribution.name == "jeffreys" and "lower" not in prior.cuts
        if unbounded and not any(scales_noise(dataset, prior.leaf) for dataset in model.datasets):
            raise InputError(
                f'{prior.place}: "{prior.name}" has the prior jeffreys but is not the noise\'s only scale, '
                "so its posterior would probably be improper at zero. Give it a prior such as "
                "loguniform(low, high), halfnormal(sd) or jeffreys(lower=low)."
            )


def _data_part(dataset: Dataset, tree: Node) -> FloatArray:
    """Evaluate an error bar at ordinary parameter values: a zero that remains comes from the data."""
    return dataset.frame.constant(substitute(tree, dict.fromkeys(parameters_in(tree), constant(0.7))))


def _impossible_rows(dataset: Dataset) -> Iterator[tuple[BoolArray, str]]:
    for name in dataset.inputs:
        yield np.isinf(dataset.frame.table.numbers(name)), f'"{name}" is infinite. Correct or remove the row.'
    if not (dataset.noise and dataset.response):
        return
    noise, text = dataset.noise, f'"{dataset.response_text}"'
    y = dataset.frame.constant(dataset.response)
    yield ~np.isfinite(y), f"{text} is not a finite number here. Leave such rows out with where, under data."
    if noise.kind.name == "lognormal":
        yield (
            y <= 0,
            f"{text} is not above zero, as lognormal noise needs. "
            "Use normal noise, or give such rows as upper limits.",
        )
    if noise.kind.counts:
        yield y < 0, f"{text} is negative, but {noise.kind.name} noise needs counts. {_COUNT_REMEDY}"
        yield (
            y != np.rint(y),
            f"{text} is not a whole number, but {noise.kind.name} noise needs counts. {_COUNT_REMEDY}",
        )
    for name, tree in noise.arguments.items():
        if name == "n" and not tree.by_point:
            trials = dataset.frame.constant(tree)
            yield (
                ~(trials == np.rint(trials)),
                "the number of trials is not a whole number. Check binomial(n).",
            )
            yield y > trials, f"{text} is more than the number of trials. Check both columns."
        elif dataset.covariance is None and (tree.by_row or not tree.by_point):
            values = _data_part(dataset, tree)
            bad = (values == 0) if tree.by_point else ~((values > 0) & (values < np.inf))
            if not tree.by_row and bad.any():
                raise InputError(f"{noise.place}: the {name} of the noise must be a number above zero.")
            yield (
                bad,
                (
                    f"the noise's {name} is zero, negative or undefined. For counts, use noise: poisson, "
                    "which needs no error bars. Otherwise correct these rows, or leave them out "
                    "with where, under data."
                ),
            )
    for uncertain in noise.uncertain:
        if not uncertain.sd.by_point:
            bad = ~(dataset.frame.constant(uncertain.sd) > 0)
            yield (
                bad,
                f'the error of "{uncertain.column.label}" is not above zero. Give exact values a tiny one.',
            )
    if noise.upper_limit and noise.lower_limit:
        both = (dataset.frame.constant(noise.upper_limit) != 0) & (
            dataset.frame.constant(noise.lower_limit) != 0
        )
        yield both, "a row cannot be both an upper and a lower limit. Check the two conditions."
    if noise.ar1 and not noise.ar1.by_point and not (np.abs(dataset.frame.constant(noise.ar1)) < 1).all():
        raise InputError(f"{noise.place}: ar1 is a correlation, so it must lie between -1 and 1.")


def _check_covariance(dataset: Dataset, matrix: FloatArray) -> None:
    assert dataset.noise and dataset.settings.noise and dataset.settings.noise.covariance
    file = dataset.settings.noise.covariance.text
    variances = np.diag(matrix)
    with np.errstate(all="ignore"):
        uneven = np.argwhere(
            ~(np.abs(matrix - matrix.T) <= 1e-6 * np.sqrt(np.abs(np.outer(variances, variances))))
        )
    if len(uneven):
        first, second = dataset.frame.table.lines[uneven[0]]
        raise InputError(
            f"{file}: the covariance is not symmetric between the data's lines {first} and {second}. "
            "Give the whole matrix, both triangles."
        )
    sd = dataset.noise.arguments["sd"]
    # Fitted variances will be added, so the matrix itself may be singular.
    added = 1e-6 * variances.max() if sd.by_point else dataset.frame.constant(sd) ** 2
    total = matrix + added * np.eye(len(matrix))
    if not _is_definite(total):
        from bisect import bisect_left

        row = bisect_left(
            range(len(total)), True, key=lambda row: not _is_definite(total[: row + 1, : row + 1])
        )
        raise InputError(
            f"{file}: the covariance is not positive definite, from the row for line "
            f"{dataset.frame.table.lines[row]} of the data. Check that it holds variances, saved with all "
            "their digits, or add independent errors with distribution: normal(...)."
        )


def _is_definite(matrix: FloatArray) -> bool:
    try:
        return bool((np.diag(np.linalg.cholesky(matrix)) ** 2 > 1e-13 * np.diag(matrix)).all())
    except np.linalg.LinAlgError:
        return False
