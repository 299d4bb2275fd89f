"""All that a chain knows beside its arrays. The file holds it as JSON, field for field, under `meta`.

Every field has a default, so one that is added here is simply absent from older chains.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mcfit.records import Estimate, Evidence, Fit, Note, StoredDataset


class RunRecord(NamedTuple):
    """How the sampler ran."""

    sampler: str | None = None
    method: str | None = None
    chains: int | None = None
    iterations: int | None = None
    burn: int = 0
    thin: int = 1
    stopped: str | None = None
    ess_goal: float | None = None
    acceptance: float | None = None
    evaluations: int = 0
    seconds: float = 0.0
    log_evidence: Evidence | None = None
    alarms: Sequence[str] = ()
    refinement: int = 0  # of the numerical operators, as the accuracy check left it
    pareto_k: float | None = None
    log_bound: float | None = None
    divergences: int | None = None
    proposal: str | None = None
    proposal_widths: Mapping[str, float] | None = None
    given_widths: Sequence[str] | None = None

    @property
    def is_prior_only(self) -> bool:
        return self.sampler == "prior"


class PriorRecord(NamedTuple):
    """What the notes and figures need to know of a parameter's prior, without rebuilding the model."""

    lower: float | None = None
    upper: float | None = None
    positive: bool = False  # by its nature, so that `lower` is no bound that the user chose
    prior_sd: float | None = None
    log_scale: bool = False
    angle: bool = False
    family: str | None = None


class ReadingRecord(NamedTuple):
    """What became of one table."""

    dataset: str = ""
    source: str = ""
    reading: str = ""  # how the file was understood
    used: int = 0
    filtered: int = 0  # rows that `where` left out
    skipped: int = 0  # rows with a missing value


class DataRecord(NamedTuple):
    datasets: Sequence[StoredDataset] = ()
    fingerprint: Mapping[str, int] = {}
    readings: Sequence[ReadingRecord] = ()


class Record(NamedTuple):
    config: Mapping[str, Any] = {}
    seed: int | None = None
    versions: Mapping[str, str] = {}
    interval: float | None = None
    run: RunRecord = RunRecord()
    parameters: Mapping[str, PriorRecord] = {}
    data: DataRecord = DataRecord()
    fit: Fit | None = None
    least_squares: Mapping[str, Estimate] | None = None
    notes: Sequence[Note] = ()
