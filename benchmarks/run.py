"""Run every benchmark in this folder with its defaults, and print their tables as Markdown.

usage: python benchmarks/run.py [NAME...] [--cases FOLDER]

With --cases, peers.py takes its problems from that folder, and nist.py, which needs one, runs too.
"""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve()
SCRIPTS = {path.stem: path for path in sorted(HERE.parent.glob("*.py")) if path != HERE}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SCRIPTS), help=", ".join(SCRIPTS))
    parser.add_argument("--cases", metavar="FOLDER")
    options = parser.parse_args()
    if not set(options.names) <= set(SCRIPTS):
        parser.error(f"the benchmarks are {', '.join(SCRIPTS)}")
    arguments = {"nist": [options.cases], "peers": ["--cases", options.cases]} if options.cases else {}
    failed = []
    for name in options.names:
        print(f"\n## benchmarks/{name}.py\n", flush=True)
        if name == "nist" and not options.cases:
            print("Skipped: it needs --cases, a folder with NIST's problems.")
        elif subprocess.run([sys.executable, SCRIPTS[name], *arguments.get(name, [])]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
