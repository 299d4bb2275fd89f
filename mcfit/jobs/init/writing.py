"""A first config, written as commented YAML."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mcfit.output.text.escaping import visible

_ABOUT_PRIORS = (
    "# These ranges were drawn wide around the best fit. Replace them with what you knew",
    "# beforehand: above all before comparing models, since the evidence depends on their widths.",
)
_EXAMPLES = ("# Optional:", "# derived:", "#   name: a formula of the parameters", "# ess: 4000", "# seed: 1")


class Starter(NamedTuple):
    settings: Mapping[str, Any]  # every key but the priors
    priors: Mapping[str, tuple[str, str]]  # each with a comment
    remarks: Mapping[str, str]  # the reason for a key's value
    reading: str


def render_starter(starter: Starter) -> str:
    lines = [f"# Made by mcfit init. {visible(starter.reading)}"]
    for key, value in starter.settings.items():
        if key in starter.remarks:
            lines.append(f"# {visible(starter.remarks[key])}")
        lines += _lines(key, value)
    priors = {
        f"  {_scalar(key)}: {_scalar(text)}": comment for key, (text, comment) in starter.priors.items()
    }
    width = max(map(len, priors))
    lines += ["", *_ABOUT_PRIORS, "priors:"]
    lines += [f"{line:<{width}}  # {comment}" if comment else line for line, comment in priors.items()]
    return "\n".join([*lines, "", *_EXAMPLES, ""])


def _lines(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        yield f"{_scalar(key)}:"
        yield from (f"  {line}" for name, item in value.items() for line in _lines(name, item))
    elif isinstance(value, list) and value:
        yield f"{_scalar(key)}:"
        yield from (f"  - {_scalar(item)}" for item in value)
    else:
        yield f"{_scalar(key)}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    """Quote any text that a YAML reader might take for something else."""
    if not isinstance(value, str):
        return "" if value is None else str(value).lower()
    is_plain = re.fullmatch(r"(?:[^\W\d]|[/(])[^:#\\]*(?<! )", value) and value == visible(value)
    if is_plain and value.lower() not in ("true", "false", "null"):
        return value
    return "'" + value.replace("'", "''") + "'"
