"""Comparing the models of several chain files."""

from collections.abc import Sequence
from typing import Any

from mcfit.analysis.compare import compare
from mcfit.chain.archive import source_name
from mcfit.chain.format import read_chain
from mcfit.errors import InputError


def compare_files(paths: Sequence[str], prior: str | None = None) -> dict[str, Any]:
    """`prior` lists each model's probability before the data, as in "0.9,0.1"."""
    if paths.count("-") > 1:
        raise InputError("Standard input can be read only once. Name the other chains' files.")
    try:
        weights = None if prior is None else [float(part) for part in prior.split(",")]
    except ValueError:
        raise InputError(f"--prior {prior}: write one probability for each chain, as in 0.9,0.1.") from None
    return compare([(source_name(path), read_chain(path)) for path in paths], weights)
