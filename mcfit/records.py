"""Results as typed records. Each is a plain dict, whose fields are those of the JSON output.

A number that is undefined or does not apply is None.
"""

import math
from typing import Any, NotRequired, TypedDict, TypeVar

import numpy as np

Nested = TypeVar("Nested")
# By name, then by name.
Correlations = dict[str, dict[str, float | None]]


class Note(TypedDict):
    """Something that a user should know, and what to do about it."""

    kind: str
    message: str  # Any lines after the first are YAML, to be merged into the config.
    parameters: NotRequired[list[str]]
    widths: NotRequired[dict[str, float]]
    burn: NotRequired[int]


class Estimate(TypedDict):
    value: float | None
    stderr: float | None


class Evidence(TypedDict):
    value: float
    error: float


class Fit(TypedDict):
    """How well the best fit matches the data."""

    chi2: float | None
    dof: int | None
    p_value: float | None
    rows: int
    statistic: str  # "chi2", or "deviance" for counts
    r_squared: float | None
    rms: float | None
    aic: float | None
    bic: float | None


class Estimates(TypedDict):
    """The posterior of one parameter or derived value."""

    mean: float | None
    sd: float | None
    median: float | None
    lower: float | None
    upper: float | None


class Statistics(Estimates):
    """The same, with how well the draws settle it."""

    mcse_mean: float | None
    ess_bulk: float | None
    ess_tail: float | None
    r_hat: float | None
    # These two are for derived values.
    undefined: NotRequired[float]  # the share of draws left out as NaN
    condition: NotRequired[bool]  # whether the mean is a probability


class Mode(TypedDict):
    weight: float
    parameters: dict[str, Estimates]
    derived: dict[str, Estimates]
    differing: list[str]  # the names that differ from this mode to its rivals


class Sampling(TypedDict):
    """How the sampler ran."""

    name: str | None
    seed: int | None
    chains: int
    draws: int
    method: str | None
    acceptance: float | None
    evaluations: int | None
    seconds: float | None
    iterations: int | None
    burn: int | None
    thin: int | None
    stopped: str | None
    ess_goal: float | None
    log_bound: float | None
    divergences: int | None
    pareto_k: float | None


class Summary(TypedDict):
    """What `run` and `summarize` give."""

    converged: bool
    verdict: str
    parameters: dict[str, Statistics]
    derived: dict[str, Statistics]
    interval: float
    hdi: bool
    correlation: Correlations
    least_squares: dict[str, Estimate] | None
    fit: Fit | None
    log_evidence: Evidence | None
    sampler: Sampling
    modes: dict[str, list[Mode]]  # by the parameter that separates them
    notes: list[Note]


class Optimum(TypedDict):
    """What `optimize` gives."""

    method: str
    seed: int
    parameters: dict[str, Estimate]
    derived: dict[str, Estimate]
    correlation: Correlations
    fit: Fit | None
    log_posterior: float | None
    notes: list[Note]


class Scores(TypedDict):
    """One model's row in a comparison."""

    model: str
    converged: bool
    log_evidence: float | None
    log_evidence_error: float | None
    log_bayes_factor: float | None
    log_bayes_factor_error: float | None
    bayes_factor: float | None
    prior: float
    probability: float | None
    elpd_loo: float | None
    elpd_loo_se: float | None
    elpd_difference: float | None
    elpd_difference_se: float | None
    p_loo: float | None
    pareto_k_max: float | None
    pareto_k_high: int | None
    aic: float | None
    bic: float | None


class Comparison(TypedDict):
    """What `compare` gives."""

    models: list[Scores]
    notes: list[Note]


class DataDescription(TypedDict):
    """The rows of one table that are fitted."""

    file: str
    reading: str
    columns: list[str]
    rows: int
    rows_in_words: str
    lines: list[int]  # the first and the last
    skipped_lines: list[int]
    ranges: dict[str, list[float]]
    first_lines: list[int]
    first_rows: dict[str, list[float | str]]
    last_lines: list[int]
    last_rows: dict[str, list[float | str]]


class DatasetDescription(TypedDict):
    name: str
    model: str | None
    log_likelihood: str | None
    noise: str | None
    data: DataDescription | None


class ParameterDescription(TypedDict):
    name: str
    prior: str
    proper: bool


class Description(TypedDict):
    """What `check` gives."""

    config: str
    datasets: list[DatasetDescription]
    assumptions: list[str]
    parameters: list[ParameterDescription]
    fixed: dict[str, str]
    define: dict[str, str]
    tables: dict[str, str]
    odes: dict[str, str]
    initial: dict[str, str]
    derived: dict[str, str]
    constraints: list[str]
    sampler: str
    notes: list[Note]


class StoredColumns(TypedDict):
    """The names of a table's arrays in a chain."""

    numbers: list[str]
    labels: list[str]
    dates: NotRequired[list[str]]  # among the numbers


class StoredDataset(StoredColumns):
    source: str
    equation: str | None
    headers: NotRequired[dict[str, str]]  # of the columns that the config picks by position
    whole: NotRequired[StoredColumns]  # with the rows that only time events


def plain(record: Nested) -> Nested:
    """Copy nested values into built-in types, with None for NaN and infinity, which JSON lacks."""
    return _plain(record)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist()) if isinstance(value, np.generic | np.ndarray) else value
