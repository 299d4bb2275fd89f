"""What a config and its data were understood to mean, found without sampling."""

import numpy as np

from mcfit.analysis.notes.data import data_notes
from mcfit.config.settings import Config
from mcfit.errors import counted, listing
from mcfit.inference.sampling import find_start
from mcfit.model.binding.names import noise_options
from mcfit.model.dataset import Dataset
from mcfit.model.frame import columns_of
from mcfit.model.load import Loaded, Reading
from mcfit.model.model import Model
from mcfit.model.noise.kinds import leaves_out_noise
from mcfit.posterior.plan import plan_for, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.records import DataDescription, DatasetDescription, Description
from mcfit.target import ZeroDensityError

_FIRST_ROWS, _LAST_ROWS = 5, 3


def describe(loaded: Loaded) -> Description:
    model, config = loaded.model, loaded.model.config
    readings = {reading.dataset: reading for reading in loaded.readings}
    return {
        "config": config.source,
        "datasets": [_dataset(model, dataset, readings.get(dataset.name)) for dataset in model.datasets],
        "assumptions": assumptions(loaded),
        "parameters": [
            {"name": model.names[index], "prior": prior.text, "proper": prior.proper}
            for prior in model.priors
            for index in prior.indices
        ],
        "fixed": {name: entry.text for name, entry in model.fixed.items()},
        "define": {name: entry.text for name, entry in config.define.items()},
        "tables": {name: _table(model, name) for name in config.tables},
        "odes": {name: entry.text for name, entry in config.odes.items()},
        "initial": {name: entry.text for name, entry in config.initial.items()},
        "derived": {name: entry.text for name, entry in config.derived.items()},
        "constraints": [entry.text for entry in config.constraints],
        "sampler": _sampler(config),
        "notes": data_notes(loaded.readings),
    }


def check_fit(loaded: Loaded) -> None:
    """Raise the InputError that would keep a run from starting."""
    config, posterior = loaded.model.config, Posterior(loaded.model)
    plan = plan_for(posterior, config.seed or 0, config.burn)
    # The full search is slow on large data, and one point with some probability is proof enough.
    if not (posterior(posterior.allowed_samples()) > -np.inf).any():
        try:
            find_start(posterior, plan)
        except ZeroDensityError:
            raise zero_density(posterior) from None


def what_was_read(loaded: Loaded) -> str:
    """Say in one line which rows are fitted, and any name that was given a meaning unasked."""
    parts = [
        f"{_rows_in_words(reading)} from {reading.table.source}"
        + (f" ({reading.table.reading})" if reading.table.reading else "")
        for reading in loaded.readings
    ]
    read = listing(dict.fromkeys(parts)) or "a density with no data"
    return f"Read {'; '.join([read, *assumptions(loaded)])}."


def _rows_in_words(reading: Reading) -> str:
    count, skipped = len(reading.table), len(reading.skipped)
    text = counted(count, "row")
    reasons = {"left out by where": reading.filtered, "skipped for a missing value": skipped}
    reasons["only for events"] = reading.only_events
    if dropped := [f"{number:,} {reason}" for reason, number in reasons.items() if number]:
        return f"{count - sum(reasons.values()):,} of {text} ({', '.join(dropped)})"
    return text


def assumptions(loaded: Loaded) -> list[str]:
    model = loaded.model
    found = [f'"{name}" is the column "{column}"' for name, column in model.other_case.items()]
    plain = {settings.name for settings in model.config.datasets if leaves_out_noise(settings)}
    for dataset in model.datasets:
        is_plain = (dataset.settings.table_name if dataset.settings.part else dataset.name) in plain
        column = dataset.frame.table.find("sigma") if is_plain else None
        if column:
            found.append(f'the column "{column}" gives the error bars')
        table = dataset.frame.table
        for name in sorted(columns_of(*dataset.trees)[0] & set(table.names)):
            if unit := table.cells(name).numbers.unit:
                found.append(f'the unit "{unit}" is dropped from the column "{name}"')
    return list(dict.fromkeys(found))


def _dataset(model: Model, dataset: Dataset, reading: Reading | None) -> DatasetDescription:
    settings = dataset.settings
    return {
        "name": dataset.name,
        "model": settings.model.text if settings.model else None,
        "log_likelihood": settings.log_likelihood.text if settings.log_likelihood else None,
        "noise": _noise(dataset),
        "data": _data(model, dataset, reading) if reading else None,
    }


def _table(model: Model, name: str) -> str:
    (x, y), outside = model.symbols.runtime.lookups[name], model.config.tables[name].outside
    beyond = "undefined" if outside is None else "level" if isinstance(outside, str) else f"{outside:g}"
    ranges = f"x from {x[0]:.6g} to {x[-1]:.6g} and y from {y.min():.6g} to {y.max():.6g}"
    return f"{counted(len(x), 'point')}, with {ranges}; {beyond} beyond them"


def _noise(dataset: Dataset) -> str | None:
    if not dataset.settings.noise:
        return None
    parts = []
    for key, value in noise_options(dataset.settings.noise).items():
        if isinstance(value, dict):
            parts += [f"{key} of {column} {entry.text}" for column, entry in value.items()]
        else:
            parts.append(value.text if key == "distribution" else f"{key} {value.text}")
    return ", ".join(parts)


def _data(model: Model, dataset: Dataset, reading: Reading) -> DataDescription:
    table = dataset.frame.table
    numeric, labelled = columns_of(*dataset.trees)
    labelled |= model.columns[1]
    used = {
        name: (table.numbers(name) if name in numeric else table.labels(name))
        for name in table.names
        if name in numeric | labelled
    }
    last = max(len(table) - _LAST_ROWS, _FIRST_ROWS)
    return {
        "file": table.source,
        "reading": reading.table.reading,
        "columns": [name for name in reading.table.names if name != "row"],
        "rows": len(table),
        "rows_in_words": _rows_in_words(reading),
        "lines": [int(table.lines[0]), int(table.lines[-1])],
        "skipped_lines": reading.skipped.tolist(),
        "ranges": {name: [values.min(), values.max()] for name, values in used.items() if name in numeric},
        "first_lines": table.lines[:_FIRST_ROWS].tolist(),
        "first_rows": {name: values[:_FIRST_ROWS].tolist() for name, values in used.items()},
        "last_lines": table.lines[last:].tolist(),
        "last_rows": {name: values[last:].tolist() for name, values in used.items()},
    }


def _sampler(config: Config) -> str:
    parts = [config.sampler]
    if config.iterations:
        parts.append(f"{config.iterations:,} iterations")
    else:
        parts.append(f"until ESS {config.ess:,} or {config.max_seconds:g} s")
    counts = {"burn": config.burn, "thin": config.thin if config.thin > 1 else None, "chains": config.chains}
    parts += [f"{key} {count:,}" for key, count in counts.items() if count is not None]
    for key, values in [("start", config.start), (f"{config.proposal} widths", config.proposal_widths)]:
        if values:
            parts.append(f"{key} {listing(f'{name} = {value.number:g}' for name, value in values.items())}")
    return ", ".join([*parts, *([] if config.seed is None else [f"seed {config.seed}"])])
