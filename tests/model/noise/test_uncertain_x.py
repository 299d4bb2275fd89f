"""Likelihoods with errors in x, against brute-force integration over the true x."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import mcfit
from mcfit.chain.restore import model_of
from mcfit.formula.tree import Node, number
from mcfit.model.frame import Frame
from mcfit.model.noise.population import components, log_mixture, shape_parameters
from mcfit.model.python.source import module_of
from mcfit.posterior.posterior import Posterior
from mcfit.tables.table import ArrayTable
from tests.support.built_models import X, flat, log_likelihood, posterior

ERROR = 0.2
MISSES = np.array([0.3, -1.2, 0.8, 2.1, -0.4, -1.7])
CURVES = {
    "a * x + 1": lambda x: 1.5 * x + 1,
    "exp(a * x / 2)": lambda x: np.exp(0.75 * x),
    "4 / (1 + exp(-a * (x - 2)))": lambda x: 4 / (1 + np.exp(-1.5 * (x - 2))),
    "a * (x - 1.6)^2": lambda x: 1.5 * (x - 1.6) ** 2,
    "sin(2 * a * x)": lambda x: np.sin(3 * x),
    "sin(8 * a * x)": lambda x: np.sin(12 * x),
    "expit(50 * (x - a))": lambda x: 1 / (1 + np.exp(-50 * (x - 1.5))),
    "arcsinh(300 * (x - a))": lambda x: np.arcsinh(300 * (x - 1.5)),
    "where(x < 1.1 * a, 0, 1)": lambda x: 1.0 * (x >= 1.65),
    "max(x - a, 0)": lambda x: np.maximum(x - 1.5, 0),
    "exp(-(8 * (x - a))^2)": lambda x: np.exp(-((8 * (x - 1.5)) ** 2)),
}


def integrated(log_density, population=None):
    """`log_density` maps (node, row) true values to each row's log density of y."""
    true = X + ERROR * np.linspace(-9, 9, 30_001)[:, None]
    logs = (
        log_density(true) + stats.norm(true, ERROR).logpdf(X) + (population.logpdf(true) if population else 0)
    )
    return np.log(integrate.simpson(np.exp(logs), x=true, axis=0)).sum()


@pytest.mark.parametrize("formula", CURVES)
@pytest.mark.parametrize("sd", [0.005, 0.05, 2])
@pytest.mark.parametrize("key", ["x_error", "x_jitter"])
def test_normal_noise(formula, sd, key):
    curve = CURVES[formula]
    y = curve(X + ERROR * MISSES) + sd * MISSES[::-1]
    noise = {"distribution": f"normal({sd})", key: {"x": ERROR}}
    target = posterior({"x": X, "y": y}, model=f"y = {formula}", noise=noise, priors=flat("a"))
    population = (1.6, 0.9) if key == "x_error" else ()
    expected = integrated(
        lambda x: stats.norm(curve(x), sd).logpdf(y), population and stats.norm(*population)
    )
    assert log_likelihood(target, 1.5, *population) == pytest.approx(expected, abs=0.002)


K = np.array([1, 4, 2, 7, 5, 14])


@pytest.mark.parametrize(
    ("noise", "log_density"),
    [
        ({"distribution": "poisson"}, lambda mean: stats.poisson(mean).logpmf(K)),
        ({"distribution": "student_t(3, 0.5)"}, lambda mean: stats.t(3, mean, 0.5).logpdf(K)),
        ({"distribution": "normal(0.2 * model)"}, lambda mean: stats.norm(mean, 0.2 * mean).logpdf(K)),
        (
            {"distribution": "normal(1)", "upper_limit": "k < 3"},
            lambda mean: np.where(K < 3, stats.norm(mean).logcdf(K), stats.norm(mean).logpdf(K)),
        ),
    ],
)
def test_other_noise(noise, log_density):
    noise = noise | {"x_jitter": {"x": ERROR}}
    target = posterior({"x": X, "k": K}, model="k = exp(a * x)", noise=noise, priors=flat("a"))
    expected = integrated(lambda x: log_density(np.exp(0.8 * x)))
    assert log_likelihood(target, 0.8) == pytest.approx(expected, abs=1e-3)


def test_two_straight_columns():
    noise = {"distribution": "normal(0.5)", "x_jitter": {"x": 0.2, "z": 0.3}}
    target = posterior(
        {"x": X, "z": MISSES, "k": K}, model="k = a * x + b * z", noise=noise, priors=flat("a b")
    )
    expected = stats.norm(3 * X + 2 * MISSES, np.sqrt(0.5**2 + 0.6**2 + 0.6**2)).logpdf(K).sum()
    assert log_likelihood(target, 3, 2) == pytest.approx(expected)


@pytest.mark.parametrize(("columns", "priors"), [({"x_sd": 0.1 * X}, {}), ({}, {"x_sd": "halfnormal(1)"})])
def test_an_error_called_x_sd_is_not_the_population(columns, priors):
    noise = {"distribution": "normal(1)", "x_error": {"x": "x_sd"}}
    target = posterior({"x": X, "k": K} | columns, model="k = a * x", noise=noise, priors=flat("a") | priors)
    assert target.space.names == ("a", *priors, "true_x_mean", "true_x_sd")


def jittered(formula, y, sd=0.05, **keys):
    noise = {"distribution": f"normal({sd})", "x_jitter": {"x": ERROR}}
    return posterior({"x": X, "y": y}, model=f"y = {formula}", **{"noise": noise, "priors": flat("a")} | keys)


def test_a_true_x_far_beyond_its_error_bar():
    y = np.array([1.0, 0, 0, 1, 1, 1])  # the first row must have missed by 7.5 sds
    true = X + ERROR * np.linspace(-15, 15, 100_001)[:, None]
    logs = stats.norm(special.expit(40 * (true - 1.9)), 0.02).logpdf(y) + stats.norm(X, ERROR).logpdf(true)
    expected = np.log(integrate.simpson(np.exp(logs), x=true, axis=0)).sum()
    assert log_likelihood(jittered("expit(40 * (x - a))", y, 0.02), 1.9) == pytest.approx(expected, abs=0.005)


def test_the_gradient_and_chi_squared():
    noise = {"distribution": "normal(s)", "x_error": {"x": "e"}}
    target = jittered(
        "tanh(a * (x - 1.6))", np.tanh(3 * (X + ERROR * MISSES - 1.6)), noise=noise, priors=flat("a s e")
    )
    point, steps = np.array([[3, 0.05, 0.2, 1.5, 1]]), 1e-5 * np.eye(5)
    fine = Posterior(target.model.with_runtime(refinement=2))
    expected = (fine(point + steps) - fine(point - steps)) / 2e-5
    np.testing.assert_allclose(target.gradient(point)[1][0], expected, rtol=0.01, atol=0.01)
    (dataset,) = jittered("a * x + 1e-9 * x^2", 2 * X + MISSES, 0.3).model.datasets
    residuals = dataset.frame.evaluate([dataset.likelihood.residual], np.array([[2.0]]))[0][0]
    np.testing.assert_allclose(residuals, MISSES / 0.5, atol=0.01)


def test_a_python_model_is_called_once_for_many_values_of_x(tmp_path):
    file = tmp_path / "curve.py"
    file.write_text(
        "import numpy as np\ncalls = []\ndef f(x, a):\n    calls.append(1)\n    return np.exp(float(a) * x)\n"
    )
    y, points = np.exp(0.8 * X), np.array([[0.7], [0.8]])
    target = jittered(f'"{file}":f(x, a)', y)
    calls = module_of(target.model.python_calls[0].callee.source).calls
    calls.clear()
    np.testing.assert_allclose(target(points), jittered("exp(a * x)", y)(points))
    assert len(calls) < 40


def population_density(shape, x, errors, u):
    mixture = components([number(value) for value in shape], x, errors)
    logs = Frame(ArrayTable("", {"u": u})).constant(log_mixture(mixture, Node("column", "u")))
    return np.exp(logs) / np.sqrt(2 * np.pi)


def test_a_population_takes_the_shape_of_the_recorded_x():
    rng, errors, grid = np.random.default_rng(0), np.full(2000, 0.2), np.linspace(-6, 6, 1201)
    assert shape_parameters(rng.normal(3, 1, 2000), errors) == 0
    x = rng.normal(rng.normal(rng.choice([-0.95, 0.95], 2000), np.sqrt(1 - 0.95**2)), 0.2)
    assert shape_parameters(x, errors) == 2
    exact = stats.norm([[-0.95], [0.95]], np.sqrt(1 - 0.95**2)).pdf(grid).mean(axis=0)
    assert integrate.simpson(np.abs(population_density([0, 0], x, errors, grid) - exact), x=grid) < 0.1
    # Whatever its shape, x_mean and x_sd stay its mean and sd.
    density = population_density([1, -1, 0.5, 2], x, errors, grid)
    moments = [integrate.simpson(density * grid**power, x=grid) for power in range(3)]
    np.testing.assert_allclose(moments, [1, 0, 1], atol=1e-6)


def skewed_data():
    rng = np.random.default_rng(0)
    true = 2 + rng.exponential(1, 200)
    return {"x": rng.normal(true, 0.3), "y": rng.normal(10 * np.exp(-true / 1.5), 0.1)}


SKEWED = {"model": "y = a * exp(-x / 1.5)", "noise": {"distribution": "normal(0.1)", "x_error": {"x": 0.3}}}


def test_the_shape_enters_the_likelihood_and_its_gradient():
    data, grid = skewed_data(), np.linspace(-1, 12, 3001)
    target = posterior(data, priors=flat("a"), **SKEWED)
    assert target.space.names[:5] == ("a", "x_mean", "x_sd", "x_shape1", "x_shape2")
    point = np.array([[10, 3, 0.9, *np.linspace(-1, 1, len(target.space.names) - 3)]])
    population = population_density(point[0, 3:], data["x"], np.full(200, 0.3), (grid - 3) / 0.9) / 0.9
    rows = stats.norm(grid, 0.3).pdf(data["x"][:, None])
    rows *= stats.norm(10 * np.exp(-grid / 1.5), 0.1).pdf(data["y"][:, None])
    expected = np.log(integrate.simpson(rows * population, x=grid)).sum()
    assert log_likelihood(target, *point[0]) == pytest.approx(expected, abs=0.02)
    fine = Posterior(target.model.with_runtime(refinement=2))
    np.testing.assert_allclose(target.gradient(point)[1], fine.gradient(point)[1], rtol=0.01, atol=0.03)


def test_a_component_far_narrower_than_the_grid_gains_no_false_weight():
    target = posterior(skewed_data(), priors=flat("a"), **SKEWED)
    points = np.zeros((60, len(target.space.names)))
    points[:, :4] = [10, 3, 0.9, -12]
    points[:, 1] += np.linspace(-0.1, 0.1, len(points))
    assert (target(points) < Posterior(target.model.with_runtime(refinement=2))(points) + 0.1).all()


def test_a_straight_line_needs_no_shape():
    target = posterior(skewed_data(), priors=flat("a"), **SKEWED | {"model": "y = a * x"})
    assert target.space.names == ("a", "x_mean", "x_sd")


def test_a_chain_keeps_its_shape():
    config = SKEWED | {"priors": {"a": "uniform(5, 20)"}, "iterations": 20}
    chain = mcfit.run(config, skewed_data(), seed=1, prior_only=True)
    assert "x_shape1" in model_of(chain).names


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_shared_grid_agrees_with_the_adaptive_rule(origin):
    """The rows are many enough for several bands, and have their own error bars and an outlier."""
    rng = np.random.default_rng(0)
    true, dx, dy = rng.normal(0, 2, 300), rng.uniform(0.2, 0.4, 300), rng.uniform(0.1, 0.2, 300)
    y = rng.normal(np.tanh(true), dy) + 3 * (np.arange(300) == 7)
    data = {"x": origin + rng.normal(true, dx), "y": y, "dx": dx, "dy": dy}
    noise = {"distribution": "normal(s * dy)", "x_jitter": {"x": "e * dx"}}
    target = posterior(data, model=f"y = tanh(a * (x - {origin}))", noise=noise, priors=flat("a s e"))
    points, fine = rng.uniform(0.8, 1.3, (5, 3)), Posterior(target.model.with_runtime(refinement=2))
    np.testing.assert_allclose(target(points), fine(points), atol=0.02)
    np.testing.assert_allclose(target.gradient(points)[1], fine.gradient(points)[1], rtol=0.005, atol=0.2)


def test_every_row_near_a_turning_point():
    """Two peaks that are about to merge are the hardest thing to tell from one that is resolved."""
    x, y = (grid.ravel() for grid in np.meshgrid(np.linspace(1.6, 2.1, 20), np.linspace(0, 0.5, 20)))
    noise = {"distribution": "normal(0.05)", "x_jitter": {"x": ERROR}}
    target = posterior({"x": x, "y": y}, model="y = a * (x - 1.6)^2", noise=noise, priors=flat("a"))
    true = np.linspace(0, 3.6, 2001)[:, None]
    densities = stats.norm(x, ERROR).pdf(true) * stats.norm(1.5 * (true - 1.6) ** 2, 0.05).pdf(y)
    ((_, found),) = target.model.datasets[0].pointwise(np.array([[1.5]]))
    np.testing.assert_allclose(found[0], np.log(integrate.simpson(densities, x=true, axis=0)), atol=0.01)
