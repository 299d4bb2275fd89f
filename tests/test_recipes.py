"""Each recipe in docs/architecture.md, followed to the letter."""

import numpy as np
import pytest

import mcfit
from mcfit.errors import InputError
from mcfit.formula.functions import FUNCTIONS, Function
from tests.support.built_models import X, fitted, flat, loaded, posterior
from tests.support.toy_operator import with_average


def assert_gradient_is_right(target, *point):
    point, steps = np.array([point], dtype=float), 1e-6 * np.eye(len(point))
    differences = (target(point + steps) - target(point - steps)) / 2e-6
    np.testing.assert_allclose(target.gradient(point)[1][0], differences, rtol=1e-5)


def test_a_function(monkeypatch):
    softplus = Function("softplus(x)", lambda x: np.logaddexp(0, x), "expit(x)")
    monkeypatch.setitem(FUNCTIONS, "softplus", softplus)
    target = posterior(model="y = softplus(a * x)", noise="normal(1)", priors=flat("a"))
    np.testing.assert_allclose(fitted(target.model, 2), np.log1p(np.exp(2 * X)))
    assert_gradient_is_right(target, 1.5)


def test_a_function_across_rows_is_never_cut_into_blocks(monkeypatch):
    running_sum = Function(
        "running_sum(x)",
        lambda x: np.cumsum(x, axis=-1),
        couples_rows=True,
        transpose=lambda x: np.cumsum(x[..., ::-1], axis=-1)[..., ::-1],
    )
    monkeypatch.setitem(FUNCTIONS, "running_sum", running_sum)
    t = np.arange(9000) / 1000
    y = np.cumsum(np.exp(-t / 0.5)) + np.random.default_rng(1).normal(0, 5, len(t))
    config = {"model": "y = running_sum(exp(-t / tau))", "noise": "normal(5)"}
    config |= {"priors": {"tau": "uniform(0.05, 5)"}, "ess": 400}
    draws = mcfit.run(config, {"t": t, "y": y}, seed=1)["tau"]
    assert abs(draws.mean() - 0.5) < 4 * draws.std() < 1e-3
    target = posterior({"t": t, "y": y}, **config)
    assert_gradient_is_right(target, 0.6)
    curves = [
        values
        for _, (values,) in target.model.datasets[0].frame.in_blocks(
            [target.model.datasets[0].model], np.full((100, 1), 0.5)
        )
    ]
    np.testing.assert_allclose(np.hstack(curves)[0], np.cumsum(np.exp(-t / 0.5)))


def test_an_operator(monkeypatch):
    with_average(monkeypatch)
    target = posterior(model="y = average(a * exp(-u / b), u, 0, x)", noise="normal(1)", priors=flat("a b"))
    np.testing.assert_allclose(fitted(target.model, 2, 3), 2 * 3 * -np.expm1(-X / 3) / X)
    assert_gradient_is_right(target, 2, 3)
    assert target.linear.indices.tolist() == [0]
    plain = posterior(model="y = a * exp(-x / b)", noise="normal(1)", priors=flat("a b"))
    assert target.cost > 2 * plain.cost


def test_an_operator_cannot_vary_a_function_across_rows(monkeypatch):
    with_average(monkeypatch)
    total = Function("running_sum(x)", lambda x: np.cumsum(x, axis=-1), couples_rows=True)
    monkeypatch.setitem(FUNCTIONS, "running_sum", total)
    with pytest.raises(InputError, match="running_sum depends on other rows"):
        loaded(model="y = average(running_sum(a * x), x, 0, 1)", priors=flat("a"))
