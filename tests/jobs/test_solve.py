"""Unknowns read off a standard curve, against exact answers."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mcfit.errors import InputError
from mcfit.jobs.solve import solve_unknowns
from tests.support.command_line import mcfit, write_table
from tests.support.fitted_chains import chain_with

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DRAWS = 4000
X = np.linspace(0, 10, 8)
LEVELS = {"median": 0.5, "lower": 0.025, "upper": 0.975}


def known(formula, noise, x=X, more={}, **values):  # noqa: B006
    """A chain that is sure of its parameters."""
    config = {"model": formula, "noise": noise, "priors": dict.fromkeys(values, "flat")}
    return chain_with(config, {"x": x, "y": np.ones(len(x)), **more}, values)


def assert_levels(found, probability_below):
    for name, level in LEVELS.items():
        error = np.sqrt(level * (1 - level) / DRAWS)
        np.testing.assert_allclose(probability_below(found[name]), level, atol=4 * error)


@pytest.mark.parametrize("slope", [2, -2])
@pytest.mark.parametrize("replicates", [1, 3])
def test_a_line_gives_the_exact_interval(slope, replicates):
    """Under flat priors it is Fieller's: the reading's distance from the fitted line has a t distribution."""
    rng, design = np.random.default_rng(0), np.column_stack([np.ones(len(X)), X])
    y = 1 + slope * X + rng.normal(size=len(X))
    best, (squares,), *_ = np.linalg.lstsq(design, y)
    dof, unit = len(X) - 2, np.linalg.inv(design.T @ design)
    sigma = np.sqrt(squares / rng.chisquare(dof, DRAWS))
    a, b = (best + sigma[:, None] * rng.multivariate_normal([0, 0], unit, DRAWS)).T
    config = {"model": "y = a + b * x", "priors": {"a": "flat", "b": "flat"}}
    chain = chain_with(config, {"x": X, "y": y}, {"a": a, "b": b, "sigma": sigma})
    readings = 1 + slope * np.array([-4, 0.7, 5, 30])
    offsets = np.linspace(-1, 1, replicates) * (replicates > 1)
    data = {"y": np.add.outer(readings, offsets).ravel(), "sample": np.repeat(list("pqrs"), replicates)}
    found = solve_unknowns(chain, "x", data, by="sample").columns

    def probability_below(x):
        variance = squares / dof * (1 / replicates + unit[0, 0] + 2 * x * unit[0, 1] + x**2 * unit[1, 1])
        return stats.t(dof).cdf(np.sign(slope) * (best[0] + best[1] * x - readings) / np.sqrt(variance))

    assert_levels(found, probability_below)
    assert found["status"].tolist() == ["below", "ok", "ok", "above"]
    assert list(found) == ["sample", "replicates", "median", "lower", "upper", "status"]


@pytest.mark.parametrize(
    ("formula", "noise", "exact"),
    [
        ("y = a * x", "normal(0.1 * model)", lambda x: stats.norm(3 * x, 0.3 * x).sf(12)),
        ("y = a * x", "lognormal(0.2)", lambda x: stats.lognorm(0.2, scale=3 * x).sf(12)),
        ("log(y) = log(a * x)", "normal(0.2)", lambda x: stats.lognorm(0.2, scale=3 * x).sf(12)),
        ("y = a * x", "student_t(3, 0.5)", lambda x: stats.t(3, 3 * x, 0.5).sf(12)),
        ("y = a * x", "poisson", lambda x: stats.poisson(3 * x).sf([11, 12]).mean()),
        (
            "y = a * x",
            {"distribution": "normal(1)", "x_jitter": {"x": 5}},
            lambda x: stats.norm(3 * x).sf(12),
        ),
    ],
)
def test_each_noise_gives_its_own_interval(formula, noise, exact):
    assert_levels(solve_unknowns(known(formula, noise, X + 1, a=3), "x", {"y": [12]}).columns, exact)


def test_a_count_of_zero_gives_an_upper_limit():
    found = solve_unknowns(known("y = a * x", "poisson", X + 1, a=1), "x", {"y": [0]}).columns
    assert found["upper"][0] == pytest.approx(-np.log(0.05), rel=0.1) and found["lower"][0] <= 0


def test_error_bars_and_groups_are_each_rows_own():
    config = {"model": "y = a[plate] * x", "noise": "normal(dy)", "priors": {"a[plate]": "flat"}}
    chain = chain_with(config, {"x": X, "y": X, "dy": X + 1, "plate": ["p", "q"] * 4}, {"a[p]": 1, "a[q]": 4})
    data = {"Y": [4, 4, 5, 9], "dy": [0.1, 1, 0.1, 10], "plate": list("pqpp"), "sample": [1, 2, 3, 3]}
    found = solve_unknowns(chain, "x", data, by="sample").columns
    assert_levels(found, stats.norm([4, 1, 5.0004], [0.1, 0.25, 0.1]).cdf)


def test_readings_near_and_beyond_a_plateau():
    chain = known("y = top / (1 + (3 / x)^1.5)", "normal(0.05)", np.array([0, 0.1, 1, 10, 100]), top=1)
    found = solve_unknowns(chain, "x", {"y": [-0.5, -0.02, 0.5, 0.97, 1.02, 2]}).columns
    assert found["status"].tolist() == ["below", "below", "ok", "ok", "above", "above"]
    assert np.isnan(found["median"]).tolist() == [True, True, False, False, True, True]
    assert found["lower"][1] == 0 and found["upper"][1] == pytest.approx(
        3 * (1 / 0.078 - 1) ** (-2 / 3), rel=0.02
    )
    assert found["upper"][3] == found["upper"][4] == np.inf and 10 < found["lower"][4] < 20


def test_a_steep_curve_is_level_down_to_where_it_ends():
    chain = known("y = top / (1 + (3 / x)^7.5)", "normal(0.05)", top=1)
    assert solve_unknowns(chain, "x", {"y": [0.01]}).columns["lower"][0] == 0


def test_the_time_of_a_differential_equation():
    config = {"odes": {"dC/dx": "-k * C"}, "initial": {"C": 1}, "model": "y = C", "noise": "lognormal(0.1)"}
    chain = chain_with(config | {"priors": {"k": "flat"}}, {"x": X, "y": X + 1}, {"k": 0.5})
    assert_levels(solve_unknowns(chain, "x", {"y": [np.exp(-2)]}).columns, stats.norm(4, 0.2).cdf)


def test_a_reading_on_both_sides_of_a_peak_is_ambiguous():
    found = solve_unknowns(
        known("y = a * x * (14 - x)", "normal(0.1)", a=1), "x", {"y": [13, 45, 60, -15]}
    ).columns
    assert found["status"].tolist() == ["ok", "ambiguous", "ambiguous", "ambiguous"]
    np.testing.assert_allclose(found["median"], [1, np.nan, np.nan, np.nan], rtol=1e-3)


def test_a_reading_that_is_a_limit_gives_no_value():
    chain = known("y = a * x", {"distribution": "normal(1)", "upper_limit": "y <= 1"}, a=1)
    found = solve_unknowns(chain, "x", {"y": [1, 5]}).columns
    assert found["status"].tolist() == ["below", "ok"] and np.isnan(found["median"][0])


@pytest.mark.parametrize(
    ("column", "data", "by", "message"),
    [
        ("y", {"y": [1]}, None, "measured response"),
        ("xx", {"y": [1]}, None, 'Did you mean "x"'),
        ("x", {"signal": [1]}, None, 'no column "y"'),
        ("x", {"y": [np.nan]}, None, "no row has a value"),
        ("x", {"y": [1], "sample": [1]}, "smple", 'Did you mean "sample"'),
        ("x", {"y": [1, 2], "sample": ["a", ""]}, "sample", "row 2"),
    ],
)
def test_what_cannot_be_solved_is_explained(column, data, by, message):
    with pytest.raises(InputError, match=message):
        solve_unknowns(known("y = a * x", "normal(1)", a=1), column, data, by=by)


def test_the_command_keeps_the_files_columns_and_its_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("standards.csv", {"Conc (µM)": X, "OD 450": 2 * X + 0.01 * np.cos(7 * X)})
    data = "data: {file: standards.csv, columns: {conc: Conc (µM), od: OD 450}}\n"
    Path("fit.yaml").write_text(data + "model: od = b * conc\npriors: {b: flat}\n", encoding="utf-8")
    assert mcfit("run", "fit.yaml", "--no-plots", "--seed", 1).exit_code == 0
    Path("unknowns.csv").write_text("id,OD 450,median\n007,4,a\n008,,b\n009,30,=c\n")
    result = mcfit("predict", "chain.npz", "--data", "unknowns.csv", "--solve", "conc")
    header, *rows = (line.split(",") for line in result.stdout.splitlines())
    assert header == ["id", "od", "median", "median_fit", "lower", "upper", "status"]
    assert [(row[0], row[2], row[-1]) for row in rows] == [
        ("007", "a", "ok"),
        ("008", "b", ""),
        ("009", "'=c", "above"),
    ]
    assert float(rows[0][3]) == pytest.approx(2, abs=0.01) and "line 3" in result.stderr
    assert mcfit("predict", "chain.npz", "--solve", "conc").exit_code == 2
