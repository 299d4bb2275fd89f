"""The rows and the dataset that a command is asked to work on."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from mcfit.errors import InputError, argument, listing, suggestion
from mcfit.limits import MAX_NEW_ROWS


def dataset_number(names: Sequence[str], wanted: str | None) -> int:
    """Find the dataset asked for among a config's."""
    dataset = argument("dataset")
    if wanted is None and len(names) > 1:
        raise InputError(f"There are several datasets: {listing(names)}. Choose one with {dataset}.")
    if wanted is None or wanted in names:
        return names.index(wanted) if wanted else 0
    if not any(names):
        raise InputError(f'The config has no "datasets". Leave out {dataset}.')
    hint = suggestion(wanted, names) or f" The datasets are {listing(names)}."
    raise InputError(f'{dataset}: there is no dataset "{wanted}".{hint}')


def combinations(at: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Return a row for every combination of the values; the first column changes slowest."""
    axes = {name: _values(name, values) for name, values in at.items()}
    sizes = [len(values) for values in axes.values()]
    if (rows := math.prod(sizes)) > MAX_NEW_ROWS:
        raise InputError(
            f"{argument('at')} asks for {rows:,} rows, and the limit is {MAX_NEW_ROWS:,}. Give fewer values."
        )
    indices = np.unravel_index(np.arange(rows), sizes)
    return {name: values[index] for (name, values), index in zip(axes.items(), indices, strict=True)}


def _values(name: str, given: ArrayLike) -> np.ndarray:
    with suppress(ValueError):  # nested lists of unequal lengths
        if (values := np.atleast_1d(given)).ndim == 1 and values.size:
            return values
    raise InputError(f"{argument('at', name)} needs one value, or a one-dimensional list of them.")
