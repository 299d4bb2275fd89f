import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mcfit.analysis.summary import summarize
from mcfit.errors import InputError
from mcfit.output.text.escaping import visible
from mcfit.output.text.summary import fit_in_words, render_summary, write_summary
from mcfit.output.text.tables import FORMATS, number_column, render_table, text_column, write_table
from tests.support.made_chains import chain_from

COLUMNS = [text_column("label"), number_column("mean", within="sd"), number_column("sd", within="sd")]
ROWS = [
    {"label": "tau", "mean": 19.7517454, "sd": 0.26919},
    {"label": "試料", "mean": -1.380649e-23, "sd": 2.4e-27},
    {"label": "failed", "mean": np.nan},
]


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


def test_aligned_table():
    assert render_table(COLUMNS, ROWS, "table").splitlines() == [
        "label           mean       sd",
        "tau            19.75     0.27",
        "試料    -1.38065e-23  2.4e-27",
        "failed             -        -",
    ]


def test_json_and_csv_keep_every_digit():
    records = json.loads(render_table(COLUMNS, ROWS, "json"))
    assert records == [*ROWS[:2], {"label": "failed", "mean": None, "sd": None}]
    assert render_table(COLUMNS, ROWS, "csv").splitlines()[1:] == [
        "tau,19.7517454,0.26919",
        "試料,-1.380649e-23,2.4e-27",
        "failed,,",
    ]
    assert json.loads(render_table(COLUMNS, [], "json")) == []


def test_latex_escapes_text_and_sets_numbers():
    row = {**ROWS[1], "label": r"[a]_$\%&τ"}
    assert render_table(COLUMNS, [row], "latex").splitlines()[4] == (
        r"{[}a]\_\$\textbackslash{}\%\&$\tau$ & $-1.38065\times10^{-23}$ & $2.4\times10^{-27}$ \\"
    )


TEXT = st.text(st.sampled_from("ab_ |\\*`[]()<>&;#!=+-@,\"'$~\n\r\t\x1b\x9b") | st.characters(), min_size=1)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TEXT)
def test_any_label_stays_text(label):
    rows = [{"label": label, "mean": 1.0, "sd": 0.1}]
    _, (cell, *numbers) = csv.reader(io.StringIO(render_table(COLUMNS, rows, "csv")))
    assert numbers == ["1.0", "0.1"]
    assert cell in (visible(label), "'" + visible(label))
    assert not cell.lstrip().startswith(tuple("=+-@"))

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(render_table(COLUMNS, rows, "markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert all(part.type == "text" for cell in cells for part in cell)
    assert ["".join(part.content for part in cell) for cell in cells[3:]] == [
        visible(label).strip(),
        "1.00",
        "0.10",
    ]

    shown = render_table(COLUMNS, rows, "table")
    assert len(shown.splitlines()) == 2 and not set(shown) & set("\x1b\x9b\r")


@pytest.mark.parametrize("format", FORMATS)
def test_streamed_rows_go_out_before_the_next_is_asked_for(format):
    stream = io.StringIO()

    def rows():
        yield ROWS[0]
        assert "tau" in stream.getvalue()
        yield ROWS[2]

    write_table(COLUMNS, rows(), format, stream)
    assert stream.getvalue().split() == render_table(COLUMNS, ROWS[::2], format).split()


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="markdown and latex"):
        render_table(COLUMNS, ROWS, "html")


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
    first, _ = csv.DictReader(io.StringIO(render_summary(summary, "csv", correlations=True)))
    assert {key: float(first[key]) for key in summary["parameters"]["a"]} == summary["parameters"]["a"]
    assert float(first["correlation_b"]) == summary["correlation"]["a"]["b"]


def test_conditions_and_undefined_values():
    above = np.arange(4000) % 4 == 0
    text = render_summary(summary_of(("a", "b"), extra={"up": above, "half": np.where(above, np.nan, 2.0)}))
    assert next(line for line in text.splitlines() if line.startswith("P(up)")).split()[1].startswith("0.25")
    assert "half in 25% of draws" in text


def test_many_groups_fit_a_narrow_terminal():
    names = tuple(f"A[well {index}]" for index in range(100))
    lines = render_summary(summary_of(names), correlations=True, width=80).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 260


@pytest.mark.parametrize("format", FORMATS)
def test_a_chain_without_draws_and_with_hostile_names(format):
    text = render_summary(summary_of(("\x1b[2J", "b\n\\end"), draws=0), format, correlations=True)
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
    assert fit_in_words({"rows": 96, "chi2": 96.0, "dof": dof, "p_value": p_value}) == words


def test_a_summary_in_a_file_keeps_to_100_columns():
    stream = io.StringIO()
    write_summary(summary_of(("a_name_of_about_thirty_letters", "b")), "table", stream)
    assert max(map(len, stream.getvalue().splitlines())) <= 100


def test_the_seed_stays_beside_its_name_at_any_width():
    summary = summary_of(("a", "b"))
    assert all("seed 7" in render_summary(summary, width=width) for width in range(40, 100))
