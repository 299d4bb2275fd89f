"""The report's layout: the answer first, then what it rests on, then how to repeat it."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import yaml

from mcfit.analysis.summary import DEFAULT_INTERVAL
from mcfit.errors import counted, listing
from mcfit.output.report import words
from mcfit.output.report.contents import BatchReport, FitReport, ModelText, TableRow
from mcfit.output.report.markup import (
    Html,
    document,
    facts,
    figure,
    join_html,
    notes,
    preformatted,
    section,
    table,
    tag,
)
from mcfit.output.report.mathematics import rate, symbol, typeset
from mcfit.output.text.comparison import comparison_tables
from mcfit.output.text.escaping import labelled
from mcfit.output.text.latex import without_mathematics
from mcfit.output.text.summary import Contents, cell_column, names_noted, summary_facts, summary_tables
from mcfit.output.text.tables import Column, Row
from mcfit.records import Comparison, Summary
from mcfit.rounding import MISSING, percent, plus_minus

# More rows than this would push the figure off the first page. The tables further down have them all.
_MOST_ANSWERS = 12
_CAPTIONS = {
    "fit": "The data and the fitted model, with {} bands.",
    "corner": "The posterior of each parameter, and of each pair. A tilted contour means that two trade off.",
    "trace": "The draws in the order in which they were made. Converged chains are level, and alike.",
    "overview": "Each parameter across the curves, with its {} interval.",
}


def fit_page(fit: FitReport) -> str:
    title = _title(fit)
    return document(title, _header(title, fit.model, fit.name), *_fit_sections(fit, level=2))


def comparison_page(fits: Sequence[FitReport], comparison: Comparison | str) -> str:
    """`comparison` may be the reason why there is none."""
    if isinstance(comparison, str):
        top = [_headline(words.Headline("wary", "These fits cannot be compared.", comparison))]
    else:
        tables = (table(*each) for each in comparison_tables(comparison))
        top = [_headline(words.comparison_headline(comparison))]
        top += [section("Comparison", *tables, notes(comparison["notes"]))]
    rows: list[Row] = [
        {
            "fit": tag("a", fit.name, href=f"#fit-{number}"),
            "model": _lines([typeset(_curve(keys)) for _, keys in fit.model.datasets]),
            "verdict": words.fit_headline(fit.summary).title,
        }
        for number, fit in enumerate(fits, 1)
    ]
    parts = (
        tag("article", tag("h2", fit.name), *_fit_sections(fit, level=3), id=f"fit-{number}")
        for number, fit in enumerate(fits, 1)
    )
    title = f"{len(fits)} fits: {listing((fit.name for fit in fits), 4)}"
    overview = section("The fits", _plain_table(rows, "broad"))
    return document(title, _header(title, fits[0].model), top[0], overview, *top[1:], *parts)


def batch_page(batch: BatchReport) -> str:
    interval = percent(batch.model.config.get("interval", DEFAULT_INTERVAL))
    rows: list[Row] = []
    details = []
    for number, curve in enumerate(batch.curves, 1):
        kinds = ", ".join(dict.fromkeys(note["kind"].replace("_", " ") for note in curve.notes))
        link = tag("a", kinds, href=f"#curve-{number}", class_="" if curve.status == "ok" else "bad")
        # The prefixes keep a user's names apart from each other and from the other keys.
        rows.append(
            {"curve": curve.label, "fit": curve.sketch, "notes": kinds and link}
            | {f"kept {name}": text for name, text in curve.kept.items()}
            | {f"mean {name}": _signed(text) for name, text in curve.estimates.items()}
        )
        if curve.notes:
            figures = (figure(image, _CAPTIONS["fit"].format(interval)) for image in curve.images)
            details.append(section(curve.label, notes(curve.notes), *figures, level=3, id=f"curve-{number}"))
    kept = dict.fromkeys(name for curve in batch.curves for name in curve.kept)
    columns = [
        *(cell_column(key, is_text=True) for key in ("curve", "fit")),
        *(cell_column(f"kept {name}", name, is_text=True) for name in kept),
        *(cell_column(f"mean {name}", name) for name in batch.curves[0].estimates),
        cell_column("notes", is_text=True),
    ]
    title = f"A batch of {counted(len(batch.curves), 'fit')}"
    return document(
        title,
        _header(title, batch.model, batch.name),
        _headline(words.batch_headline(batch)),
        *(figure(image, _CAPTIONS["overview"].format(interval)) for image in batch.images),
        section("The curves", _aside("Each value is a posterior mean ± sd."), table(columns, rows, "batch")),
        section("Notes", *details),
        section("The model", _model(batch.model), facts(_priors_alone(batch.model))),
        *_closing_sections(batch.model, words.batch_methods(batch), batch.seed, level=2),
    )


def summary_html(summary: Summary) -> str:
    """Return a summary for a notebook's cell, which has styles of its own."""
    tables = (table(columns, rows) for columns, rows in summary_tables(summary))
    items = (tag("li", f"{topic}: {text}") for topic, text in summary_facts(summary))
    colour = "#1e8e4e" if summary["converged"] else "#d93025"
    verdict = tag("p", tag("strong", summary["verdict"]), style=f"color: {colour}")
    return str(tag("div", *tables, tag("ul", *items), notes(summary["notes"]), verdict))


def _fit_sections(fit: FitReport, level: int) -> list[Html]:
    summary, interval = fit.summary, percent(fit.summary["interval"])
    figures = {
        kind: [figure(image, caption.format(interval)) for image in fit.images if image.kind == kind]
        for kind, caption in _CAPTIONS.items()
    }
    stated = facts([*summary_facts(summary), ("Verdict", summary["verdict"])])
    return [
        _headline(words.fit_headline(summary)),
        _answers(fit),
        notes(summary["notes"]),
        *figures["fit"],
        section("The model", _model(fit.model), level=level),
        section("Priors and posteriors", _priors(fit), level=level),
        section("The data", facts(map(_table_read, fit.tables)), level=level),
        section("All the numbers", *(table(*each) for each in summary_tables(summary)), stated, level=level),
        section("The draws", *figures["corner"], *figures["trace"], level=level),
        *_closing_sections(fit.model, words.fit_methods(fit), summary["sampler"]["seed"], level),
    ]


def _closing_sections(model: ModelText, methods: str, seed: int | None, level: int) -> list[Html]:
    keys = {**model.config, **({} if seed is None else {"seed": seed})}
    config = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=math.inf)
    versions = listing(f"{name} {version}" for name, version in model.versions.items())
    return [
        section("Methods", tag("p", methods, class_="methods"), level=level),
        section("Config", preformatted(config), _aside(versions and f"Fitted with {versions}."), level=level),
    ]


def _title(fit: FitReport) -> str:
    sources = listing(dict.fromkeys(each.reading.source for each in fit.tables), 3)
    typed = (fit.model.config.get("plot") or {}).get("title")
    return without_mathematics(typed) if typed else f"A fit to {sources}" if sources else "A posterior"


def _header(title: str, model: ModelText, name: str | None = None) -> Html:
    (_, keys), *others = model.datasets
    is_one_formula = name is not None and not others and "odes" not in keys
    lead = tag("p", typeset(_curve(keys)), class_="lead") if is_one_formula else ""
    return tag("header", _aside(" · ".join(filter(None, ["mcfit report", name]))), tag("h1", title), lead)


def _headline(headline: words.Headline) -> Html:
    content = tag("strong", headline.title), tag("span", headline.text)
    return tag("p", *content, class_=f"headline {headline.tone}")


def _aside(text: str) -> Html:
    return tag("p", text, class_="aside") if text else Html()


def _plain_table(rows: Sequence[Row], style: str, numbers: Collection[str] = ()) -> Html:
    """Set rows whose keys are the titles of the columns."""
    return table([cell_column(key, is_text=key not in numbers) for key in rows[0]], rows, style)


def _lines(items: Sequence[str]) -> Html:
    return join_html(tag("div", item, class_="line") for item in dict.fromkeys(items))


def _named(name: str, model: ModelText) -> str:
    label = labelled(name, model.config.get("labels") or {}, without_mathematics, str)
    return symbol(name) if label == name else label


def _answers(fit: FitReport) -> Html:
    ((columns, rows),) = summary_tables(fit.summary, Contents(style="paper"))
    shown = [column for column in columns if column.key in ("mode", "share")]
    chance = percent(fit.summary["interval"])
    columns = [
        Column("name", "quantity", lambda row: _named(row["name"], fit.model), is_text=True),
        *shown,
        Column("median", "median", lambda row: _signed(row[_middle(row)])),
        Column("range", f"{chance} interval", _range),
    ]
    # The median and one end of the interval would only repeat the prior.
    limited = names_noted(fit.summary, "only_a_limit")
    blank = {"median": MISSING, "mean": MISSING, "limit": "only a limit: see the note"}
    rows = [{**row, **blank} if row["key"] in limited else row for row in rows]
    # A mode's row means nothing without those of its rivals.
    most = len(rows) if shown else _MOST_ANSWERS
    meaning = f"If the model and the priors are right, each lies in its interval with probability {chance}."
    meaning = "Each mode is a separate solution, and its share is its probability." if shown else meaning
    more = f" {len(rows) - most:,} more are under “All the numbers”." * (len(rows) > most)
    return join_html(
        [table(columns, rows[:most], "answers"), _aside(meaning * fit.summary["converged"] + more)]
    )


def _middle(row: Row) -> str:
    """A condition has only a mean, which is its probability."""
    return "mean" if row["median"] == MISSING else "median"


def _range(row: Row) -> str:
    if "limit" in row:
        return row["limit"]
    return "" if row["lower"] == MISSING else f"{_signed(row['lower'])} to {_signed(row['upper'])}"


def _signed(number: str) -> str:
    return re.sub(r"-(?=\d)", "−", number).replace("± ", "±\xa0")


def _model(model: ModelText) -> Html:
    """What all datasets share is said once."""
    each = [list(_statements(keys)) for _, keys in model.datasets]
    shared = [statement for statement in each[0] if all(statement in own for own in each)]
    parts = [
        (f"{topic} ({name})", content)
        for (name, _), own in zip(model.datasets, each, strict=True)
        for topic, content in own
        if (topic, content) not in shared
    ]
    shapes = _lines([*map(typeset, model.shapes)])
    return facts([*parts, *shared, ("Shapes", shapes), ("Fixed", _equations(model.fixed))])


def _curve(keys: Mapping[str, Any]) -> str:
    return keys.get("model") or keys["log_likelihood"]


def _statements(keys: Mapping[str, Any]) -> Iterator[tuple[str, Html]]:
    yield "Model" if "model" in keys else "Log likelihood", typeset(_curve(keys))
    yield "Rates", _lines([rate(*pair) for pair in keys.get("odes", {}).items()])
    yield "Initially", _equations(keys.get("initial", {}))
    yield "Events", _lines([tag("code", words.in_words(event)) for event in keys.get("events", [])])
    yield "Noise", _noise(keys.get("noise", {}))
    yield "Where", _equations(keys.get("define", {}))
    yield "Tables", _lines([words.in_words(dict([pair])) for pair in keys.get("tables", {}).items()])
    yield "Subject to", _lines([*map(typeset, keys.get("constraints", []))])
    yield "Derived", _equations(keys.get("derived", {}))


def _equations(formulas: Mapping[str, object]) -> Html:
    return _lines([typeset(f"{name} = {text}") for name, text in formulas.items()])


def _noise(noise: object) -> Html:
    keys = dict(noise) if isinstance(noise, Mapping) else {"distribution": noise}
    lines = [typeset(str(keys.pop("distribution")))] if "distribution" in keys else []
    return _lines([*lines, *(tag("code", words.in_words({key: value})) for key, value in keys.items())])


def _priors_alone(model: ModelText) -> list[tuple[str, str]]:
    lines = [join_html([symbol(name), " ~ ", typeset(text)]) for name, text in model.priors.items()]
    return [("Priors", _lines(lines))]


def _priors(fit: FitReport) -> Html:
    titles = ("parameter", "prior", "prior and posterior", "posterior mean ± sd")
    unsettled = names_noted(fit.summary, "heavy_tails")
    rows: list[Row] = []
    for name, text, sketch in fit.priors:
        found = fit.summary["parameters"][name]
        estimate = MISSING if name in unsettled else _signed(plus_minus(found["mean"], found["sd"]))
        rows.append(dict(zip(titles, (symbol(name), typeset(text), sketch, estimate), strict=True)))
    key = (
        "In each drawing the posterior is filled, and the line is the shape of the prior, each at its own "
        "scale. Where that line is level, the data decide the answer."
    )
    if len(rows) < len(fit.summary["parameters"]):
        key += f" These are the first {len(rows)} parameters."
    return join_html([_plain_table(rows, "priors", numbers=titles[-1:]), _aside(key)])


def _table_read(row: TableRow) -> tuple[str, str]:
    reading = row.reading
    reasons = {
        f"left out by the condition {row.where}": reading.filtered,
        "skipped for a missing value": reading.skipped,
    }
    dropped = listing(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    lines = [
        f"{counted(reading.used, 'row')} of {reading.source}" + f", with {dropped}" * bool(dropped),
        f"Columns: {listing(row.columns, 30)}",
        reading.reading and f"Read as: {reading.reading}",
    ]
    return reading.dataset or "Fitted", join_html(tag("div", line) for line in lines if line)
