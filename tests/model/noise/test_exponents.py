"""An exponential of a column that is far from zero."""

import numpy as np
import pytest

from tests.support.built_models import loaded, refusal

YEARS = np.arange(2006.0, 2019)
PRIORS = {"a": "positive", "b": "uniform(0, 2)"}


def growth(rate):
    return {"year": YEARS, "y": 20 * np.exp(rate * (YEARS - 2006))}


@pytest.mark.parametrize(
    ("curve", "rate"),
    [
        ("a * exp(b * year)", 0.5),
        ("a * (1 + b)^year", 0.5),
        ("a * exp(-year / b)", -0.5),
        ("a * 10^(b * year)", 1),
    ],
)
def test_overflow_is_refused_with_the_origin_to_subtract(curve, rate):
    message = refusal(growth(rate), model=f"y = {curve}", priors=PRIORS)
    assert "would overflow" in message
    assert "(year - 2006)" in message


@pytest.mark.parametrize(
    ("curve", "rate"),
    [("a * exp(b * year)", 0.02), ("a * exp(b * (year - 2006))", 0.5), ("exp(b * year - a)", 0.5)],
)
def test_slow_growth_and_an_origin_are_allowed(curve, rate):
    assert loaded(growth(rate), model=f"y = {curve}", priors=PRIORS).model.names[:2] == ("a", "b")
