"""Complex formulas against NumPy's complex arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.built_models import flat, refusal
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
