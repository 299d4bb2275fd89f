import csv
import io
import sys

import numpy as np
import pytest

from mcfit.errors import InputError
from mcfit.files.writing import Writer
from mcfit.output.exports import data_tree, write_getdist
from tests.support.command_line import mcfit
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


def test_csv_keeps_every_digit(chain, tmp_path):
    chain.save(tmp_path / "chain.npz")
    header, *rows = csv.reader(io.StringIO(mcfit("export", tmp_path / "chain.npz").stdout))
    assert header == ["chain_2", "iteration", *NAMES, "half_life", "log_posterior"]
    assert [row[:2] for row in (rows[0], rows[-1])] == [["1", "12"], ["3", "410"]]
    assert np.array_equal(np.array(rows, dtype=float)[:, 2:6], chain.draws.reshape(-1, 4))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_the_netcdf(chain, tmp_path):
    import arviz

    pointwise = np.random.default_rng(1).normal(-1, 0.1, (3, 200, 5))
    observed = {"y/s": np.arange(5.0), "well": np.array(["a", "é"])}
    data_tree(chain, observed, {"y/s": pointwise}, {}).to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    data = arviz.from_netcdf(tmp_path / "fit.nc")
    means = data.posterior.mean(["chain", "draw"])
    found = [means["tau"], *means["A"].sel(A_group=["mg/L", "mg L"]), means["chain_2"], means["half_life"]]
    np.testing.assert_allclose(found, [chain[name].mean() for name in (*NAMES, "half_life")], rtol=1e-12)
    assert np.array_equal(data.sample_stats["lp"], chain.log_posterior)
    assert data.observed_data["well"].values.tolist() == ["a", "é"]
    assert arviz.loo(data).n_data_points == data.observed_data["y_s"].size == 5


def test_a_missing_extra_gets_the_command(chain, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(InputError, match=r'needs xarray.*pip install xarray "h5netcdf\[h5py\]"'):
        data_tree(chain, {}, {}, {})


def test_getdist_opens_its_files(chain, tmp_path):
    from getdist import loadMCSamples

    assert set(write_getdist(chain, tmp_path / "fit", Writer())) == set(tmp_path.glob("fit*"))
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
        write_getdist(chain, tmp_path / "fit", Writer())


def test_getdist_plots_angles_bounds_families_and_odd_labels(tmp_path, monkeypatch):
    from getdist import loadMCSamples, plots

    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    columns = [rng.normal(3, 0.5, (2, 300)), rng.gamma(1, size=(2, 300)), rng.normal(size=(2, 300))]
    draws = np.stack(columns, axis=-1)
    meta = {
        "parameters": {"phase": {"angle": True}, "rate": {"positive": True}},
        "config": {"labels": {"rate": r"$k\!_1$ #1", "A": "$A_0$"}},
    }
    derived = {"derived": np.where(draws[:, :, 2:] > 0, 1.0, np.nan), "derived_names": np.array(["root"])}
    chain_from(draws, ("phase", "rate", "A[x]"), -draws[:, :, 1], meta, derived).save("fit.npz")
    assert "Left out root" in mcfit("export", "fit.npz", "--format", "getdist").stderr
    samples = loadMCSamples("./fit", no_cache=True, settings={"ignore_rows": 0})
    ranges = samples.ranges
    assert (ranges.periodic, ranges.getLower("rate")) == ({"phase"}, 0)
    assert ranges.getLower("phase") <= columns[0].min() < columns[0].max() <= ranges.getUpper("phase")
    assert samples.getParamNames().parWithName("A_x").label == r"A_0\mathrm{[x]}"
    plotter = plots.get_subplot_plotter()
    plotter.plots_1d(samples)
    plotter.export("fit.png")
