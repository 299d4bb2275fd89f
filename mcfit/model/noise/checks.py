"""Refuses, before any sampling, data that the noise model cannot have produced."""

from collections.abc import Iterator

import numpy as np

from mcfit.arrays import BoolArray, median
from mcfit.errors import InputError
from mcfit.formula.parser import quoted
from mcfit.formula.tree import ZERO, Node, call, substitute, walk
from mcfit.model.dataset import Dataset
from mcfit.model.frame import columns_of
from mcfit.model.model import Model
from mcfit.model.noise.kinds import MODEL, Noise
from mcfit.model.priors.draws import PriorDraws

_LEAVE_OUT = "Correct such rows, or leave them out with where, under data."
_LARGEST = 700  # of an exponent


Problems = Iterator[tuple[BoolArray, str]]  # the rows that have each problem, and what to say


def check_model(model: Model) -> None:
    for prior in model.drawing_order:
        prior.check()
    for quantity in model.derived:
        quantity.frame()
    for dataset in model.datasets:
        for bad, problem in _impossible_rows(dataset):
            if bad.any():
                raise InputError(f"{dataset.frame.table.places(bad)}: {problem}")
        if dataset.correlation:
            dataset.correlation.check()
        _check_exponents(model, dataset)
    _check_jeffreys(model)


def _check_exponents(model: Model, dataset: Dataset) -> None:
    """Refuse a * exp(b * year) if the data change so fast that no number is small enough for a."""
    frame, curve = dataset.frame, dataset.model
    if not (curve and dataset.response and dataset.settings.model) or len(dataset.inputs) != 1:
        return
    (name,) = dataset.inputs
    x = frame.table.numbers(name)
    if curve.couples_rows or frame.rows < 4 or not 0 < 10 * np.ptp(x) < np.abs(x).min():
        return
    # Medians of the first and the last third give the rate of change, whatever the noise.
    first, _, last = np.array_split(np.argsort(x), 3)
    y = np.abs(frame.constant(dataset.response))
    (x0, x1), (y0, y1) = ([median(values[rows]) for rows in (first, last)] for values in (x, y))
    if not (x1 > x0 and min(y0, y1) > 0 and abs(np.log(y1 / y0)) * np.abs(x).min() > _LARGEST * (x1 - x0)):
        return
    for node in walk(curve):
        exponent = _exponent(node)
        if not exponent.by_point or node.variables or columns_of(substitute(curve, {node: MODEL}))[0]:
            continue
        # Nothing overflows if the exponent is counted from an origin, such as a fitted midpoint.
        at_zero = substitute(exponent, {Node("column", name): ZERO})
        values, offsets = frame.take(last[-1:]).evaluate([exponent, at_zero], PriorDraws(model).samples())
        if (offsets == 0).all() and (np.abs(values) > _LARGEST).any():
            raise InputError(
                f"{dataset.settings.model.place}: the exponential would overflow, since {quoted(name)} is so "
                f"far from zero. Count from the first value: write ({quoted(name)} - {x.min():.15g}) "
                f"instead, or ({quoted(name)} - min({quoted(name)}))."
            )


def _exponent(node: Node) -> Node:
    """Return the logarithm of an exponential or a power, and zero for any other node."""
    if node.operation == "^" and not columns_of(node.arguments[0])[0]:
        return node.arguments[1] * call("log", node.arguments[0])
    return node.arguments[0] if node.operation == "exp" else ZERO


def _check_jeffreys(model: Model) -> None:
    scaled: set[Dataset] = set()
    for prior in model.priors:
        if prior.distribution.name != "jeffreys" or "lower" in prior.cuts:
            continue
        own = {dataset for dataset in model.datasets if dataset.is_scaled_by(prior.leaf)}
        if not own or own <= scaled:
            raise InputError(
                f'{prior.place}: "{prior.name}" has the prior jeffreys but is not the noise\'s only scale, '
                "so its posterior would probably be improper at zero. Under priors, give it one such as "
                "loguniform(low, high), halfnormal(sd) or jeffreys(lower=low)."
            )
        scaled |= own


def _impossible_rows(dataset: Dataset) -> Problems:
    for name in dataset.inputs:
        yield np.isinf(dataset.frame.table.numbers(name)), f'"{name}" is infinite. Correct or remove the row.'
    if dataset.noise and dataset.response:
        yield from _impossible_responses(dataset, dataset.noise, dataset.response)
        yield from _impossible_arguments(dataset, dataset.noise)
        yield from _impossible_options(dataset, dataset.noise)


def _impossible_responses(dataset: Dataset, noise: Noise, y: Node) -> Problems:
    text, values = f'"{dataset.response_text}"', dataset.frame.constant
    yield ~np.isfinite(values(y)), f"{text} is not a finite number here. {_LEAVE_OUT}"
    for condition, problem in noise.kind.refusals:
        if not (tree := noise.tree(condition, MODEL, y)).by_point:
            yield values(tree) != 0, problem.format(y=text, noise=noise.kind.name)


def _data_factors(tree: Node) -> list[Node]:
    """List the factors that come from the data alone: no parameter can make up for a zero in one."""

    def is_product(node: Node) -> bool:
        return node.by_point and node.operation in ("*", "/", "sqrt", "square", "abs")

    return [node for node in walk(tree, enter=is_product) if node.by_row and not node.by_point]


def _impossible_arguments(dataset: Dataset, noise: Noise) -> Problems:
    if noise.correlation and noise.correlation.allows_zero_sd:
        return
    for name, tree in noise.arguments.items():
        if name == "n":
            continue
        if not (tree.by_point or tree.by_row or 0 < dataset.frame.constant(tree)[0] < np.inf):
            raise InputError(f"{noise.place}: the {name} of the noise must be a number above zero.")
        problem = (
            f"the noise's {name} is zero, negative or undefined. {_LEAVE_OUT} "
            "For counts, use noise: poisson, which needs no error bars."
        )
        for factor in _data_factors(tree):
            values = dataset.frame.constant(factor)
            # A factor that is squared, or negative throughout, may still give a positive result.
            signed = factor is tree or (
                tree.operation == "*" and factor in tree.arguments and values.max() > 0
            )
            yield ~np.isfinite(values) | (values <= 0 if signed else values == 0), problem


def _impossible_options(dataset: Dataset, noise: Noise) -> Problems:
    values = dataset.frame.constant
    for uncertain in noise.uncertain:
        if not uncertain.sd.by_point:
            problem = (
                f'the error of "{uncertain.column.label}" is not above zero. Give exact values a tiny one.'
            )
            yield ~(values(uncertain.sd) > 0), problem
    marked = [values(marks) != 0 for marks in noise.limits]
    if len(marked) == 2:
        yield (
            marked[0] & marked[1],
            "a row cannot be both an upper and a lower limit. Check the two conditions.",
        )
    for marks, rows in zip(noise.limits, marked, strict=True):
        # Only a column of ones can mean that nothing was detected; any other holds the limits themselves.
        flags = [part for part in marks.arguments if part.operation == "abs" and marks.arguments[-1] is ZERO]
        if rows.all() and any((values(part) != 1).any() for part in flags):
            raise InputError(
                f"{noise.place}: this marks every row as a limit. Give a column that is 1 for limits and 0 "
                f"for the rest, or a condition such as {dataset.response_text} <= limit."
            )
