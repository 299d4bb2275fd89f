"""Complex formulas against NumPy's complex arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcfit
from tests.support.built_models import flat, log_likelihood, posterior, refusal
from tests.support.formulas import Formula

PART = st.floats(0.01, 4) | st.floats(-4, -0.01)
NAMES = "sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh square conj"
NAMES += " arcsin arccos arctan arcsinh arccosh arctanh real imag abs"
REFERENCES = {f"{name}(z)": getattr(np, name) for name in NAMES.split()} | {
    "arg(z)": np.angle,
    "z^3 - 2 / z^2 + z^0.3": lambda z: z**3 - 2 / z**2 + z**0.3,
    "z^(1 - 2j) + 2^z": lambda z: z ** (1 - 2j) + 2**z,
    "(z + 1) / (2.5j * b) + sqrt(1j * b) + (1j * b)^a": lambda z: (
        (z + 1) / (2.5j * z.imag) + np.sqrt(1j * z.imag) + (1j * z.imag) ** z.real
    ),
    "sqrt(a + 0j)": lambda z: np.sqrt(z.real + 0j),
    "where(a > 0, z, 1)": lambda z: z if z.real > 0 else 1,
    "lorentzian(1, z, z, 2)": lambda z: z / (1 + (1 - z) ** 2),
    "integral(exp(z * u), u, 0, 1)": lambda z: np.expm1(z) / z,
    "derivative(z^2, b)": lambda z: 2j * z,
}


@pytest.mark.parametrize("text", REFERENCES)
def test_values_and_derivatives(text):
    real, imag = (Formula(f"{part}({text})", "a b", define={"z": "a + 1j * b"}) for part in ("real", "imag"))

    @settings(max_examples=12, deadline=None, derandomize=True)
    @given(PART, PART)
    def check(a, b):
        np.testing.assert_allclose(real(a, b) + 1j * imag(a, b), REFERENCES[text](complex(a, b)), rtol=1e-9)

    check()
    for part in (real, imag):
        part.assert_slopes_are_right(-0.7, 1.3)


def test_tanh_does_not_overflow():
    np.testing.assert_allclose(Formula("abs(1 / tanh(sqrt(1e9j)))")(), 1)


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "y = erf(a * 1j)"},
        {"model": "y = where(a * 1j > 0, 1, 2)"},
        {"model": "y = integral(a * u, u, 0, 1j)"},
        {"model": "y = solve(u + 1j == a, u, 0, 1)"},
        {"model": "y = a * mean(1j * x)"},
        {"model": "y = a", "noise": "normal(1j)"},
        {"model": "y = a", "derived": {"z": "a * 1j"}},
    ],
)
def test_a_complex_value_where_a_real_one_is_needed(keys):
    assert "must be real, but is complex. Take abs(...), real(...)" in refusal(priors=flat("a"), **keys)


F = np.logspace(-1, 1, 9)
Z = 2 / (1 + 1j * F) + 0.05 * np.exp(7j * np.arange(9))
DATA = {"f": F, "re": Z.real, "im": Z.imag, "size": np.abs(Z), "turn": np.angle(Z)}


@pytest.mark.parametrize("left", ["re + 1j * im", "size * exp(1j * turn)", "measured"])
def test_the_noise_applies_to_each_part_of_complex_data(left):
    target = posterior(
        DATA,
        model=f"{left} = a / (1 + 1j * f * b)",
        noise="normal(0.1 * abs(model))",
        define={"measured": "conj(re - 1j * im)"},
        priors=flat("a b"),
    )
    curve = 1.9 / (1 + 1.2j * F)
    expected = stats.norm.logpdf([Z.real, Z.imag], [curve.real, curve.imag], 0.1 * np.abs(curve)).sum()
    assert log_likelihood(target, 1.9, 1.2) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "noise", "words"),
    [
        ("size = a / (1 + 1j * f)", "normal(1)", "Take abs(...) or real(...) of the model"),
        ("re + 1j * im = a * f", "normal(1)", "on each side"),
        ("re + 1j * im = a * 1j", "normal(model)", "must be real"),
        ("re + 1j * im = a * 1j", "poisson", "normal or student_t"),
    ],
)
def test_mistakes_with_complex_data(model, noise, words):
    assert words in refusal(DATA, model=model, noise=noise, priors=flat("a"))


def test_a_chain_keeps_complex_data_and_tables(tmp_path):
    (tmp_path / "gain.csv").write_text("f,gain\n0,1\n20,3\n")
    config = {"model": "re + 1j * im = a * gain(f) / (1 + 1j * f)", "noise": "normal(0.1)", "ess": 400}
    config |= {"tables": {"gain": tmp_path / "gain.csv"}, "priors": {"a": "uniform(0, 9)"}}
    mcfit.run(config, DATA, seed=1).save(tmp_path / "chain.npz")
    (tmp_path / "gain.csv").unlink()
    chain = mcfit.load(tmp_path / "chain.npz")
    expected = chain["a"].mean() * 1.2 / (1 + 2j)
    np.testing.assert_allclose(chain.predict(f=[2])["mean"], [expected.real, expected.imag], rtol=0.01)
    np.testing.assert_allclose(
        chain.predict(f=[2], expression="abs(model)")["mean"], abs(expected), rtol=0.01
    )
