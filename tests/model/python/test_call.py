"""Python functions as models, however they are written."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mcfit
from mcfit.errors import UserCodeError
from tests.support.built_models import COLUMNS, X, Y, fitted, loaded, posterior, refusal

PRIORS = {"a": "uniform(1, 3)", "b": "uniform(0.5, 2)"}
POINTS = np.random.default_rng(1).uniform([1, 0.5], [3, 2], (len(X), 2))


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(body, signature="x, a, b"):
    Path("models.py").write_text(f"import math\nimport numpy as np\ndef f({signature}):\n    {body}\n")


@pytest.mark.parametrize(
    ("body", "reference", "broadcasts", "couples"),
    [
        ("return a * x**b", lambda a, b: a * X**b, True, False),
        ("return [a * math.pow(t, b) for t in x]", lambda a, b: a * X**b, False, False),
        ("x *= a; x += b; return x", lambda a, b: a * X + b, False, False),
        ("return a * x if b > 1 else x", lambda a, b: a * X if b > 1 else X, False, False),
        ("return np.max(a) * x + b", lambda a, b: a * X + b, False, False),
        ("return np.squeeze(np.outer(x, a + b))", lambda a, b: (a + b) * X, False, False),
        ("return a * b", lambda a, b: a * b, True, False),
        ("return a * np.cumsum(x**b, axis=-1)", lambda a, b: a * np.cumsum(X**b), True, True),
        ("return a * x**b / np.sum(x**b)", lambda a, b: a * X**b / np.sum(X**b), False, True),
        ("return a * (x - x[0]) + b", lambda a, b: a * (X - X[0]) + b, True, True),
        ("return a * x**b * (1 + 1e-8 * np.sin(np.size(x)))", lambda a, b: a * X**b, True, False),
        ("return 1e6 + a * np.cumsum(x**b)", lambda a, b: 1e6 + a * np.cumsum(X**b), False, True),
    ],
)
def test_values_are_those_of_single_calls(body, reference, broadcasts, couples):
    write(body)
    target = posterior(model="y = models.py:f(x, a, b)", noise="normal(1)", priors=PRIORS)
    expected = [stats.norm(reference(*point)).logpdf(Y).sum() - np.log(3) for point in POINTS]
    np.testing.assert_allclose(target(POINTS), expected)
    (call,) = target.model.python_calls
    assert (call.broadcasts, call.couples_rows) == (broadcasts, couples)


def test_an_adaptive_solver_does_not_couple_rows():
    Path("models.py").write_text(
        "from scipy.integrate import solve_ivp\n"
        "def f(x, a, b):\n"
        "    return solve_ivp(lambda t, y: -b * y, (0, x.max()), [a], dense_output=True).sol(x)[0]\n"
    )
    assert not loaded(model="models.py:f", priors=PRIORS).model.datasets[0].couples_rows


def test_a_narrow_smoothing_couples_rows():
    padded = "np.pad(np.sin(b * x), 1, 'reflect', reflect_type='odd')"
    write(f"return a * np.convolve({padded}, [1, 2, 1], 'valid')")
    x = np.linspace(0, 3, 2000)
    assert loaded({"x": x, "y": x}, model="models.py:f", priors=PRIORS).model.datasets[0].couples_rows


def test_calls_that_differ_only_by_keyword():
    write("return first * x + second * x**2", "x, first=0, second=0")
    model = loaded(model="y = models.py:f(x, first=a) + b * models.py:f(x, second=a)", priors=PRIORS).model
    np.testing.assert_allclose(fitted(model, 2, 1, 1), 2 * X + 2 * X**2)


def test_broadcasting_over_parameters_does_not_vouch_for_x():
    write("return a * np.exp(b * x / 5) * len(x) / x.shape[-1]")
    keys = {"noise": {"distribution": "normal(1)", "x_jitter": {"x": 0.1}}, "priors": PRIORS}
    python, formula = (
        posterior(model=f"y = {text}", **keys) for text in ("models.py:f(x, a, b)", "a * exp(b * x / 5)")
    )
    np.testing.assert_allclose(python(POINTS[:4]), formula(POINTS[:4]))


@pytest.mark.parametrize("model", ["models.py:f", "y = models.py:f", "y = 2 / 2 * models.py:f(x, b=b, a=a)"])
def test_ways_to_name_it(model):
    write("return scale * a * x**b", "x, a, scale=2, *, b")
    np.testing.assert_allclose(fitted(loaded(model=model, priors=PRIORS).model, 2, 0.5, 1), 4 * np.sqrt(X))


@pytest.mark.parametrize("sampler", ["auto", "metropolis"])
def test_never_called_where_the_prior_is_zero(sampler):
    allowed = "(a >= 1) & (a <= 3) & (b >= 0.5) & (b < a / 2)"
    write(f"if not np.all({allowed}): open('outside', 'w').close()\n    return a * x**b")
    config = {
        "model": "y = models.py:f(x, a, b)",
        "noise": "normal(dy * models.py:f(x, a, b) / a)",
        "priors": PRIORS,
    }
    chain = mcfit.run(
        config | {"constraints": ["b < a / 2"], "sampler": sampler, "ess": 400}, COLUMNS, seed=1
    )
    assert chain["a"].mean() == pytest.approx(2.1, abs=0.2)
    assert not Path("outside").exists()


def test_printing_stays_off_standard_output(capsys):
    write("print('called'); return a * x**b")
    posterior(model="models.py:f", priors=PRIORS)
    printed = capsys.readouterr()
    assert not printed.out
    assert "called" in printed.err


def test_arithmetic_without_a_value_is_zero_density():
    write("return x * (a - 2) ** 0.5 + 1 / (b - 1)")
    target = posterior(model="models.py:f", noise="normal(1)", priors=PRIORS)
    assert np.isfinite(target(np.array([[2.5, 1.5], [1.5, 1.5], [2.5, 1]]))).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "return x[99]",
            r"models.py, line 4: IndexError.*\n  return x\[99\]\nIt was called with a = .*, b = ",
        ),
        ("return x[1:]", r"returned shape \(5,\)"),
        ("a * x", "must return real numbers"),
        ("return 1j * x", "must return real numbers"),
        ("raise SystemExit", "line 4: SystemExit"),
    ],
)
def test_failures_show_the_line_and_the_values(body, words):
    write(body)
    with pytest.raises(UserCodeError, match=words):
        posterior(model="models.py:f", priors=PRIORS)


def test_refusals():
    write("return a * x**b")
    assert 'no function "ff". Did you mean "f"' in refusal(model="models.py:ff", priors=PRIORS)
    assert "a / models.py" in refusal(model="y = a/models.py:f(x, a, b)", priors=PRIORS)
    write("return (")
    assert "models.py, line 4: SyntaxError" in refusal(model="models.py:f", priors=PRIORS)
