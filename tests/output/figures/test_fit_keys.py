"""The keys under `plot`, what their defaults settle on, and drawing into the user's axes."""

import datetime
import itertools

import numpy as np
import pytest
from matplotlib import dates
from matplotlib.figure import Figure

from mcfit.errors import InputError
from mcfit.jobs.plot import figures
from tests.support.figures import drawn_texts, fit_figure, near, shown_texts, view

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

X = np.linspace(0, 10, 40)
NOISE = np.random.default_rng(0).normal(size=400)
DOSES = np.repeat([0, 0.01, 0.1, 1, 10, 100], 3)


def line(groups=1, slopes=None):
    g = np.repeat(np.arange(groups), len(X))
    data = {
        "x": np.tile(X, groups),
        "y": np.tile(2 * X + NOISE[:40], groups) * np.take(slopes or [1] * groups, g),
    }
    return near({"model": "y = a[g] * x", "noise": "normal(0.5)"}, data | {"g": g}, a_by_g=2)


def dose_response():
    data = {"dose": DOSES, "y": 1 / (1 + DOSES) + 0.05 * NOISE[:18]}
    return near({"model": "y = 1 / (1 + dose / k)", "noise": "normal(s)"}, data, k=1, s=0.05)


def dots(axes):
    (found,) = (line for line in axes.lines if line.get_marker() == "o")
    return found.get_xydata().T


def median(axes):
    (found,) = (line for line in axes.lines if line.get_gid() == "median")
    return found.get_xydata().T


def test_a_zero_dose_stands_left_of_a_break_in_a_log_axis():
    main, residuals = fit_figure(dose_response()).axes
    assert drawn_texts(main.figure).count("0.01") == 1
    np.testing.assert_array_equal(dots(main)[0], DOSES)
    zero, *decades = main.transData.transform([[dose, 0] for dose in np.unique(DOSES)])[:, 0]
    assert main.bbox.x0 < zero < decades[0]
    np.testing.assert_allclose(np.diff(decades), decades[1] - decades[0])
    assert residuals.get_xticks().tolist() == pytest.approx(np.unique(DOSES))
    x, y = median(main)
    assert y[0] == pytest.approx(1) and np.isnan(y).sum() == 1 and x[3] < 0.01
    assert fit_figure(dose_response(), logx=False).axes[0].get_xscale() == "linear"


def test_what_a_log_axis_leaves_out_is_said_outside_the_figure():
    chain = near({"model": "y = a * x", "noise": "normal(1)"}, {"x": X - 0.3, "y": X}, a=1)
    ((_, figure, (remark,)),) = figures(chain, "fit", keys={"logx": True})
    assert "2 points" in remark and not [text for text in drawn_texts(figure) if "points" in text]


def test_dates_are_dates():
    days = np.datetime64("2024-03-01") + np.arange(20)
    config = {"model": "y = a * (day - min(day)) / 86400", "noise": "normal(1)"}
    figure = fit_figure(near(config, {"day": days, "y": np.arange(20.0)}, a=1))
    assert dates.num2date(dots(figure.axes[0])[0][0]).date() == datetime.date(2024, 3, 1)
    assert {"01 Mar", "2024"} <= set(drawn_texts(figure))


def test_a_narrow_range_far_from_zero_states_its_offset():
    figure = fit_figure(
        near({"model": "y = a * (f - 5.92e9)", "noise": "normal(1)"}, {"f": 5.92e9 + X, "y": X}, a=1)
    )
    assert "+ 5.92×10⁹" in drawn_texts(figure) and dots(figure.axes[0])[0][0] == 5.92e9


@pytest.mark.parametrize("period", [0.05, 0.0003])
def test_too_many_cycles_become_an_envelope(period):
    config = {"model": "y = x + sin(2 * pi * x / P)", "noise": "normal(1)"}
    ((_, figure, (remark,)),) = figures(near(config, {"x": X, "y": X}, P=period), "fit")
    lower, upper = (line.get_xydata().T for line in figure.axes[0].lines if line.get_gid() == "median")
    assert np.median(lower[1] - lower[0]) == pytest.approx(-1, abs=0.1)
    assert np.median(upper[1] - upper[0]) == pytest.approx(1, abs=0.1)
    assert "plot.x" in remark


def test_a_column_that_nearly_copies_another_leaves_a_curve():
    z = np.geomspace(0.01, 1, 400)
    config = {"model": "m = M + 5 * log10((1 + zhel) * zcmb)", "noise": "normal(0.1)"}
    found = view(near(config, {"zhel": z + 1e-3 * NOISE, "zcmb": z, "m": z}, M=24))
    assert (found.words.kind, found.words.x) == ("curve", "zcmb")
    np.testing.assert_allclose(
        found.curves.median, 24 + 5 * np.log10((1 + found.curves.x) * found.curves.x), atol=0.01
    )


def test_a_folded_orbit_less_the_other_terms_is_one_curve_through_binned_points():
    t, activity = np.random.default_rng(1).uniform(0, 900, (2, 400))
    config = {
        "define": {"outer": "K * sin(t / 50)"},
        "model": "v = zero[site] + outer + activity / 9 + sin(2 * pi * t / P)",
        "noise": "normal(dv)",
        "plot": {"x": "mod(t / P, 1)", "subtract": ["zero", "outer", "activity / 9"], "bins": 20},
    }
    v = 30 + 8 * np.sin(t / 50) + activity / 9 + np.sin(2 * np.pi * t / 7)
    data = {
        "t": t,
        "v": v,
        "dv": np.full(400, 0.2),
        "activity": activity,
        "site": np.where(t < 400, "p", "q"),
    }
    chain = near(config, data, zero_by_site=30, K=8, P=7)
    main = fit_figure(chain).axes[0]
    assert len(dots(main)[0]) == 20
    for x, y in (dots(main), median(main)):
        np.testing.assert_allclose(y, np.sin(2 * np.pi * x), atol=0.02)
    curves = view(chain).curves
    np.testing.assert_allclose(curves.predictive_upper - curves.median, 1.96 * 0.2, rtol=0.05)


def test_replicates_are_averaged_with_their_standard_error():
    main, residuals = fit_figure(dose_response(), points="mean", logx=False).axes
    replicates = (1 / (1 + DOSES) + 0.05 * NOISE[:18]).reshape(-1, 3)
    np.testing.assert_allclose(dots(main)[1], replicates.mean(axis=1))
    (bars,) = (line.get_ydata().reshape(-1, 3) for line in main.lines if len(line.get_xdata()) == 18)
    np.testing.assert_allclose(bars[:, 1] - bars[:, 0], 2 * replicates.std(axis=1, ddof=1) / np.sqrt(3))
    np.testing.assert_allclose(
        dots(residuals)[1], NOISE[:18].reshape(-1, 3).sum(axis=1) / np.sqrt(3), atol=1e-4
    )


@pytest.mark.parametrize(
    ("groups", "bands", "drawn"),
    [
        (1, None, ["credible", "predictive"]),
        (2, None, ["credible"]),
        (2, "predictive", ["predictive"]),
        (1, "none", []),
    ],
)
def test_bands(groups, bands, drawn):
    figure = fit_figure(line(groups), bands=bands)
    assert [text[4:] for text in drawn_texts(figure) if text.startswith("95%")] == drawn
    assert bool(figure.axes[0].collections) == bool(drawn)


def test_residuals():
    for kind, unit in ((None, 0.5), ("absolute", 1)):
        np.testing.assert_allclose(
            dots(fit_figure(line(), residuals=kind).axes[1])[1], NOISE[:40] / unit, atol=1e-4
        )
    assert len(fit_figure(line(), residuals="none").axes) == 1


@pytest.mark.parametrize(
    ("slopes", "share_y", "ranges"),
    [([1, 2], None, 1), ([1, 50], None, 2), ([1, 50], True, 1), ([1, 2], False, 2)],
)
def test_panels_share_their_y_axis_where_the_scales_are_alike(slopes, share_y, ranges):
    *panels, _ = fit_figure(line(2, slopes), layout="panels", share_y=share_y).axes
    assert len(panels) == 2 and len({axes.get_ylim() for axes in panels}) == ranges


@pytest.mark.parametrize(("groups", "layout"), [(1, None), (3, "overlay"), (7, "panels")])
def test_a_figure_for_one_column_has_its_size_and_no_text_astray(groups, layout):
    keys = {"width": "85mm", "height": "4in", "font_size": 8, "title": "$x$ & y", "layout": layout}
    figure = fit_figure(line(groups), **keys, labels={"y": "Signal (V)"})
    assert figure.get_size_inches() == pytest.approx([85 / 25.4, 4])
    assert figure.axes[0].yaxis.label.get_size() == 8 and figure.get_suptitle() == "$x$ & y"
    boxes = [(text.get_text(), text.get_window_extent()) for text in shown_texts(figure)]
    assert [
        text for text, box in boxes if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))
    ] == []
    assert not [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)]


def test_a_style_serves_only_its_own_figure():
    assert fit_figure(line(), style="dark_background").get_facecolor() == (0, 0, 0, 1)
    assert fit_figure(line()).get_facecolor() == (1, 1, 1, 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"band": "none"}, 'Did you mean "bands"'),
        ({"width": 85}, "85mm"),
        ({"style": "ggplo"}, 'Did you mean "ggplot"'),
        ({"style": "styles/mine.mplstyle"}, "no style"),
        ({"x": "temperature"}, "only the columns that its config uses"),
        ({"height": "1in", "font_size": 30}, "no room"),
    ],
)
def test_bad_keys_are_explained(keys, message):
    with pytest.raises(InputError, match=message):
        fit_figure(line(), **keys)


def test_fits_are_drawn_into_the_users_axes():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    small = near({"model": "y = a * x", "noise": "normal(1)"}, {"x": X / 2, "y": X / 2}, a=1)
    assert [next(figures(chain, "fit", ax=left)).figure for chain in (line(), small)] == [figure] * 2
    assert figure.axes == [left, right] and not right.has_data()
    assert left.get_xlim()[1] >= 10 and left.get_ylabel() == "y"
    assert len({line.get_color() for line in left.lines if line.get_gid() == "median"}) == 2
    next(figures(small, "fit", ax=right, keys={"residuals": "absolute"}))
    assert len(figure.axes) == 3 and "Data" in drawn_texts(figure)


def test_the_responses_of_one_table_share_a_figure():
    config = {"model": ["u = a * x", "v = a * x^2"], "noise": "normal(1)"}
    chain = near(config, {"x": X, "u": X, "v": X**2}, a=1)
    ((name, figure, _),) = figures(chain, "fit")
    assert name == "fit" and [axes.get_ylabel() for axes in figure.axes[:2]] == ["u", "v"]
    assert (
        next(figures(chain, "fit", dataset="v", ax=Figure().add_subplot())).figure.axes[0].get_ylabel() == "v"
    )


@pytest.mark.parametrize(("turns", "flipped"), [(-0.04, "−b"), (0.3, "b")])
def test_complex_data_have_a_plane_a_magnitude_and_a_phase_without_jumps(turns, flipped):
    z = (2 + X) * np.exp(2j * np.pi * turns * X)
    config = {"model": "a + 1j * b = (2 + x) * exp(2j * pi * f * x)", "noise": "normal(0.1)"}
    measured = z + 0.1j * z / abs(z)  # one sd across the radius
    chain = near(config, {"x": X, "a": measured.real, "b": measured.imag}, f=turns)
    plane, magnitude, phase, _, phase_residuals = fit_figure(chain).axes
    assert (plane.get_xlabel(), plane.get_ylabel(), plane.get_aspect()) == ("a", flipped, 1)
    np.testing.assert_allclose(dots(plane), [measured.real, np.sign(turns) * measured.imag], atol=1e-9)
    np.testing.assert_allclose(median(magnitude)[1], 2 + median(magnitude)[0], rtol=1e-5)
    np.testing.assert_allclose(median(phase)[1], 360 * turns * median(phase)[0], atol=0.1)
    np.testing.assert_allclose(dots(phase)[1], 360 * turns * X, atol=3)
    np.testing.assert_allclose(dots(phase_residuals)[1], 1, atol=0.01)


def test_a_dose_is_a_vertical_jump():
    config = {
        "odes": {"dC/dx": "-k * C"},
        "initial": {"C": 1},
        "events": [{"at": 4.1, "add": {"C": 2}}],
        "model": "y = C",
        "noise": "normal(1)",
    }
    curves = view(near(config, {"x": X, "y": X}, k=0.3)).curves
    jump = np.diff(curves.median).argmax()
    assert np.diff(curves.median)[jump] == pytest.approx(2, abs=0.01) and np.diff(curves.x)[jump] < 0.01


def test_a_gaussian_process_is_drawn_with_the_curve_or_taken_from_folded_data():
    noise = {"distribution": "normal(0.01)", "gp": "matern32(x, 3, 5)"}
    drift, wave = 3 * np.cos(X / 3), np.sin(2 * np.pi * X / 1.1)
    config = {"model": "y = sin(2 * pi * x / P)", "noise": noise}
    chain = near(config, {"x": X, "y": wave + drift}, P=1.1)
    curves = view(chain).curves
    np.testing.assert_allclose(curves.components[:, 0], np.sin(2 * np.pi * curves.x / 1.1), atol=1e-3)
    np.testing.assert_allclose(curves.median - curves.components[:, 0], 3 * np.cos(curves.x / 3), atol=0.02)
    folded = fit_figure(chain, x="mod(x, P)").axes[0]
    np.testing.assert_allclose(dots(folded)[1], wave, atol=0.02)
    assert folded.get_ylabel() == "y − process"


def test_asymmetric_error_bars():
    config = {"model": "y = a * x", "noise": "split_normal(down, up)"}
    chain = near(config, {"x": [1, 2], "y": [10, 20], "down": [1, 2], "up": [3, 5]}, a=10)
    (bars,) = (line.get_ydata() for line in fit_figure(chain).axes[0].lines if len(line.get_xdata()) == 6)
    np.testing.assert_allclose(bars, [9, 13, np.nan, 18, 25, np.nan])
