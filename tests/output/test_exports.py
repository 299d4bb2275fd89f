import csv
import io
import sys

import numpy as np
import pytest

from mcfit.errors import InputError
from mcfit.output.exports import export_csv, export_getdist, export_netcdf
from tests.support.made_chains import chain_from

NAMES = ("tau", "A[mg/L]", "A[mg L]", "chain")


@pytest.fixture
def chain():
    draws = np.random.default_rng(0).normal([20, 1e-23, 2, 3], [1, 1e-24, 1, 1], size=(3, 200, 4))
    meta = {
        "run": {"burn": 10, "thin": 2},
        "parameters": {"tau": {"lower": 0}},
        "config": {"labels": {"tau": r"$\tau$ (s)"}},
    }
    derived = {"derived": draws[:, :, :1] * np.log(2), "derived_names": np.array(["half_life"])}
    return chain_from(draws, NAMES, -(draws[:, :, 2] ** 2), meta, derived)


def test_csv_keeps_every_digit(chain, capsys):
    export_csv(chain, "-")
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["chain_2", "iteration", *NAMES, "half_life", "log_posterior"]
    assert [row[:2] for row in (rows[0], rows[-1])] == [["1", "12"], ["3", "410"]]
    assert np.array_equal(np.array(rows, dtype=float)[:, 2:6], chain.draws.reshape(-1, 4))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_the_netcdf(chain, tmp_path):
    import arviz

    pointwise = np.random.default_rng(1).normal(-1, 0.1, (3, 200, 5))
    observed = {"y/s": np.arange(5.0), "well": np.array(["a", "é"])}
    export_netcdf(chain, tmp_path / "fit.nc", observed, {"y/s": pointwise})
    data = arviz.from_netcdf(tmp_path / "fit.nc")
    means = data.posterior.mean(["chain", "draw"])
    found = [means["tau"], *means["A"].sel(A_group=["mg/L", "mg L"]), means["chain_2"], means["half_life"]]
    np.testing.assert_allclose(found, [chain[name].mean() for name in (*NAMES, "half_life")], rtol=1e-12)
    assert np.array_equal(data.sample_stats["lp"], chain.log_posterior)
    assert data.observed_data["well"].values.tolist() == ["a", "é"]
    assert arviz.loo(data).n_data_points == data.observed_data["y_s"].size == 5


def test_a_missing_extra_gets_the_command(chain, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(InputError, match=r'needs xarray.*pip install xarray "h5netcdf\[h5py\]"'):
        export_netcdf(chain, tmp_path / "fit.nc")


def test_getdist_opens_its_files(chain, tmp_path):
    from getdist import loadMCSamples

    assert set(export_getdist(chain, tmp_path / "fit")) == set(tmp_path.iterdir())
    samples = loadMCSamples(str(tmp_path / "fit"), no_cache=True, settings={"ignore_rows": 0})
    assert samples.getParamNames().list() == ["tau", "A_mg_L", "A_mg_L_2", "chain", "half_life"]
    np.testing.assert_allclose(
        samples.getMeans(), [chain[name].mean() for name in (*NAMES, "half_life")], rtol=1e-12
    )
    assert np.array_equal(samples.loglikes, -chain.log_posterior.ravel())
    assert (samples.ranges.getLower("tau"), samples.ranges.getUpper("tau")) == (0, None)
    assert samples.getParamNames().parWithName("half_life").isDerived
    assert samples.getParamNames().parWithName("tau").label == r"\tau\mathrm{\ (s)}"


def test_getdist_refuses_to_mix_with_an_earlier_export(chain, tmp_path):
    (tmp_path / "fit_4.txt").write_text("1 0 0\n")
    with pytest.raises(InputError, match=r"fit_4\.txt"):
        export_getdist(chain, tmp_path / "fit")
