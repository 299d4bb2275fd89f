"""No command costs the user a file, leaves a stale one, or tells of folders outside the fit."""

import stat
from pathlib import Path

import numpy as np
import pytest

from mcfit import load
from tests.support.command_line import CONFIG, files_here, mcfit

pytestmark = pytest.mark.usefixtures("decay_project")

RUN = ("run", "fit.yaml", "--no-plots", "--seed", 1, "--set", "ess=400")


@pytest.mark.parametrize("victim", ["decay.csv", "fit.yaml", "chain.npz"])
@pytest.mark.parametrize(
    "command",
    [
        ("predict", "chain.npz", "--config", "fit.yaml"),
        ("export", "chain.npz", "--config", "fit.yaml"),
        ("simulate", "fit.yaml", "--at", "t=0:9:5"),
        RUN,
    ],
    ids=lambda command: command[0],
)
def test_an_output_named_as_an_input_is_refused_or_backed_up(command, victim):
    mcfit(*RUN)
    content = Path(victim).read_bytes()
    mcfit(*command, "-o", victim)
    assert content in files_here().values()


def test_getdist_spares_data_that_has_the_name_of_its_files():
    content = Path("decay.csv").rename("decay_1.txt").read_bytes()
    mcfit(*RUN, "--data", "decay_1.txt", "-o", "decay.npz")
    assert mcfit("export", "decay.npz", "--format", "getdist").exit_code == 2
    assert Path("decay_1.txt").read_bytes() == content


def test_figures_go_with_the_chain_that_they_show():
    mcfit(*RUN)
    figure = Path(mcfit("plot", "chain.npz", "--kind", "fit").stdout.strip()).read_bytes()
    mcfit(*RUN)
    assert not Path("chain_plots").exists()
    assert Path("chain_plots.1/fit.png").read_bytes() == figure


def test_a_figure_that_the_user_changed_is_kept():
    mcfit(*RUN)
    mcfit("plot", "chain.npz", "--kind", "fit")
    Path("chain_plots/fit.png").write_bytes(b"retouched")
    mcfit("plot", "chain.npz", "--kind", "fit")
    assert b"retouched" in files_here().values()


def test_a_private_chain_stays_private():
    mcfit(*RUN)
    Path("chain.npz").chmod(0o600)
    mcfit(*RUN, "--resume", "--set", "ess=9000")
    assert stat.S_IMODE(Path("chain.npz").stat().st_mode) == 0o600


def test_a_chain_holds_no_folder_above_its_config():
    Path("m.py").write_text("import numpy as np\ndef f(t, A, tau): return A * np.exp(-t / tau)\n")
    config = CONFIG.replace("decay.csv", str(Path("decay.csv").absolute()))
    Path("sub").mkdir()
    Path("sub/fit.yaml").write_text(config.replace("A * exp(-t / tau)", f'"{Path.cwd()}/m.py":f(t, A, tau)'))
    assert mcfit("run", Path("sub/fit.yaml").absolute(), *RUN[2:]).exit_code == 0
    assert Path.cwd().name not in str(np.load("chain.npz")["meta"])
    assert mcfit("predict", "chain.npz", "--config", "sub/fit.yaml").exit_code == 0


def test_a_path_that_reads_as_a_formula_changes_no_formula():
    Path("t").mkdir()
    Path("decay.csv").rename("t/tau")
    Path("t/fit.yaml").write_text(CONFIG.replace("decay.csv", "tau").replace("t / tau", "t/tau"))
    mcfit("run", "t/fit.yaml", *RUN[2:])
    meta = load("chain.npz").meta
    assert meta["config"]["model"] == meta["data"]["datasets"][0]["equation"] == "y = A * exp(-t/tau)"
