"""Rewrite the end of commands.md from each command's --help.

usage: python docs/update_commands.py
"""

from pathlib import Path

from click.testing import CliRunner

from mcfit.cli import COMMANDS, main

PAGE = Path(__file__).with_name("commands.md")
MARKER = "<!-- The rest is written by: python docs/update_commands.py -->\n"


def section(*command: str) -> str:
    result = CliRunner().invoke(main, [*command, "--help"], terminal_width=100, catch_exceptions=False)
    heading = "".join(f"\n### `{name}`\n" for name in command)
    return f"{heading}\n```text\n{result.stdout}```\n"


def updated_page() -> str:
    by_hand = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return by_hand + MARKER + section() + "".join(map(section, COMMANDS))


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
