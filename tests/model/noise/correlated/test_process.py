"""Gaussian processes, against dense algebra on the kernels as the manual writes them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcfit.model.frame import Frame
from mcfit.tables.table import ArrayTable
from tests.support.built_models import flat, posterior, refusal


def oscillator(r, period, quality):
    angle, eta = 2 * np.pi * r / period, np.sqrt(complex(1 - 1 / (4 * quality**2)) + 1e-30)
    return (
        np.exp(-angle / (2 * quality)) * (np.cos(eta * angle) + np.sin(eta * angle) / (2 * eta * quality))
    ).real


def matern32(r, length):
    return (1 + 3**0.5 * r / length) * np.exp(-(3**0.5) * r / length)


def matern52(r, length):
    a = 5**0.5 * r / length
    return (1 + a + a**2 / 3) * np.exp(-a)


def smooth(r, length):
    return np.exp(-(r**2) / (2 * length**2))


KERNELS = {
    "matern12(t, h, l)": lambda r, h, length: h**2 * np.exp(-r / length),
    "matern32(t, h, l)": lambda r, h, length: h**2 * matern32(r, length),
    "matern52(t, h, l)": lambda r, h, length: h**2 * matern52(r, length),
    "oscillator(t, h, 4, l)": lambda r, h, length: h**2 * oscillator(r, 4, length),
    "oscillator(t, h, l, 0.5)": lambda r, h, length: h**2 * oscillator(r, length, 0.5),
    "squared_exponential(t, h, l)": lambda r, h, length: h**2 * smooth(r, length),
    "quasi_periodic(t, h, 3, l, 0.7)": lambda r, h, length: (
        h**2 * smooth(r, 3) * np.exp(-(np.sin(np.pi * r / length) ** 2) / (2 * 0.7**2))
    ),
    "matern32(t, h, l) + oscillator(t, 0.5, 2, 3) + matern12(t, h, 1)": lambda r, h, length: (
        h**2 * (matern32(r, length) + np.exp(-r)) + 0.25 * oscillator(r, 2, 3)
    ),
    "matern52(t, h, l) + squared_exponential(t, 1, 2)": lambda r, h, length: (
        h**2 * matern52(r, length) + smooth(r, 2)
    ),
}
PRIORS = flat("a b s h l")


class Case:
    """Rows out of order, some at one time, and a batch of points."""

    def __init__(self, kernel, rows, points, grouped, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.kernel, self.t, self.y = (
            KERNELS[kernel],
            rng.uniform(0, 10, rows).round(1),
            rng.normal(0, 1, rows),
        )
        self.dy, self.g = rng.uniform(0.5, 2, rows), rng.choice(["p", "q", "r"] if grouped else ["p"], rows)
        self.points = np.column_stack(
            [rng.normal(0, 1, (points, 2)), np.exp(rng.uniform(-1.5, 1, (points, 3)))]
        )
        noise = {"distribution": "normal(s * dy)", "gp": kernel} | ({"gp_by": "g"} if grouped else {})
        columns = {"t": self.t, "y": self.y, "dy": self.dy, "g": self.g}
        self.target = posterior(columns, model="y = a + sin(b * t)", noise=noise, priors=PRIORS)
        self.dataset = self.target.model.datasets[0]

    def between(self, point, t, g):
        return self.kernel(np.abs(t[:, None] - self.t), *point[3:]) * (g[:, None] == self.g)

    def covariance(self, point):
        return self.between(point, self.t, self.g) + np.diag((point[2] * self.dy) ** 2)

    def residual(self, point):
        return self.y - point[0] - np.sin(point[1] * self.t)

    def log_likelihood(self, point):
        return stats.multivariate_normal(cov=self.covariance(point)).logpdf(self.residual(point))


# Few points have their rows cut into stretches, and many do not.
SIZES = {"rows": st.integers(1, 40), "points": st.sampled_from([1, 3, 300]), "grouped": st.booleans()}


def cases(test):
    test = settings(max_examples=4, deadline=None)(given(**SIZES, seed=st.integers(0, 2**16))(test))
    return pytest.mark.parametrize("kernel", KERNELS)(test)


@cases
def test_likelihood_and_gradient(kernel, rows, points, grouped, seed):
    case = Case(kernel, rows, points, grouped, seed)
    point, steps = case.points[-1], 1e-5 * np.eye(5)
    values, gradients = case.target.gradient(case.points)
    assert values[-1] == pytest.approx(case.log_likelihood(point), rel=1e-7)
    np.testing.assert_allclose(case.target(case.points), values)
    expected = [
        (case.log_likelihood(point + step) - case.log_likelihood(point - step)) / 2e-5 for step in steps
    ]
    np.testing.assert_allclose(gradients[-1], expected, rtol=2e-3, atol=1e-3)


@cases
def test_leave_one_out_and_prediction(kernel, rows, points, grouped, seed):
    case = Case(kernel, rows, points, grouped, seed)
    point = case.points[-1]
    inverse, residual = np.linalg.inv(case.covariance(point)), case.residual(point)
    ((_, found),) = case.dataset.pointwise(case.points)
    given_others = stats.norm(0, np.diag(inverse) ** -0.5).logpdf(inverse @ residual / np.diag(inverse))
    np.testing.assert_allclose(found[-1], given_others, rtol=1e-6, atol=1e-8)

    t = np.array([-1, case.t[0], 4.55, 4.55, 30])
    g = np.array(["p", case.g[0], "q", "new", "p"] if grouped else ["p"] * 5)
    mean, sd = case.dataset.correlation.conditioned(Frame(ArrayTable("new", {"t": t, "g": g})), case.points)
    links = case.between(point, t, g)
    np.testing.assert_allclose(mean[-1], links @ inverse @ residual, atol=1e-7)
    variance = case.kernel(np.zeros(1), *point[3:]) - np.diag(links @ inverse @ links.T)
    np.testing.assert_allclose(sd[-1] ** 2, variance, atol=1e-7)


@pytest.mark.parametrize("kernel", ["matern32(t, h, l)", "squared_exponential(t, h, l)"])
@pytest.mark.parametrize("batch", [100, 4000])
def test_draws_have_the_covariance(kernel, batch):
    case = Case(kernel, 12, 1, True, 0)
    points = np.tile(case.points, (batch, 1))
    draws = np.vstack([case.dataset.correlation.draw(points, case.rng) for _ in range(4000 // batch)])
    whitened = np.linalg.solve(np.linalg.cholesky(case.covariance(points[0])), draws.T)
    np.testing.assert_allclose(np.cov(whitened), np.eye(12), atol=4 * (2 / 4000) ** 0.5)


@pytest.mark.parametrize("kernel", ["matern32(t, h, 2)", "squared_exponential(t, h, 2)", "matern32(t, 1, 2)"])
@pytest.mark.parametrize("by", [{}, {"gp_by": "g"}])
def test_grouped_parameters_and_linear_ones(kernel, by):
    case = Case("matern12(t, h, l)", 20, 1, True, 1)
    priors = {"a[g]": "flat"} | ({"h[g]" if by else "h": "positive"} if "h," in kernel else {})
    noise = {"distribution": "normal(0.3)", "gp": kernel} | by
    target = posterior({"t": case.t, "y": case.y, "g": case.g}, model="y = a * t", noise=noise, priors=priors)
    point = case.rng.uniform(0.5, 1, (1, len(target.space.names)))
    steps = 1e-6 * np.eye(point.size)
    expected = (target(point + steps) - target(point - steps)) / 2e-6
    np.testing.assert_allclose(target.gradient(point)[1][0], expected, rtol=1e-5)
    (factor,), (normaliser,) = target.linear.system(point)
    assert normaliser - 0.5 * np.sum((factor @ [*point[0, :3], -1]) ** 2) == pytest.approx(target(point)[0])


def test_many_rows_agree_with_the_markov_form():
    rng = np.random.default_rng(0)
    t, y = np.cumsum(rng.exponential(1, 100_000) + 0.01), rng.normal(0, 1, 100_000)
    noise = {"distribution": "normal(1e-6)", "gp": "matern12(t, h, 2)"}
    target = posterior({"t": t, "y": y}, model="y = 0", noise=noise, priors=flat("h"))
    rho = np.append(0, np.exp(-np.diff(t) / 2))
    expected = stats.norm(rho * np.roll(y, 1), 1.5 * np.sqrt(1 - rho**2)).logpdf(y).sum()
    assert target(np.array([[1.5]]))[0] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("noise", "words"),
    [
        ({"gp": "matern23(x, a, 1)"}, 'Did you mean "matern'),
        ({"gp": "2 * matern32(x, a, 1)"}, "a kernel, or a sum of them"),
        ({"gp": "matern32(x, a)"}, "Write matern32(t, sd, length)"),
        ({"gp": "matern32(a * x, 1, 1)"}, "a column, or a formula of columns"),
        ({"gp": "matern32(x, a * dy, 1)"}, "the same for all the rows of a series"),
        ({"gp": "matern32(x, a, -1)"}, "length must be a number above zero"),
        ({"gp": "matern32(log(k), a, 1)"}, "row 1: the t of the gp is not finite"),
        ({"gp": "matern32(x, a, 1)", "distribution": "poisson"}, "normal noise only"),
        ({"gp": "matern32(x, a, 1)", "ar1": "0.5"}, "cannot be combined"),
        ({"gp_by": "well"}, '"gp_by" needs "gp"'),
    ],
)
def test_refusals(noise, words):
    assert words in refusal(model="y = a * x", noise={"distribution": "normal(1)"} | noise, priors=flat("a"))


def test_a_dense_kernel_has_a_limit():
    noise = {"distribution": "normal(1)", "gp": "squared_exponential(t, h, 1)"}
    columns = dict.fromkeys("ty", np.arange(2001.0))
    assert "limit is 2,000 rows" in refusal(columns, model="y = 0", noise=noise, priors=flat("h"))
