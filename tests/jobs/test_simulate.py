import numpy as np
import pytest
from scipy import stats

from mcfit.cli.table_options import read_at
from mcfit.config.read import read_config
from mcfit.errors import InputError
from mcfit.jobs.simulate import simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = 4000
LINE = {"model": "y = a * x", "noise": "normal(1)", "priors": {"a": "flat"}, "seed": 1}


def simulated(changes, at=(f"x=2:2:{ROWS}",), values=None):
    return simulate(read_config(LINE | changes), read_at(at), {"a": 3} if values is None else values)


def assert_follows(values, exact):
    for level in (0.1, 0.5, 0.9):
        below = exact.cdf(edge := exact.ppf(level))
        assert abs((values <= edge).mean() - below) < 4 * np.sqrt(below * (1 - below) / len(values))


@pytest.mark.parametrize(
    ("changes", "exact"),
    [
        ({"noise": "normal(model / 2)"}, stats.norm(6, 3)),
        ({"noise": "student_t(2, 3)"}, stats.t(2, 6, 3)),
        ({"noise": "lognormal(0.5)"}, stats.lognorm(0.5, scale=6)),
        ({"noise": "poisson"}, stats.poisson(6)),
        ({"noise": "negative_binomial(2)"}, stats.nbinom(2, 0.25)),
        ({"noise": "binomial(20)", "model": "y = x / a"}, stats.binom(20, 2 / 3)),
        ({"noise": {"distribution": "normal(4)", "x_jitter": {"x": 1}}}, stats.norm(6, 5)),
        ({"model": "log(y / x) = a"}, stats.lognorm(1, scale=2 * np.exp(3))),
        ({"model": "1 - 2 * y = a * x"}, stats.norm(-2.5, 0.5)),
        ({"model": "a * x"}, stats.norm(6, 1)),
    ],
)
def test_each_noise_model(changes, exact):
    assert_follows(simulated(changes).columns["y"], exact)


def test_measured_x_is_recorded_with_its_error():
    result = simulated({"noise": {"distribution": "normal(1)", "x_error": {"x": 0.5}}})
    assert_follows(result.columns["x"], stats.norm(2, 0.5))
    assert_follows(result.columns["y"], stats.norm(6, 1))
    assert not result.drawn


def test_ar1_runs_within_each_series():
    noise = {"distribution": "normal(2)", "ar1": 0.6, "ar1_by": "series"}
    misses = (simulated({"noise": noise}, [f"x=2:2:{ROWS}", "series=a,b"]).columns["y"] - 6) / 2
    assert_follows((misses[2:] - 0.6 * misses[:-2]) / 0.8, stats.norm())
    assert abs(np.mean(misses[::2] * misses[1::2])) < 4 * np.sqrt(1.36 / 0.64 / ROWS)


def test_covariance(tmp_path):
    matrix = 0.9 ** np.abs(np.subtract.outer(np.arange(300), np.arange(300)))
    np.savetxt(tmp_path / "matrix.txt", matrix)
    y = simulated({"noise": {"covariance": str(tmp_path / "matrix.txt")}}, ["x=2:2:300"]).columns["y"]
    assert_follows(np.linalg.solve(np.linalg.cholesky(matrix), y - 6), stats.norm())


def test_censoring_by_a_condition_on_the_response():
    y = simulated({"noise": {"distribution": "normal(1)", "upper_limit": "y <= 6"}}).columns["y"]
    assert y.min() == 6
    assert abs((y == 6).mean() - 0.5) < 4 * 0.5 / np.sqrt(ROWS)


def test_censoring_takes_its_limit_and_marks_from_the_data_file(tmp_path):
    (tmp_path / "data.csv").write_text("x,y,flag,note\n2,6,ND,007\n" + "2,9,ok,007\n" * 200)
    noise = {"distribution": "normal(1)", "upper_limit": 'flag == "ND"'}
    columns = simulated({"noise": noise, "data": str(tmp_path / "data.csv")}, ()).columns
    assert list(columns) == ["x", "y", "flag", "note"]
    np.testing.assert_array_equal(columns["flag"], np.where(columns["y"] > 6, "ok", "ND"))
    assert columns["y"].min() == 6
    assert set(columns["note"]) == {"007"}


def test_parameters_come_from_the_priors_under_the_constraints():
    config = {
        "model": "y = A[sample] + b * x",
        "noise": "normal(1e-9)",
        "priors": {"A[sample]": "normal(mu, 1)", "mu": "flat", "b": "uniform(0, 1)"},
        "constraints": ["b > 0.99"],
    }
    result = simulated(config, ["sample=p,q", "x=1"], {"mu": 100, "A[q]": 5})
    assert list(result.drawn) == ["A[p]", "b"]
    assert result.drawn["b"] > 0.99
    assert abs(result.drawn["A[p]"] - 100) < 5
    np.testing.assert_allclose(result.columns["y"] - result.drawn["b"], [result.drawn["A[p]"], 5])


def test_one_seed_gives_all_datasets_the_same_parameters():
    datasets = {name: {"model": f"y = a * t + {name}", "noise": "normal(1)"} for name in ("b", "c")}
    config = read_config({"datasets": datasets, "priors": dict.fromkeys("abc", "normal(0, 1)"), "seed": 3})
    first, second = (simulate(config, {"t": np.linspace(0, 1, 5)}, dataset_name=name) for name in datasets)
    assert first.drawn == second.drawn
    assert not np.allclose(first.columns["y"] - first.drawn["b"], second.columns["y"] - first.drawn["c"])


@pytest.mark.parametrize(
    ("changes", "values", "message"),
    [
        ({}, {}, 'Add values={"a": ...}'),
        ({}, {"a": "many"}, "must be a number"),
        ({}, {"b": 1}, "not a parameter"),
        ({"noise": "normal(dy)"}, {"a": 1}, 'Add at={"dy": ...}'),
        ({"noise": "poisson"}, {"a": -1}, "out of range at a = -1"),
        ({"model": "y + sin(y) = a * x"}, {"a": 1}, "cannot be solved for y"),
        ({"model": "sqrt(y) = a * x"}, {"a": 0}, "which no value of y gives"),
        ({"constraints": ["a > 2"]}, {"a": 1}, "meet the constraints"),
        ({"priors": {"a": "uniform(0, max(y))"}}, {}, "depends on the data"),
    ],
)
def test_what_cannot_be_simulated_is_explained(changes, values, message):
    with pytest.raises(InputError, match=message):
        simulated(changes, values=values)


def test_the_name_of_the_noise_may_be_in_any_case():
    assert_follows(simulated({"noise": "Poisson"}).columns["y"], stats.poisson(6))


def test_every_response_of_a_list_is_filled_where_the_file_has_it(tmp_path):
    (tmp_path / "data.csv").write_text("x,u\n1,0\n2,\n3,0\n")
    changes = {
        "model": ["u = a * x", "v = a + x"],
        "noise": "normal(1e-9)",
        "data": str(tmp_path / "data.csv"),
    }
    columns = simulated(changes, ()).columns
    np.testing.assert_allclose([columns["u"], columns["v"]], [[3, np.nan, 9], [4, 5, 6]])


@pytest.mark.parametrize(
    ("left", "expected"), [("u + 1j * v", [3, 2]), ("u * exp(1j * radians(v))", [13**0.5, 33.690068])]
)
def test_complex_data(left, expected):
    columns = simulated({"model": f"{left} = a + 1j * x", "noise": "normal(1e-9)"}, ["x=2"]).columns
    np.testing.assert_allclose([columns["u"][0], columns["v"][0]], expected)


def test_rows_that_give_a_dose_stay_in_the_file(tmp_path):
    (tmp_path / "plan.csv").write_text("t,amt\n0,10\n1,\n2,\n")
    changes = {
        "odes": {"dC/dt": "-C / a"},
        "initial": {"C": 0},
        "events": [{"when": "amt > 0", "add": {"C": "amt"}}],
    }
    changes |= {"model": "y = C", "noise": "lognormal(1e-9)", "data": str(tmp_path / "plan.csv")}
    columns = simulated(changes, ()).columns
    np.testing.assert_allclose(columns["y"], [np.nan, *(10 * np.exp(-np.array([1, 2]) / 3))], rtol=1e-4)
    assert float(columns["amt"][0]) == 10


def test_a_gaussian_process():
    noise = {"distribution": "normal(1e-6)", "gp": "matern12(x, 2, 1)"}
    result = simulated({"noise": noise}, [f"x=0:{(ROWS - 1) / 2}:{ROWS}"]).columns
    misses, rho = (result["y"] - 3 * result["x"]) / 2, np.exp(-0.5)
    assert_follows((misses[1:] - rho * misses[:-1]) / np.sqrt(1 - rho**2), stats.norm())


def test_rows_may_give_a_reduction():
    assert list(read_at(["mean(y, by=t)=1,2"])) == ["mean(y, by=t)"]


def test_a_table_that_was_reshaped_can_be_fitted_again(tmp_path):
    (tmp_path / "plate.csv").write_text("x,blank,A1\n1,0.25,3\n2,0.5,6\n")
    stack = {"columns": "*", "names": "well", "values": "y"}
    data = {"file": tmp_path / "plate.csv", "stack": stack, "where": 'well == "A1"'}
    background = 'mean(y, by=x, where=well == "blank")'
    result = simulated({"data": data, "model": f"y = {background} + a * x"}, at=())
    assert result.columns[background].tolist() == [0.25, 0.5]
    assert 'take stack out of "data"' in result.remarks[0]
