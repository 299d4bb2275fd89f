"""Run the benchmarks, and write their results into docs/benchmarks.md.

usage: python benchmarks/run.py [SECTION...] [--cases FOLDER] [--against PATH/TO/mcfit]

The page lists the sections. Each stands between `<!-- name: script.py arguments -->` and `<!-- end -->`,
and is replaced by what that command prints. A section whose command names {cases} needs --cases.
"""

import argparse
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"
SECTION = re.compile(r"(?s)(?P<marker><!-- (?P<name>\w+): (?P<command>[^\n]*) -->\n).*?(?=<!-- end -->)")


def sections_of(page: str) -> dict[str, str]:
    return {found["name"]: found["command"] for found in SECTION.finditer(page)}


def with_results(page: str, name: str, output: str) -> str:
    """Output that has a Markdown table goes in as it is, and any other as a block of text."""
    text = output.strip("\n") if "\n|---" in output else f"```text\n{output.rstrip()}\n```"
    return SECTION.sub(lambda old: f"{old['marker']}\n{text}\n\n" if old["name"] == name else old[0], page)


def output_of(command: str, options: argparse.Namespace) -> tuple[str, int]:
    """Show what a script prints as it comes. Return that, and its exit code."""
    script, *words = (word.format_map(vars(options)) for word in shlex.split(command))
    if script in ("waits.py", "batch.py") and options.against:
        words += ["--against", options.against]
    with subprocess.Popen([sys.executable, FOLDER / script, *words], stdout=subprocess.PIPE) as process:
        lines = []
        for line in process.stdout:
            lines.append(line.decode())
            print(lines[-1], end="", flush=True)
    return "".join(lines), process.returncode


def main() -> None:
    sections = sections_of(PAGE.read_text("utf-8"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--cases", metavar="FOLDER", help="of problems that are not in the repository")
    parser.add_argument(
        "--against", metavar="COMMAND", help="another build, to run long jobs and batches beside"
    )
    options = parser.parse_args()
    if not set(options.names) <= set(sections):
        parser.error(f"the sections are {', '.join(sections)}")
    failed = []
    for name in options.names:
        print(f"\n## {name}\n", flush=True)
        began = time.monotonic()
        if "{cases}" in sections[name] and not options.cases:
            print("Left as it is, since it needs --cases.")
            continue
        output, code = output_of(sections[name], options)
        if code:  # A wrong answer or a missed target must not leave better figures standing.
            failed.append(name)
        if output:
            output += f"\nThis check failed, with exit code {code}.\n" if code else ""
            PAGE.write_text(with_results(PAGE.read_text("utf-8"), name, output), "utf-8")
            print(f"\nWrote {name} into {PAGE.name} after {time.monotonic() - began:.0f} s.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
