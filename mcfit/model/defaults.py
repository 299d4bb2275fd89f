"""What a config leaves unsaid: a model's equation, the default noise, and the priors that go with them."""

import inspect
import re
from collections.abc import Mapping

import numpy as np

from mcfit.config.settings import Config, DatasetSettings, Entry, NoiseSettings
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import parse_equation
from mcfit.formula.parser import quoted as quoted
from mcfit.model.names import declarations, formulas_of, names_reached
from mcfit.model.noise.kinds import population_names
from mcfit.model.python_model import Callee
from mcfit.model.scope import SourceReader
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table


def _column(table: Table, name: str) -> str | None:
    alike = [header for header in table.names if header.casefold() == name.casefold()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _x_and_y(table: Table, model: Entry) -> tuple[str, str]:
    columns = [name for name in table.names if name != "row"]
    x, y = _column(table, "x"), _column(table, "y")
    if len(columns) == 2 and not (x and y):
        x, y = columns[::-1] if x == columns[1] or y == columns[0] else columns
    if not (x and y):
        shape = SHAPES[model.text.strip().lower()]
        raise InputError(
            f"{model.place}: {table.source} has the columns {listing(columns)}, so say which to fit: "
            f"model: Y = {model.text.strip()}(X, {', '.join(shape.parameters)})"
        )
    return x, y


def _python_call(model: Entry, table: Table, known: set[str], read_source: SourceReader) -> str:
    """Call a function named alone with the names in its signature."""
    assert read_source
    file, _, name = model.text.strip().rpartition(":")
    file = file.strip('"')
    function = Callee(read_source(file, model.place), name, (), (), ()).function()
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise InputError(f"{model.place}: give {name} its arguments, as in {file}:{name}(x, a, b).") from None
    arguments = [
        key
        if parameter.default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY
        else f"{key}={key}"
        for key, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and (parameter.default is parameter.empty or key in known or key in table.names)
    ]
    return f'"{file}":{name}({", ".join(arguments)})'


def complete_equation(model: Entry, table: Table, config: Config, read_source: SourceReader) -> Entry:
    """Write a model as `response = formula`, however it was given."""
    text = model.text.strip()
    known = {*declarations(config.priors), *declarations(config.define)}
    if text.lower() in SHAPES and text not in known:
        x, y = _x_and_y(table, model)
        arguments = ", ".join([quoted(x), *SHAPES[text.lower()].parameters])
        if missing := [name for name in SHAPES[text.lower()].parameters if name not in known]:
            raise InputError(
                f"{model.place}: {text} is {text}({arguments}). Give {listing(missing)} a prior under priors."
            )
        return Entry(f"{quoted(y)} = {text}({arguments})", model.place)
    if alone := re.fullmatch(r'(.*=)?([^=()]+\.py"?:\w+)', text):
        call = _python_call(Entry(alone[2], model.place), table, known, read_source)
        text = f"{alone[1] or ''} {call}".strip()
    left, right = parse_equation(text, model.place)
    if left:
        return Entry(text, model.place)
    if right.kind == "name" and text not in known:
        hint = suggestion(text, SHAPES) or ' "mcfit models" lists them.'
        raise InputError(f'{model.place}: there is no built-in model "{text}".{hint}')
    used = {name.casefold() for name in names_reached(Entry(text, model.place), formulas_of(config.define))}
    spare = [name for name in table.names if name.casefold() not in {*used, "row"}]
    response = spare[0] if len(spare) == 1 else _column(table, "y")
    if response not in spare:
        raise InputError(f"{model.place}: say which column the model predicts, as in model: y = {text}")
    return Entry(f"{quoted(response)} = {text}", model.place)


def with_default_noise(settings: DatasetSettings) -> DatasetSettings:
    if not settings.model:
        return settings
    place = settings.model.place
    noise = settings.noise or NoiseSettings(place, None, None, None, None, None, None, {}, {})
    if not (noise.distribution or noise.covariance):
        noise = noise._replace(distribution=Entry("normal(sigma)", noise.place))
    return settings._replace(noise=noise)


def leaves_out_noise(settings: DatasetSettings) -> bool:
    noise = settings.noise
    return bool(settings.model) and not (noise and (noise.distribution or noise.covariance))


def default_priors(config: Config, settings: DatasetSettings, table: Table) -> Mapping[str, str]:
    """Return priors for the noise scale that a config leaves out, and for populations of true x."""
    known = {*declarations(config.priors), *declarations(config.define)}
    priors = {}
    if settings.model and leaves_out_noise(settings):
        used = names_reached(settings.model, formulas_of(config.define))
        # Unless sigma is declared, a column of that name in any letter case gives the error bars.
        column = None if "sigma" in known else _column(table, "sigma")
        if "sigma" in used or (column and column in {_column(table, name) for name in used - known}):
            raise InputError(
                f'{settings.model.place}: the model uses "sigma", which is also the name of the default '
                'noise level. Name the noise yourself: add "noise: normal(scatter)" and the prior '
                '"scatter: jeffreys".'
            )
        if not column:
            priors["sigma"] = "jeffreys"
    for name in settings.noise.x_error if settings.noise else ():
        if (column := _column(table, name.strip("`"))) and np.isfinite(table.numbers(column)).any():
            values = table.numbers(column)
            centre, spread = np.nanmean(values), 10 * (np.nanstd(values) or 1.0)
            mean, sd = population_names(settings, name, formulas_of(config.define))
            priors |= {mean: f"normal({centre:.17g}, {spread:.17g})", sd: f"halfnormal({spread:.17g})"}
    return {quoted(name): text for name, text in priors.items() if name not in known}
