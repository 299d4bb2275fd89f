"""A comparison of models, in any of the five formats."""

import math
from collections.abc import Sequence

from mcfit.output.text.summary import render_prose
from mcfit.output.text.tables import Column, Row, json_text, number_column, render_table, text_column
from mcfit.records import Comparison, Scores
from mcfit.rounding import MISSING, plus_minus


def _with_error(key: str, error_key: str, title: str, least_error: float) -> Column:
    """An error below `least_error` does not earn more digits."""

    def show(row: Row) -> str:
        if row[key] is not None and row[error_key] is not None and 0 < row[error_key] < least_error:
            decimals = 1 - math.floor(math.log10(least_error))
            return f"{row[key]:z.{decimals}f} ± {row[error_key]:.{decimals}f}"
        return "0" if row[key] == 0 == row[error_key] else plus_minus(row[key], row[error_key])

    return Column(key, title, show)


def _bayes_factor(row: Row) -> str:
    """Write from the logarithm, as the factor itself may be too small for a float."""
    if row["log_bayes_factor"] is None:
        return MISSING
    decades = row["log_bayes_factor"] / math.log(10)
    return f"{row['bayes_factor']:.3g}" if decades > -300 else f"1e{round(decades)}"


_EVIDENCE = (
    text_column("model"),
    _with_error("log_evidence", "log_evidence_error", "log evidence", 0.01),
    Column("bayes_factor", "Bayes factor", _bayes_factor),
    number_column("prior", spec=".3g"),
    number_column("probability", spec=".3g"),
)
_LOO = (
    text_column("model"),
    _with_error("elpd_loo", "elpd_loo_se", "LOO elpd", 0.1),
    _with_error("elpd_difference", "elpd_difference_se", "difference", 0.1),
    number_column("p_loo", "effective parameters", spec=".1f"),
    number_column("pareto_k_high", "unreliable rows"),
)
_CRITERIA = (
    text_column("model"),
    number_column("aic", "AIC", spec=".1f"),
    number_column("bic", "BIC", spec=".1f"),
)


def comparison_tables(comparison: Comparison) -> list[tuple[Sequence[Column], list[Row]]]:
    rows: list[Row] = list(comparison["models"])
    tables = (_EVIDENCE, _LOO, _CRITERIA)
    return [(columns, rows) for columns in tables if any(row[columns[1].key] is not None for row in rows)]


def render_comparison(comparison: Comparison, format: str, colour: bool = False) -> str:
    """CSV and LaTeX have no place for the notes."""
    rows: list[Row] = list(comparison["models"])
    if format == "json":
        return json_text(comparison)
    if format == "csv":
        return render_table([number_column(key) for key in Scores.__annotations__], rows, format)
    parts = [render_table(*table, format, colour) for table in comparison_tables(comparison)]
    if format != "latex":
        parts.append(render_prose([], comparison["notes"], format, colour))
    return "\n".join(filter(None, parts))
