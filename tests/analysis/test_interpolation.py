import numpy as np
import pytest

import mcfit
from mcfit.analysis import interpolation
from mcfit.jobs import predict as job

ROWS = np.random.default_rng(0).uniform(0, 10, 20_000)


@pytest.fixture(scope="module")
def chain():
    """The curve is measured to a part in a million, so the curve itself could not be interpolated."""
    t = np.linspace(0, 10, 30)
    y = 2 * np.exp(-t / 3) + 1e-6 * np.random.default_rng(1).standard_normal(30)
    priors = {"A": "uniform(1, 3)", "tau": "uniform(1, 5)"}
    config = {"model": "y = A * exp(-t / tau)", "priors": priors, "seed": 1, "chains": 4, "iterations": 100}
    return mcfit.run(config | {"burn": 0}, data={"t": t, "y": y})


def both_ways(chain, monkeypatch, expression=None):
    """Return the columns, those without interpolation, and whether it was used."""
    found = []

    def recorded(*arguments):
        found.append(interpolation.interpolated_bands(*arguments))
        return found[-1]

    columns = []
    for function in (recorded, lambda *_: None):
        monkeypatch.setattr(job, "interpolated_bands", function)
        columns.append(job.predict(chain, {"t": ROWS}, expression=expression).columns)
    return *columns, found[0] is not None


def test_smooth_bands_are_those_of_every_row(chain, monkeypatch):
    quick, full, is_used = both_ways(chain, monkeypatch)
    assert is_used
    for name in ("mean", "sd", "median", "lower", "upper"):
        assert (np.abs(quick[name] - full[name]) < 0.01 * full["sd"]).all()
    # The new measurements' noise is drawn afresh. A 2.5% quantile of 400 draws has an error of 0.13 sd.
    noise = chain["sigma"].mean()
    for name in ("predictive_lower", "predictive_upper"):
        assert np.abs(quick[name] - full[name]).max() < 0.6 * noise


@pytest.mark.parametrize(
    "expression",
    [
        "A * (1 + exp(-((t - 5.0012) / 0.001)^2))",  # a peak between two knots
        "A * cos(2000 * t)",
        "A * (t > tau)",
        "A * log(t - tau)",
    ],
)
def test_rough_bands_are_worked_out_at_every_row(chain, monkeypatch, expression):
    quick, full, is_used = both_ways(chain, monkeypatch, expression)
    assert not is_used
    np.testing.assert_array_equal(quick["upper"], full["upper"])
