"""A chain of each released format still opens, whole. Never write these samples again."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mcfit
from mcfit.chain.chain import FORMAT_VERSION
from mcfit.cli import main

CHAINS = Path(__file__).parent / "released"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def path(request):
    return CHAINS / f"format_{request.param}.npz"


def test_every_array_and_the_statistics_survive(path):
    chain = mcfit.load(path)
    with np.load(path) as stored:
        assert set(stored) == {"draws", "names", "log_posterior", "meta", *chain.arrays}
        tau = stored["draws"][:, :, stored["names"].tolist().index("tau")]
    summary = chain.summary()
    assert summary["parameters"]["tau"]["mean"] == pytest.approx(tau.mean(), rel=1e-12)
    assert summary["derived"]["half_life"]["mean"] == pytest.approx(np.log(2) * tau.mean(), rel=1e-12)


def test_the_file_alone_predicts_and_plots(path, tmp_path):
    predicted = CliRunner().invoke(main, ["predict", str(path), "--at", "t=0", "--at", "sample=a"])
    header, row = (line.split(",") for line in predicted.stdout.splitlines())
    assert float(row[header.index("mean")]) == pytest.approx(mcfit.load(path)["A[a]"].mean())
    plotted = CliRunner().invoke(main, ["plot", str(path), "--kind", "fit", "-o", str(tmp_path)])
    assert (plotted.exit_code, [file.name for file in tmp_path.iterdir()]) == (0, ["fit.png"])
