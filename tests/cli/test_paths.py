"""How messages name the files of a config."""

from pathlib import Path

import pytest

from tests.support.command_line import mcfit

pytestmark = pytest.mark.usefixtures("decay_project")

CONFIG = "data: ../{}\nmodel: y = A * exp(-t / tau)\npriors: {{A: 'uniform(0, 9)', tau: 'uniform(1, 99)'}}\n"


def checked(folder, file):
    Path(folder, "fit.yaml").write_text(CONFIG.format(file))
    return mcfit("check", f"{folder}/fit.yaml")


def test_a_file_beside_the_configs_folder_is_named_directly():
    Path("configs").mkdir()
    found, missing = checked("configs", "decay.csv"), checked("configs", "absent.csv")
    assert (found.exit_code, missing.exit_code) == (0, 2)
    assert "decay.csv" in found.output
    assert "absent.csv" in missing.output
    assert "../" not in found.output + missing.output


def test_a_path_through_a_link_keeps_its_meaning():
    Path("store/configs").mkdir(parents=True)
    Path("link").symlink_to("store/configs")
    Path("store/decay.csv").write_text(Path("decay.csv").read_text())
    Path("decay.csv").write_text("another file")
    result = checked("link", "decay.csv")
    assert result.exit_code == 0, result.output
    assert "link/../decay.csv" in result.output
