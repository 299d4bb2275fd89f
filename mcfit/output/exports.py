"""Draws in the formats of other tools: CSV, ArviZ's netCDF and GetDist's text files."""

import importlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError, argument
from mcfit.files.writing import PathLike, Writer, is_stream
from mcfit.output.text.escaping import labelled, visible
from mcfit.output.text.tables import row_blocks

_Arrays = Mapping[str, np.ndarray]

_NETCDF_REMEDY = 'pip install xarray "h5netcdf[h5py]" (or, in a clone of mcfit: pip install ".[netcdf]")'


def draw_columns(chain: StoredChain) -> dict[str, np.ndarray]:
    """Return a row per draw: chain, iteration, the parameters, the derived values and log_posterior."""
    values = {name: chain[name] for name in (*chain.names, *chain.derived_names)}
    first, second, last = _distinct(["chain", "iteration", "log_posterior"], taken=values)
    counters = np.broadcast_arrays(np.arange(1, len(chain.draws) + 1)[:, None], chain.iterations)
    columns = {first: counters[0], second: counters[1], **values, last: chain.log_posterior}
    return {name: column.reshape(-1) for name, column in columns.items()}


def undefined_names(chain: StoredChain) -> list[str]:
    """List the derived values that are not finite in every draw. GetDist cannot take them."""
    return [name for name in chain.derived_names if not np.isfinite(chain[name]).all()]


def write_getdist(chain: StoredChain, root: PathLike, writer: Writer) -> list[Path]:
    """Write root_1.txt, root_2.txt, ..., root.paramnames and root.ranges, and return their paths."""
    if is_stream(root):
        raise InputError(
            f"A GetDist export is several files. Give {argument('output')} the start of their names, such "
            "as out/fit."
        )
    undefined = set(undefined_names(chain))
    names = [name for name in (*chain.names, *chain.derived_names) if name not in undefined]
    # GetDist splits its lines at spaces, and reads * and ? as patterns.
    tags = _distinct(re.sub(r"\W+", "_", name).strip("_") or "p" for name in names)
    endings = [*(f"_{index + 1}.txt" for index in range(len(chain.draws))), ".paramnames", ".ranges"]
    paths = [Path(f"{root}{ending}") for ending in endings]
    for path in paths:
        writer.check(path)
    _refuse_leftovers(root, paths)
    for index, log_posterior in enumerate(chain.log_posterior):
        columns = [np.ones(log_posterior.size, int), -log_posterior, *(chain[name][index] for name in names)]
        with writer.open(paths[index], "unnamed") as handle:
            handle.writelines(row_blocks(columns, " "))
    described, ranges = [], []
    for name, tag in zip(names, tags, strict=True):
        described.append(f"{tag}{'' if name in chain.names else '*'}\t{_getdist_label(chain, name)}")
        ranges.append(f"{tag} {_getdist_range(chain, name)}")
    for path, lines in zip(paths[-2:], (described, ranges), strict=True):
        with writer.open(path, "unnamed") as handle:
            handle.write("".join(f"{line}\n" for line in lines).encode())
    return paths


def data_tree(chain: StoredChain, observed: _Arrays, log_likelihood: _Arrays, predictive: _Arrays) -> Any:
    """Return ArviZ's groups. `observed` maps names to (row,), and the others to (chain, draw, row).

    The members of a family become one variable, with their labels as its coordinate.
    """
    xarray = optional_module("xarray", "ArviZ's format", _NETCDF_REMEDY)
    chains, length, _ = chain.draws.shape
    steps = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables, members = _posterior(chain)
    groups = {
        "posterior": xarray.Dataset(variables, steps | members, {"inference_library": "mcfit"}),
        "sample_stats": xarray.Dataset({"lp": (tuple(steps), chain.log_posterior)}, steps),
    }
    if observed:
        groups["observed_data"] = xarray.Dataset(_by_row(observed, ()))
    for group, arrays in {"log_likelihood": log_likelihood, "posterior_predictive": predictive}.items():
        if arrays:
            groups[group] = xarray.Dataset(_by_row(arrays, tuple(steps)), steps)
    return xarray.DataTree.from_dict(groups)


def optional_module(name: str, purpose: str, remedy: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{purpose} needs {error.name}, which is not installed. Run: {remedy}") from None


def write_netcdf(tree: Any, handle: BinaryIO) -> None:
    for name in ("h5netcdf", "h5py"):
        optional_module(name, "The netCDF export", _NETCDF_REMEDY)
    tree.to_netcdf(handle, engine="h5netcdf")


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


def _by_row(arrays: _Arrays, leading: tuple[str, ...]) -> dict[str, Any]:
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


def _getdist_range(chain: StoredChain, name: str) -> str:
    prior = chain.about(name)
    if prior.angle and chain.draws.size:
        # The draws lie within one turn, which is not always from -π to π.
        middle = float(chain[name].min() + chain[name].max()) / 2
        return f"{middle - math.pi} {middle + math.pi} periodic"
    lower = 0 if prior.lower is None and (prior.positive or prior.log_scale) else prior.lower
    return " ".join("N" if bound is None else str(bound) for bound in (lower, prior.upper))


def _getdist_label(chain: StoredChain, name: str) -> str:
    """Write a label as GetDist wants it: LaTeX mathematics without the dollar signs."""
    return labelled(name, chain.labels, _mathematics, _upright)


def _mathematics(label: str) -> str:
    parts = visible(label).split("$") if label.count("$") % 2 == 0 else [label]
    # GetDist reads ! as a backslash, and # as the start of a comment.
    return "".join(
        re.sub(r"\\?[!#]", " ", part) if index % 2 else _upright(part)
        for index, part in enumerate(parts)
        if part
    )


def _upright(text: str) -> str:
    # These have no plain form in GetDist's mathematics.
    text = re.sub(r"[#!\\^~&]", " ", visible(text))
    return r"\mathrm{" + re.sub(r"[_%${} ]", r"\\\g<0>", text) + "}"
