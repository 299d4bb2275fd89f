"""Every key of a config, declared once: `name: Annotated[type, reader] = default`.

Formulas stay text here, each with the place where it was typed.
"""

# Settings are never changed, so they can share their defaults.
# ruff: noqa: RUF012

import math
import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from mcfit.config.values import (
    Entry,
    InMemory,
    RawValue,
    Section,
    Value,
    any_number,
    choice,
    equation,
    file_name,
    file_names,
    flag,
    formula,
    formulas,
    keys_of,
    label,
    listed,
    named,
    positive,
    text,
    whole,
    with_place,
)
from mcfit.errors import InputError
from mcfit.limits import MAX_ANNEALING_STEPS, MAX_CHAINS, MAX_FIGURE_INCHES, MAX_FIGURE_ROWS

__all__ = ["Entry", "Value"]

Fields = dict[str, RawValue]
Functions = dict[str, Callable[..., Any]]

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}
_DELIMITERS |= dict.fromkeys(("space", "spaces", "whitespace"), " ")
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def _column(raw: RawValue) -> str | int:
    expected, value = "a header or a position counted from 1", raw.python()
    if not isinstance(value, int) or isinstance(value, bool):
        return raw.text(expected)
    if value < 1:
        raise raw.must_be(expected, " Put a header like this in quotes.")
    return value


def _delimiter(raw: RawValue) -> str:
    expected = "one character, tab or space"
    typed = raw.value if raw.python() in (" ", "\t") else raw.text(expected)
    delimiter = _DELIMITERS.get(typed.lower(), typed)
    if len(delimiter) != 1 or delimiter.isalnum() or delimiter in '".+-\0':
        raise raw.must_be(expected)
    return delimiter


def _decimal(raw: RawValue) -> str:
    if (word := raw.text("point or comma").lower()) not in _DECIMALS:
        raise raw.must_be("point or comma")
    return _DECIMALS[word]


def _encoding(raw: RawValue) -> str:
    try:
        "a".encode(raw.text())
    except (LookupError, ValueError):
        raise raw.must_be("the name of an encoding, such as utf-8, cp1251 or shift_jis") from None
    return raw.text()


def _lines(raw: RawValue) -> tuple[int, int | None]:
    expected = "the first and the last line, as in 13-8204, 13- or -8204"
    typed = "-".join("" if item.value is None else item.text(expected) for item in raw.items())
    ends = re.fullmatch(r"([0-9]{0,12}) *(?:[-–:]|\.\.|to) *([0-9]{0,12})", typed)
    if not ends or not 1 <= int(ends[1] or 1) <= float(ends[2] or "inf"):
        raise raw.must_be(expected)
    return int(ends[1] or 1), int(ends[2]) if ends[2] else None


class StackSettings(NamedTuple):
    place: str
    columns: Annotated[tuple[str, ...], listed(text)] = ()
    names: Annotated[str, text] = ""
    values: Annotated[str, text] = ""

    def checked(self, fields: Fields) -> "StackSettings":
        if not (self.columns and self.values) or self.names == self.values:
            raise InputError(
                f'{self.place}: "stack" needs the "columns" to turn into rows and a name for their "values", '
                "as in {columns: 'rep*', values: y}."
            )
        return self


def _joined(raw: RawValue) -> "DataSource":
    source: DataSource = Section(DataSource, short_for="file", without=("join", "where", "outside"))(raw)
    if not (source.file and source.by):
        raise raw.error('"join" needs a "file" and the column to go "by", as in {file: map.csv, by: well}.')
    return source


def _outside(raw: RawValue) -> float | str:
    return "nearest" if str(raw.python()).lower() == "nearest" else raw.number("a number, or nearest")


class DataSource(NamedTuple):
    """The keys that say how to read a table, wherever a config names one."""

    # A file ("-" is standard input), a glob, several files or `InMemory`. Empty if none was named.
    file: Annotated[str | tuple[str, ...], file_names] = ""
    place: str = ""
    sheet: Annotated[str | None, text] = None
    lines: Annotated[tuple[int, int | None] | None, _lines] = None
    skip: Annotated[int | None, whole(0)] = None
    after: Annotated[str | None, text] = None
    transpose: Annotated[bool, flag] = False
    delimiter: Annotated[str | None, _delimiter] = None
    decimal: Annotated[str | None, _decimal] = None
    encoding: Annotated[str | None, _encoding] = None
    dates: Annotated[str | None, choice("day_first", "month_first", "year_first")] = None
    columns: Annotated[dict[str, str | int], named(_column)] = {}
    stack: Annotated[StackSettings | None, Section(StackSettings)] = None
    join: Annotated[tuple["DataSource", ...], listed(_joined)] = ()
    where: Annotated[Entry | None, formula("a condition")] = None
    by: Annotated[tuple[str, ...], listed(text)] = ()  # only under `join`
    outside: Annotated[float | str | None, _outside] = None  # only under `tables`

    def checked(self, fields: Fields) -> "DataSource":
        for key in (key for key in ("skip", "after") if key in fields and self.lines):
            raise fields[key].error(f'"lines" says which lines to read, so remove "{key}".')
        return self._replace(place=fields["file"].place) if "file" in fields else self


_data = Section(DataSource, short_for="file", without=("by", "outside"))


def _function_table(raw: RawValue) -> DataSource:
    source: DataSource = Section(DataSource, short_for="file", without=("by",))(raw)
    if not source.file:
        raise raw.error('a table needs its "file", as in {file: irf.csv, outside: 0}.')
    return source


def _matrix(raw: RawValue) -> Entry:
    return Entry(file_name(raw), raw.place)


# The kinds of correlated noise. Each one's options begin with its key.
_CORRELATED = {
    "covariance": "a file",
    "ar1": "the correlation between successive rows",
    "gp": "the kernel of a Gaussian process",
}


class NoiseSettings(NamedTuple):
    place: str
    distribution: Annotated[Entry | None, formula("a distribution such as normal(sigma)")] = None
    covariance: Annotated[Entry | None, _matrix] = None
    ar1: Annotated[Entry | None, formula()] = None
    ar1_by: Annotated[Entry | None, formula("a column")] = None
    ar1_order: Annotated[Entry | None, formula("a column")] = None
    gp: Annotated[Entry | None, formula("a kernel such as matern32(t, sd, length)")] = None
    gp_by: Annotated[Entry | None, formula("a column")] = None
    upper_limit: Annotated[Entry | None, formula("a column or a condition")] = None
    lower_limit: Annotated[Entry | None, formula("a column or a condition")] = None
    x_error: Annotated[dict[str, Entry], named(formula())] = {}
    x_jitter: Annotated[dict[str, Entry], named(formula())] = {}

    def checked(self, fields: Fields) -> "NoiseSettings | None":
        for option in fields:
            if (kind := option.partition("_")[0]) in _CORRELATED and kind not in fields:
                raise fields[option].error(f'"{option}" needs "{kind}", {_CORRELATED[kind]}.')
        if key := next((key for key in _CORRELATED if key in fields), None):
            for other in (other for other in fields if other.partition("_")[0] not in (key, "distribution")):
                raise fields[other].error(f'"{key}" cannot be combined with "{other}". Remove one of them.')
            if self.distribution and not re.match(r"(?i)normal\b", self.distribution.text):
                raise fields["distribution"].error(
                    f'"{key}" goes with normal noise only. Use normal(sd), or remove "{key}".'
                )
        for column in (column for column in self.x_jitter if column in self.x_error):
            problem = f'"{column}" is in both "x_error" (measured) and "x_jitter" (set). Keep one.'
            raise fields["x_jitter"].mapping()[column].error(problem)
        return self if fields else None


class DatasetSettings(NamedTuple):
    """One entry of `datasets`, or the top-level keys under the name "". A list of models gives one each."""

    name: str
    data: Annotated[DataSource | None, _data] = None
    model: Annotated[Entry | None, equation] = None  # exactly one of model and log_likelihood is given
    log_likelihood: Annotated[Entry | None, formula()] = None
    noise: Annotated[NoiseSettings | None, Section(NoiseSettings, short_for="distribution")] = None
    listed_in: str | None = None  # the name of the entry, if its `model` is a list or is complex
    part: Literal["real", "imag"] | None = None  # complex data are two responses, once the model is loaded

    @property
    def table_name(self) -> str:
        """The same for all the responses on one table."""
        return self.name if self.listed_in is None else self.listed_in

    def checked(self, fields: Fields) -> "DatasetSettings":
        for key in (key for key in ("model", "noise") if key in fields and self.log_likelihood):
            raise fields[key].error(f'"log_likelihood" takes the place of "{key}". Remove one of them.')
        # A model needs data, though the file may be given later.
        return self._replace(data=DataSource()) if self.model and not self.data else self


class EventSettings(NamedTuple):
    place: str
    at: Annotated[tuple[Entry, ...], formulas("a time, or a list of times")] = ()
    when: Annotated[Entry | None, formula("a condition on the rows, such as amt > 0")] = None
    by: Annotated[tuple[Entry, ...], formulas("a column")] = ()
    add: Annotated[dict[str, Entry], named(formula())] = {}
    set: Annotated[dict[str, Entry], named(formula())] = {}

    def checked(self, fields: Fields) -> "EventSettings":
        if not (self.at or self.when):
            raise InputError(f'{self.place}: an event needs its time. Add "at: TIME", or "when: CONDITION".')
        if not (self.add or self.set):
            raise InputError(f'{self.place}: an event needs "add" or "set", as in "add: {{gut: 100}}".')
        for state in (state for state in self.set if state in self.add):
            raise fields["set"].error(f'"{state}" is under both "add" and "set". Keep one.')
        return self


def _schedule(raw: RawValue) -> str | tuple[float, ...]:
    if not raw.is_list:
        return choice("geometric", "linear")(raw)
    values = tuple(item.number("a list of temperatures", infinite=True) for item in raw.items())
    if not values or values[-1] < 0 or any(after > before for before, after in pairwise(values)):
        raise raw.error('"schedule" must list temperatures that fall towards 0, such as [100, 10, 1, 0].')
    return values


class AnnealingSettings(NamedTuple):
    schedule: Annotated[str | tuple[float, ...], _schedule] = "geometric"
    start_temperature: Annotated[float | None, positive(infinite=True)] = None
    steps: Annotated[int | None, whole(1, MAX_ANNEALING_STEPS)] = None

    def checked(self, fields: Fields) -> "AnnealingSettings":
        if self.start_temperature and isinstance(self.schedule, tuple):
            problem = 'a "schedule" that is a list gives the start temperature. Remove this.'
            raise fields["start_temperature"].error(problem)
        return self


_UNITS_PER_INCH = {"mm": 25.4, "cm": 2.54, "in": 1.0, "pt": 72.0}


def inches(length: str) -> float:
    """Convert a length such as 85mm. It is NaN if the text is no length."""
    parts = re.fullmatch(rf"(\d+\.?\d*)\s*({'|'.join(_UNITS_PER_INCH)})", length)
    return float(parts[1]) / _UNITS_PER_INCH[parts[2]] if parts else math.nan


def _length(raw: RawValue) -> str:
    expected = f"a length from 1in to {MAX_FIGURE_INCHES}in, with its unit, such as 85mm or 3.3in"
    if not 1 <= inches(length := raw.text(expected).lower()) <= MAX_FIGURE_INCHES:
        raise raw.must_be(expected)
    return length


def _font_size(raw: RawValue) -> float:
    expected = "a size in points, from 4 to 40"
    if not 4 <= (size := raw.number(expected)) <= 40:
        raise raw.must_be(expected)
    return size


class PlotSettings(NamedTuple):
    """A key that is None is settled by what the figure shows."""

    x: Annotated[Entry | None, formula("a column or a formula")] = None
    group: Annotated[Entry | None, formula("a column")] = None
    components: Annotated[tuple[Entry, ...], formulas('a list of names from "define"')] = ()
    subtract: Annotated[tuple[Entry, ...], formulas("a list of formulas")] = ()
    logx: Annotated[bool | None, flag] = None
    logy: Annotated[bool | None, flag] = None
    bands: Annotated[str | None, choice("both", "credible", "predictive", "none")] = None
    residuals: Annotated[str | None, choice("standardised", "absolute", "none")] = None
    points: Annotated[str | None, choice("all", "mean")] = None
    bins: Annotated[int | None, whole(1, MAX_FIGURE_ROWS)] = None
    layout: Annotated[str | None, choice("overlay", "panels")] = None
    share_y: Annotated[bool | None, flag] = None
    width: Annotated[str | None, _length] = None
    height: Annotated[str | None, _length] = None
    font_size: Annotated[float | None, _font_size] = None
    title: Annotated[str | None, label] = None
    style: Annotated[str | None, text] = None


def _interval(raw: RawValue) -> float:
    expected = "a probability between 0 and 1, such as 0.95"
    if not 0 < (interval := raw.number(expected)) < 1:
        raise raw.must_be(expected)
    return interval


_priors = named(formula("a distribution such as uniform(0, 1), or a number"))
_proposals = named(formula("a distribution such as normal(0, 1)"))
_SAMPLERS_THAT_USE = {
    "proposal_widths": ["metropolis"],
    "proposal": ["metropolis"],
    "draw_from": ["importance", "rejection"],
}


class Config(NamedTuple):
    """The top-level keys."""

    source: str  # what messages call it, such as "fit.yaml"
    folder: Path
    datasets: tuple[DatasetSettings, ...]
    functions: Functions = {}  # those that a dict gave as its models
    priors: Annotated[dict[str, Entry], _priors] = {}  # keyed as typed: "A[sample]"
    define: Annotated[dict[str, Entry], named(formula())] = {}
    odes: Annotated[dict[str, Entry], named(formula("a rate"))] = {}
    initial: Annotated[dict[str, Entry], named(formula())] = {}
    events: Annotated[tuple[EventSettings, ...], listed(Section(EventSettings))] = ()
    tables: Annotated[dict[str, DataSource], named(_function_table)] = {}
    derived: Annotated[dict[str, Entry], named(formula())] = {}
    constraints: Annotated[tuple[Entry, ...], formulas("a list of conditions")] = ()
    start: Annotated[dict[str, Value], named(with_place(any_number))] = {}
    sampler: Annotated[str, choice("auto", "metropolis", "importance", "rejection")] = "auto"
    proposal: Annotated[str, choice("normal", "uniform")] = "normal"
    proposal_widths: Annotated[dict[str, Value], named(with_place(positive()))] = {}
    draw_from: Annotated[dict[str, Entry], _proposals] = {}
    annealing: Annotated[AnnealingSettings, Section(AnnealingSettings)] = AnnealingSettings()
    iterations: Annotated[int | None, whole(1)] = None
    burn: Annotated[int | None, whole(0)] = None
    thin: Annotated[int, whole(1)] = 1
    chains: Annotated[int | None, whole(1, MAX_CHAINS)] = None
    seed: Annotated[int | None, whole(0, math.inf)] = None
    ess: Annotated[int, whole(1)] = 4000
    max_seconds: Annotated[float, positive(infinite=True)] = 600.0
    interval: Annotated[float, _interval] = 0.95
    labels: Annotated[dict[str, str], named(label)] = {}
    plot: Annotated[PlotSettings, Section(PlotSettings)] = PlotSettings()

    def checked(self, fields: Fields) -> "Config":
        for key in ("initial", "events"):
            if key in fields and not self.odes:
                advice = ' To say where the search begins, use "start".' if key == "initial" else ""
                raise fields[key].error(f'"{key}" goes with differential equations, under "odes".{advice}')
        sampler = "metropolis" if self.proposal_widths and "sampler" not in fields else self.sampler
        for key, samplers in _SAMPLERS_THAT_USE.items():
            if key in fields and getattr(self, key) and sampler not in samplers:
                raise fields[key].error(
                    f'"{key}" has no effect on the sampler {sampler}. '
                    f'Remove it, or set "sampler" to {" or ".join(samplers)}.'
                )
        left = self.iterations - (self.burn or 0) if self.iterations else math.inf
        if left <= 0:
            raise fields["burn"].error(
                f'"burn" ({self.burn:,}) must be less than "iterations" ({self.iterations:,}), '
                "which includes it."
            )
        if left < self.thin:
            raise fields["thin"].error(
                f'"thin" ({self.thin:,}) keeps none of the {left:,} iterations after burn-in. '
                'Lower it, or raise "iterations".'
            )
        return self._replace(sampler=sampler)

    @property
    def plain(self) -> dict[str, Any]:
        """The form to store and to compare."""
        return as_mapping(self, self._name_from_folder)

    def _name_from_folder(self, file: str) -> str:
        path, folder = Path(os.path.abspath(file)), os.path.abspath(self.folder)  # noqa: PTH100
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else file


def entries_in(settings: object) -> Iterator[Entry]:
    """Yield every formula in a config, or in a part of one."""
    if isinstance(settings, Entry):
        yield settings
    elif isinstance(settings, tuple | dict):
        for part in settings.values() if isinstance(settings, dict) else settings:
            yield from entries_in(part)


def as_mapping(
    config: Config, name_file: Callable[[str], str] = str, keeps_data: bool = False
) -> dict[str, Any]:
    """Return a config as JSON's values, with no defaults. Configs that mean the same give the same.

    Data that are in memory become a name, unless it `keeps_data`.
    """

    def plain(value: Any, name_text: Callable[[str], str] = str) -> Any:
        if isinstance(value, Entry | Value):
            return plain(value[0], name_text)
        if isinstance(value, tuple) and keys_of(type(value)):
            return section(value)
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        if isinstance(value, tuple):
            return [plain(item, name_text) for item in value]
        if isinstance(value, InMemory):
            return value.value if keeps_data else str(value)
        if isinstance(value, str):
            return value if value == "-" else name_text(value)
        return "inf" if value == math.inf else value

    def section(settings: Any) -> dict[str, Any]:
        kind, mapping = type(settings), {}
        for key, reader in keys_of(kind).items():
            if (value := getattr(settings, key)) != kind._field_defaults[key]:
                value = plain(value, name_file if reader in (file_names, _matrix) else str)
                is_short = isinstance(reader, Section) and list(value) == [reader.short_for]
                mapping[key] = value.popitem()[1] if is_short else value
        return mapping

    datasets: dict[str, dict[str, Any]] = {}
    for dataset in config.datasets:
        keys, earlier = section(dataset), datasets.get(dataset.table_name, {})
        if dataset.listed_in is not None:
            keys |= {key: [*earlier.get(key, []), keys.get(key)] for key in ("model", "noise")}
        datasets[dataset.table_name] = keys
    return datasets.get("", {"datasets": datasets}) | section(config)
