"""A best fit with its standard errors, written in each of the table formats."""

from collections.abc import Mapping
from typing import Any

from mcfit.output.text.summary import correlation_table, fit_in_words, render_prose
from mcfit.output.text.tables import json_text, number_column, render_table, text_column
from mcfit.rounding import rounded

_METHODS = {"lsq": "least squares", "map": "maximum of the posterior", "anneal": "simulated annealing"}


def render_optimum(optimum: Mapping[str, Any], format: str, correlations: bool, colour: bool) -> str:
    """Return the result of `optimize` as text. CSV has no room for its notes."""
    if format == "json":
        return json_text(optimum)
    rows = [
        {"name": name, "kind": kind, **estimate}
        for kind, field in [("parameter", "parameters"), ("derived", "derived")]
        for name, estimate in (optimum[field] or {}).items()
    ]
    matrix = (optimum["correlation"] or {}) if correlations else {}
    columns = [number_column("value", within="stderr"), number_column("stderr", within="stderr")]
    if format == "csv":
        for row in rows:
            row |= {f"correlation_{name}": value for name, value in matrix.get(row["name"], {}).items()}
        columns += [number_column(f"correlation_{name}") for name in matrix]
        return render_table([text_column("name"), text_column("kind"), *columns], rows, format)
    blocks = [render_table([text_column("name"), *columns], rows, format, colour)]
    if matrix:
        blocks.append(render_table(*correlation_table(optimum), format, colour))
    facts = {
        "Fit": fit_in_words(optimum["fit"] or {}),
        "Log density": optimum["log_posterior"] is not None and rounded(optimum["log_posterior"]),
        "Method": f"{_METHODS[optimum['method']]}, seed {optimum['seed']}",
    }
    stated = [(topic, text) for topic, text in facts.items() if text]
    return "\n".join([*blocks, render_prose(stated, optimum["notes"], format, colour)])
