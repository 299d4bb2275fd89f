"""A config as typed values. Formulas stay text here, each with the place where it was typed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Entry(NamedTuple):
    text: str
    place: str  # such as "fit.yaml, line 4", to begin an error message


class Value(NamedTuple):
    number: float
    place: str


@dataclass(frozen=True)
class DataSource:
    file: str  # joined to the config's folder; "-" is standard input; empty if none was named
    place: str = ""
    columns: dict[str, str | int] = field(default_factory=dict)
    where: Entry | None = None
    sheet: str | None = None
    after: str | None = None
    transpose: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    skip: int | None = None
    encoding: str | None = None
    dates: str | None = None  # "day_first" or "month_first"


class NoiseSettings(NamedTuple):
    place: str
    distribution: Entry | None
    covariance: Entry | None  # a file, joined to the config's folder
    ar1: Entry | None
    ar1_by: Entry | None
    upper_limit: Entry | None
    lower_limit: Entry | None
    x_error: dict[str, Entry]
    x_jitter: dict[str, Entry]


class DatasetSettings(NamedTuple):
    """One entry of `datasets`, or the top-level keys under the name ""."""

    name: str
    data: DataSource | None
    model: Entry | None  # exactly one of model and log_likelihood is given
    log_likelihood: Entry | None
    noise: NoiseSettings | None


class AnnealingSettings(NamedTuple):
    schedule: str | tuple[float, ...] = "geometric"
    start_temperature: float | None = None
    steps: int | None = None


class PlotSettings(NamedTuple):
    x: Entry | None = None
    group: Entry | None = None
    components: tuple[Entry, ...] = ()
    logx: bool = False
    logy: bool = False


@dataclass(frozen=True)
class Config:
    source: str  # what messages call it, such as "fit.yaml"
    folder: Path
    plain: dict[str, Any]  # JSON-ready, overrides applied; reads back to an equal config
    datasets: tuple[DatasetSettings, ...]
    priors: dict[str, Entry]  # keyed as typed: "tau", "A[sample]"
    define: dict[str, Entry]
    derived: dict[str, Entry]
    constraints: tuple[Entry, ...]
    start: dict[str, Value]
    proposal_widths: dict[str, Value]
    draw_from: dict[str, Entry]
    labels: dict[str, str]
    sampler: str  # "metropolis" where proposal_widths implies it
    proposal: str
    iterations: int | None
    burn: int | None
    thin: int
    chains: int | None
    seed: int | None
    ess: int
    max_seconds: float
    interval: float
    annealing: AnnealingSettings
    plot: PlotSettings
