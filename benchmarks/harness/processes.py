"""Wall time and peak memory of one command."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MCFIT = [str(Path(sys.executable).with_name("mcfit"))]

# A child inherits its parent's peak memory, so the command is started from this small process.
_STOPWATCH = """
import os, signal, sys, time
report, cores, cap, *command = sys.argv[1:]
if int(cores) and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cores):])
began = time.perf_counter()
child = os.posix_spawn(command[0], command, os.environ, setpgroup=0)
for stop in (signal.SIGALRM, signal.SIGINT):
    signal.signal(stop, lambda *_: os.killpg(child, signal.SIGKILL))
signal.setitimer(signal.ITIMER_REAL, float(cap))
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - began
with open(report, "w") as file:
    print(seconds, sum(usage[:2]), usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=file)
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of its largest process
    code: int
    is_capped: bool
    output: str
    errors: str


def measure(
    command: list[object],
    folder: Path,
    cores: int = 0,
    cap: float = 0,
    variables: dict[str, str] | None = None,
) -> Run:
    """Run in `folder`, on so many cores where the system can pin, for at most `cap` s. 0 is no limit."""
    environment = os.environ | (variables or {})
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # installed programs start from bytecode
    with tempfile.NamedTemporaryFile("r") as report:
        arguments = [sys.executable, "-S", "-c", _STOPWATCH, report.name, *map(str, [cores, cap, *command])]
        done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"Could not run {command[0]}:\n{done.stderr}")
        seconds, cpu_seconds, memory, code = map(float, report.read().split())
    megabytes = memory / 1e6 * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, cpu_seconds, megabytes, int(code), 0 < cap <= seconds, done.stdout, done.stderr)
