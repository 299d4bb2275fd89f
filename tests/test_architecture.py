"""Data flows one way through the package, and a heavy library loads only when a job needs it."""

import ast
import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "mcfit"

OPEN_TO_ALL = {"arrays", "errors", "files", "limits", "records", "rounding", "workers"}
MAY_IMPORT = {
    **{part: set() for part in sorted(OPEN_TO_ALL)},
    "config": {"formula"},
    "formula": set(),
    "diagnostics": set(),
    "target": set(),
    "tables": {"config"},
    "odes": {"formula"},
    "model": {"config", "tables", "formula", "odes", "target"},
    "posterior": {"config", "model", "formula", "target"},
    "inference": {"target", "diagnostics"},
    "chain": {"config", "tables", "formula", "model", "posterior", "diagnostics"},
    "analysis": {"config", "tables", "formula", "model", "posterior", "inference", "diagnostics", "chain"},
    "output": {"config", "formula", "chain", "analysis", "diagnostics"},
}
MAY_IMPORT["jobs"] = set(MAY_IMPORT)
MAY_IMPORT["cli"] = set(MAY_IMPORT)
MAY_IMPORT["api"] = MAY_IMPORT["cli"]


def imported_names(path: Path) -> Iterator[str]:
    """Every import in a file, those inside functions and for type checking included."""
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def libraries_loaded(*arguments: object) -> set[str]:
    command = [sys.executable, "-X", "importtime", "-m", "mcfit", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_every_part_has_a_rule():
    parts = {Path(path.relative_to(PACKAGE).parts[0]).stem for path in PACKAGE.rglob("*.py")}
    assert parts - {"__init__", "__main__"} == set(MAY_IMPORT)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_what_is_below_it(part):
    allowed = MAY_IMPORT[part] | OPEN_TO_ALL | {part, "__version__"}
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
        for name in imported_names(path)
        if name.startswith("mcfit.") and name.split(".")[1] not in allowed
    ]
    assert not violations, "\n".join(violations)


def test_no_modules_import_one_another_in_a_circle():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported_names(path)}
        - {module, "mcfit"}
        for module, path in paths.items()
    }
    assert set(paths) <= set(TopologicalSorter(graph).static_order())


def test_every_path_on_the_architecture_page_exists():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.md))`", page)
    assert paths
    assert [path for path in paths if not ((PACKAGE / path).exists() or (ROOT / path).exists())] == []


def test_help_loads_no_numpy():
    loaded = libraries_loaded("--help")
    assert "click" in loaded
    assert "numpy" not in loaded


def test_a_plain_fit_loads_no_heavy_library(tmp_path):
    config = ROOT / "configs" / "decay.yaml"
    loaded = libraries_loaded("run", config, "--no-plots", "--seed", 1, "-o", tmp_path / "chain.npz")
    assert "numpy" in loaded
    assert not loaded & {"scipy", "matplotlib", "rich"}


def test_only_the_command_line_names_a_flag():
    """Elsewhere `errors.argument` spells a name as the caller knows it. Advice may quote a whole command."""
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "cli"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if re.search(r"(?<![\w-])--[a-z]{2}", re.sub(r"[\"`](mcfit|dask) [^\"`]*", "", node.value))
    ]
    assert found == []
