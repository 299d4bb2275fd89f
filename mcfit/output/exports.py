"""Draws in the formats of other tools: CSV, ArviZ's netCDF and GetDist's text files."""

import importlib
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError
from mcfit.files.writing import STANDARD_STREAM, PathLike, check_writable, is_stream, writing
from mcfit.output.text.escaping import csv_text, visible

Arrays = Mapping[str, NDArray[Any]]

EXPORT_FORMATS = ("csv", "netcdf", "getdist")

# Rows are turned into text in blocks of about this many values, which bounds the memory.
_BLOCK_SIZE = 100_000


def export_csv(chain: StoredChain, path: PathLike) -> None:
    """Write a row per draw: chain, iteration, parameters, derived values and log_posterior."""
    names = [*chain.names, *chain.derived_names]
    first, second, last = _distinct(["chain", "iteration", "log_posterior"], taken=names)
    if os.fspath(path) != STANDARD_STREAM:
        check_writable(path)
    with writing(path, seekable=False) as handle:
        handle.write(_lines([",".join(map(csv_text, [first, second, *names, last]))]))
        for index, log_posterior in enumerate(chain.log_posterior):
            counters = [np.full(log_posterior.size, index + 1), chain.iterations]
            _write_rows(handle, [*counters, *(chain[name][index] for name in names), log_posterior], ",")


def export_getdist(chain: StoredChain, root: PathLike) -> list[Path]:
    """Write root_1.txt, root_2.txt, ..., root.paramnames and root.ranges, and return their paths."""
    if is_stream(root):
        raise InputError(
            "A GetDist export is several files. Give -o the start of their names, such as out/fit."
        )
    names = [*chain.names, *chain.derived_names]
    # GetDist splits its lines at spaces, and reads * and ? as patterns.
    tags = _distinct(re.sub(r"\W+", "_", name).strip("_") or "p" for name in names)
    count = len(chain.draws)
    paths = [
        Path(f"{root}{end}") for end in (*(f"_{n + 1}.txt" for n in range(count)), ".paramnames", ".ranges")
    ]
    check_writable(paths[0])
    _refuse_leftovers(root, paths)
    for index, log_posterior in enumerate(chain.log_posterior):
        columns = [np.ones(log_posterior.size, int), -log_posterior, *(chain[name][index] for name in names)]
        with writing(paths[index]) as handle:
            _write_rows(handle, columns, " ")
    described, ranges = [], []
    for name, tag in zip(names, tags, strict=True):
        described.append(f"{tag}{'' if name in chain.names else '*'}\t{_getdist_label(chain, name)}")
        bounds = chain.about(name).lower, chain.about(name).upper
        ranges.append(" ".join([tag, *("N" if bound is None else str(bound) for bound in bounds)]))
    for path, lines in zip(paths[-2:], (described, ranges), strict=True):
        with writing(path) as handle:
            handle.write(_lines(lines))
    return paths


def export_netcdf(
    chain: StoredChain, path: PathLike, observed: Arrays | None = None, log_likelihood: Arrays | None = None
) -> None:
    """Write ArviZ's groups. `observed` maps names to (row,), and `log_likelihood` to (chain, draw, row).

    The members of a family become one variable, with their labels as its coordinate.
    """
    xarray = _import_xarray()
    check_writable(path)
    chains, length, _ = chain.draws.shape
    steps = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables, members = _posterior(chain)
    groups = {
        "posterior": xarray.Dataset(variables, steps | members, {"inference_library": "mcfit"}),
        "sample_stats": xarray.Dataset({"lp": (tuple(steps), chain.log_posterior)}, steps),
    }
    if observed:
        groups["observed_data"] = xarray.Dataset(_by_row(observed, ()))
    if log_likelihood:
        groups["log_likelihood"] = xarray.Dataset(_by_row(log_likelihood, tuple(steps)), steps)
    with writing(path) as handle:
        xarray.DataTree.from_dict(groups).to_netcdf(handle, engine="h5netcdf")


def _import_xarray() -> Any:
    try:
        xarray, *_ = map(importlib.import_module, ("xarray", "h5netcdf", "h5py"))
    except ImportError as error:
        raise InputError(
            f"The netCDF export needs {error.name}, which is not installed. Run: "
            'pip install xarray "h5netcdf[h5py]" (or, in a clone of mcfit: pip install ".[netcdf]")'
        ) from None
    return xarray


def _posterior(chain: StoredChain) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the variables, and the coordinates of those that are families."""
    families: dict[tuple[str, bool], list[str]] = {}
    for name in chain.names + chain.derived_names:
        match = re.fullmatch(r"([^\[]+)\[.*\]", name, re.DOTALL)
        families.setdefault((match[1], True) if match else (name, False), []).append(name)
    keys = _distinct((_netcdf_name(family) for family, _ in families), taken=["chain", "draw"])
    dimensions = _distinct((f"{key}_group" for key in keys), taken=keys)
    variables: dict[str, Any] = {}
    coordinates = {}
    for key, dimension, ((family, is_grouped), names) in zip(keys, dimensions, families.items(), strict=True):
        if is_grouped:
            coordinates[dimension] = [visible(name[len(family) + 1 : -1]) for name in names]
            variables[key] = (
                ("chain", "draw", dimension),
                np.stack([chain[name] for name in names], axis=-1),
            )
        else:
            variables[key] = (("chain", "draw"), chain[family])
    return variables, coordinates


def _by_row(arrays: Arrays, leading: tuple[str, ...]) -> dict[str, Any]:
    """Give each array its own row dimension, since datasets differ in length."""
    keys = _distinct(map(_netcdf_name, arrays), taken=["chain", "draw"])
    dimensions = _distinct((f"{key}_row" for key in keys), taken=keys)
    return {
        key: ((*leading, dimension), array)
        for key, dimension, array in zip(keys, dimensions, arrays.values(), strict=True)
    }


def _netcdf_name(name: str) -> str:
    """Replace what HDF5 would read as a path."""
    return re.sub(r"/|^\.*$", "_", visible(name))


def _distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Number the names that are repeated or taken: x, x_2, x_3."""
    used, result = set(taken), []
    for name in names:
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        result.append(next(candidate for candidate in candidates if candidate not in used))
        used.add(result[-1])
    return result


def _refuse_leftovers(root: PathLike, paths: list[Path]) -> None:
    """GetDist reads every root.txt and root_N.txt as a chain, so a stray one would be mixed in."""
    stem = paths[-1].name.removesuffix(".ranges")
    for path in paths[0].parent.iterdir():
        if re.fullmatch(re.escape(stem) + r"([_.]\d+)?\.txt", path.name) and path not in paths:
            raise InputError(
                f"GetDist would read {path} as a chain of {root}. Move it, or choose another name."
            )


def _getdist_label(chain: StoredChain, name: str) -> str:
    """Write a label as GetDist wants it: LaTeX mathematics without the dollar signs."""
    label = visible(chain.labels.get(name) or "")
    parts = label.split("$") if label.count("$") % 2 == 0 else [label]
    return "".join(
        part if index % 2 else _upright(part) for index, part in enumerate(parts if label else [name]) if part
    )


def _upright(text: str) -> str:
    # GetDist gives # and ! meanings of its own, and the rest have no plain form in mathematics.
    text = re.sub(r"[#!\\^~&]", " ", visible(text))
    return r"\mathrm{" + re.sub(r"[_%${} ]", r"\\\g<0>", text) + "}"


def _write_rows(handle: BinaryIO, columns: list[NDArray[Any]], separator: str) -> None:
    step = max(1, _BLOCK_SIZE // len(columns))
    for start in range(0, len(columns[0]), step):
        texts = (map(repr, column[start : start + step].tolist()) for column in columns)
        handle.write(_lines(map(separator.join, zip(*texts, strict=True))))


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
