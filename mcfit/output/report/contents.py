"""What a report is made from. None of it names a folder."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mcfit.chain.record import ReadingRecord
from mcfit.output.report.markup import Html, Image
from mcfit.records import Note, Summary


class PriorRow(NamedTuple):
    name: str
    text: str
    sketch: Html


class TableRow(NamedTuple):
    reading: ReadingRecord
    columns: Sequence[str]  # those in use
    where: str


class ModelText(NamedTuple):
    """A model in the keys of its config."""

    config: Mapping[str, Any]
    # Each one's name, and the config as it would be if that were the only dataset.
    datasets: Sequence[tuple[str, Mapping[str, Any]]]
    priors: Mapping[str, str]  # by the name of the parameter or family, the default ones too
    fixed: Mapping[str, str]
    shapes: Sequence[str]  # the equation of each built-in shape that it uses
    versions: Mapping[str, str]


class FitReport(NamedTuple):
    name: str
    model: ModelText
    summary: Summary
    priors: Sequence[PriorRow]
    tables: Sequence[TableRow]
    images: Sequence[Image]


class CurveRow(NamedTuple):
    label: str
    status: str
    kept: Mapping[str, str]
    estimates: Mapping[str, str]
    notes: Sequence[Note]
    sketch: Html
    images: Sequence[Image]


class BatchReport(NamedTuple):
    name: str
    model: ModelText
    curves: Sequence[CurveRow]
    is_whole: bool  # or else the batch was interrupted
    seed: int | None
    images: Sequence[Image]
