"""The command as a process: what it imports, and how it ends."""

import os
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from mcfit.cli import COMMANDS
from mcfit.workers import available_cores
from tests.support.command_line import COMMAND, CONFIG, mcfit, shell

pytestmark = pytest.mark.usefixtures("decay_project")


def modules_after(*arguments):
    script = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules, file=open('modules', 'w')))\n"
        "from mcfit.cli import main; main()"
    )
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
    return set(Path("modules").read_text().split())


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_load_no_command(option):
    modules = modules_after(option)
    assert "numpy" not in modules
    assert not [name for name in modules if name.startswith("mcfit.cli.")]


def test_a_small_fit_and_its_summary_load_no_large_library():
    large = {"scipy", "matplotlib", "rich", "multiprocessing", "distributed"}
    large |= {
        "numpy.ma",
        "numpy.polynomial",
        "importlib.metadata",
        "concurrent",
        "dateutil",
        "orjson",
        "tqdm",
    }
    assert not large & modules_after("run", "fit.yaml", "--no-plots", "--seed", "1")
    assert not {*large, "yaml", "mcfit.inference"} & modules_after("summarize", "chain.npz")


def among(modules, *patterns):
    return {name for name in modules for pattern in patterns if fnmatchcase(name, f"mcfit.{pattern}")}


def test_a_small_fit_loads_no_feature_that_it_does_not_use():
    assert not among(
        modules_after("run", "fit.yaml", "--no-plots", "--seed", "1"),
        *("odes*", "*.odes*", "*groups", "*.python*", "*.condensed", "*.marginal", "*.lookups", "*.kalman"),
        *("*.gibbs", "*.hamiltonian", "*.metropolis", "*.weighted", "*.annealing", "*.quadrature"),
        *("tables.workbook", "tables.containers", "tables.combine", "workers.pool", "workers.tasks"),
        *("output.figures*", "output.report*", "output.exports", "analysis.fit_view*", "jobs.init*", "api"),
    )


@pytest.mark.parametrize("command", ["plot", "predict"])
def test_a_command_on_a_chain_loads_no_search_reader_or_python_model(command):
    mcfit("run", "fit.yaml", "--no-plots", "--seed", "1")
    assert not among(modules_after(command, "chain.npz"), "inference*", "*.python*", "tables.read")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_and_has_an_example(name):
    assert f"\n  {name} " in mcfit("--help").stdout
    assert f"  mcfit {name}" in mcfit(name, "--help").stdout


@pytest.mark.parametrize(("typed", "meant"), [("summarise", "summarize"), ("fit.yaml", "mcfit run fit.yaml")])
def test_a_mistyped_command_gets_a_suggestion(typed, meant):
    result = mcfit(typed)
    assert result.exit_code == 2
    assert result.stderr.endswith(f'Error: There is no command "{typed}". Did you mean "{meant}"?\n')


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*COMMAND, "models"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_the_output_is_one_message():
    result = shell("mcfit models > /dev/full")
    assert (result.returncode, result.stderr) == (1, "Error: no space left on device.\n")


def test_output_survives_an_ascii_locale():
    result = shell("mcfit models negative_binomial", PYTHONIOENCODING="ascii")
    assert result.returncode == 0
    assert "model + model" in result.stdout


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (MemoryError(), 1, "Error: out of memory. Use fewer rows, draws or --jobs.\n"),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
        (ZeroDivisionError("x"), 1, "Error: ZeroDivisionError: x\nThis is a fault in mcfit."),
    ],
)
def test_no_failure_is_a_traceback(monkeypatch, error, code, message):
    def fail():
        raise error

    monkeypatch.setattr("mcfit.cli.models.catalogue", fail)
    result = mcfit("models")
    assert result.exit_code == code
    assert result.stderr.startswith(message)


@pytest.mark.parametrize(
    ("words", "expected"),
    [("su", "summarize"), ("run --no-p", "--no-plots"), ("summarize --format la", "latex")],
)
def test_shell_completion(words, expected):
    position = str(len(words.split()))
    result = shell("mcfit", _MCFIT_COMPLETE="bash_complete", COMP_WORDS=f"mcfit {words}", COMP_CWORD=position)
    assert result.stdout == f"plain,{expected}\n"


def test_a_redirected_table_is_utf8_in_any_locale():
    Path("fit.yaml").write_text(CONFIG.replace("tau", "日"), encoding="utf-8")
    result = shell("mcfit optimize fit.yaml --format csv > best.csv", PYTHONIOENCODING="cp1252")
    assert result.returncode == 0
    assert "日," in Path("best.csv").read_text(encoding="utf-8")


def test_a_notebooks_backend_does_not_stop_the_figures():
    script = "mcfit run fit.yaml --no-plots; mcfit plot chain.npz --kind fit"
    assert shell(script, MPLBACKEND="module://a_backend_of.another_environment").returncode == 0


@pytest.mark.parametrize(("given", "threads"), [({}, 1), ({"OMP_NUM_THREADS": "2"}, 2)])
def test_blas_has_one_thread_unless_the_user_chooses(given, threads):
    if available_cores() < threads:
        pytest.skip("BLAS starts no more threads than there are cores")
    script = (
        "import atexit, threadpoolctl; from mcfit.cli import main\n"
        "atexit.register(lambda: print(threadpoolctl.threadpool_info()[0]['num_threads'])); main()"
    )
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key} | given
    done = subprocess.run([sys.executable, "-c", script, "models"], env=environment, capture_output=True)
    assert int(done.stdout.split()[-1]) == threads


def test_a_closed_pipe_keeps_the_chain_and_the_exit_code():
    assert shell("mcfit run fit.yaml --no-plots --set iterations=20 2>&1 | true").returncode == 3
    assert Path("chain.npz").exists()


def test_a_python_model_keeps_what_it_wrote_to_a_file_that_it_left_open():
    Path("own.py").write_text(
        "import numpy as np\n\nlog = open('log.txt', 'w')\nlog.write('begun')\n\n"
        "def decay(t, A, tau):\n    return A * np.exp(-t / tau)\n"
    )
    assert shell("mcfit check fit.yaml --set 'model=y = own.py:decay(t, A, tau)'").returncode == 0
    assert Path("log.txt").read_text() == "begun"
