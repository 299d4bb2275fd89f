"""Read a config from a file or a mapping, with any overrides."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcfit.config.functions import take_function
from mcfit.config.settings import Config, DatasetSettings, Fields, Functions
from mcfit.config.values import RawValue, Section, build, equation, keys_of
from mcfit.errors import InputError, argument
from mcfit.files.reading import decode, display_name, read_bytes
from mcfit.limits import MAX_CONFIG_BYTES

# Each is a dotted key and its new value. Text is read as YAML, and an empty value removes the key.
Overrides = Sequence[tuple[str, object]]

_DATASET_KEYS = (*keys_of(DatasetSettings), "response")
KEYS = (*_DATASET_KEYS, "datasets", *keys_of(Config))
# With "datasets", these may stand at the top level too, as the default for each.
_SHARED_KEYS = ("data", "noise")
_HINTS = {
    **{
        key: f'It belongs under "{name}".'
        for name, reader in (keys_of(Config) | keys_of(DatasetSettings)).items()
        if isinstance(reader, Section)
        for key in reader.known
    },
    **dict.fromkeys(("parameters", "params"), 'Did you mean "priors"?'),
    **dict.fromkeys(("formula", "function", "equation"), 'Did you mean "model"?'),
    **dict.fromkeys(("steps", "samples", "draws"), 'Did you mean "iterations"?'),
    **dict.fromkeys(("warmup", "tune"), 'Did you mean "burn"?'),
}


def read_config(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Overrides = (),
    *,
    data: Any = None,
    name: str | None = None,
) -> Config:
    """Read a file, standard input ("-") or a mapping.

    `data` takes the place of the config's data file, and is relative to the working directory.
    """
    if isinstance(source, Mapping):
        root = RawValue(source, name or "the config")
    else:
        source = os.fspath(source)
        root = _read_file(source, name or display_name(source), Path(source).parent)
    for override in overrides:
        root = root.overridden(*_read_override(*override, root.folder))
    if data is not None:
        if "datasets" in root.fields(KEYS, _HINTS):
            raise InputError(
                f'{argument("data")} cannot tell which of the "datasets" to change. '
                f"Use {argument('overrides', 'datasets.NAME.data', 'FILE')}."
            )
        root = root.overridden(("data", "file"), RawValue(data, argument("data"), "data"))
    fields = root.fields(KEYS, _HINTS)
    functions: Functions = {}
    datasets = _read_datasets(root, fields, functions)
    _check_standard_input(datasets, source == "-")
    return build(
        Config, root, fields, source=root.place, folder=root.folder, datasets=datasets, functions=functions
    )


def _read_file(file: str, name: str, folder: Path) -> RawValue:
    from mcfit.config.yaml_text import parse_yaml

    try:
        content = read_bytes(file, "", MAX_CONFIG_BYTES)
    except InputError as error:
        raise InputError(f"cannot read the config: {error}") from None
    root = parse_yaml(decode(content, name), lambda line: f"{name}, line {line}" if line else name, folder)
    if root.value is None:
        raise root.error('the config is empty. It needs "data", "model" and "priors".')
    if not isinstance(root.value, dict):
        raise root.error(
            'this is not a config, which has lines such as "model: y = a + b * x". '
            'To make one for a data file, run "mcfit init".'
        )
    return root


def _read_override(dotted: str, value: object, folder: Path) -> tuple[tuple[str, ...], RawValue]:
    keys = tuple(key.strip() for key in re.split(r"\.(?![^[]*\])", dotted))  # A[0.5] is one key
    if not isinstance(value, str):
        return keys, RawValue(value, argument(dotted), keys[-1], folder)
    from mcfit.config.yaml_text import parse_yaml

    # The value is read beside its key, as in a file, so that the same spellings work.
    label = keys[-1] if keys[-1].isidentifier() else "value"
    line = parse_yaml(f" {label}: {value}", lambda _: f"{argument('overrides')} {dotted}", folder)
    return keys, line.mapping()[label]._replace(key=keys[-1])


def _read_datasets(root: RawValue, fields: Fields, functions: Functions) -> tuple[DatasetSettings, ...]:
    if "datasets" not in fields:
        return _read_responses("", root, take_function(fields, functions))
    for key in (key for key in _DATASET_KEYS if key in fields and key not in _SHARED_KEYS):
        raise fields[key].error(f'with "datasets", "{key}" belongs in each data set. Move it there.')
    parts = fields["datasets"].mapping()
    if not parts or "" in parts:
        raise fields["datasets"].error(
            '"datasets" needs a name for each data set, with its "data" and "model".'
        )
    hints = _HINTS | dict.fromkeys(KEYS, "It belongs at the top level, where all data sets share it.")
    datasets: list[DatasetSettings] = []
    for name, part in parts.items():
        own = part.fields(_DATASET_KEYS, hints)
        shared = {key: fields[key] for key in _SHARED_KEYS if key in fields}
        if "log_likelihood" in own:
            shared.pop("noise", None)
        datasets += _read_responses(name, part, take_function(shared | own, functions))
    return tuple(datasets)


def _read_responses(name: str, raw: RawValue, fields: Fields) -> tuple[DatasetSettings, ...]:
    if "model" not in fields and "log_likelihood" not in fields:
        raise raw.error(
            'there is no "model". Add one, such as "model: y = a + b * x", or a "log_likelihood".'
        )
    if not ("model" in fields and fields["model"].is_list):
        return (build(DatasetSettings, raw, fields, name=name),)
    models, noise = fields["model"].formulas(), fields.get("noise")
    noises = noise.formulas() if noise and noise.is_list else [noise] * len(models)
    if not models or len(noises) != len(models):
        raise (noise or fields["model"]).error(
            f'"model" lists {len(models)} equations. Give one or more, and one "noise" for all or for each.'
        )
    responses: dict[str, DatasetSettings] = {}
    for model, noise in zip(models, noises, strict=True):
        left, is_equation, _ = equation(model).text.partition("=")
        own_name = "_".join(filter(None, [name, left.strip(" `")]))
        if not is_equation or own_name in responses:
            raise model.error('each equation in a list needs a response of its own, as in "y = a + b * x".')
        own = {key: value for key, value in fields.items() if key != "noise"} | {"model": model}
        own |= {"noise": noise} if noise and noise.python() is not None else {}
        responses[own_name] = build(DatasetSettings, raw, own, name=own_name, listed_in=name)
    return tuple(responses.values())


def _check_standard_input(datasets: Sequence[DatasetSettings], is_taken: bool) -> None:
    sources = {dataset.table_name: dataset.data for dataset in datasets}
    for data in (data for data in sources.values() if data and data.file == "-"):
        if is_taken:
            raise InputError(f"{data.place}: standard input can be read only once. Name a file.")
        is_taken = True
