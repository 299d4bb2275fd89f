"""Read a config, and check every key in it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from mcfit.config.dataset_keys import DATASET_KEYS, HOMES, entries, named, optional_entry, read_dataset
from mcfit.config.overrides import apply_override, with_value
from mcfit.config.settings import AnnealingSettings, Config, DatasetSettings, PlotSettings, Value
from mcfit.config.values import Node, from_python
from mcfit.config.yaml_text import parse_yaml
from mcfit.errors import InputError
from mcfit.files.reading import decode, display_name, read_bytes
from mcfit.limits import MAX_CONFIG_BYTES

KEYS = (
    *DATASET_KEYS,
    *("datasets", "priors", "define", "derived", "constraints", "start"),
    *("sampler", "proposal", "proposal_widths", "draw_from", "annealing"),
    *("iterations", "burn", "thin", "chains", "seed", "ess", "max_seconds"),
    *("interval", "labels", "plot"),
)
ANNEALING_KEYS = AnnealingSettings._fields
PLOT_KEYS = PlotSettings._fields
_HOMES = {
    **HOMES,
    **dict.fromkeys(ANNEALING_KEYS, 'It belongs under "annealing".'),
    **dict.fromkeys(("logx", "logy", "components"), 'It belongs under "plot".'),
    **dict.fromkeys(("parameters", "params"), 'Did you mean "priors"?'),
    **dict.fromkeys(("formula", "function", "equation"), 'Did you mean "model"?'),
    **dict.fromkeys(("steps", "samples", "draws"), 'Did you mean "iterations"?'),
    **dict.fromkeys(("warmup", "tune"), 'Did you mean "burn"?'),
}


def read_config(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    data: str | None = None,
    name: str | None = None,
    folder: Path | None = None,
) -> Config:
    """Read a file, standard input ("-") or a mapping, then apply `--set` overrides and `--data`."""
    if isinstance(source, Mapping):
        root = from_python(source, name or "the config")
    else:
        source = os.fspath(source)
        root = _parse_file(source, name or display_name(source))
        folder = folder or Path(source).parent
    root.mapping()
    for override in overrides:
        root = apply_override(root, override)
    config = _config(root, folder or Path()) if data is None else _with_data(root, folder or Path(), data)
    _check_standard_input(config, source == "-")
    return config


def _parse_file(file: str, name: str) -> Node:
    try:
        content = read_bytes(file, "", MAX_CONFIG_BYTES)
    except InputError as error:
        raise InputError(f"cannot read the config: {error}") from None
    root = parse_yaml(decode(content, name), lambda line: f"{name}, line {line}" if line else name)
    if root.value is None:
        raise root.error('the config is empty. It needs "data", "model" and "priors".')
    if not isinstance(root.value, dict):
        raise root.error(
            'this is not a config, which has lines such as "model: y = a + b * x". '
            'To make one for a data file, run "mcfit init".'
        )
    return root


def _with_data(root: Node, folder: Path, file: str) -> Config:
    if "datasets" in root.fields(KEYS, _HOMES):
        raise InputError(
            '--data cannot tell which of the "datasets" to change. Use --set datasets.NAME.data=FILE.'
        )
    config = _config(with_value(root, ["data", "file"], Node(file, "--data", "data")), folder)
    (dataset,) = config.datasets
    assert dataset.data is not None
    # Unlike a file named in the config, this one is relative to the working directory.
    return replace(config, datasets=(dataset._replace(data=replace(dataset.data, file=file)),))


def _check_standard_input(config: Config, taken: bool) -> None:
    for dataset in config.datasets:
        if dataset.data and dataset.data.file == "-":
            if taken:
                raise InputError(f"{dataset.data.place}: standard input can be read only once. Name a file.")
            taken = True


def _config(root: Node, folder: Path) -> Config:
    fields = root.fields(KEYS, _HOMES)

    def whole(key: str, least: int) -> int | None:
        return fields[key].whole(least) if key in fields else None

    def items(key: str) -> list[Node]:
        return fields[key].items() if key in fields else []

    config = Config(
        source=root.place,
        folder=folder,
        plain=root.plain(),
        datasets=_datasets(root, fields, folder),
        priors=entries(fields, "priors", "a distribution such as uniform(0, 1), or a number"),
        define=entries(fields, "define"),
        derived=entries(fields, "derived"),
        constraints=tuple(node.entry("a list of conditions") for node in items("constraints")),
        start={name: Value(node.number(), node.place) for name, node in named(fields, "start").items()},
        proposal_widths={
            name: Value(node.positive(), node.place)
            for name, node in named(fields, "proposal_widths").items()
        },
        draw_from=entries(fields, "draw_from", "a distribution such as normal(0, 1)"),
        labels={name: node.text() for name, node in named(fields, "labels").items()},
        sampler=_sampler(fields),
        proposal=fields["proposal"].choice("normal", "uniform") if "proposal" in fields else "normal",
        iterations=whole("iterations", 1),
        burn=whole("burn", 0),
        thin=whole("thin", 1) or 1,
        chains=whole("chains", 1),
        seed=whole("seed", 0),
        ess=whole("ess", 1) or 4000,
        max_seconds=fields["max_seconds"].positive(infinite=True) if "max_seconds" in fields else 600.0,
        interval=_interval(fields["interval"]) if "interval" in fields else 0.95,
        annealing=_annealing(fields["annealing"]) if "annealing" in fields else AnnealingSettings(),
        plot=_plot(fields["plot"]) if "plot" in fields else PlotSettings(),
    )
    _check_length(config, fields)
    return config


def _datasets(root: Node, fields: dict[str, Node], folder: Path) -> tuple[DatasetSettings, ...]:
    if "datasets" not in fields:
        return (read_dataset("", root, fields, folder),)
    for key in DATASET_KEYS:
        if key in fields:
            raise fields[key].error(f'with "datasets", "{key}" belongs in each data set. Move it there.')
    datasets = fields["datasets"].mapping()
    if not datasets or "" in datasets:
        raise fields["datasets"].error(
            '"datasets" needs a name for each data set, with its "data" and "model".'
        )
    homes = HOMES | dict.fromkeys(KEYS, "It belongs at the top level, where all data sets share it.")
    return tuple(
        read_dataset(name, node, node.fields(DATASET_KEYS, homes), folder) for name, node in datasets.items()
    )


def _sampler(fields: dict[str, Node]) -> str:
    sampler = "metropolis" if named(fields, "proposal_widths") else "auto"
    if "sampler" in fields:
        sampler = fields["sampler"].choice("auto", "metropolis", "importance", "rejection")
    users = {
        "proposal_widths": ["metropolis"],
        "proposal": ["metropolis"],
        "draw_from": ["importance", "rejection"],
    }
    for key, samplers in users.items():
        if key in fields and fields[key].value != {} and sampler not in samplers:
            raise fields[key].error(
                f'"{key}" has no effect on the sampler {sampler}. '
                f'Remove it, or set "sampler" to {" or ".join(samplers)}.'
            )
    return sampler


def _check_length(config: Config, fields: dict[str, Node]) -> None:
    if config.iterations is None:
        return
    left = config.iterations - (config.burn or 0)
    if left <= 0:
        raise fields["burn"].error(
            f'"burn" ({config.burn:,}) must be less than "iterations" ({config.iterations:,}), '
            "which includes it."
        )
    if left < config.thin:
        raise fields["thin"].error(
            f'"thin" ({config.thin:,}) keeps none of the {left:,} iterations after burn-in. '
            'Lower it, or raise "iterations".'
        )


def _interval(node: Node) -> float:
    expected = "a probability between 0 and 1, such as 0.95"
    interval = node.number(expected)
    if not 0 < interval < 1:
        raise node.must_be(expected)
    return interval


def _annealing(node: Node) -> AnnealingSettings:
    fields = node.fields(ANNEALING_KEYS)
    schedule = fields.pop("schedule", Node("geometric", node.place, "schedule"))
    if not isinstance(schedule.value, list):
        return AnnealingSettings(
            schedule.choice("geometric", "linear"),
            fields["start_temperature"].positive(infinite=True) if "start_temperature" in fields else None,
            fields["steps"].whole(1) if "steps" in fields else None,
        )
    if "start_temperature" in fields:
        raise fields["start_temperature"].error(
            'a "schedule" that is a list gives the start temperature. Remove this.'
        )
    temperatures = tuple(item.number("a list of temperatures", infinite=True) for item in schedule.value)
    if (
        not temperatures
        or temperatures[-1] < 0
        or any(after > before for before, after in pairwise(temperatures))
    ):
        raise schedule.error(
            '"schedule" must list temperatures that fall towards 0, such as [100, 10, 1, 0].'
        )
    return AnnealingSettings(temperatures, None, fields["steps"].whole(1) if "steps" in fields else None)


def _plot(node: Node) -> PlotSettings:
    fields = node.fields(PLOT_KEYS)
    components = fields["components"].items() if "components" in fields else []
    return PlotSettings(
        optional_entry(fields, "x", "a column or a formula"),
        optional_entry(fields, "group", "a column"),
        tuple(item.entry('a list of names from "define"') for item in components),
        "logx" in fields and fields["logx"].flag(),
        "logy" in fields and fields["logy"].flag(),
    )
