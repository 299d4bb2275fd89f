"""Reading a config and its data, and saying what was read."""

from pathlib import Path

from mcfit.config.read import read_config
from mcfit.config.settings import Config
from mcfit.errors import listing
from mcfit.files.writing import STANDARD_STREAM
from mcfit.model.defaults import leaves_out_noise
from mcfit.model.load import Loaded, Reading, load_model
from mcfit.output.text.escaping import counted
from mcfit.workers.threads import available_cores

__all__ = ["Config", "Loaded", "available_cores", "input_files", "load_model", "read_config", "what_was_read"]


def what_was_read(loaded: Loaded) -> str:
    """Say in one line which rows are fitted, and any name that was given a meaning unasked."""
    parts = [
        f"{rows_in_words(reading)} from {reading.table.source}"
        + (f" ({reading.table.reading})" if reading.table.reading else "")
        for reading in loaded.readings
    ]
    return f"Read {'; '.join([listing(parts) or 'a density with no data', *assumptions(loaded)])}."


def rows_in_words(reading: Reading) -> str:
    count, skipped = len(reading.table), len(reading.skipped)
    text = counted(count, "row")
    reasons = {"left out by where": reading.filtered, "skipped for a missing value": skipped}
    if dropped := [f"{number:,} {reason}" for reason, number in reasons.items() if number]:
        return f"{count - reading.filtered - skipped:,} of {text} ({', '.join(dropped)})"
    return text


def assumptions(loaded: Loaded) -> list[str]:
    model = loaded.model
    found = [f'"{name}" is the column "{column}"' for name, column in model.symbols.other_case.items()]
    for settings, dataset in zip(model.config.datasets, model.datasets, strict=True):
        column = dataset.scope.find_column("sigma") if leaves_out_noise(settings) else None
        if column:
            found.append(f'the column "{column}" gives the error bars')
    return list(dict.fromkeys(found))


def input_files(loaded: Loaded) -> list[Path]:
    """List the data, covariance and Python files that a model was read from."""
    names = [call.callee.source.path for call in loaded.model.python_calls]
    for settings in loaded.model.config.datasets:
        if settings.data:
            names.append(settings.data.file)
        if settings.noise and settings.noise.covariance:
            names.append(settings.noise.covariance.text)
    return [Path(name) for name in names if name != STANDARD_STREAM]
