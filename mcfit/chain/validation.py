"""Checks that the parts of a chain file fit together, so that later code can rely on them."""

import json
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from mcfit.errors import InputError, listing

FORMAT_VERSION = 1
REQUIRED_ARRAYS = ("draws", "names", "log_posterior", "meta")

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

# The types in meta. A field may be null or absent unless its name ends in "!"; "*" is any name.
_NUMBER = (int, float)
_META = {
    "config": {"labels": {"*": str}},
    "interval": _NUMBER,
    "run": {
        **dict.fromkeys(("sampler", "method", "stopped", "proposal"), str),
        **dict.fromkeys(("iterations", "burn", "thin"), int),
        **dict.fromkeys(("acceptance", "evaluations", "seconds", "ess_goal"), _NUMBER),
        **dict.fromkeys(("pareto_k", "log_bound", "divergences"), _NUMBER),
        "log_evidence": {"value": _NUMBER, "error": _NUMBER},
        "proposal_widths": {"*": _NUMBER},
        "given_widths": [str],
        "alarms": [str],
    },
    "parameters": {"*": {"lower": _NUMBER, "upper": _NUMBER, "prior_sd": _NUMBER, "family": str}},
    "fit": {"rows": int, "chi2": _NUMBER, "dof": _NUMBER, "p_value": _NUMBER, "statistic": str},
    "least_squares": {"*": {"value": _NUMBER, "stderr": _NUMBER}},
    "notes": [{"kind!": str, "message!": str, "parameters": [str]}],
}


def validated_meta(arrays: Mapping[str, NDArray[Any]], source: str) -> dict[str, Any]:
    """Return the file's meta, or raise InputError if it is foreign, too new or inconsistent."""
    meta = _parse_meta(arrays.get("meta"))
    version = meta.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source} has chain format {version}, and this mcfit reads format {FORMAT_VERSION}. "
            "Upgrade mcfit to open it."
        )
    missing = [f'"{key}"' for key in REQUIRED_ARRAYS if key not in arrays]
    if missing or version != FORMAT_VERSION:
        raise InputError(
            f"{source} is not an mcfit chain: it lacks {listing(missing) or 'a format version'}. "
            'Give the .npz file that "mcfit run" wrote.'
        )
    problem = _array_problem(arrays) or _type_problem(meta, _META, "meta") or _range_problem(meta)
    if problem:
        raise InputError(f"{source} is inconsistent: {problem}. Copy it again, or rerun the fit.")
    return meta


def _parse_meta(array: NDArray[Any] | None) -> dict[str, Any]:
    if array is None or array.dtype.kind != "U" or array.size != 1:
        return {}
    try:
        meta = json.loads(array.item())
    except (ValueError, RecursionError):
        return {}
    return meta if isinstance(meta, dict) else {}


def _array_problem(arrays: Mapping[str, NDArray[Any]]) -> str | None:
    lengths: dict[str, int] = {}
    for key, (kinds, *axes) in _ARRAYS.items():
        array = arrays.get(key)
        if array is None:
            continue
        if array.ndim != len(axes) or (array.size and array.dtype.kind not in kinds):
            return f'"{key}" is not a ({", ".join(axes)}) array of the right type'
        for axis, length in zip(axes, array.shape, strict=True):
            if lengths.setdefault(axis, length) != length:
                return f'"{key}" has a {axis} axis of length {length:,}, not {lengths[axis]:,}'
        if array.size and key in _NEEDS and _NEEDS[key] not in arrays:
            return f'"{key}" comes without "{_NEEDS[key]}"'
    if not lengths["chain"] or not lengths["parameter"]:
        return "it has no chains or no parameters"
    if len(set(arrays["names"].tolist())) < lengths["parameter"]:
        return "a parameter name is repeated"
    return None


def _type_problem(value: object, expected: Any, place: str) -> str | None:
    if not isinstance(value, type(expected) if isinstance(expected, dict | list) else expected):
        return f"{place} has the wrong type"
    if not isinstance(expected, dict | list):
        return None
    if isinstance(value, list):
        parts = [(item, expected[0], f"{place}[{index}]") for index, item in enumerate(value)]
    else:
        assert isinstance(value, dict) and isinstance(expected, dict)
        fields = dict.fromkeys(value, expected["*"]) if "*" in expected else expected
        parts = [
            (item, kind, f"{place}.{key.rstrip('!')}")
            for key, kind in fields.items()
            if (item := value.get(key.rstrip("!"))) is not None or (key.endswith("!") and fields is expected)
        ]
    return next(filter(None, (_type_problem(*part) for part in parts)), None)


def _range_problem(meta: Mapping[str, Any]) -> str | None:
    run = meta.get("run") or {}
    if (run.get("burn") or 0) < 0 or (run.get("thin") or 1) < 1:
        return "its burn or thin is negative"
    return None
