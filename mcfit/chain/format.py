"""The chain file: every key in it, and how it is written, checked and read.

docs/chain-format.md describes it for users.
"""

import json
import os
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, NotRequired, get_args, get_origin, is_typeddict

import numpy as np

from mcfit.chain.archive import read_arrays, write_arrays
from mcfit.chain.record import Record
from mcfit.chain.stored import BurnIn, StoredChain, Weighted
from mcfit.errors import InputError, listing
from mcfit.files.reading import display_name
from mcfit.files.writing import PathLike, Writer

FORMAT_VERSION = 1

_REQUIRED = ("draws", "names", "log_posterior", "meta")
# Each array's kind of value and its axes. Axes of the same name have the same length.
_ARRAYS = {
    "draws": ("f", "chain", "draw", "parameter"),
    "names": ("U", "parameter"),
    "log_posterior": ("f", "chain", "draw"),
    "derived": ("f", "chain", "draw", "derived"),
    "derived_names": ("U", "derived"),
    "burn_in": ("f", "chain", "burn-in", "parameter"),
    "burn_in_iterations": ("iu", "burn-in"),
    "proposals": ("f", "proposal", "parameter"),
    "log_weights": ("f", "proposal"),
    "derived_proposals": ("f", "proposal", "derived"),
}
_NEEDS = {
    "derived": "derived_names",
    "derived_names": "derived",
    "burn_in": "burn_in_iterations",
    "proposals": "log_weights",
    "log_weights": "proposals",
}
# The fields that hold arrays under any names, and their prefixes in the file.
_FOLDERS = {"data": "data/", "state": "state/", "precomputed": "stored/"}


class _Inconsistent(Exception):
    """Says which parts of a file do not fit together."""


def write_chain(chain: StoredChain, path: PathLike, writer: Writer) -> None:
    with writer.open(path, "chain", binary=True) as handle:
        write_arrays(handle, _packed(chain))


def meta_text(record: Record) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **_to_json(record)})


def _packed(chain: StoredChain) -> dict[str, np.ndarray]:
    arrays: dict[str, Any] = {
        "draws": np.asarray(chain.draws, dtype=np.float64),
        "names": np.array(chain.names, dtype=str),
        "log_posterior": np.asarray(chain.log_posterior, dtype=np.float64),
        "meta": np.array(meta_text(chain.record)),
        "burn_in_iterations": chain.burn_in.iterations,
        "burn_in": chain.burn_in.trace,
    }
    if chain.derived_names:
        arrays |= {"derived_names": np.array(chain.derived_names, dtype=str), "derived": chain.derived}
    if chain.weighted:
        arrays |= zip(("proposals", "log_weights", "derived_proposals"), chain.weighted, strict=True)
    for name, prefix in _FOLDERS.items():
        arrays |= {prefix + key: array for key, array in getattr(chain, name).items()}
    return {key: array for key, array in arrays.items() if array is not None}


def read_chain(path: PathLike) -> StoredChain:
    """Read a chain file ("-" is standard input). Nothing in the file is ever run."""
    arrays, source = read_arrays(path), display_name(os.fspath(path))
    meta = _parsed_meta(arrays.get("meta"))
    version = meta.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source} has chain format {version}, and this mcfit reads format {FORMAT_VERSION}. "
            "Upgrade mcfit to open it."
        )
    missing = [f'"{key}"' for key in _REQUIRED if key not in arrays]
    if missing or version != FORMAT_VERSION:
        raise InputError(
            f"{source} is not an mcfit chain: it lacks {listing(missing) or 'a format version'}. "
            'Give the .npz file that "mcfit run" wrote.'
        )
    try:
        return unpacked(arrays, meta)
    except _Inconsistent as problem:
        raise InputError(f"{source} is inconsistent: {problem}. Copy it again, or rerun the fit.") from None


def unpacked(arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> StoredChain:
    """Make a chain from a file's arrays and its parsed `meta`, once they are seen to fit together."""
    _check_arrays(arrays)
    record = _migrated(_from_json(Record, meta, "meta"))
    if record.run.burn < 0 or record.run.thin < 1:
        raise _Inconsistent("its burn or thin is negative")
    draws = arrays["draws"].astype(np.float64, copy=False)
    burn_in, weighted = BurnIn(np.arange(0), draws[:, :0]), None
    if "burn_in" in arrays and arrays["burn_in"].size:
        burn_in = BurnIn(arrays["burn_in_iterations"], arrays["burn_in"])
    if "proposals" in arrays and "log_weights" in arrays:
        weighted = Weighted(arrays["proposals"], arrays["log_weights"], arrays.get("derived_proposals"))
    folders = {
        name: {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
        for name, prefix in _FOLDERS.items()
    }
    names, derived_names = (tuple(map(str, arrays.get(key, ()))) for key in ("names", "derived_names"))
    log_posterior, derived = arrays["log_posterior"], arrays.get("derived")
    return StoredChain(
        draws, names, log_posterior, record, burn_in, derived_names, derived, weighted, **folders
    )


def _migrated(record: Record) -> Record:
    """Version 0.1.0 stored its config as typed, where a key may be in capitals and a label a number."""
    config = {key.casefold(): value for key, value in record.config.items()}
    if labels := _from_json(Mapping[str, Any], config.get("labels") or {}, "meta.config.labels"):
        config["labels"] = {name: str(label) for name, label in labels.items() if label is not None}
    return record._replace(config=config)


def _parsed_meta(array: np.ndarray | None) -> dict[str, Any]:
    if array is None or array.dtype.kind != "U" or array.size != 1:
        return {}
    try:
        meta = json.loads(array.item())
    except (ValueError, RecursionError):
        return {}
    return meta if isinstance(meta, dict) else {}


def _check_arrays(arrays: Mapping[str, np.ndarray]) -> None:
    lengths: dict[str, int] = {}
    for key, (kinds, *axes) in _ARRAYS.items():
        if (array := arrays.get(key)) is None:
            continue
        if array.ndim != len(axes) or (array.size and array.dtype.kind not in kinds):
            raise _Inconsistent(f'"{key}" is not a ({", ".join(axes)}) array of the right type')
        for axis, length in zip(axes, array.shape, strict=True):
            if lengths.setdefault(axis, length) != length:
                raise _Inconsistent(f'"{key}" has a {axis} axis of length {length:,}, not {lengths[axis]:,}')
        if array.size and key in _NEEDS and _NEEDS[key] not in arrays:
            raise _Inconsistent(f'"{key}" comes without "{_NEEDS[key]}"')
    if not lengths["chain"] or not lengths["parameter"]:
        raise _Inconsistent("it has no chains or no parameters")
    if len(set(arrays["names"].tolist())) < lengths["parameter"]:
        raise _Inconsistent("a parameter name is repeated")


def _to_json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _from_json(kind: Any, value: Any, place: str) -> Any:
    """Return `value` as the type that a record's annotation gives it."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any or (value is None and NoneType in inner):
        return value
    if origin in (UnionType, NotRequired):
        return _from_json(inner[0], value, place)
    if origin in (Sequence, list) and isinstance(value, list):
        return [_from_json(inner[0], item, f"{place}[{index}]") for index, item in enumerate(value)]
    if origin in (Mapping, dict) and isinstance(value, dict):
        return {key: _from_json(inner[1], item, f"{place}.{key}") for key, item in value.items()}
    if kind in (str, int, float, bool) and isinstance(value, (int, float) if kind is float else kind):
        return value
    if not (isinstance(value, dict) and (is_typeddict(kind) or hasattr(kind, "_fields"))):
        raise _Inconsistent(f"{place} has the wrong type")
    fields = {
        key: _from_json(annotation, value.get(key), f"{place}.{key}")
        for key, annotation in kind.__annotations__.items()
        if value.get(key) is not None or key in getattr(kind, "__required_keys__", ())
    }
    return kind(**fields)
