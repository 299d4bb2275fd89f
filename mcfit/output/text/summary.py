"""The summary of a chain, written in each of the table formats."""

import itertools
import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from mcfit.errors import listing
from mcfit.output.text.escaping import counted, display_width, markdown_text, styled, visible, wants_colour
from mcfit.output.text.tables import Column, Row, json_text, number_column, render_table, text_column
from mcfit.rounding import MISSING, percent, plus_minus, rounded

Summary = Mapping[str, Any]

DEFAULT_WIDTH = 100

_STATISTICS = ("mean", "sd", "median", "lower", "upper", "mcse_mean", "ess_bulk", "ess_tail", "r_hat")
# Beyond this, quoting two parameters with separate errors misleads.
_STRONG_CORRELATION = 0.9
_MOST_STRONG_PAIRS = 3
# A larger matrix is unreadable, so its strongest pairs are listed instead.
_LARGEST_MATRIX = 12
_MOST_PAIRS = 30
# Prose is hard to read on longer lines.
_PROSE_WIDTH = 100


def write_summary(summary: Summary, format: str, stream: TextIO, correlations: bool = False) -> None:
    """Write the summary, fitted to the terminal and in colour if `stream` is one."""
    stream.write(render_summary(summary, format, correlations, wants_colour(stream), _width(stream)))


def render_summary(
    summary: Summary,
    format: str = "table",
    correlations: bool = False,
    colour: bool = False,
    width: int = DEFAULT_WIDTH,
) -> str:
    """Return the summary as text. CSV has no room for notes or the verdict: see `render_remarks`."""
    if format == "json":
        return json_text(summary)
    rows = _rows(summary)
    if format == "csv":
        return _csv(summary, rows, correlations)
    blocks = _tables(summary, rows, format, colour, width)
    if correlations:
        blocks.append(render_table(*correlation_table(summary), format, colour))
    prose = render_prose(_facts(summary, correlations), summary["notes"], format, colour, width)
    verdict = _verdict(summary, format, colour)
    return "\n".join([*blocks, prose + verdict] if format == "latex" else [*blocks, prose, verdict])


def render_remarks(summary: Summary, colour: bool = False, width: int = DEFAULT_WIDTH) -> str:
    """Return the notes and the verdict, for a terminal."""
    notes = [_note(note, colour, width) for note in summary["notes"]]
    return "\n".join([*notes, _verdict(summary, "table", colour)])


def render_prose(
    facts: Sequence[tuple[str, str]],
    notes: Sequence[Mapping[str, Any]],
    format: str = "table",
    colour: bool = False,
    width: int = DEFAULT_WIDTH,
) -> str:
    """Write what goes under a table: facts by topic, then notes."""
    if format == "table":
        stated = "".join(_wrapped(f"{topic + ':':<13} ", text, width) for topic, text in facts)
        return "\n".join(filter(None, [stated, *(_note(note, colour, width) for note in notes)]))
    remarks = [*facts, *((f"Note ({note['kind']})", note["message"]) for note in notes)]
    lines = [f"{topic}: {text}".replace("\n", " ") for topic, text in remarks]
    if format == "markdown":
        return "".join(f"- {markdown_text(line)}\n" for line in lines)
    return "".join(f"% {visible(line)}\n" for line in lines)


def _note(note: Mapping[str, Any], colour: bool, width: int) -> str:
    heading = f"Note ({visible(note['kind'])}):"
    # Lines after the first are for pasting, so they stay whole.
    prose, *verbatim = note["message"].split("\n")
    text = _wrapped(f"{heading} ", prose, width, indent=2)
    text += "".join(f"  {visible(line)}\n" for line in verbatim)
    return text.replace(heading, styled(heading, "yellow", colour), 1)


def _verdict(summary: Summary, format: str, colour: bool) -> str:
    if format == "markdown":
        return markdown_text(summary["verdict"]) + "\n"
    if format == "latex":
        return f"% {visible(summary['verdict'])}\n"
    return styled(visible(summary["verdict"]), "green" if summary["converged"] else "red", colour) + "\n"


def fit_in_words(fit: Mapping[str, Any]) -> str:
    """Describe the `fit` field: 'χ² = 1031.2 on 998 degrees of freedom (p = 0.23), 1,000 rows'."""
    if fit.get("rows") is None:
        return ""
    rows = counted(fit["rows"], "row")
    if fit.get("chi2") is None or not fit.get("dof"):
        return rows
    statistic = "deviance" if fit.get("statistic") == "deviance" else "χ²"
    if fit.get("p_value") is None:
        # Fitted noise brings χ² close to the number of rows, however wrong the model is.
        return f"{rows}; no {statistic} test, as the noise is fitted"
    value = f"{fit['chi2']:.1f}" if 1 <= fit["chi2"] < 1e6 else f"{fit['chi2']:.3g}"
    chance = f"p = {fit['p_value']:.2g}" if fit["p_value"] > 1e-9 else "p < 1e-9"
    return f"{statistic} = {value} on {fit['dof']:,.0f} degrees of freedom ({chance}), {rows}"


def _width(stream: TextIO) -> int:
    try:
        return os.get_terminal_size(stream.fileno()).columns or DEFAULT_WIDTH
    except (OSError, ValueError):
        return DEFAULT_WIDTH


def _wrapped(heading: str, text: str, width: int, indent: int | None = None) -> str:
    # A value stays on one line with its name and its error.
    glued = visible(text).replace(" ± ", "\0±\0").replace(" = ", "\0=\0").replace(", seed ", ", seed\0")
    filled = textwrap.fill(
        glued,
        min(width, _PROSE_WIDTH),
        initial_indent=heading,
        subsequent_indent=" " * (len(heading) if indent is None else indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return filled.replace("\0", " ") + "\n"


def _rows(summary: Summary) -> list[dict[str, Any]]:
    rows = []
    for kind, field in [("parameter", "parameters"), ("derived", "derived")]:
        for name, statistics in summary[field].items():
            fitted = (summary["least_squares"] or {}).get(name) or {}
            least_squares = {
                "least_squares": fitted.get("value"),
                "least_squares_stderr": fitted.get("stderr"),
            }
            rows.append({"name": name, "kind": kind, **statistics, **least_squares})
    return rows


def _csv(summary: Summary, rows: list[dict[str, Any]], correlations: bool) -> str:
    keys = [*_STATISTICS, "least_squares", "least_squares_stderr"]
    if correlations:
        keys += [f"correlation_{name}" for name in summary["parameters"]]
        for row in rows:
            row |= {
                f"correlation_{name}": value
                for name, value in summary["correlation"].get(row["name"], {}).items()
            }
    return render_table([text_column("name"), text_column("kind"), *map(number_column, keys)], rows, "csv")


def _tables(summary: Summary, rows: list[dict[str, Any]], format: str, colour: bool, width: int) -> list[str]:
    """Return one table, or two if that would be too wide for the terminal."""
    shown = [_for_reading(row) for row in rows]
    tail = 50 * (1 - summary["interval"])
    ends = (f"{tail:.4g}%", f"{100 - tail:.6g}%")
    if summary["hdi"]:
        ends = (f"{100 * summary['interval']:.6g}% HDI from", "to")
    name = text_column("name")
    estimates = [
        number_column("mean", within="mean_precision"),
        number_column("sd", within="sd"),
        number_column("median", within="precision"),
        number_column("lower", ends[0], within="lower_precision"),
        number_column("upper", ends[1], within="precision"),
    ]
    checks = [
        Column(
            "least_squares",
            "least squares",
            lambda row: plus_minus(row["least_squares"], row["least_squares_stderr"]),
        ),
        number_column("mcse_mean", "MCSE", within="mcse_mean"),
        number_column("ess_bulk", "ESS bulk", spec=".0f"),
        number_column("ess_tail", "ESS tail", spec=".0f"),
        number_column("r_hat", "R-hat", spec=".3f"),
    ]
    checks = [column for column in checks if any(column.show(row) != MISSING for row in shown)]
    whole = [name, *estimates, *checks]
    if format == "table" and checks:
        needed = max(map(display_width, render_table(whole, shown, format).splitlines()))
        if needed > width:
            return [render_table([name, *columns], shown, format, colour) for columns in (estimates, checks)]
    return [render_table(whole, shown, format, colour)]


def _for_reading(row: Row) -> Row:
    """Choose each row's rounding. A condition has only a probability."""
    # Rounded down, so that a failing 399.7 does not read as 400.
    row = {**row, **{key: int(row[key]) for key in ("ess_bulk", "ess_tail") if row[key] is not None}}
    if row.get("condition"):
        blank = dict.fromkeys(("sd", "median", "lower", "upper", "ess_tail"))
        return {**row, **blank, "name": f"P({row['name']})", "mean_precision": row["mcse_mean"]}
    # In a skewed posterior the sd can dwarf the distance from the median to an end of the interval.
    spreads = [row["sd"]]
    if row["median"] is not None:
        spreads += [2 * abs(row[end] - row["median"]) for end in ("lower", "upper")]
    precision = min(filter(None, spreads), default=None)
    # A positive quantity that spans decades should not seem to reach 0.
    lower_precision = min(precision, row["lower"]) if precision and row["lower"] > 0 else precision
    return {**row, "mean_precision": row["sd"], "precision": precision, "lower_precision": lower_precision}


def _pairs(summary: Summary) -> list[dict[str, Any]]:
    """List the pairs of parameters, most correlated first."""
    matrix = summary["correlation"]
    pairs = (
        {"first": first, "second": second, "correlation": value}
        for first, second in itertools.combinations(matrix, 2)
        if (value := matrix[first][second]) is not None
    )
    return sorted(pairs, key=lambda pair: -abs(pair["correlation"]))


def correlation_table(summary: Summary) -> tuple[list[Column], list[dict[str, Any]]]:
    matrix = summary["correlation"]
    if len(matrix) > _LARGEST_MATRIX:
        names = [text_column("first", "most correlated"), text_column("second", "with")]
        return [*names, number_column("correlation", spec="z.3f")], _pairs(summary)[:_MOST_PAIRS]
    # No parameter is named "", so that key is free for the row's name.
    columns = [text_column("", "correlation"), *(number_column(name, spec="z.3f") for name in matrix)]
    return columns, [{"": name, **row} for name, row in matrix.items()]


def _facts(summary: Summary, correlations: bool) -> list[tuple[str, str]]:
    evidence = summary["log_evidence"] or {}
    strong = [
        f"{pair['first']} with {pair['second']} ({pair['correlation']:.3f})"
        for pair in ([] if correlations else _pairs(summary))
        if abs(pair["correlation"]) >= _STRONG_CORRELATION
    ]
    undefined = [
        f"{name} in {percent(statistics['undefined'])} of draws"
        for name, statistics in summary["derived"].items()
        if statistics["undefined"]
    ]
    facts = {
        "Undefined": undefined and f"{listing(undefined, 4)}, which are left out",
        "Correlated": listing(strong, _MOST_STRONG_PAIRS),
        "Fit": fit_in_words(summary["fit"] or {}),
        "Log evidence": evidence and plus_minus(evidence.get("value"), evidence.get("error")),
        "Sampler": _sampler_in_words(summary["sampler"]),
    }
    return [(topic, str(text)) for topic, text in facts.items() if text]


def _sampler_in_words(sampler: Mapping[str, Any]) -> str:
    name = (sampler["name"] or "unknown") + (f" ({sampler['method']})" if sampler["method"] else "")
    parts = [name, f"{counted(sampler['chains'], 'chain')} of {counted(sampler['draws'], 'draw')}"]
    if sampler["acceptance"] is not None:
        parts.append(f"{percent(sampler['acceptance'])} accepted")
    if sampler["log_bound"] is not None:
        parts.append(f"log bound {rounded(sampler['log_bound'])}")
    if sampler["pareto_k"] is not None and sampler["name"] in ("importance", "rejection"):
        parts.append(f"Pareto k {sampler['pareto_k']:.2f}")
    if sampler["divergences"]:
        parts.append(counted(sampler["divergences"], "divergence"))
    if sampler["seconds"] is not None:
        parts.append(f"{sampler['seconds']:.{2 if sampler['seconds'] < 10 else 0}f} s")
    if sampler["seed"] is not None:
        parts.append(f"seed {sampler['seed']}")
    return ", ".join(parts)
