"""Each noise model's likelihood against one written with SciPy, and the data that it refuses."""

import numpy as np
import pytest
from scipy import stats

from mcfit.model.noise.simulation import simulate_responses
from tests.support.built_models import COLUMNS, X, Y, flat, loaded, log_likelihood, posterior, refusal

A, S = 1.9, 0.6
MEAN, DY, K = A * X, COLUMNS["dy"], COLUMNS["k"]
KINDS = {
    "normal(s)": ("y", stats.norm(MEAN, S)),
    "normal(s * dy)": ("y", stats.norm(MEAN, S * DY)),
    "normal(sqrt(dy^2 + (s * model)^2))": ("y", stats.norm(MEAN, np.hypot(DY, S * MEAN))),
    "student_t(3, s)": ("y", stats.t(3, MEAN, S)),
    "student_t(1e17 * s, dy)": ("y", stats.norm(MEAN, DY)),
    "lognormal(s)": ("y", stats.lognorm(S, scale=MEAN)),
    "poisson": ("k", stats.poisson(MEAN)),
    "negative_binomial(s)": ("k", stats.nbinom(S, S / (S + MEAN))),
    "binomial(dose)": ("k", stats.binom(COLUMNS["dose"], MEAN / 10)),
}
COVARIANCE = 0.2 * np.exp(-np.abs(X[:, None] - X)) + np.diag(DY**2)


def likelihood_with(noise, response="y", columns=COLUMNS, **keys):
    model = f"{response} = a * x" + (" / 10" if "(dose)" in str(noise) else "")
    return log_likelihood(
        posterior(columns, model=model, noise=noise, priors=flat("a s"), derived={"d": "s"}, **keys), A, S
    )


def log_densities(reference, values):
    return reference.logpmf(values) if values is K else reference.logpdf(values)


@pytest.mark.parametrize("noise", KINDS)
def test_density(noise):
    response, reference = KINDS[noise]
    assert likelihood_with(noise, response) == pytest.approx(
        log_densities(reference, COLUMNS[response]).sum()
    )


@pytest.mark.parametrize("noise", KINDS)
@pytest.mark.parametrize(("upper", "lower"), [([0, 1], [4]), ([5], [0, 3])])
def test_censoring(noise, upper, lower):
    response, reference = KINDS[noise]
    values = COLUMNS[response]
    expected = log_densities(reference, values)
    expected[upper] = reference.logcdf(values)[upper]
    expected[lower] = reference.logsf(values - (values is K))[lower]  # a limit includes its own count
    marks = {"below": np.isin(range(6), upper), "note": np.where(np.isin(range(6), lower), ">", "")}
    settings = {"distribution": noise, "upper_limit": "below", "lower_limit": 'note == ">"'}
    assert likelihood_with(settings, response, COLUMNS | marks) == pytest.approx(expected.sum())


def test_rows_with_an_empty_mark_are_measurements():
    noise = {"distribution": "normal(s)", "upper_limit": "below"}
    blank, zero = (COLUMNS | {"below": [1, *[value] * 5]} for value in (np.nan, 0))
    assert likelihood_with(noise, columns=blank) == likelihood_with(noise, columns=zero)


def test_negative_binomial_tends_to_poisson():
    assert likelihood_with("negative_binomial(1e17 * s)", "k") == pytest.approx(
        likelihood_with("poisson", "k")
    )


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial(2)", "binomial(5)"])
def test_a_mean_of_zero_allows_zero_counts_and_a_negative_one_nothing(noise):
    target = posterior({"x": [0, 1], "k": [0, 0]}, model="k = a * x", noise=noise, priors=flat("a"))
    assert log_likelihood(target, 0) == pytest.approx(0)
    assert log_likelihood(target, -0.1) == -np.inf


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial(2)", "binomial(5)"])
def test_a_count_is_no_likelier_than_its_tiny_mean_allows(noise):
    target = posterior({"x": [1, 1], "k": [0, 2]}, model="k = a * x", noise=noise, priors=flat("a"))
    assert log_likelihood(target, 1e-305) - log_likelihood(target, 1e-205) == pytest.approx(-200 * np.log(10))
    assert log_likelihood(target, 0) == -np.inf


def test_a_definition_can_use_the_fitted_value():
    found = likelihood_with("normal(spread)", define={"spread": "s * sqrt(model)"})
    assert found == pytest.approx(stats.norm(MEAN, S * np.sqrt(MEAN)).logpdf(Y).sum())


def test_a_fitted_noise_is_not_judged_at_arbitrary_values():
    found = likelihood_with("normal(exp(-1000 * x * (a - 1.9)) * (a - s) * dy)")
    assert found == pytest.approx(stats.norm(MEAN, (A - S) * DY).logpdf(Y).sum())


@pytest.mark.parametrize(
    ("distribution", "added"),
    [
        (None, 0 * X),
        ("normal(dy)", DY),
        ("normal(s)", S + 0 * X),
        ("normal(s * dy)", S * DY),
        ("normal(s * model)", S * MEAN),
    ],
)
def test_covariance_is_cut_down_with_the_rows(tmp_path, distribution, added):
    np.savetxt(tmp_path / "covariance.txt", COVARIANCE)
    noise = {"covariance": str(tmp_path / "covariance.txt"), "distribution": distribution}
    columns, kept = COLUMNS | {"y": np.where(X == 2, np.nan, Y)}, [0, 2, 4, 5]
    found = likelihood_with(noise, columns=columns, data={"where": "x != 1"})
    total = (COVARIANCE + np.diag(added**2))[np.ix_(kept, kept)]
    assert found == pytest.approx(stats.multivariate_normal(MEAN[kept], total).logpdf(Y[kept]))


@pytest.mark.parametrize("by", [None, "well"])
def test_ar1(by):
    series = np.array(COLUMNS[by] if by else [""] * 6)
    same = series[:, None] == series
    step = np.tril(same).sum(axis=1)
    covariance = same * S ** np.abs(step[:, None] - step) * np.outer(DY, DY)
    found = likelihood_with({"distribution": "normal(dy)", "ar1": "s", "ar1_by": by})
    assert found == pytest.approx(stats.multivariate_normal(MEAN, covariance).logpdf(Y))


@pytest.mark.parametrize(
    ("noise", "third", "words"),
    [
        ("poisson", {"k": -1}, "is negative"),
        ("negative_binomial(s)", {"k": 1.5}, "not a whole number"),
        ("binomial(dose)", {"k": 11}, "more than the number of trials"),
        ("binomial(dose)", {"dose": 9.5}, "trials is not a whole number"),
        ("normal(dy)", {"dy": 0}, "zero, negative or undefined"),
        ("normal(s * dy)", {"dy": -1}, "zero, negative or undefined"),
        ("student_t(4, sqrt(s * dy))", {"dy": 0}, "zero, negative or undefined"),
        ({"distribution": "normal(1)", "x_jitter": {"x": "dy"}}, {"dy": 0}, "not above zero"),
        ({"upper_limit": "k < 2", "lower_limit": "k == 1"}, {}, "both an upper and a lower"),
    ],
)
def test_impossible_rows_are_named(noise, third, words):
    columns = COLUMNS | {name: np.where(X == 1.5, value, COLUMNS[name]) for name, value in third.items()}
    message = refusal(columns, model="k = a * x", noise=noise, priors=flat("a s"), derived={"d": "s"})
    assert message.startswith("data.csv, row 3: ")
    assert words in message


@pytest.mark.parametrize(
    ("noise", "words"),
    [
        ("lognormal(1)", "not above zero"),
        ("gaussian(1)", 'Did you mean "normal"'),
        ("dy", "write normal(...)"),
        ("student_t(1)", "student_t(nu, scale)"),
        ("normal(0)", "above zero"),
        ({"ar1": "1"}, "between -1 and 1"),
        ({"distribution": "poisson", "ar1": "0.5"}, "normal noise only"),
        ({"upper_limit": "dy"}, "marks every row"),
        ({"upper_limit": "k < a"}, "a condition on columns"),
        ({"x_jitter": {"dose": "1"}}, 'does not use "dose"'),
        ({"x_jitter": {"x": "model"}}, "fitted value"),
        ({"x_jitter": {"x": "1"}, "x_error": {"x": "1"}}, "x_jitter"),
    ],
)
def test_refusals(noise, words):
    assert words in refusal(model="k = a * x", noise=noise, priors=flat("a"))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.eye(5), "5 by 5"),
        (np.ones((6, 6)), "not positive definite"),
        (np.tril(COVARIANCE), "not symmetric"),
    ],
)
def test_bad_covariance(tmp_path, matrix, words):
    np.savetxt(path := tmp_path / "covariance.txt", matrix)
    assert words in refusal(model="y = a * x", noise={"covariance": str(path)}, priors=flat("a"))


@pytest.mark.parametrize("model", ["sigma = a * x", "Sigma = a * x", "y = a * Sigma"])
def test_a_column_in_the_model_is_never_taken_for_error_bars(model):
    assert "Name the noise yourself" in refusal(COLUMNS | {"Sigma": Y}, model=model, priors=flat("a"))


def test_default_noise():
    keys = {"define": {"ratio": "a / sigma"}, "derived": {"signal": "ratio"}}
    found = loaded(model="y = a * x", priors=flat("a"), **keys)
    assert [prior.text for prior in found.model.priors] == ["flat", "jeffreys"]
    assert found.readings[0].unused_errors.columns[0] == "dy"


def test_ar1_follows_its_order_and_asks_for_one():
    keys = {"model": "y = a * x", "priors": flat("a")}
    noise, order = {"distribution": "normal(1)", "ar1": 0.7}, [3, 0, 5, 1, 4, 2]
    expected = log_likelihood(posterior({"x": X, "y": Y}, noise=noise, **keys), 2)
    shuffled = {"x": X[order], "y": Y[order]}
    assert "ar1_order: x" in refusal(shuffled, noise=noise, **keys)
    assert log_likelihood(posterior(shuffled, noise=noise | {"ar1_order": "x"}, **keys), 2) == pytest.approx(
        expected
    )
    assert log_likelihood(
        posterior(shuffled, noise=noise | {"ar1_order": "row"}, **keys), 2
    ) != pytest.approx(expected)


def test_split_normal_judges_a_model_above_by_the_upper_bar():
    keys = {"model": "y = a", "priors": flat("a")}
    target = posterior({"y": [1.0]}, noise="split_normal(0.5, 2)", **keys)
    peak = np.log(np.sqrt(2 / np.pi) / 2.5)
    assert [log_likelihood(target, a) for a in (3, 0)] == pytest.approx([peak - 0.5, peak - 2])
    drawn = simulate_responses(target.model.datasets[0], np.zeros((20_000, 1)), np.random.default_rng(0))[0]
    for y in (-2.0, 0.0, 0.5):
        for key, share in [("upper_limit", (drawn <= y).mean()), ("lower_limit", (drawn >= y).mean())]:
            noise = {"distribution": "split_normal(0.5, 2)", key: "y < 9"}
            chance = np.exp(log_likelihood(posterior({"y": [y]}, noise=noise, **keys), 0))
            assert chance == pytest.approx(share, abs=4 * np.sqrt(0.25 / 20_000))
    assert (drawn < 0).mean() == pytest.approx(0.8, abs=0.012)


def test_the_default_noise_written_out_has_the_default_prior():
    target = posterior(model="y = a * x", noise="Normal( sigma )", priors=flat("a"))
    assert [prior.text for prior in target.model.priors] == ["flat", "jeffreys"]
