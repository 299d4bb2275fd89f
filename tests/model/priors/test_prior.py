"""Priors against scipy.stats: densities, tails, truncation and draws."""

import numpy as np
import pytest
from scipy import stats

from tests.support.built_models import COLUMNS, fitted, flat, loaded, log_likelihood, posterior, refusal

REFERENCES = {
    "uniform(0.1, 3)": stats.uniform(0.1, 2.9),
    "loguniform(0.1, 3)": stats.loguniform(0.1, 3),
    "normal(1, 2)": stats.norm(1, 2),
    "lognormal(0.3, 0.8)": stats.lognorm(0.8, scale=np.exp(0.3)),
    "halfnormal(2)": stats.halfnorm(scale=2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "halfcauchy(2)": stats.halfcauchy(scale=2),
    "student_t(4, 1, 2)": stats.t(4, 1, 2),
    "exponential(2)": stats.expon(scale=0.5),
    "gamma(3, 2)": stats.gamma(3, scale=0.5),
    "beta(2, 5)": stats.beta(2, 5),
}
VALUES = np.array([-7, -0.5, 0.05, 0.25, 0.32, 0.6, 0.9, 2, 40])


def prior_of(**priors):
    return posterior(None, log_likelihood=" + ".join(f"0 * {name}" for name in priors), priors=priors)


@pytest.mark.parametrize("text", REFERENCES)
@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, np.inf), (0.3, np.inf), (-np.inf, 0.7), (0.3, 0.35), (-1, 0.7)]
)
def test_density_and_draws(text, low, high):
    reference = REFERENCES[text]
    target = prior_of(p=f"{text[:-1]}, lower={low}, upper={high})")
    mass = reference.cdf(high) - reference.cdf(low)
    expected = np.where((low < VALUES) & (high > VALUES), reference.logpdf(VALUES) - np.log(mass), -np.inf)
    np.testing.assert_allclose(target.log_prior(VALUES[:, None]), expected, rtol=1e-9)
    draws = target.guess(np.random.default_rng(1), 500)[:, 0]
    assert stats.kstest((reference.cdf(draws) - reference.cdf(low)) / mass, "uniform").pvalue > 1e-4


@pytest.mark.parametrize(("low", "high"), [(-30, -0.1), (-9, -0.1), (-30, -0.3), (-8, -6)])
def test_a_negative_loguniform_mirrors_a_positive_one(low, high):
    target = prior_of(p=f"loguniform(-30, -0.1, lower={low}, upper={high})")
    mirrored = stats.loguniform(-high, -low)
    np.testing.assert_allclose(target.log_prior(VALUES[:, None]), mirrored.logpdf(-VALUES), rtol=1e-9)
    assert stats.kstest(-target.guess(np.random.default_rng(1), 500)[:, 0], mirrored.cdf).pvalue > 1e-4


@pytest.mark.parametrize("text", REFERENCES)
def test_density_as_a_function(text):
    formula = text.replace("(", "_pdf(x, ")
    model = loaded({"x": VALUES, "y": VALUES}, model=f"y = a * {formula}", priors=flat("a")).model
    np.testing.assert_allclose(fitted(model, 1, 1), REFERENCES[text].pdf(VALUES), rtol=1e-9)


def test_log_of_a_density_does_not_underflow():
    target = posterior({"t": [1.0, 2000]}, log_likelihood="log(exponential_pdf(t, r))", priors=flat("r"))
    assert log_likelihood(target, 2) == pytest.approx(2 * np.log(2) - 4002)


@pytest.mark.parametrize(("low", "high"), [(40, 41), (-41, -40), (50, np.inf)])
def test_truncation_far_in_a_tail(low, high):
    target, reference = prior_of(p=f"normal(0, 1, lower={low}, upper={high})"), stats.truncnorm(low, high)
    draws = target.guess(np.random.default_rng(1), 500)
    np.testing.assert_allclose(target.log_prior(draws), reference.logpdf(draws[:, 0]), atol=1e-9)
    assert stats.kstest(draws[:, 0], reference.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("normal(m, 1, lower=0)", lambda m: stats.truncnorm(-m, np.inf, m)),
        ("normal(0, 1, lower=m, upper=2 * m)", lambda m: stats.truncnorm(m, 2 * m)),
        ("uniform(m, 2)", lambda m: stats.uniform(m, 2 - m)),
        ("uniform(0, 1.5, upper=m)", lambda m: stats.uniform(0, min(m, 1.5))),
        ("positive(upper=m)", lambda m: stats.uniform(0, m)),
        ("jeffreys(lower=m, upper=3)", lambda m: stats.loguniform(m, 3)),
        ("exponential(m, upper=1)", lambda m: stats.truncexpon(m, scale=1 / m)),
    ],
)
def test_normalised_at_every_value_of_another_parameter(text, given):
    target = prior_of(p=text, m="uniform(0.1, 1.9)")
    for m in (0.2, 0.8, 1.7):
        found = target.log_prior(np.column_stack([VALUES, np.full(len(VALUES), m)]))
        np.testing.assert_allclose(found, given(m).logpdf(VALUES) - np.log(1.8), atol=1e-9)
    draws = target.guess(np.random.default_rng(1), 60)
    assert stats.kstest([given(m).cdf(p) for p, m in draws], "uniform").pvalue > 1e-4


@pytest.mark.parametrize(
    "text", ["normal(0, m)", "uniform(0, m)", "gamma(m, 1)", "normal(0, 1, lower=0, upper=m)"]
)
def test_impossible_arguments_have_no_density(text):
    assert prior_of(p=text, m="flat").log_prior(np.array([[0.5, -1.5]])) == -np.inf


def test_rounding_makes_no_false_peaks_far_outside_a_bound():
    means = -np.geomspace(1e3, 1e25, 200)
    found = prior_of(p="normal(m, 0.07, lower=0)", m="flat").log_prior(np.column_stack([0 * means, means]))
    # At its bound, the density tends to that of an exponential.
    assert (found <= np.log(-means / 0.07**2) + 1e-6).all()
    assert found[0] == pytest.approx(np.log(1e3 / 0.07**2))


def test_an_angle_repeats_wherever_it_is_used():
    target = posterior(
        model='y = b * x + phi + psi["w1"] + psi',
        noise="normal(4 + phi)",
        priors={"phi": "angle", "b": "normal(phi, 1)", "psi[well]": "angle"},
        constraints=["phi < 1"],
    )
    point = np.array([[0.5, 1, 0.1, 0.2, 0.3]])
    assert np.isfinite(target(point))
    assert target(point + 2 * np.pi * np.array([1, 0, -1, 2, 1])) == pytest.approx(target(point))


def test_nested_hierarchy():
    priors = {"r[well]": "lognormal(mu[medium], s)", "mu[medium]": "normal(0, 2)", "s": "halfnormal(1)"}
    target = posterior(model="y = r * x", noise="normal(dy)", priors=priors)
    assert target.space.names == ("r[w2]", "r[w1]", "r[007]", "mu[rich]", "mu[poor]", "s")
    r, mu, s = np.array([1.5, 2, 2.5]), np.array([0.2, 0.9]), 0.4
    expected = (
        stats.lognorm(s, scale=np.exp(mu[[0, 0, 1]])).logpdf(r).sum()
        + stats.norm(0, 2).logpdf(mu).sum()
        + stats.halfnorm.logpdf(s)
        + stats.norm(r[[0, 1, 0, 2, 1, 2]] * COLUMNS["x"], COLUMNS["dy"]).logpdf(COLUMNS["y"]).sum()
    )
    assert target(np.array([[*r, *mu, s]]))[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"a": "uniform(2, 1)"}, "lower bound first"),
        ({"a": "normal(0, -1)"}, "must be above zero"),
        ({"a": "loguniform(0, 1)"}, "must be above zero"),
        ({"a": "normal(0)"}, "Write normal(mean, sd)"),
        ({"a": "unifrom(0, 1)"}, 'Did you mean "uniform"'),
        ({"a": "gaussian(0, 1)"}, 'Did you mean "normal"'),
        ({"a": "max(doze)"}, 'Did you mean "dose"'),
        ({"a": "uniform(0, x)"}, "max(x)"),
        ({"a": "normal(b, 1)", "b": "normal(a, 1)"}, "depend on themselves"),
        ({"a": "jeffreys"}, "jeffreys(lower=low)"),
        ({"a": "flat", "b": "flat"}, 'no formula uses "b"'),
        ({"a": "flat", "x": "flat"}, "both a parameter and a column"),
        ({"a[wel]": "flat"}, 'Did you mean "well"'),
        ({'a["w1"]': "1"}, "a key declares all of them"),
        ({"a[well]": "normal(m[well], 1)", "m[medium]": "flat"}, "Write m[medium]"),
        ({"a[medium]": "normal(m, 1)", "m[well]": "flat"}, 'not constant within medium "rich"'),
        ({"a": "normal(m, 1)", "m[well]": "flat"}, "needs a single value"),
    ],
)
def test_refusals(priors, words):
    message = refusal(model="y = a * x", priors=priors)
    assert message.startswith("fit.yaml")
    assert words in message


def test_two_jeffreys_scales_are_refused():
    priors = {"a": "flat", "s": "jeffreys", "f": "jeffreys"}
    assert "only scale" in refusal(model="y = a * x", noise="normal(s * f)", priors=priors)
