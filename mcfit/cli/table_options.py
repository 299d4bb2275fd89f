"""Options of the commands that write rows as CSV."""

import math
from collections.abc import Sequence

import click
import numpy as np

from mcfit.cli.options import FILE
from mcfit.errors import InputError
from mcfit.limits import MAX_NEW_ROWS

_USAGE = "Write COLUMN=FIRST:LAST:COUNT, as in t=0:200:50, or list values, as in t=1,2,5."


def read_at(options: Sequence[str]) -> dict[str, np.ndarray]:
    """Read each `--at`: a range gives numbers, and a list stays as typed, since it may name groups."""
    axes: dict[str, np.ndarray] = {}
    for option in options:
        parts = option.rpartition("=") if "(" in option.partition("=")[0] else option.partition("=")
        name, equals, text = (part.strip() for part in parts)  # the name may be mean(y, by=t)
        if not (name and equals and text):
            raise InputError(f"--at {option}: {_USAGE}")
        if (name := name.strip("`")) in axes:
            raise InputError(f'--at {option}: "{name}" is given twice. List its values in one --at.')
        is_range = ":" in text and is_number(text.split(":")[0])
        axes[name] = (
            _range(text, option) if is_range else np.array([each.strip() for each in text.split(",")])
        )
    return axes


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _range(text: str, option: str) -> np.ndarray:
    parts = text.removesuffix(":log").split(":")
    if len(parts) != 3 or not all(map(is_number, parts)):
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


at_option = click.option(
    "--at",
    metavar="COLUMN=VALUES",
    multiple=True,
    callback=lambda _context, _option, texts: read_at(texts),
    help="FIRST:LAST:COUNT, with :log added for equal ratios, or a list such as 1,2,5. Repeat for each "
    "column; every combination makes a row.",
)
dataset_option = click.option("--dataset", metavar="NAME", help="Which of the config's datasets to use.")
output_option = click.option(
    "-o", "--output", metavar="FILE", type=FILE, default="-", help="Write here, not to standard output."
)
