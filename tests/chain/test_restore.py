"""Which changes a run may be resumed after."""

from pathlib import Path

import numpy as np
import pytest

from mcfit import load
from tests.support.command_line import CONFIG, TIMES, decay, files_here, mcfit, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

RUN = ("run", "fit.yaml", "--no-plots", "--seed", 1, "--set", "ess=400")
DATASETS = CONFIG.replace("data: decay.csv\nmodel:", "datasets:\n one:\n  data: decay.csv\n  model:")


@pytest.mark.parametrize(
    ("config", "changed"),
    [
        (CONFIG, CONFIG + "plot: {group: day}"),
        (CONFIG + "max_seconds: 50", CONFIG + "Max-Seconds: 60"),
        (DATASETS, DATASETS.replace("decay.csv", "renamed.csv")),
    ],
    ids=["plot.group", "max-seconds", "file name"],
)
def test_a_harmless_change_is_resumed(config, changed):
    for file in ("decay.csv", "renamed.csv"):
        write_table(file, {"t": TIMES, "y": decay(), "day": ["a", "b"] * 40})
    Path("fit.yaml").write_text(config)
    mcfit(*RUN)
    before = load("chain.npz").draws
    Path("fit.yaml").write_text(changed)
    assert mcfit(*RUN, "--resume", "--set", "ess=9000").exit_code == 0
    np.testing.assert_array_equal(load("chain.npz").draws[:, : before.shape[1]], before)
    assert load("chain.npz").draws.size > before.size


@pytest.mark.parametrize("kept", [np.s_[:, :5], np.s_[:2]], ids=["draws", "chains"])
def test_a_chain_that_was_cut_is_not_resumed(kept):
    mcfit(*RUN)
    arrays = dict(np.load("chain.npz"))
    cut = {key: arrays[key][kept] for key in ("draws", "log_posterior")}
    np.savez("chain.npz", **arrays | cut | {"burn_in": arrays["burn_in"][: len(cut["draws"])]})
    before = files_here()
    result = mcfit(*RUN, "--resume", "--set", "ess=9000")
    assert (result.exit_code, "was cut or changed" in result.stderr) == (2, True)
    assert files_here() == before
