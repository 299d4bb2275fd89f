"""Checks that models explain the same observations, without which their scores cannot be compared."""

from typing import NamedTuple, NoReturn

import numpy as np

from mcfit.analysis.predict import limit_directions
from mcfit.arrays import FloatArray
from mcfit.errors import InputError, listing
from mcfit.model.dataset import Dataset
from mcfit.model.model import Model


class Named(NamedTuple):
    name: str
    model: Model


def in_order(model: Model) -> list[int]:
    """Number the datasets that have rows by name, so that their order in a config does not matter."""
    numbers = [number for number, dataset in enumerate(model.datasets) if dataset.has_data]
    return sorted(numbers, key=lambda number: model.datasets[number].name)


def check_same_observations(first: Named, second: Named) -> None:
    def refuse(problem: str, remedy: str) -> NoReturn:
        raise InputError(f"{first.name} and {second.name} cannot be compared: {problem}. {remedy}")

    ours, theirs = ([one.model.datasets[number] for number in in_order(one.model)] for one in (first, second))
    counts = [[dataset.frame.rows for dataset in datasets] for datasets in (ours, theirs)]
    if counts[0] != counts[1]:
        refuse(
            " and ".join(" + ".join(f"{rows:,}" for rows in each) or "no" for each in counts)
            + " rows were fitted",
            "Fit both to the same rows; a row with a value missing in any column in use is skipped.",
        )
    for one, other in zip(ours, theirs, strict=True):
        if not any(_agree(a, b) for a in _responses(one) for b in _responses(other)) or _differ(one, other):
            if one.response_text != other.response_text and one.response and other.response:
                refuse(
                    f'one explains "{one.response_text}" and the other "{other.response_text}"',
                    "Give both the same response; in place of log(y) = ..., use noise: lognormal(s).",
                )
            refuse("they were fitted to different data", "Fit both to the same rows, in the same order.")
        if not np.array_equal(limit_directions(one, one.frame), limit_directions(other, other.frame)):
            refuse("they treat different rows as limits", "Give both the same upper_limit and lower_limit.")
        measured = [_measured(one), _measured(other)]
        if len(measured[0]) != len(measured[1]) or not all(
            map(_agree, *(each.values() for each in measured))
        ):
            refuse(
                f"with x_error a model explains {listing({**measured[0], **measured[1]})} as well as the "
                "response, and the two do not explain the same columns",
                "Give both the same x_error.",
            )


def _agree(first: FloatArray, second: FloatArray) -> bool:
    return bool(np.allclose(first, second, rtol=1e-12, atol=0))


def _responses(dataset: Dataset) -> list[FloatArray]:
    """A log likelihood does not say which of its columns it explains, so any may be the one."""
    if dataset.response:
        return [dataset.frame.constant(dataset.response)]
    return [dataset.frame.table.numbers(name) for name in dataset.inputs] or [np.zeros(dataset.frame.rows)]


def _differ(one: Dataset, other: Dataset) -> bool:
    """Whether a column that might be a log likelihood's response has other values in the other fit."""
    if one.response and other.response:
        return False
    first, second = one.frame.table, other.frame.table
    shared = (set(first.names) & set(second.names) & {*one.inputs, *other.inputs}) - {"row"}
    return not all(_agree(first.numbers(name), second.numbers(name)) for name in shared)


def _measured(dataset: Dataset) -> dict[str, FloatArray]:
    uncertain = dataset.noise.uncertain if dataset.noise else ()
    names = sorted(each.column.label for each in uncertain if each.population)
    return {name: dataset.frame.table.numbers(name) for name in names}
