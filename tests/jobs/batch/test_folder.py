from pathlib import Path

import pytest

from mcfit import load
from tests.support.plates import LIFETIMES, TIMES, batch, decay, rows_of, write_long, write_rows

pytestmark = pytest.mark.usefixtures("plate_project")

INTO_FOLDER = ("--by", "well", "-o", "out/fits", "--no-plots")


def unchanged(result):
    """Return how many curves were skipped."""
    count, found, _ = result.stderr.partition(" unchanged")
    return int(count[-1]) if found else 0


def test_a_rerun_without_a_seed_fits_nothing_and_prints_the_same():
    first = batch(*INTO_FOLDER, seed=None)
    times = {path: path.stat().st_mtime_ns for path in Path("out/fits").glob("*.npz*")}
    second = batch(*INTO_FOLDER, seed=None)
    assert (second.stdout, unchanged(first), unchanged(second)) == (first.stdout, 0, 3)
    assert {path: path.stat().st_mtime_ns for path in Path("out/fits").glob("*.npz*")} == times
    assert load("out/fits/007.npz")["tau"].mean() == pytest.approx(float(rows_of(first)["007"]["tau_mean"]))


def test_a_rerun_fits_what_is_new_changed_or_damaged():
    batch(*INTO_FOLDER)
    write_long({"new": 40} | LIFETIMES | {"B2": 12})
    Path("out/fits/NA.npz").write_bytes(b"damaged")
    result = batch(*INTO_FOLDER)
    assert unchanged(result) == 1
    assert result.stdout == batch("--by", "well").stdout
    assert load("out/fits/B2.npz.1")["tau"].mean() < 11 < load("out/fits/B2.npz")["tau"].mean()
    assert unchanged(batch(*INTO_FOLDER, "--set", "priors.tau=uniform(1, 90)")) == 0


def test_a_rerun_notices_a_changed_file_or_python_model():
    model = "import numpy as np\ndef f(t, A, tau): return A * np.exp(-t / tau)\n"
    arguments = ("a.csv", "b.csv", "-o", "fits", "--no-plots", "--set", "model=y = m.py:f(t, A, tau)")
    Path("m.py").write_text(model)
    for name in ("a.csv", "b.csv"):
        write_rows(name, ["t", "y"], zip(TIMES, decay(20), strict=True))
    batch(*arguments)
    write_rows("b.csv", ["t", "y"], zip(TIMES, decay(30), strict=True))
    assert unchanged(batch(*arguments)) == 1
    Path("m.py").write_text(model.replace("A * ", "2 * A * "))
    assert unchanged(batch(*arguments)) == 0


def test_no_label_collides_or_leaves_the_folder_and_all_can_be_drawn():
    labels = ["a/b", "a_b", "A_B", "../up", "$x^{$", "é" * 200]
    write_long(dict(zip(labels, range(10, 70, 10), strict=True)))
    with Path("long.csv").open("a") as file:
        file.write("broken,1,0,oops\n")
    result = batch("--by", "well", "-o", "fits")
    assert list(rows_of(result)) == [*labels, "broken"]
    assert len({path.name.casefold() for path in Path("fits").glob("*.npz")}) == len(labels)
    assert sorted(path.name for path in Path().iterdir()) == ["fit.yaml", "fits", "long.csv"]
    assert result.stderr.endswith("Saved the overview as fits/overview.png.\n")
    assert Path("fits/overview.png").read_bytes().startswith(b"\x89PNG")


def test_a_rerun_notices_a_changed_table_that_is_joined():
    write_rows("one.csv", ["well", "t", "y"], (("a", *row) for row in zip(TIMES, decay(20), strict=True)))
    keys = ["--set=data.join={file: gains.csv, by: well}", "--set=model=y = gain * A * exp(-t / tau)"]
    amplitudes = []
    for gain in (1, 2):
        write_rows("gains.csv", ["well", "gain"], [("a", gain)])
        amplitudes.append(
            float(rows_of(batch("one.csv", *keys, "-o", "fits", "--no-plots"))["one.csv"]["A_mean"])
        )
    assert amplitudes == pytest.approx([3, 1.5], rel=0.05)
