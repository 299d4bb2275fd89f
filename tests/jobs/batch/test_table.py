import json
from pathlib import Path

import numpy as np
import pytest

from mcfit.rounding import plus_minus
from mcfit.tables.table import Cells
from tests.support.plates import (
    CONFIG,
    LIFETIMES,
    TIMES,
    batch,
    decay,
    rows_of,
    write_long,
    write_rows,
)

pytestmark = pytest.mark.usefixtures("plate_project")


def write_wide():
    write_rows("wide.csv", ["t", *LIFETIMES], zip(TIMES, *map(decay, LIFETIMES.values()), strict=True))


def write_files():
    for label, tau in LIFETIMES.items():
        write_rows(label, ["t", "y"], zip(TIMES, decay(tau), strict=True))


def test_each_group_gets_its_row_in_input_order():
    result = batch("--by", "well", "--keep", "dose")
    assert (result.exit_code, result.stderr) == (0, "Finished 3 curves, with seed 1.\n")
    rows = rows_of(result)
    assert list(rows) == list(LIFETIMES)
    statistics = ("mean", "sd", "median", "lower", "upper")
    numbers = [f"{name}_{key}" for name in ("A", "tau", "sigma", "rate") for key in statistics]
    assert list(rows["B2"]) == ["label", "status", "dose", *numbers, "notes"]
    for label, tau in LIFETIMES.items():
        assert (rows[label]["status"], rows[label]["dose"]) == ("ok", str(tau / 10))
        assert abs(float(rows[label]["tau_mean"]) - tau) < 4 * float(rows[label]["tau_sd"]) < 4


def test_a_curve_gives_one_result_in_any_layout_or_order():
    expected = rows_of(batch("--by", "well"))
    write_wide()
    write_files()
    assert rows_of(batch("wide.csv", "--each", "*")) == expected
    assert rows_of(batch(*reversed(LIFETIMES))) == expected
    assert rows_of(batch("--by", "well", "--set", 'data.where=well != "007"')) == {
        label: expected[label] for label in ("B2", "NA")
    }
    assert rows_of(batch("--by", "well", seed=2)) != expected


def test_each_takes_a_shape_by_name_and_a_formula_on_the_left():
    write_wide()
    Path("fit.yaml").write_text(
        "model: exponential_decay\npriors: {amplitude: positive, tau: uniform(1, 99)}"
    )
    assert list(rows_of(batch("wide.csv", "--each", "*"))) == list(LIFETIMES)
    Path("fit.yaml").write_text(CONFIG.replace("y = A", "v / 2 = A").replace("max(y)", "max(v)"))
    assert float(rows_of(batch("wide.csv", "--each", "B?"))["B2"]["A_mean"]) == pytest.approx(1.5, abs=0.1)


def test_several_files_can_be_split_and_one_may_be_a_pipe():
    rows = rows_of(batch("long.csv", "-", "--by", "WELL", input=Path("long.csv").read_text()))
    assert list(rows) == [f"{file}:{well}" for file in ("long.csv", "standard input") for well in LIFETIMES]


def test_a_failed_curve_gets_its_reason_and_the_rest_go_on():
    write_files()
    Path("007").write_text("t,y\n0,3\n1,2.O\n2,1\n")
    result = batch("missing.csv", *LIFETIMES, "--format", "json")
    assert (result.exit_code, result.stderr) == (3, "Finished 4 curves (2 failed), with seed 1.\n")
    missing, typo, *others = json.loads(result.stdout)
    assert (missing["status"], missing["tau_mean"]) == ("failed", None)
    assert missing["notes"].startswith("error: there is no file missing.csv.")
    assert typo["label"] == "007"
    assert typo["notes"].startswith('error: 007, line 3: "2.O" in column "y"')
    assert [row["status"] for row in others] == ["ok", "ok"]


def test_a_typo_in_one_column_fails_only_that_curve():
    rows = [
        (t, y, "1,O" if index == 7 else y) for index, (t, y) in enumerate(zip(TIMES, decay(9), strict=True))
    ]
    write_rows("wide.csv", ["t", "good", "bad"], rows)
    table = rows_of(batch("wide.csv", "--each", "*"))
    assert table["good"]["status"] == "ok"
    assert table["bad"]["notes"].startswith('error: wide.csv, line 9: "1,O" in column "bad"')


def test_a_curve_that_does_not_converge_keeps_its_numbers():
    result = batch("--by", "well", "--set", "sampler=metropolis", "--set", "iterations=40")
    row = rows_of(result)["B2"]
    assert (result.exit_code, row["status"]) == (3, "not_converged")
    assert float(row["tau_mean"]) > 0
    assert "not_converged: " in row["notes"]


def test_curves_with_other_groups_share_the_columns():
    rows = [
        (well, f"{well}{index % 2}", t, y)
        for well in "ab"
        for index, (t, y) in enumerate(zip(TIMES, decay(20), strict=True))
    ]
    write_rows("long.csv", ["well", "sample", "t", "y"], rows)
    Path("fit.yaml").write_text(CONFIG.replace("  A:", "  A[sample]:"))
    table = rows_of(batch("--by", "well", "--keep", "sample"))
    assert [bool(table[well][f"A[{sample}]_mean"]) for well in "ab" for sample in ("a1", "b0")] == [
        1,
        0,
        0,
        1,
    ]
    assert table["a"]["notes"].endswith('not_kept: "sample" does not have one value in this curve.')


def test_a_covariance_is_cut_with_the_rows_or_serves_each_curve():
    tables = []
    for size in (len(TIMES), 3 * len(TIMES)):
        np.savetxt("covariance.txt", 0.05**2 * np.eye(size))
        tables.append(rows_of(batch("--by", "well", "--set", "noise.covariance=covariance.txt")))
    assert tables[0] == tables[1]
    assert tables[0]["NA"]["status"] == "ok"


def test_labels_stay_text():
    write_long({"=1+1": 10, "-20": 20, "a|b": 30})
    assert list(rows_of(batch("--by", "well"))) == ["'=1+1", "-20", "a|b"]
    assert "\n| a\\|b | ok |" in batch("--by", "well", "--format", "markdown").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Say which curves to fit: name the data files, or give --by a column or --each a glob."),
        (["--by", "wel"], '--by: long.csv has no column "wel". Did you mean "well"?'),
        (["--by", "well", "--keep", "dos"], '--keep: long.csv has no column "dos". Did you mean "dose"?'),
        (["--by", "well", "--each", "*"], "--by and --each are two ways to split a table. Give one of them."),
        (
            ["--each", "Z*"],
            '--each: no column of long.csv matches "Z*". Its columns are well, dose, t and y.',
        ),
        (["long.csv", "long.csv"], "long.csv is named 2 times. Name each file once."),
        (["a", "b"], 'none of the 2 curves can be fitted. For the first, "a": there is no file a.'),
        (["--by", "well", "--set", "derived.rate=1/tua"], '--set derived.rate: the formula uses "tua"'),
        (["--by", "well", "--set", "start.tau=500"], "--set start.tau: "),
        (["--by", "well", "-o", "long.csv"], "long.csv is a file, where a folder is needed."),
    ],
)
def test_a_mistake_common_to_all_curves_is_one_error(arguments, message):
    result = batch(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith(f"Error: {message}")


def test_the_table_for_reading_gives_each_name_one_column():
    exact = rows_of(batch("--by", "well"))["007"]
    header, first, *_ = batch("--by", "well", "--format", "table").stdout.splitlines()
    assert header.split() == ["label", "status", "A", "tau", "sigma", "rate", "notes"]
    assert plus_minus(float(exact["tau_mean"]), float(exact["tau_sd"])) in first


@pytest.mark.parametrize("options", [(), ("-o", "fits", "--no-plots")])
def test_each_splits_no_text_from_a_wide_file(options, monkeypatch):
    """That took twice the memory of a run."""
    columns = {f"c{number}": decay(10 + number % 20).round(3) for number in range(300)}
    write_rows("long.csv", ["t", *columns], zip(TIMES, *columns.values(), strict=True))
    read, labels = [], Cells.labels.func
    monkeypatch.setattr(Cells, "labels", property(lambda cells: read.append(cells.has_text) or labels(cells)))
    assert list(rows_of(batch("--each", "c[12]", *options))) == ["c1", "c2"]
    assert not any(read)
