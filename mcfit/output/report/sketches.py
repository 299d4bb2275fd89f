"""Drawings the size of a word, for the rows of tables. Matplotlib would take a tenth of a second for each."""

from collections.abc import Callable

import numpy as np

from mcfit.analysis.fit_view.view import View
from mcfit.analysis.priors import PriorAndPosterior
from mcfit.arrays import FloatArray
from mcfit.output.report.markup import Html, tag

# In the drawing's own units, which are rounded to whole ones to keep the file small.
_WIDTH, _HEIGHT, _MARGIN = 400, 120, 6
_MOST_POINTS = 100
_MOST_CURVES = 8

Scale = Callable[[FloatArray], FloatArray]


def prior_sketch(densities: PriorAndPosterior) -> Html:
    x = np.linspace(0, _WIDTH, len(densities.prior))
    prior, posterior = (_HEIGHT - _MARGIN - (_HEIGHT - 2 * _MARGIN) * each for each in densities)
    floor = _HEIGHT - _MARGIN
    return _drawing(
        "The posterior, under the shape of the prior",
        tag("path", d=f"M0 {floor}L{_pairs(x, posterior)} {_WIDTH} {floor}z", class_="posterior"),
        tag("path", d=f"M{_pairs(x, prior)}", class_="prior"),
    )


def fit_sketch(view: View, logx: bool | None, logy: bool | None) -> Html:
    points, curves = view.points, view.curves
    logx = view.suits_log_x() if logx is None else logx
    across, up = _scale(points.x, logx, _WIDTH), _scale(points.y, bool(logy), _HEIGHT)
    shown = np.unique(np.linspace(0, len(points.x) - 1, _MOST_POINTS).astype(int))
    marks = _pairs(across(points.x[shown]), _HEIGHT - up(points.y[shown]), "h0M")
    lines = []
    for group in np.unique(curves.group)[:_MOST_CURVES]:
        rows = np.flatnonzero(curves.group == group)
        rows = rows[:: len(rows) // _MOST_POINTS + 1]
        lines.append(_pairs(across(curves.x[rows]), _HEIGHT - up(curves.median[rows])))
    return _drawing(
        "The data and the fitted curve",
        tag("path", d="".join(f"M{line}" for line in lines if line), class_="curve"),
        tag("path", d=marks and f"M{marks}h0", class_="points", stroke_width=str(12 - len(shown) // 20)),
    )


def _scale(values: FloatArray, is_log: bool, size: int) -> Scale:
    """Map the range of the values to the drawing."""
    spread = np.log if is_log else np.asarray
    finite = (placed := spread(values))[np.isfinite(placed)]
    low, span = (finite.min(), np.ptp(finite) or 1.0) if finite.size else (0.0, 1.0)
    return lambda each: np.clip(_MARGIN + (size - 2 * _MARGIN) * (spread(each) - low) / span, -size, 2 * size)


def _pairs(x: FloatArray, y: FloatArray, separator: str = " ") -> str:
    pairs = np.column_stack([x, y])
    pairs = pairs[np.isfinite(pairs).all(axis=1)].round().astype(int)
    return separator.join(f"{across} {down}" for across, down in pairs.tolist())


def _drawing(description: str, *paths: Html) -> Html:
    return tag("svg", *paths, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=description)
