"""Gathers what a report shows: of one fit, of several with their comparison, or of a batch's folder."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import takewhile
from pathlib import Path, PurePath

import numpy as np

from mcfit.analysis.compare import compare
from mcfit.analysis.precomputed import rough_view
from mcfit.analysis.priors import prior_and_posterior
from mcfit.analysis.summary import summarize
from mcfit.chain.format import read_chain
from mcfit.chain.record import ReadingRecord
from mcfit.chain.restore import folder_remover, model_of
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import as_mapping
from mcfit.errors import InputError
from mcfit.files.reading import display_name
from mcfit.files.writing import PathLike, Writer
from mcfit.jobs.batch.folder import KeptCurve, read_folder
from mcfit.jobs.plot import KINDS, figures
from mcfit.limits import MAX_REPORT_FIGURES, MAX_REPORT_PRIORS, MAX_REPORT_SKETCHES
from mcfit.model.frame import columns_of
from mcfit.model.model import Model
from mcfit.model.shapes import SHAPES
from mcfit.output.figures.overview import Overview
from mcfit.output.figures.saving import write_figure
from mcfit.output.figures.style import FigurePage
from mcfit.output.report.contents import BatchReport, CurveRow, FitReport, ModelText, PriorRow, TableRow
from mcfit.output.report.markup import Html, Image
from mcfit.output.report.pages import batch_page, comparison_page, fit_page
from mcfit.output.report.sketches import fit_sketch, prior_sketch
from mcfit.records import Note
from mcfit.rounding import plus_minus

_DPI = 160

NamedChains = Sequence[tuple[str, StoredChain]]


def check_report_path(path: PathLike, writer: Writer) -> None:
    if PurePath(path).suffix.lower() in (".pdf", ".docx"):
        raise InputError(f"{path}: a report is an HTML file. End its name in .html; a browser can print it.")
    writer.check(path)


def report_on_files(paths: Sequence[str], writer: Writer) -> str:
    """Return the page for some chain files, or for one batch's folder."""
    if not (folders := [path for path in paths if Path(path).is_dir()]):
        return report_on_chains([(display_name(path), read_chain(path)) for path in paths], writer)
    if len(paths) > 1:
        raise InputError(f"{folders[0]} is a folder. A batch gets a report of its own, so give it alone.")
    return batch_page(_batch(Path(folders[0]), writer))


def report_on_chains(chains: NamedChains, writer: Writer) -> str:
    """Return the page. The `writer` that will save it learns which files were fitted, to spare them."""
    writer.spare(name for _, chain in chains for name in chain.data_names)
    names = _short_names([name for name, _ in chains])
    chains = [(names[name], _anonymous(chain)) for name, chain in chains]
    fits = [_fit(name, chain) for name, chain in chains]
    if len(fits) == 1:
        return fit_page(fits[0])
    try:
        return comparison_page(fits, compare(chains, None))
    except InputError as error:
        return comparison_page(fits, str(error))


def _short_names(names: Sequence[str]) -> dict[str, str]:
    """Keep of each path that leads outside only as much as tells it from the others."""
    outside = {name: PurePath(name).parts for name in names if PurePath(name).anchor or name[:2] == os.pardir}
    levels = zip(*(parts[:-1] for parts in outside.values()), strict=False)
    shared = list(takewhile(lambda folders: len(set(folders)) == 1, levels))
    short = {name: name for name in names}
    for length in range(1, max(map(len, outside.values()), default=0) + 1):
        short |= {name: "/".join(parts[max(len(shared), 1) :][-length:]) for name, parts in outside.items()}
        if len(set(short.values())) == len(short):
            break
    return short


def _anonymous(chain: StoredChain) -> StoredChain:
    """Take out the folders' names, which a chain of version 0.1.0 may hold."""
    record, config = chain.record, model_of(chain).config
    sources = [each["source"] for each in record.data.datasets]
    shortened = folder_remover(config, sources)
    data = record.data._replace(datasets=shortened(list(record.data.datasets)))
    changes = {"config": shortened(dict(record.config)), "notes": shortened(list(record.notes)), "data": data}
    return replace(chain, record=record._replace(**changes))


def _fit(name: str, chain: StoredChain) -> FitReport:
    model = model_of(chain)
    images = [image for kind in KINDS for image in _images(figures(chain, kind), kind)]
    text, summary = _model_text(chain, model), summarize(chain)
    return FitReport(name, text, summary, _priors(chain, model), _tables(chain, model), images)


def _images(pages: Iterable[FigurePage], kind: str) -> list[Image]:
    images = []
    for page in pages:
        write_figure(page.figure, png := BytesIO(), dpi=_DPI)
        images.append(Image(kind, _with_palette(png), page.figure.get_figwidth(), page.remarks))
    return images


def _with_palette(png: BytesIO) -> bytes:
    """A figure has few colours, and with a palette it takes a third of the room."""
    import PIL.Image

    picture = PIL.Image.open(png).convert("RGB").quantize(method=PIL.Image.Quantize.FASTOCTREE)
    # The octree averages white with its neighbours, which would grey the background.
    picture.putpalette([255 if level > 250 else level for level in picture.getpalette() or []])
    picture.save(smaller := BytesIO(), "png")
    return smaller.getvalue()


def _model_text(chain: StoredChain, model: Model) -> ModelText:
    datasets, shortened = [], folder_remover(model.config)
    for dataset in model.datasets:
        alone = dataset.settings._replace(name="", listed_in=None)
        keys = as_mapping(model.config._replace(datasets=(alone,)))
        datasets.append((dataset.name, shortened(keys)))
    called = re.findall(r"(?<![\w:])(\w+)\s*\(", str([keys for _, keys in datasets]).lower())
    shapes = [
        f"{name}(x, {', '.join(SHAPES[name].parameters)}) = {SHAPES[name].formula}"
        for name in dict.fromkeys(called)
        if name in SHAPES and name not in model.symbols.names.declared
    ]
    priors = {prior.key: prior.text for prior in model.priors}
    fixed = {name: entry.text for name, entry in model.fixed.items()}
    return ModelText(shortened(model.config.plain), datasets, priors, fixed, shapes, chain.record.versions)


def _priors(chain: StoredChain, model: Model) -> list[PriorRow]:
    """What all groups share comes before the groups."""
    members = [(prior, place) for prior in model.priors for place in range(len(prior.indices))]
    members.sort(key=lambda member: member[0].leaf.kind == "grouped")
    rows = []
    for prior, place in members[:MAX_REPORT_PRIORS]:
        densities = prior_and_posterior(chain, prior, place)
        sketch = prior_sketch(densities) if densities else Html()
        rows.append(PriorRow(chain.names[prior.indices[place]], prior.text, sketch))
    return rows


def _tables(chain: StoredChain, model: Model) -> list[TableRow]:
    readings = {reading.dataset: reading for reading in chain.record.data.readings}
    rows = []
    for dataset in (dataset for dataset in model.datasets if dataset.has_data):
        table, source = dataset.frame.table, dataset.settings.data
        reading = readings.get(dataset.name) or ReadingRecord(dataset.name, table.source, used=len(table))
        used = set.union(*columns_of(*dataset.trees))
        where = source.where.text if source and source.where else ""
        rows.append(TableRow(reading, [name for name in table.names if name in used], where))
    return rows


@np.errstate(all="ignore")
def _batch(folder: Path, writer: Writer) -> BatchReport:
    kept = read_folder(folder)
    labels = _short_names([curve.result.label for curve in kept.curves])
    first = _anonymous(read_chain(next(curve.path for curve in kept.curves if curve.path)))
    model = model_of(first)
    writer.spare([*first.data_names, *(PurePath(label).name for label in labels)])
    names = list(dict.fromkeys(name for curve in kept.curves for name in curve.result.statistics))
    overview = Overview(names, first.labels, model.config.interval, kept.by, kept.group)
    # The curves in most trouble are the first to get a whole figure.
    noted = [curve for curve in kept.curves if curve.path and curve.result.notes]
    drawn = [
        each.path for each in sorted(noted, key=lambda each: each.result.status == "ok")[:MAX_REPORT_FIGURES]
    ]
    rows = []
    for number, curve in enumerate(kept.curves):
        result, label = curve.result, labels[curve.result.label]
        overview.add(
            label, result.status, result.statistics, curve.path, result.kept.get(kept.group or "", "")
        )
        rows.append(_curve_row(curve, label, names, number < MAX_REPORT_SKETCHES, curve.path in drawn))
    text = _model_text(first, model)
    # The first chain's own file and seed are not the batch's.
    config = {key: value for key, value in text.config.items() if key != "seed"}
    images = _images([overview.page()], "overview")
    return BatchReport(
        folder.absolute().name, text._replace(config=config), rows, kept.is_whole, kept.seed, images
    )


def _curve_row(
    curve: KeptCurve, label: str, names: Sequence[str], has_sketch: bool, has_figure: bool
) -> CurveRow:
    result, sketch, images = curve.result, Html(), []
    if curve.path and (has_sketch or has_figure):
        chain = read_chain(curve.path)
        if has_sketch:
            view, plot = rough_view(chain)
            sketch = fit_sketch(view, plot.logx, plot.logy) if view else sketch
        images = _images(figures(_anonymous(chain), "fit"), "fit")[:1] if has_figure else []
    values = {name: result.statistics.get(name) for name in names}
    estimates = {name: plus_minus(each["mean"], each["sd"]) if each else "" for name, each in values.items()}
    notes = [
        Note(kind=note["kind"], message=_without_paths(note["message"], result.label))
        for note in result.notes
    ]
    return CurveRow(label, result.status, result.kept, estimates, notes, sketch, images)


def _without_paths(message: str, label: str) -> str:
    """Take the folders out of a failed curve's message, which names files as they were typed."""
    folder = str(PurePath(label).parent) + os.sep
    message = message.replace(folder, "") if PurePath(label).anchor else message
    return re.sub(r"(?<![^\s\"'(])(?:[A-Za-z]:|\.\.)?[/\\](?:[^/\\:,\"\n]+[/\\])+", "", message)
