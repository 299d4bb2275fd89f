"""A first config, as a dict or as commented YAML."""

import math
import os
import textwrap
from pathlib import Path
from typing import Any

import yaml

from mcfit.config.settings import as_mapping
from mcfit.formula.parser import left_side, parse_equation, unquoted
from mcfit.formula.tree import walk
from mcfit.jobs.init.init import Draft
from mcfit.output.text.escaping import visible

_ABOUT_PRIORS = (
    "These ranges hold all that the data allow. Replace them with what you knew beforehand: above all before "
    "comparing models, since the evidence depends on their widths."
)
_EXAMPLES = ("# Optional:", "# derived:", "#   name: a formula of the parameters", "# ess: 4000", "# seed: 1")


def draft_mapping(draft: Draft, folder: Path | None = Path()) -> dict[str, Any]:
    """Name files as seen from the `folder` that the config will be in, or in full if that is unknown."""

    def name_file(file: str) -> str:
        path, base = Path(file).absolute(), (folder or Path()).absolute()
        if folder is None or (Path(file).is_absolute() and not path.is_relative_to(base)):
            return os.path.normpath(path)
        return Path(os.path.relpath(path.parent.resolve(), base.resolve()), path.name).as_posix()

    mapping = as_mapping(draft.config, name_file, keeps_data=True)

    def with_files_named(model: str) -> str:
        calls = [node.label for node in walk(parse_equation(model, "")[1]) if node.kind == "apply"]
        for file in {call.rpartition(":")[0] for call in calls} - {""}:
            if name_file(file) != file:
                typed = f'"{file}":' if f'"{file}":' in model else f"{file}:"
                model = model.replace(typed, f'"{name_file(file)}":')
        return model

    models = mapping["model"]
    mapping["model"] = (
        [*map(with_files_named, models)] if isinstance(models, list) else with_files_named(models)
    )
    for function in draft.config.functions.values():
        mapping |= {"model": function, "response": unquoted(left_side(mapping["model"]))}
    return {key: value for key, value in mapping.items() if not isinstance(value, dict) or value}


def draft_text(draft: Draft, folder: Path | None) -> str:
    lines = _comment(f"Made by mcfit init. {draft.reading}")
    for key, value in draft_mapping(draft, folder).items():
        if key == "priors":
            priors = {_yaml({name: text}): draft.comments.get(name) for name, text in value.items()}
            width = max(map(len, priors))
            lines += ["", *_comment(_ABOUT_PRIORS), "priors:"]
            lines += [f"  {line:<{width}}  # {why}" if why else f"  {line}" for line, why in priors.items()]
        else:
            lines += _comment(draft.noise_remark) if key == "noise" else []
            lines.append(_yaml({key: value}))
    return "\n".join([*lines, "", *_EXAMPLES, ""])


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(visible(text), 100)]


def _yaml(mapping: dict[str, Any]) -> str:
    return yaml.safe_dump(mapping, sort_keys=False, allow_unicode=True, width=math.inf).rstrip()
