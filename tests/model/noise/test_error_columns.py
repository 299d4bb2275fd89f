import numpy as np
import pytest

from mcfit.model.noise.error_columns import find_error_bars
from mcfit.tables.table import ArrayTable

X, ONES = np.arange(1.0, 13), np.ones(12)
RAGGED = np.random.default_rng(0).normal(size=(12, 4)).std(axis=1, ddof=1)


def found(columns, x=X, response="flux"):
    table = ArrayTable("the data", {"x": x, response: X, **columns})
    return find_error_bars(table, response, ["x"], ["x", response], "sigma")


@pytest.mark.parametrize(
    "header", ["dy", "dflux", "e_flux", "Flux Err", "err(flux)", "SEM", "flux_sd", "+/-", "Error (mJy)"]
)
def test_the_usual_headers_are_error_bars(header):
    bars = found({header: ONES})
    assert (bars.columns, bars.scale) == ((header,), None)


@pytest.mark.parametrize("header", ["±2σ", "2SE", "2 sigma", "95% CI"])
def test_a_multiple_of_an_error_is_mentioned(header):
    bars = found({header: ONES})
    assert (bars.noise, bars.doubtful) == ("normal(sigma)", (header,))


@pytest.mark.parametrize("header", ["weight (g)", "series", "other_err", "N", "dt", "upper"])
def test_other_headers_are_not(header):
    bars = found({header: ONES})
    assert (bars.noise, bars.columns, bars.doubtful) == ("normal(sigma)", (), ())


@pytest.mark.parametrize(
    ("columns", "noise"),
    [
        ({"var": ONES}, "normal(sqrt(var))"),
        ({"ivar": ONES}, "normal(1 / sqrt(ivar))"),
        ({"weight": ONES}, "normal(sigma / sqrt(weight))"),
        ({"weight": ONES, "err": ONES}, "normal(err)"),
        ({"SD": ONES, "SEM": ONES}, "normal(SEM)"),
        ({"SD": ONES, "N": 4 * ONES}, "normal(SD / sqrt(N))"),
        ({"SD": RAGGED, "N": 4 * ONES}, "student_t(N - 1, SD / sqrt(N))"),
        ({"SD": RAGGED, "N": 40 * ONES}, "normal(SD / sqrt(N))"),
        ({"SEM": RAGGED, "n": 4 * ONES}, "student_t(n - 1, SEM)"),
        ({"err_high": ONES, "err_low": ONES}, "split_normal(err_low, err_high)"),
        ({"flux_plus": ONES, "flux_minus": -ONES}, "split_normal(abs(flux_minus), flux_plus)"),
        ({"dx": ONES, "dy": ONES}, {"distribution": "normal(dy)", "x_jitter": {"x": "dx"}}),
    ],
)
def test_each_kind_of_column_gives_its_noise(columns, noise):
    assert found(columns).noise == noise


def test_an_irregular_x_was_measured():
    assert found({"x err": ONES}, x=RAGGED).noise["x_error"] == {"x": "`x err`"}


def test_a_weight_of_zero_masks_its_row():
    assert found({"ivar": X - 1}).where == "ivar > 0"


@pytest.mark.parametrize(
    "columns", [{"err (%)": ONES}, {"err (Jy)": ONES}, {"err": X - 1}, {"err_low": ONES}]
)
def test_errors_that_cannot_be_used_as_they_are_stay_doubtful(columns):
    bars = found(columns, response="flux (mJy)")
    assert (bars.noise, bars.doubtful) == ("normal(sigma)", tuple(columns))
