"""Every recipe in docs/pipelines.md runs as it is printed."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.command_line import CONFIG, TIMES, decay, shell, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

PAGE = (Path(__file__).parents[2] / "docs" / "pipelines.md").read_text(encoding="utf-8")
RECIPES = re.findall(r"```(sh|make)\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(("language", "recipe"), RECIPES, ids=range(len(RECIPES)))
def test_recipe(language, recipe):
    for tool in ("jq", "make"):
        if (f"| {tool} " in recipe or language == tool) and not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    Path("fit.yaml").write_text(CONFIG + "seed: 1\n")
    Path("runs").mkdir()
    for tau in (10, 30):
        write_table(f"runs/{tau}.csv", {"t": TIMES, "y": decay(tau)})
    Path("Makefile").write_text(recipe)
    result = shell(recipe if language == "sh" else "make --silent && cat runs/10.tex runs/30.tex")
    assert result.returncode == 0, result.stderr
    assert re.search(r"tau|^\d+\.\d+ 0\.\d+$|^true$|\Aruns/30.csv$", result.stdout)
