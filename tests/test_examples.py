"""Every example config runs, and finds the values that its data were simulated from."""

import csv
import io
import json
import math
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
GENERATOR = runpy.run_path(str(ROOT / "sample_data" / "generate.py"))
TRUTHS = GENERATOR["TRUTHS"]
PLAIN_FITS = [name for name in TRUTHS if name != "plate"]

# Of the 60 or so comparisons here, a right answer fails one about once in 250 datasets.
SDS = 4


@pytest.fixture
def shell(tmp_path):
    """Run commands as the configs' comments give them, in a copy of the examples."""
    for folder in ("configs", "sample_data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def run(line):
        command = [sys.executable, "-m", *shlex.split(line)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    return run


def fitted(shell, name, options="--no-plots"):
    return json.loads(shell(f"mcfit run configs/{name}.yaml --seed 1 --format json {options}"))


def note_kinds(summary):
    return [note["kind"] for note in summary["notes"]]


def test_every_config_is_run_here():
    others = ["decay_metropolis", "resonance_background", "density", "plate"]
    assert {path.stem for path in (ROOT / "configs").glob("*.yaml")} == {*PLAIN_FITS, *others}


def test_the_sample_data_is_what_its_script_writes(tmp_path):
    GENERATOR["main"](tmp_path)
    committed = sorted((ROOT / "sample_data").glob("*.csv"))
    assert [path.name for path in committed] == sorted(path.name for path in tmp_path.iterdir())
    for path in committed:
        old, new = (
            np.genfromtxt(file, dtype=None, delimiter=",", names=True, encoding="utf-8")
            for file in (path, tmp_path / path.name)
        )
        assert old.dtype == new.dtype
        for column in old.dtype.names:
            if old[column].dtype.kind == "f":
                np.testing.assert_allclose(old[column], new[column], rtol=1e-6, atol=1e-8)
            else:
                np.testing.assert_array_equal(old[column], new[column])


@pytest.mark.parametrize("name", PLAIN_FITS)
def test_an_example_is_healthy_and_finds_the_truth(shell, tmp_path, name):
    summary = fitted(shell, name, options="")
    assert note_kinds(summary) == []
    for parameter, truth in TRUTHS[name].items():
        found = summary["parameters"][parameter]
        assert found["mean"] == pytest.approx(truth, abs=SDS * found["sd"]), parameter
    assert (tmp_path / "chain_plots" / "corner.png").exists()


def test_the_decay_gives_the_published_least_squares(shell):
    found = fitted(shell, "decay")["least_squares"]
    assert [found[name]["value"] for name in ("tau", "A")] == pytest.approx([19.7517454, 0.02992492], 1e-5)
    assert [found[name]["stderr"] for name in ("tau", "A")] == pytest.approx([0.26919, 0.00028730], 1e-4)


def test_the_classic_run_matches_quadrature_and_is_told_of_its_widths(shell):
    summary = fitted(shell, "decay_metropolis")
    assert note_kinds(summary) == ["proposal_widths"]
    t, y = np.loadtxt(ROOT / "sample_data" / "decay.csv", delimiter=",", skiprows=1).T
    amplitude, tau = np.meshgrid(np.linspace(0.028, 0.032, 50), np.linspace(18, 22, 50))
    chi2 = (((y - amplitude[..., None] * np.exp(-t / tau[..., None])) / 0.002) ** 2).sum(axis=-1)
    for name, grid in {"A": amplitude, "tau": tau}.items():
        found, exact = summary["parameters"][name], np.average(grid, weights=np.exp((chi2.min() - chi2) / 2))
        assert found["mean"] == pytest.approx(exact, abs=SDS * found["mcse_mean"])


def test_the_peak_beats_the_background_alone(shell):
    peak = fitted(shell, "resonance", "--no-plots -o peak.npz")
    background = fitted(shell, "resonance_background", "--no-plots -o background.npz")
    assert "poor_fit" in note_kinds(background)
    assert peak["log_evidence"]["value"] - background["log_evidence"]["value"] > math.log(100)
    table = shell("mcfit compare peak.npz background.npz")
    assert "peak" in table
    assert "background" in table


@pytest.mark.parametrize("sampler", ["metropolis", "rejection", "importance"])
def test_each_sampler_gives_the_exact_expectations(shell, sampler):
    summary = fitted(shell, "density", f"--no-plots --set sampler={sampler}")
    assert (summary["sampler"]["name"], note_kinds(summary)) == (sampler, [])
    mean = math.sqrt(8 / math.pi)
    exact = {"x": mean, "energy": 1.5, "fast": math.erfc(math.sqrt(2)) + mean * math.exp(-2)}
    for name, found in (summary["parameters"] | summary["derived"]).items():
        assert found["mean"] == pytest.approx(exact[name], abs=SDS * found["mcse_mean"]), name


def test_each_well_of_the_plate_gets_its_own_growth_rate(shell):
    table = shell("mcfit batch configs/plate.yaml --by well --keep dose --seed 1 --format csv")
    wells = list(csv.DictReader(io.StringIO(table)))
    assert [(well["status"], well["notes"]) for well in wells] == [("ok", "")] * 12
    for well in wells:
        rate = TRUTHS["plate"]["rate"] / GENERATOR["slowing"](float(well["dose"]))
        assert float(well["rate_mean"]) == pytest.approx(rate, abs=SDS * float(well["rate_sd"]))
