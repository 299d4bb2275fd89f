import json
import re
from pathlib import Path

import numpy as np
import pytest

from mcfit import load
from tests.support.command_line import CONFIG, TIMES, decay, files_here, mcfit, shell, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

RUN = ("run", "fit.yaml", "--no-plots", "--seed", 1)


def test_a_run_prints_the_summary_and_says_where_things_went():
    Path("out").mkdir()
    result = mcfit("run", "fit.yaml", "-o", "out/day.npz", "--seed", 1, "--format", "json")
    assert result.exit_code == 0
    tau = json.loads(result.stdout)["parameters"]["tau"]
    assert abs(tau["mean"] - 20) < 4 * tau["sd"] < 2
    read, *saved = result.stderr.splitlines()
    assert read.startswith("Read 80 rows from decay.csv")
    assert saved == ["Saved the chain in out/day.npz.", "Saved the plots in out/day_plots/."]
    assert {path.name for path in Path("out/day_plots").glob("*.png")} == {
        "corner.png",
        "fit.png",
        "trace.png",
    }


def test_summarize_prints_what_the_run_did():
    result = mcfit(*RUN, "--quiet", "--correlations")
    assert result.stderr == ""
    assert mcfit("summarize", "chain.npz", "--correlations").stdout == result.stdout


def test_only_strong_correlations_are_named_beside_the_table():
    write_table("far.csv", {"t": TIMES + 500, "y": decay()})
    model = ("--set", "model=y = a + b * t", "--set", "priors={a: flat, b: flat}")
    printed = mcfit(*RUN, "--data", "far.csv", *model).stdout
    assert re.search(r"Correlated: +a with b \(-0\.99\d\)\n", printed)
    assert mcfit("summarize", "chain.npz").stdout == printed


def test_an_earlier_chain_is_kept_unless_told_otherwise():
    mcfit(*RUN)
    first = Path("chain.npz").read_bytes()
    assert "Kept the earlier chain.npz as chain.npz.1.\n" in mcfit(*RUN, "--seed", 2).stderr
    mcfit(*RUN, "--overwrite")
    assert Path("chain.npz.1").read_bytes() == first
    assert not Path("chain.npz.2").exists()


def test_the_chain_can_go_through_a_pipe():
    before = files_here()
    result = shell("mcfit run fit.yaml -o - --seed 1 | mcfit summarize - --format json")
    assert result.returncode == 0
    assert json.loads(result.stdout)["converged"]
    assert "ESS bulk" in result.stderr
    assert files_here() == before


def test_data_on_standard_input_gives_the_same_draws():
    mcfit(*RUN)
    mcfit(*RUN, "--data", "-", "-o", "piped.npz", input=Path("decay.csv").read_text())
    np.testing.assert_array_equal(load("piped.npz").draws, load("chain.npz").draws)


def test_a_run_says_what_it_assumed():
    write_table("decay.csv", {"T": TIMES, "y": ["NA", *decay()[1:]], "Sigma": [0.05] * 80})
    line = mcfit(*RUN, "--set", "priors.sigma=").stderr.splitlines()[0]
    assert line.startswith("Read 79 of 80 rows (1 skipped for a missing value) from decay.csv")
    assert '"t" is the column "T"' in line
    assert 'the column "Sigma" gives the error bars' in line


def test_a_run_too_short_to_converge_exits_with_3_and_says_so_beside_csv():
    result = mcfit(*RUN, "--set", "iterations=40", "--set", "sampler=metropolis", "--format", "csv", "-q")
    assert result.exit_code == 3
    assert len(result.stdout.splitlines()) == 4
    assert "Note (not_converged)" in result.stderr
    assert mcfit("summarize", "chain.npz").exit_code == 3


def test_resume_starts_anew_then_extends_then_refuses_other_data():
    assert "There is no chain.npz to resume yet, so this is a new run.\n" in mcfit(*RUN, "--resume").stderr
    short = load("chain.npz").draws
    assert mcfit(*RUN, "--resume", "--set", "ess=20000").exit_code == 0
    assert load("chain.npz").draws.shape[1] > short.shape[1]
    assert not Path("chain.npz.1").exists()
    write_table("decay.csv", {"t": TIMES, "y": decay(seed=1)})
    before = files_here()
    assert mcfit(*RUN, "--resume").exit_code == 2
    assert files_here() == before


def test_derived_values_count_towards_the_size_of_a_chain(monkeypatch):
    monkeypatch.setattr("mcfit.posterior.plan.MAX_STORED_VALUES", 4 * 1000 * 4)
    size = ("--set", "chains=4", "--set", "iterations=1000", "--set", "burn=0")
    assert mcfit("check", "fit.yaml", *size).exit_code == 0
    assert "more than the limit of 16,000" in refusal(*RUN, *size, "--set", "derived.rate=1 / tau")


def refusal(*arguments, input=None):
    """Return the message, having checked the exit code and that no file changed."""
    Path("chain.npz").write_bytes(b"an earlier chain")
    before = files_here()
    result = mcfit(*arguments, input=input)
    assert (result.exit_code, result.stdout) == (2, "")
    assert files_here() == before
    assert result.stderr.count("Error: ") == 1
    return result.stderr.partition("Error: ")[2].rstrip()


BAD_CONFIGS = [
    ("decay.csv", "decey.csv", 'fit.yaml, line 1: there is no file decey.csv. Did you mean "decay.csv"?'),
    ("priors:", "prior:", 'fit.yaml, line 3: unknown key "prior". Did you mean "priors"?'),
    (
        "/ tau",
        "/ tua",
        'fit.yaml, line 2: the formula uses "tua", which is not a column, a parameter or a '
        'definition. Did you mean "tau"?',
    ),
    (
        "priors:",
        "start: {tau: 500}\npriors:",
        "fit.yaml, line 3: the start tau = 500 is outside its prior, which runs from 1 to 100. "
        "Move the start, or widen the prior.",
    ),
    (
        "exp(-t / tau)",
        "sqrt(-1 - tau * t)",
        "fit.yaml, line 2: the density is zero at every point tried: the formula is undefined, or"
        " gives values that the noise cannot have, such as a negative count. Check the formula "
        "and the priors, or give a start.",
    ),
]


@pytest.mark.parametrize(("old", "new", "message"), BAD_CONFIGS)
def test_a_bad_config_is_one_message_from_run_and_check(old, new, message):
    Path("fit.yaml").write_text(CONFIG.replace(old, new))
    assert refusal(*RUN) == message
    result = mcfit("check", "fit.yaml")
    assert (result.exit_code, result.stderr) == (2, f"Error: {message}\n")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "t,y\n0,3\n1,2.9\n2,2.O\n3,2.5\n",
            'decay.csv, line 4: "2.O" in column "y" is not a number. Correct it, or leave it empty to '
            "skip the row. To leave the line out, start it with #.",
        ),
        (
            "t;y\n0;1,234\n1;1,100\n2;1,050\n",
            'decay.csv, line 2: "1,234" in column "y" can be read two ways: the mark may be decimal, '
            'or separate thousands. Under "data", set "decimal" to point or comma.',
        ),
        (
            "t,y\n03/04/2024,3\n04/04/2024,2\n05/04/2024,1\n",
            'decay.csv, line 2: "03/04/2024" in column "t" can be read day first or month first. '
            'Under "data", set "dates" to day_first or month_first.',
        ),
        ("", "decay.csv is empty."),
    ],
)
def test_bad_data_is_one_message(table, message):
    Path("decay.csv").write_text(table)
    assert refusal(*RUN) == message


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("decay.csv", "decay.csv is an input of this command. Give -o another name."),
        ("./fit.yaml", "./fit.yaml is an input of this command. Give -o another name."),
        (".", ". is a folder. Give the output a file name."),
        ("taken.npz", "taken_plots is a file, where a folder is needed. Move it, or give --no-plots."),
        ("no/chain.npz", "no/chain.npz: there is no folder {here}/no. Create it, or choose another."),
    ],
)
def test_a_bad_output_is_found_before_sampling(monkeypatch, output, message):
    monkeypatch.setattr("mcfit.cli.run.fit", None)
    Path("taken_plots").touch()
    assert refusal("run", "fit.yaml", "-o", output, "--overwrite") == message.format(here=Path.cwd())


def test_other_bad_usage():
    assert refusal("run", "fti.yaml") == (
        'cannot read the config: there is no file fti.yaml. Did you mean "fit.yaml"?'
    )
    assert refusal("run", "-", "--data", "-", input=CONFIG) == (
        "--data: standard input can be read only once. Name a file."
    )
    assert refusal(*RUN, "--resume", "-o", "-") == "--resume continues a chain file. Name it with -o."
    assert (
        refusal(*RUN, "--resume")
        == 'chain.npz is not a chain file. Give the .npz file that "mcfit run" wrote.'
    )


@pytest.mark.parametrize("command", ["summarize", "export"])
def test_a_truncated_or_foreign_chain_is_one_message(command):
    mcfit(*RUN)
    Path("cut.npz").write_bytes(Path("chain.npz").read_bytes()[:5000])
    np.savez("other.npz", x=np.arange(3))
    assert refusal(command, "cut.npz") == (
        "cut.npz is cut short, damaged or not a chain file (File is not a zip file). Copy it "
        "again, or rerun the fit."
    )
    assert refusal(command, "other.npz") == (
        'other.npz is not an mcfit chain: it lacks "draws", "names", "log_posterior" and "meta". '
        'Give the .npz file that "mcfit run" wrote.'
    )


def test_drawing_from_the_priors_burns_nothing_under_metropolis():
    result = mcfit(*RUN, "--prior-only", "--set", "sampler=metropolis", "--format", "json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["sampler"]["burn"] == 0
