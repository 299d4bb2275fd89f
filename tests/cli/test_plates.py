"""A 384-well plate goes from the reader's file to results for each strain, in one config."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.command_line import mcfit

WELLS = [f"{row}{column}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
RATES = {"wild": 0.5, "slow": 0.3, "fast": 0.7}
CONFIG = """\
data:
  file: reader.txt
  stack: {columns: '[A-P]*', names: well, values: od}
  join: {file: map.csv, by: well}
  where: strain != "blank"
define:
  blank: mean(od, by=Time, where=strain == "blank")
model: od - blank = start * exp(rate * Time / 3600)
priors:
  start: uniform(0, 0.1)
  rate[strain]: uniform(0, 2)
ess: 1000
seed: 1
"""


@pytest.fixture(autouse=True)
def plate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, strains = np.random.default_rng(0), ["blank", *RATES] * 96
    rates = np.array([RATES.get(strain, np.nan) for strain in strains])
    lines = ["Plate\t1", "Wavelength\t600", "", "\t".join(["Time", "T° 600", *WELLS])]
    for hour in range(6):
        od = 0.1 + 0.03 * hour + np.nan_to_num(0.02 * np.exp(rates * hour)) + rng.normal(0, 0.002, 384)
        lines.append("\t".join([f"{hour}:00:00", "37.0", *(f"{value:.4f}" for value in od)]))
    Path("reader.txt").write_text("\r\n".join([*lines, "", "Results", "Max V\t0.5"]), encoding="cp1252")
    Path("map.csv").write_text("well,strain\n" + "".join(map("{},{}\n".format, WELLS, strains)))
    Path("fit.yaml").write_text(CONFIG)


def test_one_fit_for_all_strains():
    summary = json.loads(mcfit("run", "fit.yaml", "--no-plots", "--format", "json").stdout)
    assert summary["fit"]["rows"] == 288 * 6
    for strain, rate in RATES.items():
        assert summary["parameters"][f"rate[{strain}]"]["mean"] == pytest.approx(rate, abs=0.005)
    predicted = mcfit("predict", "chain.npz", "--at", "Time=3600", "--at", "strain=wild")
    (row,) = csv.DictReader(io.StringIO(predicted.stdout))
    assert float(row["median"]) == pytest.approx(0.02 * np.exp(0.5), rel=0.01)


def test_a_batch_by_strain_still_sees_the_blanks():
    Path("fit.yaml").write_text(CONFIG.replace("[strain]", ""))
    result = mcfit("batch", "fit.yaml", "--by", "strain", "-j", 1, "--format", "csv")
    rates = [float(row["rate_mean"]) for row in csv.DictReader(io.StringIO(result.stdout))]
    assert rates == pytest.approx(list(RATES.values()), abs=0.01)


def test_check_shows_the_last_rows_and_similar_labels():
    Path("map.csv").write_text(Path("map.csv").read_text().replace("A1,blank", "A1,Blank"))
    result = json.loads(mcfit("check", "fit.yaml", "--format", "json").stdout)
    data = result["datasets"][0]["data"]
    assert (data["last_lines"], data["last_rows"]["Time"]) == ([8, 9, 10], [10800, 14400, 18000])
    (note,) = result["notes"]
    assert '"Blank" and "blank" differ only in letter case' in note["message"]


def test_a_response_that_reads_other_rows_is_not_simulated():
    Path("fit.yaml").write_text("model: y = a * previous(y)\nnoise: normal(1)\npriors: {a: uniform(0, 1)}")
    assert "previous(y) needs y at other rows" in mcfit("simulate", "fit.yaml", "--at", "t=0:1:5").stderr


def test_a_dropped_unit_is_reported():
    Path("d.csv").write_text("t,y\n0s,1\n60s,2\n120s,4\n")
    Path("fit.yaml").write_text("data: d.csv\nmodel: y = a * t\npriors: {a: flat}")
    assert 'the unit "s" is dropped from the column "t"' in mcfit("check", "fit.yaml").stdout
