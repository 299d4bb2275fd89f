import numpy as np
import pytest
from scipy import stats

import mcfit
from mcfit.jobs.plot import figures, plot_chain
from tests.support.figures import drawn_texts, fit_figure, near, view

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

X = np.linspace(0, 1000, 50)


@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        ("a * exp(-((x - 503.3) / 0.2)^2)", lambda x: 2 * np.exp(-(((x - 503.3) / 0.2) ** 2))),
        ("a * sin(x / 2)", lambda x: 2 * np.sin(x / 2)),
    ],
)
def test_detail_between_the_rows_is_resolved(formula, exact):
    curves = view(near({"model": f"y = {formula}", "noise": "normal(1)"}, {"x": X, "y": X}, a=2)).curves
    fine = np.linspace(0, 1000, 100_000)
    assert np.abs(np.interp(fine, curves.x, curves.median) - exact(fine)).max() < 0.04


@pytest.mark.parametrize(("trend", "kind"), [("", "curve"), (" + t", "rows")])
def test_folding_draws_one_cycle_only_of_a_periodic_model(trend, kind):
    config = {"model": f"y = sin(2 * pi * t / P){trend}", "noise": "normal(1)", "plot": {"x": "mod(t, P)"}}
    found = view(near(config, {"t": X, "y": X}, P=7))
    assert found.words.kind == kind
    assert 0 <= found.curves.x.min() < found.curves.x.max() <= 7.001
    if kind == "curve":
        np.testing.assert_allclose(found.curves.median, np.sin(2 * np.pi * found.curves.x / 7), atol=0.01)


@pytest.mark.parametrize(
    ("formula", "values", "kind"),
    [
        ("a * x + z", {"a": 1}, "parity"),
        ("a[g]", {"a_by_g": 1}, "groups"),
        ("a[g] * dose * x", {"a_by_g": 1}, "curve"),
        ("a", {"a": 1}, "curve"),
    ],
)
@pytest.mark.parametrize("is_log", [False, True])
def test_each_kind_is_chosen_and_drawn(formula, values, kind, is_log):
    data = {"x": X, "y": X, "z": 20 * (X % 7), "g": ["p", "q"] * 25, "dose": [1, 2] * 25}
    chain = near({"model": f"y = {formula}", "noise": "normal(1)"}, data, **values)
    assert view(chain).words.kind == kind
    figure = fit_figure(chain, logx=is_log, logy=is_log)
    texts = drawn_texts(figure)
    assert "95% credible" in texts and ("≤ 0" in texts) == is_log
    assert figure.axes[0].get_yscale() == ("log" if is_log else "linear")


def test_error_bars_limits_and_components():
    config = {
        "model": "y = slope + 5",
        "define": {"slope": "a * x"},
        "noise": {"distribution": "normal(dy)", "x_jitter": {"x": 3}, "lower_limit": "x > 990"},
        "plot": {"components": ["slope"]},
    }
    chain = near(config, {"x": X, "y": X + 10, "dy": np.full(50, 4)}, a=1)
    _, _, points, curves = view(chain)
    assert (set(points.x_error), set(points.y_error)) == ({3}, {4})
    assert points.limit.tolist() == [0] * 49 + [1]
    np.testing.assert_allclose(points.residual, [1] * 49 + [np.nan], atol=1e-3)
    np.testing.assert_allclose(curves.components[:, 0], curves.x, rtol=1e-5)
    assert {"Lower limit", "slope"} <= set(drawn_texts(fit_figure(chain)))


def test_many_groups_get_a_panel_each_and_many_rows_are_thinned():
    data = {"x": np.tile(np.arange(200), 40), "y": np.ones(8000), "g": np.repeat(np.arange(40), 200)}
    chain = near({"model": "y = a[g] * x", "noise": "normal(1)"}, data, a_by_g=1)
    found = view(chain)
    assert len(found.points.x) < 5000
    titles = [axes.get_title() for page in figures(chain, "fit") for axes in page.figure.axes[:-1]]
    assert titles == [f"g = {group}" for group in range(40)]


def test_an_unbinned_fit_shows_its_histogram(tmp_path):
    times = np.random.default_rng(0).exponential(2, 3000)
    found = view(near({"log_likelihood": "-t / tau - log(tau)"}, {"t": times}, tau=2))
    assert found.words.kind == "density"
    assert (2 * found.points.x_error * found.points.y).sum() == pytest.approx(1)
    assert np.abs(found.points.residual[:15]).max() < 4
    np.testing.assert_allclose(found.curves.median, np.exp(-found.curves.x / 2) / 2, rtol=1e-4)
    two_columns = near({"log_likelihood": "-(y - a * x)^2"}, {"x": X, "y": X}, a=1)
    assert plot_chain(two_columns, tmp_path, ["fit"]) == []


def test_labels_stay_text(tmp_path):
    groups = ["_first", r"$\bad{$", "a\\b"]
    data = {"$x_1$": np.tile(X, 3), "y": np.ones(150), "g": np.repeat(groups, 50)}
    config = {"model": "y = a[g] * `$x_1$`", "noise": "normal(1)", "labels": {"y": r"$\Delta y$"}}
    chain = near(config, data, a_by_g=1)
    texts = drawn_texts(fit_figure(chain))
    assert {"_first", r"\$\bad{\$", "a\\b", r"\$x_1\$", r"$\Delta y$"} <= set(texts)
    assert [path.name for path in plot_chain(chain, tmp_path, ["fit"], format="pdf")] == ["fit.pdf"]


def test_prior_only_shows_the_prior_predictive_band():
    config = {"model": "y = a * x", "noise": "normal(1)", "priors": {"a": "uniform(0, 1)"}}
    chain = mcfit.run(config, data={"x": X, "y": X}, seed=1, prior_only=True)
    found = view(chain)
    error = np.sqrt(0.975 * 0.025 / 2000)
    assert found.curves.predictive_upper[-1] / 1000 == pytest.approx(0.975, abs=4 * error)
    figure = fit_figure(chain)
    assert len(figure.axes) == 1
    assert "95% prior predictive" in drawn_texts(figure)


@pytest.mark.parametrize(("offset", "titles"), [(500, set()), (50_000, {"p", "q"})])
def test_groups_far_apart_get_a_panel_each(offset, titles):
    data = {"x": X, "y": X + offset * (np.arange(50) % 2), "g": ["p", "q"] * 25}
    chain = near({"model": "y = a[g] + x", "noise": "normal(1)"}, data, a_by_g=1)
    figure = fit_figure(chain)
    assert {axes.get_title(side) for axes in figure.axes for side in ("left", "center")} - {""} == titles


@pytest.mark.parametrize(
    ("plot", "x", "group"), [({}, "substrate", "inhibitor"), ({"x": "inhibitor"}, "inhibitor", "substrate")]
)
def test_a_column_held_at_a_few_levels_makes_a_curve_for_each(plot, x, group):
    substrate, inhibitor = np.tile([1, 2, 5, 10, 20, 50], 4), np.repeat([0, 5, 15, 50], 6)
    config = {"model": "y = substrate / (k + inhibitor + substrate)", "noise": "normal(1)", "plot": plot}
    words = view(near(config, {"substrate": substrate, "inhibitor": inhibitor, "y": substrate}, k=3)).words
    assert (words.kind, words.x, words.group) == ("curve", x, group)


def test_a_renamed_column_is_labelled_with_its_header():
    source = {"file": "data.csv", "columns": {"x": "Time (µs)", "y": "Signal (V)"}}
    config = {"data": source, "model": "y = a * x", "noise": "normal(1)", "labels": {"y": "Voltage"}}
    chain = near(config, {"x": X, "y": X}, a=1)
    assert {"Time (µs)", "Voltage"} <= set(drawn_texts(fit_figure(chain)))


def test_the_band_of_counts_is_smooth_with_few_draws():
    config = {"model": "y = a + (x + z) / 1e9", "noise": "negative_binomial(10)"}
    curves = view(near(config, {"x": X, "z": X % 7, "y": np.full(50, 1000)}, a=1000)).curves
    np.testing.assert_allclose(curves.predictive_upper, stats.nbinom(10, 10 / 1010).ppf(0.975), rtol=0.035)


@pytest.mark.parametrize(("formula", "scale"), [("1 + a * x", "linear"), ("x / (a + x)", "log")])
def test_x_that_spans_decades_gets_a_log_axis_unless_that_would_bend_a_line(formula, scale):
    x = np.geomspace(0.1, 100, 9)
    chain = near({"model": f"y = {formula}", "noise": "normal(1)"}, {"x": x, "y": x}, a=2)
    assert fit_figure(chain).axes[0].get_xscale() == scale


@pytest.mark.parametrize(("header", "title"), [("Time (s),Signal\n", "Time (s)"), ("", "t")])
def test_a_column_chosen_by_position_is_titled_with_its_header(tmp_path, header, title):
    file = tmp_path / "data.csv"
    file.write_text(header + "".join(f"{x},{2 * x}\n" for x in range(9)))
    config = {"data": {"file": str(file), "columns": {"t": 1, "y": 2}}, "model": "y = a * t"}
    mcfit.run(config | {"noise": "normal(1)", "priors": {"a": "flat"}}, seed=1).save(tmp_path / "chain.npz")
    assert view(mcfit.load(tmp_path / "chain.npz")).words.x == title
