"""Complex data, shown as their magnitude, their phase and their plane."""

import math
from dataclasses import replace

import numpy as np

from mcfit.analysis.fit_view.view import Curves, View, select, stacked_rows
from mcfit.formula.parser import expand
from mcfit.formula.tree import Node, call, number
from mcfit.model.dataset import Dataset


def polar_part(real: Dataset, imag: Dataset, part: str) -> Dataset:
    """Return the "magnitude", or the "phase" in degrees, as a response. Its noise is right to first order."""
    assert real.response and imag.response and real.noise
    size = call("hypot", real.formula, imag.formula)
    if part == "magnitude":
        return replace(real, formula=size, response=call("hypot", real.response, imag.response))
    # The cut lies opposite the data's mean direction, where it is least in the way.
    angles = real.frame.constant(call("arctan2", imag.response, real.response))
    centre = number(math.atan2(np.sin(angles).sum(), np.cos(angles).sum()))

    def phase(x: Node, y: Node) -> Node:
        return expand("(c + mod(arctan2(y, x) - c + pi, 2 * pi) - pi) * (180 / pi)", x=x, y=y, c=centre)

    arguments, scale = dict(real.noise.arguments), real.noise.kind.scale
    arguments[scale] = arguments[scale] / size * number(180 / math.pi)
    return replace(
        real,
        formula=phase(real.formula, imag.formula),
        response=phase(real.response, imag.response),
        noise=real.noise._replace(arguments=arguments),
    )


def continuous_phase(view: View) -> View:
    """Let a phase run on past a whole turn, with each point on the turn nearest to the curve."""
    points, curves = view.points, view.curves
    miss = (points.miss + 180) % 360 - 180
    y, turns = points.y + miss - points.miss, np.zeros(len(curves.x))
    for group in np.unique(curves.group) if view.words.kind == "curve" else ():
        own, rows = (curves.group == group) & np.isfinite(curves.median), points.group == group
        turns[own] = np.unwrap(curves.median[own], period=360) - curves.median[own]
        fitted = np.interp(points.x[rows], curves.x[own], (curves.median + turns)[own])
        y[rows] += 360 * np.rint((fitted - y[rows]) / 360)
    # Draws on both sides of the cut make no band, and nor does noise that can hide the signal.
    has_band = np.where(curves.upper - curves.lower < 180, turns, np.nan)
    has_noise = np.where(curves.predictive_upper - curves.predictive_lower < 120, turns, np.nan)
    return view._replace(
        points=points._replace(y=y, miss=miss, residual=points.residual * np.nan_to_num(miss / points.miss)),
        curves=curves._replace(
            median=curves.median + turns,
            lower=curves.lower + has_band,
            upper=curves.upper + has_band,
            predictive_lower=curves.predictive_lower + has_noise,
            predictive_upper=curves.predictive_upper + has_noise,
        ),
    )


def plane(magnitude: View, phase: View, real: Dataset, imag: Dataset) -> View:
    """Draw the imaginary part against the real. If it is mostly negative, as an impedance's is, flip it."""
    values = magnitude.points.y * np.exp(1j * np.radians(phase.points.y))
    sign = -1 if np.mean(values.imag < 0) > 0.8 else 1
    nothing = np.full(len(values), np.nan)
    points = phase.points._replace(x=values.real, y=sign * values.imag, x_error=nothing, y_error=nothing)
    curves = stacked_rows([_path(magnitude, phase, group, sign) for group in np.unique(phase.curves.group)])
    x, y = _name(real, "Real part"), "−" * (sign < 0) + _name(imag, "Imaginary part")
    words = phase.words._replace(kind="plane", x=x, y=y, x_unit="", part="")
    return View(words, phase.names, points, curves)


def _path(magnitude: View, phase: View, group: int, sign: int) -> Curves:
    sizes, angles = (select(view.curves, view.curves.group == group) for view in (magnitude, phase))
    places = np.union1d(sizes.x, angles.x)
    size, angle = (np.interp(places, each.x, each.median) for each in (sizes, angles))
    path, nothing = size * np.exp(1j * np.radians(angle)), np.full(len(places), np.nan)
    bands = dict.fromkeys(("lower", "upper", "predictive_lower", "predictive_upper"), nothing)
    return Curves(
        np.full(len(places), group),
        path.real,
        sign * path.imag,
        components=np.empty((len(places), 0)),
        **bands,
    )


def _name(part: Dataset, otherwise: str) -> str:
    return part.response.label if part.response and part.response.kind == "column" else otherwise
