"""The report, as text and as a browser shows it."""

import contextlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcfit
from tests.support import browser, command_line, plates
from tests.support.command_line import CONFIG, TIMES, decay, write_table

RELEASED = Path(__file__).parents[1] / "chain" / "released"
HOSTILE = "</td><script>alert(1)</script><img src=http://127.0.0.1:9/x> &amp;"
LONG = "a_very_long_name_for_the_amplitude_of_the_slow_component"
AWKWARD = {
    "data": {"file": "awkward.csv", "where": "t < 95"},
    "model": f"`signal <b>` = {LONG} * exp(-t / tau[sample]) + line(t, 0, 0) * "
    + f"sqrt(1 + ({' + '.join(['t / 100'] * 12)})^2) / ({' + '.join(['1e-7 * t'] * 9)} + 1)",
    "priors": {LONG: "uniform(0, 10)", "tau[sample]": "lognormal(log(20), 1)"},
    "derived": {"slow": f"{LONG} > 3"},
    "labels": {"sigma": f"$\\sigma$ {HOSTILE}"},
    "ess": 400,
}
PAGES = ["plain", "awkward", "both", "plate"]


def report(*arguments):
    return command_line.mcfit("report", *arguments)


def words_in(page):
    text = re.sub(r"<style>.*</style>", "", Path(page).read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(re.sub(r"<[^>]+>", " ", text).split())


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Make a report of each kind, naming every file by its whole path."""
    folder = tmp_path_factory.mktemp("private_folder")
    with contextlib.chdir(folder):
        Path("fit.yaml").write_text(CONFIG + "ess: 400\nseed: 1\n")
        write_table("decay.csv", {"t": TIMES, "y": decay(), "patient": ["Jane Roe"] * 80})
        mcfit.run(folder / "fit.yaml").save("plain.npz")
        rival = {"data": folder / "decay.csv", "model": "y = A / (1 + t / tau)", "ess": 400}
        priors = {"A": "uniform(0, 10)", "tau": "uniform(1, 100)", "sigma": "loguniform(0.001, 1)"}
        mcfit.run(rival | {"priors": priors}, seed=1).save("rival.npz")
        samples = np.where(np.arange(80) % 2, HOSTILE, "wild type")
        write_table("awkward.csv", {"t": TIMES, "signal <b>": ["", *decay()[1:]], "sample": samples})
        mcfit.run(AWKWARD, seed=1).save("awkward.npz")
        files = [folder / f"{name}.csv" for name in ("good", "bent", "broken")]
        for file, values in zip(files, (decay(), decay() + np.sin(TIMES / 8) / 4, ["x"] * 80), strict=True):
            write_table(file, {"t": TIMES, "y": values})
        mcfit.batch("fit.yaml", files, output="fits", plots=False, jobs=1)
        inputs = (["plain.npz"], ["awkward.npz"], ["plain.npz", "rival.npz"], ["fits"])
        for page, paths in zip(PAGES, inputs, strict=True):
            with pytest.MonkeyPatch.context() as patch:
                if page == "both":  # Its figures would be those of "plain" again.
                    patch.setattr("mcfit.jobs.report._images", lambda pages, kind: [])
                result = report(*(folder / path for path in paths), "-o", f"{page}.html")
            assert (result.exit_code, result.stdout) == (0, f"{page}.html\n"), result.stderr
    return folder


@pytest.fixture
def here(reports, monkeypatch):
    monkeypatch.chdir(reports)


@pytest.fixture
def no_figures(monkeypatch):
    """They take most of the time."""
    monkeypatch.setattr("mcfit.jobs.report._images", lambda pages, kind: [])


@pytest.fixture(scope="module")
def shown(reports):
    if not browser.CHROMIUM:
        pytest.skip("needs Chromium")
    return browser.measured([reports / f"{page}.html" for page in PAGES], (400, 1200))


@pytest.mark.parametrize("width", [400, 1200])
@pytest.mark.parametrize(("page", "figures"), list(zip(PAGES, (3, 3, 0, 2), strict=True)))
def test_a_browser_draws_everything_within_the_window(shown, page, figures, width):
    found = shown[page, width]
    assert (found["overflowing"], found["scrolls"]) == ([], False)
    assert found["figures"] == [True] * figures
    assert set(found["sketches"]) == set(found["formulas"]) == {True}


def test_users_text_stays_text(shown):
    found = shown["awkward", 1200]
    assert f"tau[{HOSTILE}]" in found["text"]
    assert f"σ {HOSTILE}" in found["text"]
    assert not {"script", "b"} & set(found["elements"])


def test_it_prints(shown, here):
    browser.chromium("--print-to-pdf=plain.pdf", Path("plain.html").absolute().as_uri())
    pdf = Path("plain.pdf").read_bytes()
    assert 2 <= len(re.findall(rb"/Type /Page\b", pdf)) <= 6
    assert len(re.findall(rb"/Subtype /Image", pdf)) >= 3


@pytest.mark.parametrize("page", PAGES)
def test_it_is_small_and_holds_nothing_private_or_remote(here, page):
    text = Path(f"{page}.html").read_text(encoding="utf-8")
    assert len(text.encode()) < 2_000_000
    assert not re.search("private_folder|Jane Roe|patient|<script|<link|@import|url\\(", text)
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', text)} <= {"data:", "#fit-", "#curv"}


def test_the_answer_comes_first_and_the_methods_are_the_runs(here):
    text, chain = words_in("plain.html"), mcfit.load("plain.npz")
    tau = chain.summary()["parameters"]["tau"]
    shown = re.search(r"The fit converged\..*? τ (\S+) (\S+) to (\S+) .*The model", text).groups()
    assert list(map(float, shown)) == pytest.approx(
        [tau[key] for key in ("median", "lower", "upper")], abs=0.01
    )
    assert (
        "We fitted the model y = A * exp(-t / tau), with the noise normal(sigma), to 80 data points." in text
    )
    assert f"{len(chain.draws)} chains of {chain.draws.shape[1]:,} draws" in text


def test_the_methods_give_the_events_of_a_differential_equation(tmp_path):
    config = {"odes": {"dC/dt": "-C / tau"}, "initial": {"C": 3}, "events": [{"at": 99, "add": {"C": 2}}]}
    config |= {"model": "y = C", "priors": {"tau": "uniform(1, 100)"}, "ess": 400}
    mcfit.run(config, {"t": TIMES, "y": decay()}, seed=1).report(tmp_path / "fit.html")
    assert "The states changed at the events {at: [99], add: {C: 2}}." in words_in(tmp_path / "fit.html")


def test_it_says_what_was_left_out(here):
    expected = (
        "75 rows of awkward.csv, with 4 left out by the condition t &lt; 95 and 1 skipped for a missing value"
    )
    assert expected in words_in("awkward.html")


def test_several_chains_are_compared_if_they_can_be(here, no_figures):
    assert "The data very strongly favour plain.npz." in words_in("both.html")
    mcfit.report(["plain.npz", "awkward.npz"], "unlike.html")
    assert "These fits cannot be compared." in words_in("unlike.html")


def test_a_batch_lists_every_curve_in_order_with_its_notes(here):
    text = words_in("plate.html")
    assert "2 of 3 curves converged. 1 curve could not be fitted." in text
    assert re.search(r"good\.csv .* bent\.csv .* correlated residuals .*broken\.csv error", text)
    assert re.search(r"broken\.csv Error\. +broken\.csv, line 2", text)


def test_a_batch_report_is_of_the_last_run_and_of_intact_chains(plate_project, no_figures):
    plates.batch("--by", "well", "-o", "fits", "--no-plots")
    plates.batch("--by", "well", "-o", "fits", "--no-plots", "--set", 'data.where=well == "B2"')
    assert report("fits").stdout == f"{Path('fits/report.html')}\n"
    assert "1 of 1 curve converged" in words_in("fits/report.html")
    shutil.copy("fits/007.npz", "fits/B2.npz")
    assert "Run the batch again" in report("fits").stderr


def test_a_run_that_did_not_converge_says_so_first_and_in_its_methods(decay_project, no_figures):
    config = {"model": lambda t, a: a * t, "priors": {"a": "flat"}, "iterations": 20}
    text = words_in(mcfit.run(config, {"t": TIMES, "y": decay()}, seed=1).report("fit.html"))
    assert re.search("Do not use these results.*quantity.*The sampling DID NOT CONVERGE", text)
    assert ".py" not in text.partition("Config")[0]


def test_a_chain_of_the_first_release_loses_its_paths(tmp_path, no_figures):
    arrays = dict(np.load(RELEASED / "independence.npz"))
    meta = re.sub(r'"[^"]*?(\w+\.csv)', r'"/home/someone/\1', str(arrays["meta"]))
    assert "someone" in meta
    np.savez(tmp_path / "old.npz", **arrays | {"meta": np.array(meta)})
    assert "someone" not in mcfit.report(tmp_path / "old.npz", tmp_path / "old.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plain.npz", "-o", "plain.npz"], "is an input of this command"),
        (["plain.npz", "-o", "nowhere/fit.html"], "there is no folder"),
        (["plain.npz", "fits"], "give it alone"),
        (["."], "holds no batch"),
        (["fit.yaml"], "is not a chain file"),
    ],
)
def test_bad_input_is_refused(here, arguments, message):
    before = command_line.files_here()
    result = report(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert command_line.files_here() == before
