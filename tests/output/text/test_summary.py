import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest

from mcfit.analysis.summary import summarize
from mcfit.output.text.summary import Contents, fit_in_words, render_summary, write_summary
from mcfit.output.text.tables import FORMATS
from tests.support.made_chains import chain_from, chain_of

NORMAL = np.random.default_rng(0).normal(size=(3, 4, 1000))
FOR_READING = ["table", "markdown", "latex"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def summary_of(names, draws=1000, **options):
    values = np.random.default_rng(0).normal(size=(4, draws, len(names)))
    values[:, :, 1] = values[:, :, 0] + 0.1 * values[:, :, 1]
    meta = {
        "seed": 7,
        "run": {"sampler": "auto", "acceptance": 0.72, "log_evidence": {"value": -12.3456, "error": 0.021}},
        "fit": {"rows": 1000, "chi2": 1031.23, "dof": 998, "p_value": 0.226, "statistic": "chi2"},
        "least_squares": {names[0]: {"value": 0.01234, "stderr": 0.987}},
        "notes": [{"kind": "poor_fit", "message": f"Look at {names[0]}. " * 20}],
    }
    return summarize(chain_from(values, names, values[:, :, 0], meta), **options)


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_the_summary_says_everything(format):
    text = render_summary(summary_of(("a", "b", "c"), interval=0.68), format)
    for part in (
        "16",
        "84",
        "0.99",
        "a with b (0.99",
        "1031.2 on 998",
        "-12.346 ± 0.021",
        "72%",
        "Look at a",
    ):
        assert part in text
    assert "Converged" in text.splitlines()[-1]


def test_the_summary_for_programs():
    summary = summary_of(("a", "b"))
    assert json.loads(render_summary(summary, "json")) == summary
    first, _ = csv.DictReader(io.StringIO(render_summary(summary, "csv", Contents(correlations=True))))
    assert {key: float(first[key]) for key in summary["parameters"]["a"]} == summary["parameters"]["a"]
    assert float(first["correlation_b"]) == summary["correlation"]["a"]["b"]


def test_conditions_and_undefined_values():
    above = np.arange(4000) % 4 == 0
    text = render_summary(summary_of(("a", "b"), extra={"up": above, "half": np.where(above, np.nan, 2.0)}))
    assert next(line for line in text.splitlines() if line.startswith("P(up)")).split()[1].startswith("0.25")
    assert "half in 25% of draws" in text


def test_many_groups_fit_a_narrow_terminal():
    names = tuple(f"A[well {index}]" for index in range(100))
    lines = render_summary(summary_of(names), "table", Contents(correlations=True), width=80).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 260


@pytest.mark.parametrize("format", FORMATS)
def test_a_chain_without_draws_and_with_hostile_names(format):
    text = render_summary(summary_of(("\x1b[2J", "b\n\\end"), draws=0), format, Contents(correlations=True))
    assert "[2J" in text
    assert "\x1b" not in text and "b\n\\end" not in text


def test_colour_only_on_a_terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    streams = Terminal(), io.StringIO()
    for stream in streams:
        write_summary(summary_of(("a", "b")), "table", stream)
    assert ["\x1b[" in stream.getvalue() for stream in streams] == [True, False]


def test_tables_load_no_heavy_library():
    code = (
        "import sys, mcfit.output.text.summary; "
        "sys.exit(bool({'rich', 'scipy', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("dof", "p_value", "words"),
    [
        (93, 0.39, "χ² = 96.0 on 93 degrees of freedom (p = 0.39), 96 rows"),
        (93, None, "96 rows; no χ² test, as the noise is fitted"),
        (None, None, "96 rows"),
    ],
)
def test_chi2_is_quoted_only_where_it_tests_the_model(dof, p_value, words):
    assert (
        fit_in_words({"rows": 96, "chi2": 96.0, "dof": dof, "p_value": p_value, "statistic": "chi2"}) == words
    )


def test_a_summary_in_a_file_keeps_to_100_columns():
    stream = io.StringIO()
    write_summary(summary_of(("a_name_of_about_thirty_letters", "b")), "table", stream)
    assert max(map(len, stream.getvalue().splitlines())) <= 100


def test_the_seed_stays_beside_its_name_at_any_width():
    summary = summary_of(("a", "b"))
    assert all("seed 7" in render_summary(summary, width=width) for width in range(40, 100))


def cells(summary, format="table", contents=None):
    """The rows of the first table, each as its words."""
    lines = render_summary(summary, format, contents or Contents()).split("\n\n")[0].splitlines()
    rows = [re.sub(r"[|&$\\]", " ", line).split() for line in lines]
    return [row for row in rows if len(row) > 1 and "-" * 3 not in row[0]][1:]


def two_modes():
    side = np.arange(1000) % 4 == 0
    return summarize(chain_of({"P": 10 + 90 * side + NORMAL[0], "c": 5 + NORMAL[1]}))


@pytest.mark.parametrize("format", FOR_READING)
@pytest.mark.parametrize("style", ["full", "paper"])
def test_each_mode_has_its_own_row_and_no_average_is_shown(format, style):
    common, first, second = cells(two_modes(), format, Contents(style=style))
    assert (common[0], first[:2], second[:2]) == ("c", ["P", "1"], ["P", "2"])
    assert re.match(r"75 ?% 10\.0", " ".join(first[2:])) and re.match(r"25 ?% 100\.0", " ".join(second[2:]))


def test_the_csv_adds_a_row_for_each_mode():
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(render_summary(two_modes(), "csv")))}
    assert list(rows) == ["P", "c", "P (mode 1)", "P (mode 2)"]
    assert (rows["P (mode 2)"]["share"], round(float(rows["P (mode 2)"]["mean"]))) == ("0.25", 100)


def test_heavy_tails_have_no_mean_or_sd():
    (row,) = cells(summarize(chain_of({"ratio": NORMAL[0] / NORMAL[1]})))
    assert row[1:3] == ["-", "-"] and float(row[5]) == pytest.approx(12.7, rel=0.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_parameter_that_spans_decades_has_a_few_digits_in_each_figure(sign):
    summary = summarize(chain_of({"k": sign * 10 ** np.random.default_rng(0).uniform(-12, 12, (4, 2000))}))
    for cell, exact in zip(cells(summary)[0][1:6], summary["parameters"]["k"].values(), strict=False):
        assert float(cell) == pytest.approx(exact, rel=0.06, abs=0) and len(cell) < 11


def test_a_hierarchy_leads_with_its_population():
    summary = summarize(chain_of(dict(zip(["A[1]", "A[2]", "mu"], NORMAL, strict=True))))
    assert [row[0] for row in cells(summary)] == ["mu", "A[1]", "A[2]"]


def test_chosen_rows_in_the_paper_style():
    summary = summarize(chain_of({"a": NORMAL[0], "tau": 20 + NORMAL[1], "k": 1.4e-23 + 1e-25 * NORMAL[2]}))
    contents = Contents(names=["k", "tau"], style="paper", labels={"tau": r"$\tau$ (µs)"})
    k, tau = (" ".join(row) for row in cells(summary, "table", contents))
    assert re.fullmatch(r"k \(1\.400 \+0\.0\d\d −0\.0\d\d\)e-23", k)
    assert re.fullmatch(r"τ \(µs\) 20\.0 \+\d\.\d −\d\.\d", tau)
    assert r"$\tau$ ($\mu$s) & $20.0^{+" in render_summary(summary, "latex", contents)
    assert list(json.loads(render_summary(summary, "json", contents))["parameters"]) == ["k", "tau"]
