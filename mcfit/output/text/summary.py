"""The summary of a chain, and the result of `optimize`, in each of the table formats."""

import os
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TextIO

from mcfit.errors import counted, listing
from mcfit.output.text.escaping import display_width, labelled, markdown_text, styled, visible, wants_colour
from mcfit.output.text.tables import Column, Row, json_text, number_column, render_table, text_column
from mcfit.records import Correlations, Estimates, Fit, Mode, Note, Optimum, Sampling, Statistics, Summary
from mcfit.rounding import MISSING, percent, plus_and_minus, plus_minus, rounded, rounded_estimates

# Also the most for prose, which is hard to read on longer lines.
_USUAL_WIDTH = 100
STYLES = ("full", "paper")

_ESTIMATES = tuple(Estimates.__annotations__)
_METHODS = {"lsq": "least squares", "map": "maximum of the posterior", "anneal": "simulated annealing"}
# Beyond this, quoting two parameters with separate errors misleads.
_STRONG_CORRELATION = 0.9
_MOST_STRONG_PAIRS = 3
# A larger matrix is unreadable, so its strongest pairs are listed instead.
_LARGEST_MATRIX = 12
_MOST_PAIRS = 30
# Lighter modes than the first few are left to the CSV and the JSON.
_MOST_MODES = 8


class Contents(NamedTuple):
    """What a summary's text shows."""

    correlations: bool = False
    names: Sequence[str] = ()  # the rows, in order; by default, all
    style: str = "full"
    labels: Mapping[str, str] = {}  # for the paper style

    def least_correlation(self, format: str) -> float:
        """Return how strong a correlation must be for the text to show it."""
        return 0 if self.correlations or self.names or format == "json" else _STRONG_CORRELATION


_EVERYTHING = Contents()


def write_summary(summary: Summary, format: str, stream: TextIO, contents: Contents = _EVERYTHING) -> None:
    """Write the summary, fitted to the terminal and in colour if `stream` is one."""
    stream.write(render_summary(summary, format, contents, wants_colour(stream), _width(stream)))


def render_summary(
    summary: Summary,
    format: str = "table",
    contents: Contents = _EVERYTHING,
    colour: bool = False,
    width: int = _USUAL_WIDTH,
) -> str:
    """Return the summary as text. CSV has no room for notes or the verdict: see `render_remarks`."""
    summary = _only(summary, contents.names) if contents.names else summary
    if format == "json":
        return json_text(summary)
    if format == "csv":
        return _csv(summary, contents)
    tables = summary_tables(summary, contents)
    # The diagnostics go beside the estimates if each name has one row, and there is room.
    if len(tables) == 2 and not summary["modes"]:
        (columns, rows), (checks, _) = tables
        whole = [*columns, *checks[1:]], rows
        if format != "table" or max(map(display_width, render_table(*whole, format).splitlines())) <= width:
            tables = [whole]
    if contents.correlations:
        tables.append(_correlation_table(summary["correlation"]))
    blocks = [render_table(columns, rows, format, colour) for columns, rows in tables]
    prose = render_prose(
        summary_facts(summary, contents.correlations), summary["notes"], format, colour, width
    )
    verdict = _verdict(summary, format, colour)
    return "\n".join([*blocks, prose + verdict] if format == "latex" else [*blocks, prose, verdict])


def _only(summary: Summary, names: Collection[str]) -> Summary:
    """Keep these parameters and derived values. The verdict and the notes are still of the whole fit."""
    parameters = {name: summary["parameters"][name] for name in names if name in summary["parameters"]}
    fitted = summary["least_squares"]
    return {
        **summary,
        "parameters": parameters,
        "derived": {name: summary["derived"][name] for name in names if name in summary["derived"]},
        "correlation": {
            row: {name: summary["correlation"][row][name] for name in parameters} for row in parameters
        },
        "least_squares": fitted and {name: fitted[name] for name in parameters if name in fitted},
        "modes": {
            lead: modes for lead, modes in summary["modes"].items() if {*modes[0]["differing"]} & {*names}
        },
    }


def _statistics(summary: Summary, names: Sequence[str]) -> dict[str, Statistics]:
    statistics = summary["parameters"] | summary["derived"]
    return {name: statistics[name] for name in names or statistics}


def _mode_rows(summary: Summary, most: int | None = None) -> list[tuple[str, str, float, Estimates]]:
    """List each mode's name and share with the estimates that differ in it, a block for each mode."""
    rows = []
    for split, modes in enumerate(summary["modes"].values(), 1):
        for number, mode in enumerate(modes[:most], 1):
            label = f"{split}.{number}" if len(summary["modes"]) > 1 else str(number)
            rows += [(name, label, mode["weight"], each) for name, each in _differing(summary, mode).items()]
    return rows


def _differing(summary: Summary, mode: Mode) -> dict[str, Estimates]:
    found = mode["parameters"] | mode["derived"]
    return {
        name: found[name]
        for name in mode["differing"]
        if name in summary["parameters"] or name in summary["derived"]
    }


def _csv(summary: Summary, contents: Contents) -> str:
    """Give a row for each name, and then one for each name in each mode."""
    rows: list[Row] = []
    for name, statistics in _statistics(summary, contents.names).items():
        fitted = (summary["least_squares"] or {}).get(name)
        row = {
            "name": name,
            "kind": "parameter" if name in summary["parameters"] else "derived",
            **statistics,
        }
        row |= {"least_squares": fitted["value"], "least_squares_stderr": fitted["stderr"]} if fitted else {}
        rows.append(row | _correlation_cells(summary["correlation"], name) if contents.correlations else row)
    for name, label, share, estimates in _mode_rows(summary):
        rows.append(
            {"name": f"{name} (mode {label})", "kind": "mode", **estimates, "mode": label, "share": share}
        )
    keys = ["name", "kind", *_ESTIMATES, "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
    keys += ["least_squares", "least_squares_stderr"]
    keys = ["name", "median", "lower", "upper"] if contents.style == "paper" else keys
    keys += [f"correlation_{name}" for name in summary["correlation"] if contents.correlations]
    keys += ["mode", "share"] if summary["modes"] else []
    return render_table([number_column(key) for key in keys], rows, "csv")


def summary_tables(
    summary: Summary, contents: Contents = _EVERYTHING
) -> list[tuple[list[Column], list[Row]]]:
    """Return the table of estimates and, in the full style, that of diagnostics. Their cells are text."""
    statistics = _statistics(summary, contents.names)
    # What all groups share, such as a hierarchy's population, comes before the groups.
    order = contents.names or sorted(statistics, key=lambda name: name.endswith("]"))
    unsettled = names_noted(summary, "heavy_tails")
    overall: list[Row] = [
        _cells(name, statistics[name], statistics[name], name in unsettled)
        | _checks(summary, name, statistics[name], name in unsettled)
        for name in order
    ]
    in_modes: list[Row] = [
        _cells(name, estimates, statistics[name]) | {"mode": label, "share": percent(share)}
        for name, label, share, estimates in _mode_rows(summary, _MOST_MODES)
    ]
    differing = {row["key"] for row in in_modes}
    rows = [row for row in overall if row["key"] not in differing] + in_modes
    modes = [cell_column("mode"), cell_column("share")] if in_modes else []
    probability = f"{100 * summary['interval']:.6g}%"
    if contents.style == "paper":
        title = f"median, {probability} {'HDI' if summary['hdi'] else 'interval'}"
        return [([_label_column(contents.labels), *modes, cell_column("paper", title)], rows)]
    tail = 50 * (1 - summary["interval"])
    ends = (f"{probability} HDI from", "to") if summary["hdi"] else (f"{tail:.4g}%", f"{100 - tail:.6g}%")
    estimates = map(cell_column, _ESTIMATES, [*_ESTIMATES[:3], *ends])
    checks = [cell_column(key) for key in ("least squares", "MCSE", "ESS bulk", "ESS tail", "R-hat")]
    checks = [column for column in checks if any(row[column.key] != MISSING for row in overall)]
    name = text_column("name")
    return [([name, *modes, *estimates], rows), *([([name, *checks], overall)] if checks else [])]


def names_noted(summary: Summary, kind: str) -> set[str]:
    return {name for note in summary["notes"] if note["kind"] == kind for name in note["parameters"]}


def cell_column(key: str, title: str = "", is_text: bool = False) -> Column:
    """Show cells that are already text, or markup, as they are."""
    return Column(key, title or key, lambda row: row.get(key, ""), is_text)


def _label_column(labels: Mapping[str, str]) -> Column:
    from mcfit.output.text.latex import latex_label, latex_text, without_mathematics

    return Column(
        "name",
        "parameter",
        lambda row: labelled(row["name"], labels, without_mathematics, str),
        is_text=True,
        latex=lambda row: labelled(row["name"], labels, latex_label, latex_text),
    )


def _cells(
    name: str, estimates: Estimates, overall: Statistics, is_unsettled: bool = False
) -> dict[str, str]:
    """Round one row. A condition has only a probability."""
    if overall.get("condition"):
        chance = rounded(estimates["mean"], overall["mcse_mean"])
        blank = dict.fromkeys(_ESTIMATES, MISSING)
        return blank | {"key": name, "name": f"P({name})", "mean": chance, "paper": chance}
    cells = rounded_estimates(estimates) | {"key": name, "name": name, "paper": plus_and_minus(estimates)}
    return cells | {"mean": MISSING, "sd": MISSING} if is_unsettled else cells


def _checks(summary: Summary, name: str, statistics: Statistics, is_unsettled: bool) -> dict[str, str]:
    def whole(ess: float | None) -> str:
        # Rounded down, so that a failing 399.7 does not read as 400.
        return MISSING if ess is None else str(int(ess))

    fitted = (summary["least_squares"] or {}).get(name)
    error = statistics["mcse_mean"]
    r_hat = statistics["r_hat"]
    return {
        "least squares": plus_minus(fitted["value"], fitted["stderr"]) if fitted else MISSING,
        "MCSE": MISSING if is_unsettled else rounded(error, error),
        "ESS bulk": whole(statistics["ess_bulk"]),
        "ESS tail": whole(None if statistics.get("condition") else statistics["ess_tail"]),
        "R-hat": MISSING if r_hat is None else f"{r_hat:.3f}",
    }


def render_optimum(optimum: Optimum, format: str, correlations: bool = False, colour: bool = False) -> str:
    """Return the result of `optimize` as text. CSV has no room for its notes."""
    if format == "json":
        return json_text(optimum)
    matrix = optimum["correlation"] if correlations else {}
    rows = [
        {"name": name, "kind": kind, **estimate, **_correlation_cells(matrix, name)}
        for kind, estimates in [("parameter", optimum["parameters"]), ("derived", optimum["derived"])]
        for name, estimate in estimates.items()
    ]
    if format == "csv":
        keys = ["name", "kind", "value", "stderr", *(f"correlation_{name}" for name in matrix)]
        return render_table([number_column(key) for key in keys], rows, format)
    rows.sort(key=lambda row: str(row["name"]).endswith("]"))
    columns = [text_column("name"), *(number_column(key, within="stderr") for key in ("value", "stderr"))]
    blocks = [render_table(columns, rows, format, colour)]
    blocks += [render_table(*_correlation_table(matrix), format, colour)] if matrix else []
    facts = _fit_facts(optimum["fit"]) | {
        "Log density": "" if optimum["log_posterior"] is None else rounded(optimum["log_posterior"]),
        "Method": f"{_METHODS[optimum['method']]}, seed {optimum['seed']}",
    }
    stated = [(topic, text) for topic, text in facts.items() if text]
    return "\n".join([*blocks, render_prose(stated, optimum["notes"], format, colour)])


def _correlation_cells(matrix: Correlations, name: str) -> dict[str, float | None]:
    return {f"correlation_{other}": value for other, value in matrix.get(name, {}).items()}


def _pairs(matrix: Correlations, least: float = 0) -> list[tuple[str, str, float]]:
    """List the pairs of parameters whose correlation is at least this strong, strongest first."""
    places = {name: place for place, name in enumerate(matrix)}
    pairs = (
        (first, second, value)
        for first, row in matrix.items()
        for second, value in row.items()
        if value is not None and abs(value) >= least and places[first] < places[second]
    )
    return sorted(pairs, key=lambda pair: -abs(pair[2]))


def _correlation_table(matrix: Correlations) -> tuple[list[Column], list[Row]]:
    if len(matrix) > _LARGEST_MATRIX:
        keys = ("most correlated", "with", "correlation")
        pairs: list[Row] = [dict(zip(keys, pair, strict=True)) for pair in _pairs(matrix)[:_MOST_PAIRS]]
        return [*map(text_column, keys[:2]), number_column(keys[2], spec="z.3f")], pairs
    # No parameter is named "", so that key is free for the row's name.
    columns = [text_column("", "correlation"), *(number_column(name, spec="z.3f") for name in matrix)]
    return columns, [{"": name, **row} for name, row in matrix.items()]


def summary_facts(summary: Summary, correlations: bool = False) -> list[tuple[str, str]]:
    """Return what goes under the table, by topic. `correlations` says that those have their own table."""
    evidence = summary["log_evidence"]
    strong = [
        f"{first} with {second} ({value:.3f})"
        for first, second, value in (
            [] if correlations else _pairs(summary["correlation"], _STRONG_CORRELATION)
        )
    ]
    undefined = [
        f"{name} in {percent(statistics['undefined'])} of draws"
        for name, statistics in summary["derived"].items()
        if statistics["undefined"]
    ]
    facts = {
        "Undefined": f"{listing(undefined, 4)}, which are left out" if undefined else "",
        "Correlated": listing(strong, _MOST_STRONG_PAIRS),
        **_fit_facts(summary["fit"]),
        "Log evidence": plus_minus(evidence["value"], evidence["error"]) if evidence else "",
        "Sampler": _sampler_in_words(summary["sampler"]),
    }
    return [(topic, text) for topic, text in facts.items() if text]


def _fit_facts(fit: Fit | None) -> dict[str, str]:
    if not fit:
        return {}
    scores = []
    if fit["r_squared"] is not None:
        # Two digits of what is left unexplained tell 0.9991 from 0.99997.
        scores.append(f"R² = {rounded(fit['r_squared'], min(max(1 - fit['r_squared'], 1e-9), 0.01))}")
    if fit["rms"] is not None:
        scores.append(f"rms = {fit['rms']:.3g}")
    if fit["aic"] is not None:
        scores.append(f"AIC = {fit['aic']:.1f}, BIC = {fit['bic']:.1f}")
    return {"Fit": fit_in_words(fit), "Scores": ", ".join(scores)}


def fit_in_words(fit: Fit) -> str:
    """Describe the test of a fit: 'χ² = 1031.2 on 998 degrees of freedom (p = 0.23), 1,000 rows'."""
    rows, chi2, p_value = counted(fit["rows"], "row"), fit["chi2"], fit["p_value"]
    if chi2 is None or not fit["dof"]:
        return rows
    statistic = "deviance" if fit["statistic"] == "deviance" else "χ²"
    if p_value is None:
        # Fitted noise brings χ² close to the number of rows, however wrong the model is.
        return f"{rows}; no {statistic} test, as the noise is fitted"
    value = f"{chi2:.1f}" if 1 <= chi2 < 1e6 else f"{chi2:.3g}"
    chance = f"p = {p_value:.2g}" if p_value > 1e-9 else "p < 1e-9"
    return f"{statistic} = {value} on {fit['dof']:,.0f} degrees of freedom ({chance}), {rows}"


def _sampler_in_words(sampler: Sampling) -> str:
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


def render_remarks(summary: Summary) -> str:
    """Return the notes and the verdict, as plain text."""
    return "\n".join(filter(None, [render_prose([], summary["notes"]), _verdict(summary, "table", False)]))


def render_prose(
    facts: Sequence[tuple[str, str]],
    notes: Sequence[Note],
    format: str = "table",
    colour: bool = False,
    width: int = _USUAL_WIDTH,
) -> str:
    """Write what goes under a table: facts by topic, then notes."""
    if format == "table":
        stated = "".join(_wrapped(f"{topic + ':':<13} ", text, width) for topic, text in facts)
        return "\n".join(filter(None, [stated, *(_note(note, colour, width) for note in notes)]))
    lines = []
    for topic, text in [*facts, *((f"Note ({note['kind']})", note["message"]) for note in notes)]:
        prose, *config = f"{topic}: {text}".split("\n")
        if format == "markdown":
            # Indented by six spaces, the config is a block of code within its item.
            lines += [
                f"- {markdown_text(prose)}",
                *[""] * bool(config),
                *(f"      {visible(line)}" for line in config),
            ]
        else:
            lines += [f"% {visible(line)}" for line in (prose, *config)]
    return "".join(f"{line}\n" for line in lines)


def _note(note: Note, colour: bool, width: int) -> str:
    heading = f"Note ({visible(note['kind'])}):"
    # Lines after the first are for pasting, so they stay whole.
    prose, *config = note["message"].split("\n")
    text = _wrapped(f"{heading} ", prose, width, indent=2)
    text += "".join(f"  {visible(line)}\n" for line in config)
    return text.replace(heading, styled(heading, "yellow", colour), 1)


def _verdict(summary: Summary, format: str, colour: bool) -> str:
    if format == "markdown":
        return markdown_text(summary["verdict"]) + "\n"
    if format == "latex":
        return f"% {visible(summary['verdict'])}\n"
    return styled(visible(summary["verdict"]), "green" if summary["converged"] else "red", colour) + "\n"


def _width(stream: TextIO) -> int:
    try:
        return os.get_terminal_size(stream.fileno()).columns or _USUAL_WIDTH
    except (OSError, ValueError):
        return _USUAL_WIDTH


def _wrapped(heading: str, text: str, width: int, indent: int | None = None) -> str:
    # A value stays on one line with its name and its error.
    glued = visible(text).replace(" ± ", "\0±\0").replace(" = ", "\0=\0").replace(", seed ", ", seed\0")
    filled = textwrap.fill(
        glued,
        min(width, _USUAL_WIDTH),
        initial_indent=heading,
        subsequent_indent=" " * (len(heading) if indent is None else indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return filled.replace("\0", " ") + "\n"
