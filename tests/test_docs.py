"""The manual's examples run, its links resolve, and it agrees with the product.

A block that begins with a comment such as `# fit.yaml` is saved as that file. A YAML block with no model is a
fragment, and is merged into the config above it on its page, or else into FALLBACK.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import mcfit
from mcfit import limits
from mcfit.analysis.notes import CONCERNS
from mcfit.cli import COMMANDS, main
from mcfit.config import settings
from mcfit.config.values import keys_of
from mcfit.jobs.models import catalogue
from mcfit.model.shapes import SHAPES

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
SOURCES = sorted((ROOT / "mcfit").rglob("*.py"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# tests/cli/test_cli_recipes.py runs this page.
RUN_ELSEWHERE = "docs/pipelines.md"
# Blocks that hold these install software, need a cluster, or are benchmarks.
NOT_RUN = ("pip install", "dask scheduler", "SLURMCluster", "make ", "benchmarks/")

# The samples have no error bars, limits or covariance, so fragments that need them get this table.
FALLBACK = """\
data: measured.csv
model: y = A * (1 - x / tau)
noise: normal(dy)
priors:
  A: uniform(0, 1)
  tau: uniform(1, 200)
"""


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"# (\S+\.(?:yaml|py))\n", self.text)
        return named and named[1]

    @property
    def is_script(self):
        is_excepted = any(words in self.text for words in NOT_RUN)
        return self.language in ("sh", "python") and not self.file and not is_excepted


@cache
def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    return [] if page == RUN_ELSEWHERE else [Block(*parts) for parts in FENCE.findall(read(page))]


def prose(page):
    return FENCE.sub("", read(page))


def code_words(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", prose(page)))))


def entries(text, indent=""):
    """Split YAML by its keys at one depth, keeping the text as typed."""
    return {
        found[1]: found[0]
        for found in re.finditer(rf"^{indent}([^\s#:]+):.*\n(?:{indent} .*\n)*", text, re.M)
    }


def merged(config, fragment):
    old, new = entries(config), entries(fragment)
    priors = entries(old["priors"], "  ") | entries(new.get("priors", ""), "  ")
    return "".join((old | new | {"priors": "priors:\n" + "".join(priors.values())}).values())


def configs():
    for page in PAGES:
        above = FALLBACK
        for number, block in enumerate(block for block in blocks(page) if block.language == "yaml"):
            is_whole = entries(block.text).keys() & {"model", "log_likelihood", "datasets"}
            above = block.text if is_whole else above
            text = above if is_whole else merged(above, block.text)
            yield pytest.param(page, block.file or "example.yaml", text, id=f"{page}-{number + 1}")


def invoke(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def means_and_sds(table):
    rows = re.findall(r"^(\w+) +(-?[\d.]+) +([\d.]+) ", table, re.MULTILINE)
    return {name: (float(mean), float(sd)) for name, mean, sd in rows}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for folder in ("configs", "sample_data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def write_measurements(rows=40):
    x, ones = np.linspace(0, 100, rows), np.ones(rows)
    y = np.random.default_rng(0).normal(0.03 * (1 - x / 99), 0.0004)
    table = np.column_stack([x, 0.1 * ones, np.maximum(y, 0), 0.0015 * ones, y < 0, x > 50])
    np.savetxt("measured.csv", table, "%g", ",", header="x,dx,y,dy,below_detection,run", comments="")
    np.savetxt("systematics.txt", np.full((rows, rows), 1e-8))


@pytest.mark.parametrize(("page", "file", "text"), list(configs()))
def test_a_config_converges(clone, page, file, text):
    write_measurements()
    for block in blocks(page):
        if block.file:
            Path(block.file).write_text(block.text, encoding="utf-8")
    Path(file).write_text(text, encoding="utf-8")
    summary = json.loads(
        invoke("run", file, "--seed", "1", "--set", "ess=400", "--no-plots", "--format", "json")
    )
    assert summary["converged"]
    if "plot" in entries(text):
        assert Path(invoke("plot", "chain.npz", "--kind", "fit").strip()).exists()


@pytest.mark.parametrize("page", [page for page in PAGES if any(block.is_script for block in blocks(page))])
def test_the_scripts_of_a_page_run_in_order_and_print_what_it_shows(clone, page):
    printed = ""
    for block in blocks(page):
        if block.file:
            Path(block.file).write_text(block.text, encoding="utf-8")
        elif block.is_script:
            runner = ["bash", "-e", "-o", "pipefail"] if block.language == "sh" else [sys.executable]
            done = subprocess.run([*runner, "-c", block.text], capture_output=True, encoding="utf-8")
            assert done.returncode == 0, block.text + done.stdout + done.stderr
            printed = done.stdout
        elif block.text.startswith("name "):
            shown, found = means_and_sds(block.text), means_and_sds(printed)
            assert list(shown) == list(found) != []
            topics = re.compile(r"^([A-Z][a-z ]+):", re.MULTILINE)
            assert topics.findall(block.text) == topics.findall(printed)
            for name, (mean, sd) in shown.items():
                assert found[name] == pytest.approx((mean, sd), abs=0.2 * sd), name


def test_the_notebook_runs_and_shows_its_results(clone):
    import nbclient
    import nbformat

    Path("docs").mkdir()
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd="docs", timeout=300)
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output for output in outputs) == 2
    assert any("Converged: " in output.get("text/html", "") for output in outputs)
    assert "The fit converged." in Path("docs/dose_response.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_of_a_kind_that_is_checked(page):
    assert {block.language for block in blocks(page)} <= {"sh", "python", "yaml", "text"}


def test_the_readme_shows_the_config_that_it_runs():
    (block,) = (block for block in blocks("README.md") if block.file)
    assert yaml.safe_load(block.text) == yaml.safe_load(read(block.file))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`\n]+`", "", prose(page))
    return [link for link in re.findall(r'(?:\]\(|src=")([^)"]+)', text) if "://" not in link]


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_resolve(page):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= set(links("README.md"))


def test_the_command_reference_is_current():
    updated = runpy.run_path(str(ROOT / "docs" / "update_commands.py"))["updated_page"]()
    assert read("docs/commands.md") == updated, "Run: python docs/update_commands.py"
    assert re.findall(r"^Usage: mcfit (\w+)", updated, re.MULTILINE) == list(COMMANDS)


@pytest.mark.parametrize("command", [("run", "--no-plots"), ("optimize",)], ids=["run", "optimize"])
def test_every_json_field_is_documented(clone, command):
    def fields(value):
        return set(value).union(*map(fields, value.values())) if isinstance(value, dict) else set()

    result = json.loads(invoke(*command, "configs/decay.yaml", "--seed", "1", "--format", "json"))
    assert fields(result) - {*result["parameters"], *result["derived"]} <= code_words("docs/commands.md")


def test_every_config_key_is_documented():
    kinds = [
        kind for kind in vars(settings).values() if isinstance(kind, type) and "__annotations__" in vars(kind)
    ]
    keys = {key for kind in kinds for key in keys_of(kind)}
    assert {"ess", "sheet", "logx"} <= keys <= code_words("docs/config.md")


def test_every_public_name_is_documented():
    assert set(mcfit.__all__) <= code_words("docs/python.md")


@pytest.mark.parametrize(("kind", "page"), [("prior", "docs/priors.md"), ("noise", "docs/noise.md")])
def test_every_distribution_is_documented_with_its_arguments(kind, page):
    usages = {entry["usage"] for entry in catalogue() if entry["kind"] == kind}
    assert usages
    assert usages <= set(re.findall(r"^\| `([^`]+)` \|", read(page), re.MULTILINE))


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_documented_with_its_parameters(name):
    (listed,) = re.findall(rf"^\|[^|]*`{name}`[^|]*\| `([^`]+)` \|", read("docs/formulas.md"), re.MULTILINE)
    actual = ", ".join(SHAPES[name].parameters)
    assert actual.startswith(listed[:-1]) if listed.endswith("…") else actual == listed


def test_the_documented_notes_are_those_that_the_code_gives():
    code = "".join(map(read, (ROOT / "mcfit" / "analysis" / "notes").glob("*.py")))
    documented = set(re.findall(r"^## `(\w+)`", read("docs/notes.md"), re.MULTILINE))
    assert set(re.findall(r'Note\(kind="(\w+)"', code)) == documented == {*CONCERNS, "not_converged"}


def test_the_table_of_limits_agrees_with_the_constants():
    documented = re.findall(r"^\| .+? \| ([\d,]+) \|", read("docs/limits.md"), re.MULTILINE)
    assert documented == [f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_")]


def test_every_limit_is_in_one_module():
    names = {
        name
        for path in SOURCES
        if path.name != "limits.py"
        for name in re.findall(r"^(MAX_\w+) =", read(path), re.MULTILINE)
    }
    assert names == {"MAX_R_HAT"}  # part of the rule for convergence
