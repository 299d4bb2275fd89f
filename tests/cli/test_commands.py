"""summarize, optimize, export, models and check."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

from mcfit import load
from mcfit.model.shapes import SHAPES
from tests.support.command_line import TIMES, decay, mcfit

pytestmark = pytest.mark.usefixtures("decay_project")


@pytest.fixture
def chain():
    mcfit("run", "fit.yaml", "--no-plots", "--seed", 1)
    return load("chain.npz")


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_summarize_takes_intervals_expressions_and_thinning(chain):
    options = ("--interval", 0.5, "--expr", "slow=tau>20", "--thin", 2 * chain.run.thin, "--format", "json")
    summary = json.loads(mcfit("summarize", "chain.npz", *options).stdout)
    tau = chain["tau"][:, 1::2]
    assert summary["derived"]["slow"]["mean"] == pytest.approx((tau > 20).mean())
    assert summary["parameters"]["tau"]["upper"] == pytest.approx(np.quantile(tau, 0.75), rel=1e-4)


def test_optimize_agrees_with_scipy():
    best, covariance = curve_fit(lambda t, a, tau: a * np.exp(-t / tau), TIMES, decay(), (1, 10))
    optimum = json.loads(mcfit("optimize", "fit.yaml", "--format", "json").stdout)
    assert optimum["method"] == "lsq"
    expected = {"value": best[1], "stderr": covariance[1, 1] ** 0.5}
    assert optimum["parameters"]["tau"] == pytest.approx(expected, rel=1e-4)
    row = rows_of(mcfit("optimize", "fit.yaml", "--format", "csv", "--correlations"))[1]
    correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    assert float(row["correlation_A"]) == pytest.approx(correlation, rel=1e-3)


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_optimize_writes_each_format(format):
    options = ("--method", "map", "--correlations", "--set", "derived.rate=1/tau", "--format", format)
    text = mcfit("optimize", "fit.yaml", *options).stdout
    assert all(word in text for word in ("stderr", "rate", "correlation", "maximum of the posterior"))


def test_export_writes_csv_and_getdist(chain):
    draws = [float(row["tau"]) for row in rows_of(mcfit("export", "chain.npz"))]
    np.testing.assert_array_equal(draws, chain["tau"].ravel())
    paths = mcfit("export", "chain.npz", "--format", "getdist").stdout.split()
    assert paths[-1] == "chain.ranges"
    np.testing.assert_array_equal(np.loadtxt(paths[0])[:, 3], chain["tau"][0])
    assert mcfit("export", "chain.npz", "-o", "chain.npz").exit_code == 2


def test_export_writes_netcdf_with_the_data_and_likelihood(chain):
    xarray = pytest.importorskip("xarray")
    assert mcfit("export", "chain.npz", "-o", "fit.nc").stdout == "fit.nc\n"
    with xarray.open_datatree("fit.nc") as tree:
        np.testing.assert_allclose(tree["observed_data"]["y"], decay())
        assert tree["log_likelihood"]["y"].shape == (*chain["tau"].shape, 80)


def test_models_lists_what_a_config_can_name():
    text = mcfit("models").stdout
    assert all(f"\n{name}(x, " in text for name in SHAPES)
    assert all(name in text for name in ("loguniform(low, high)", "binomial(n)", "erfc"))
    assert mcfit("models", "line").stdout.endswith("  line(x, slope, intercept)\n  = slope * x + intercept\n")
    assert {row["kind"] for row in rows_of(mcfit("models", "normal", "--format", "csv"))} == {
        "prior",
        "noise",
    }
    assert (
        mcfit("models", "gausian").stderr
        == 'Error: There is no built-in "gausian". Did you mean "gaussian"?\n'
    )


def test_check_says_what_was_understood_and_writes_nothing():
    Path("decay.csv").write_text(
        "Run 7\n\nT;y;dy\n0;3,125;0,1\n5;;0,1\n10;1,75;0,1\n20;1,1;0,1\n30;0,7;0,1\n"
    )
    options = ("--set", "priors.A=3", "--set", "priors.sigma=", "--set", "derived.rate=1/tau")
    result = mcfit("check", "fit.yaml", *options)
    assert (result.exit_code, result.stderr) == (0, "Ready to run.\n")
    text = " ".join(result.stdout.split())
    for expected in [
        "decimal commas",
        "Rows: 4 of 5 rows (1 skipped for a missing value), on lines 4 to 8",
        "line T y 4 0 3.125 6 10 1.75",
        "tau uniform(1, 100) sigma jeffreys (improper)",
        "Fixed: A = 3",
        "Derived: rate = 1/tau",
        "Noise: normal(sigma)",
        'Assumed: "t" is the column "T"',
        "Sampler: auto, until ESS 4,000 or 600 s",
        "Note (unused_errors)",
    ]:
        assert expected in text
    data = json.loads(mcfit("check", "fit.yaml", *options, "--format", "json").stdout)["datasets"][0]["data"]
    assert data["skipped_lines"] == [5]
    assert not Path("chain.npz").exists()


def test_check_takes_a_density_with_no_data():
    result = mcfit("check", "-", input="log_likelihood: -x^2\npriors: {x: flat}\n")
    assert result.exit_code == 0
    assert "Log density:  -x^2\n" in result.stdout
