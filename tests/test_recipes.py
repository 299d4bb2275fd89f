"""Each recipe in docs/architecture.md, followed to the letter."""

import numpy as np
import pytest
from scipy import stats

import mcfit
from mcfit.analysis.notes import fit
from mcfit.errors import InputError
from mcfit.formula.functions import FUNCTIONS, Function
from mcfit.model.distributions import Distribution
from mcfit.model.noise.correlated.base import CORRELATIONS
from mcfit.model.noise.correlated.factors import DenseFactor, Factorised
from mcfit.model.noise.kinds import NOISE_KINDS, NoiseKind
from mcfit.records import Note
from tests.support.built_models import X, Y, fitted, flat, loaded, log_likelihood, posterior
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


def test_a_noise_model(monkeypatch):
    laplace = Distribution(
        "laplace",
        ("centre", "scale"),
        "two-sided exponential",
        "-abs(x - centre) / scale - log(2 * scale)",
        lambda rng, shape, centre, scale: centre + scale * laplace_from(rng.standard_normal(shape)),
        positive=("scale",),
        information=(("x - centre", "1 / scale"), ("scale", "1 / scale")),
    )
    kind = NoiseKind(laplace, ("scale",), "sharp scatter", ("model", "scale"), spread="scale", scale="scale")
    monkeypatch.setitem(NOISE_KINDS, "laplace", kind)
    config = {"model": "y = a * x", "noise": "laplace(s)", "priors": {"a": "flat", "s": "jeffreys"}}
    assert log_likelihood(posterior(**config), 2, 0.3) == pytest.approx(
        stats.laplace(2 * X, 0.3).logpdf(Y).sum()
    )
    assert_recovers(config, {"a": 2, "s": 0.3})


def laplace_from(z):
    return stats.laplace.ppf(stats.norm.cdf(z))


def assert_recovers(config, truth):
    data = mcfit.simulate(config, at={"x": np.linspace(1, 3, 40)}, values=truth, seed=1)
    chain = mcfit.run(config | {"ess": 400}, data, seed=1)
    assert all(abs(chain[name].mean() - value) < 4 * chain[name].std() for name, value in truth.items())
    band = chain.predict(x=[2.0])
    assert band["predictive_lower"] < band["lower"] < band["upper"] < band["predictive_upper"]


class SharedOffset(Factorised):
    """One unknown offset for all the rows. It borrows the key ar1, since a test cannot add a key."""

    def __init__(self, settings, scope, scatter):
        super().__init__(settings, scope, scatter)
        self.added_sd = scope.formula(settings.ar1)
        self.trees = self.arguments = [self.added_sd]

    def sizes(self):
        return self.scatter.frame.rows**2, self.scatter.frame.rows

    def factor(self, sd, offset):
        return DenseFactor([(np.arange(self.scatter.frame.rows), offset[:, :, None] ** 2)], sd)


def test_a_kind_of_correlated_noise(monkeypatch):
    monkeypatch.setitem(CORRELATIONS, "ar1", f"{__name__}:SharedOffset")
    config = {"model": "y = a * x", "noise": {"distribution": "normal(0.2)", "ar1": "s"}}
    config["priors"] = {"a": "flat", "s": "halfnormal(1)"}
    target, exact = posterior(**config), stats.multivariate_normal(2 * X, 0.25 + 0.04 * np.eye(len(X)))
    assert log_likelihood(target, 2, 0.5) == pytest.approx(exact.logpdf(Y))
    assert_gradient_is_right(target, 1.9, 0.5)
    assert_recovers(config, {"a": 2, "s": 0.5})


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
    assert target.structure.cost.point > plain.structure.cost.point


def test_an_operator_cannot_vary_a_function_across_rows(monkeypatch):
    with_average(monkeypatch)
    total = Function("running_sum(x)", lambda x: np.cumsum(x, axis=-1), couples_rows=True)
    monkeypatch.setitem(FUNCTIONS, "running_sum", total)
    with pytest.raises(InputError, match="running_sum depends on other rows"):
        loaded(model="y = average(running_sum(a * x), x, 0, 1)", priors=flat("a"))


def test_a_note(monkeypatch):
    def outlier(facts):
        for _, residuals in facts.residuals():
            if np.abs(residuals).max() > 5:
                yield Note(kind="outlier", message="A row is far from the curve. Check it.")

    monkeypatch.setattr(fit, "FINDERS", [*fit.FINDERS, outlier])
    config = {"model": "y = a * x", "noise": "normal(1)", "priors": flat("a")}
    x = np.arange(30.0)
    data = {"x": x, "y": 2 * x + 9 * (x == 0)}
    chain = mcfit.run(config, data, seed=1)
    assert "Note (outlier): A row is far" in str(chain)
    assert "outlier" in [note["kind"] for note in mcfit.optimize(config, data)["notes"]]
    with pytest.warns(UserWarning) as remarks:
        chain.predict(x=[1.0])
    assert any("A row is far" in str(remark.message) for remark in remarks)
