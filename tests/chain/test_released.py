"""Chains that a release wrote still open whole, and every command still takes them."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mcfit import load
from tests.support.command_line import mcfit

RELEASED = Path(__file__).parent / "released"
KINDS = sorted(path.stem for path in RELEASED.glob("*.npz"))
# The curve of each kind that has one, from its draws and a row of its data.
CURVES = {
    "angle": lambda chain, row: chain["A"] * np.cos(chain["omega"] * float(row["t"]) + chain["phase"]),
    "datasets": lambda chain, row: chain["vmax"] / (1 + chain["km"] / float(row["substrate"])),
    "groups": lambda chain, row: chain[f"A[{row['sample']}]"] * np.exp(-float(row["t"]) / chain["tau"]),
    "hierarchy": lambda chain, row: np.exp(-float(row["t"]) / chain[f"tau[{row['cell']}]"]),
}


def decay(chain, row):
    return chain["A"] * np.exp(-float(row["t"]) / chain["tau"])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def raw(kind):
    with np.load(RELEASED / f"{kind}.npz") as file:
        return dict(file), json.loads(str(file["meta"]))


def output(*arguments):
    result = mcfit(*arguments)
    assert result.exit_code in (0, 3), result.stderr
    return result.stdout


def rows(*arguments):
    return list(csv.DictReader(io.StringIO(output(*arguments))))


def holds(found, wanted):
    """Whether `found` has all that `wanted` has. A null field may be left out."""
    if isinstance(wanted, dict):
        return all(holds(found.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(holds, found, wanted))
    return json.dumps(found) == json.dumps(wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_loading_and_saving_lose_nothing(kind):
    arrays, meta = raw(kind)
    chain = load(f"{kind}.npz")
    assert holds(chain.meta, meta)
    chain.save("again.npz")
    with np.load("again.npz") as again:
        for key in arrays.keys() - {"meta"}:
            np.testing.assert_array_equal(again[key], arrays[key])


@pytest.mark.parametrize("kind", KINDS)
def test_summarize_and_export(kind):
    arrays, _ = raw(kind)
    names, draws = arrays["names"].tolist(), arrays["draws"].reshape(-1, len(arrays["names"]))
    weights = np.exp(arrays["log_weights"] - arrays["log_weights"].max()) if kind == "importance" else None
    means = np.average(arrays.get("proposals", draws), axis=0, weights=weights)
    summary = json.loads(output("summarize", f"{kind}.npz", "--format=json"))
    assert [summary["parameters"][name]["mean"] for name in names] == pytest.approx(means, rel=1e-9)
    assert list(summary["derived"]) == list(arrays.get("derived_names", []))
    exported = rows("export", f"{kind}.npz")
    assert [[float(row[name]) for name in names] for row in exported] == draws.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_plot(kind):
    figures = ["trace", "corner", "fit"] if kind == "importance" else ["fit"]
    paths = output("plot", f"{kind}.npz", "--kind", ",".join(figures), "--format=svg").split()
    assert {Path(path).stem.partition("_")[0] for path in paths} == set(figures)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "unbinned"])
def test_predict(kind):
    options = {"datasets": ["--dataset=control"], "python": ["--config=python.yaml"]}.get(kind, [])
    row, chain = rows("predict", f"{kind}.npz", *options)[1], load(f"{kind}.npz")
    curves = CURVES.get(kind, decay)(chain, row)
    assert float(row["mean"]) == pytest.approx(curves.mean(), abs=0.05 * curves.std())


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "prior_only"])
def test_compare(kind):
    shutil.copy(f"{kind}.npz", "rival.npz")
    first, second = rows("compare", f"{kind}.npz", "rival.npz", "--format=csv")
    assert float(first["elpd_loo"]) == float(second["elpd_loo"])
    if first["log_evidence"]:
        assert float(first["log_evidence"]) == raw(kind)[1]["run"]["log_evidence"]["value"]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "groups"])
def test_resume_keeps_the_draws_and_goes_on(kind):
    arrays, meta = raw(kind)
    before, run = arrays["draws"], meta["run"]
    options = ["--set", f"iterations={run['iterations'] + 40 * run['thin']}", "--no-plots", "--jobs=1"]
    options += ["--prior-only"] * (kind == "prior_only")
    output("run", f"{kind}.yaml", "-o", f"{kind}.npz", "--resume", *options)
    after = load(f"{kind}.npz").draws
    assert after.shape == (len(before), before.shape[1] + 40, before.shape[2])
    if kind in ("importance", "rejection"):  # Their draws are chosen afresh from all the proposals.
        assert (abs(after.mean(axis=(0, 1)) - before.mean(axis=(0, 1))) < before.std(axis=(0, 1)) / 2).all()
    else:
        np.testing.assert_allclose(after[:, : before.shape[1]], before, rtol=1e-9)
