"""The rows and the dataset that a command is asked to work on."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mcfit.errors import InputError, listing, suggestion
from mcfit.limits import MAX_NEW_ROWS

_USAGE = "Write COLUMN=FIRST:LAST:COUNT, as in t=0:200:50, or list values, as in t=1,2,5."


def dataset_number(names: Sequence[str], wanted: str | None) -> int:
    """Find `--dataset` among a config's datasets."""
    if wanted is None and len(names) > 1:
        raise InputError(f"There are several datasets: {listing(names)}. Choose one with --dataset.")
    if wanted is None or wanted in names:
        return names.index(wanted) if wanted else 0
    if not any(names):
        raise InputError('The config has no "datasets". Leave out --dataset.')
    hint = suggestion(wanted, names) or f" The datasets are {listing(names)}."
    raise InputError(f'--dataset: there is no dataset "{wanted}".{hint}')


def read_at(options: Sequence[str]) -> dict[str, np.ndarray]:
    """Read each `--at`: a range gives numbers, and a list stays as typed, since it may name groups."""
    axes: dict[str, np.ndarray] = {}
    for option in options:
        name, equals, text = (part.strip() for part in option.partition("="))
        if not (name and equals and text):
            raise InputError(f"--at {option}: {_USAGE}")
        if (name := name.strip("`")) in axes:
            raise InputError(f'--at {option}: "{name}" is given twice. List its values in one --at.')
        is_range = ":" in text and _is_number(text.split(":")[0])
        axes[name] = (
            _range(text, option) if is_range else np.array([each.strip() for each in text.split(",")])
        )
    return axes


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _range(text: str, option: str) -> np.ndarray:
    parts = text.removesuffix(":log").split(":")
    if len(parts) != 3 or not all(map(_is_number, parts)):
        raise InputError(f"--at {option}: {_USAGE}")
    first, last, count = map(float, parts)
    if count != int(count) or not 1 <= count <= MAX_NEW_ROWS:
        raise InputError(
            f"--at {option}: the count of values must be a whole number from 1 to {MAX_NEW_ROWS:,}."
        )
    if not text.endswith(":log"):
        return np.linspace(first, last, int(count))
    if min(first, last) <= 0:
        raise InputError(f"--at {option}: a logarithmic range needs both ends above zero.")
    return np.geomspace(first, last, int(count))


def combinations(axes: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return a row for every combination of the values; the first column changes slowest."""
    sizes = [len(values) for values in axes.values()]
    if (rows := math.prod(sizes)) > MAX_NEW_ROWS:
        raise InputError(
            f"--at asks for {rows:,} rows, and the limit is {MAX_NEW_ROWS:,}. Give fewer values."
        )
    indices = np.unravel_index(np.arange(rows), sizes)
    return {name: values[index] for (name, values), index in zip(axes.items(), indices, strict=True)}
