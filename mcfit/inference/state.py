"""Turns any tree of typed states into named arrays, and back, so that a run can be stored and resumed."""

import dataclasses
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

# Raise this when a state's meaning changes but its fields do not. A run with any other is tuned again.
_VERSION = 2
_PACKAGE = "mcfit.inference."


def _fields(kind: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", ())


def flattened(state: object) -> dict[str, np.ndarray]:
    """Return the arrays of a state, and its other contents as JSON under "layout"."""
    arrays: dict[str, np.ndarray] = {}

    def layout(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = value
            return {"array": key}
        if names := _fields(kind := type(value)):
            fields = {name: layout(getattr(value, name)) for name in names}
            return {"type": f"{kind.__module__.removeprefix(_PACKAGE)}.{kind.__name__}", "fields": fields}
        if isinstance(value, tuple):
            return [layout(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps([_VERSION, layout(state)])
    return arrays | {"layout": np.frombuffer(text.encode(), dtype=np.uint8)}


def restored(arrays: Mapping[str, np.ndarray]) -> Any:
    """Return the state, or None if it does not fit today's types."""

    def value(layout: Any) -> Any:
        if isinstance(layout, list):
            return tuple(map(value, layout))
        if not isinstance(layout, dict):
            return layout
        if "array" in layout:
            return arrays[layout["array"]]
        module, _, name = layout["type"].rpartition(".")
        kind = getattr(import_module(_PACKAGE + module), name)
        # A chain may come from anyone, so it can name nothing but this package's own records.
        if not (kind.__module__.startswith(_PACKAGE) and (*layout["fields"],) == _fields(kind) != ()):
            raise TypeError(name)
        return kind(*map(value, layout["fields"].values()))

    try:
        version, layout = json.loads(arrays["layout"].tobytes())
        return value(layout) if version == _VERSION else None
    except (AttributeError, ImportError, KeyError, TypeError, ValueError):
        return None
