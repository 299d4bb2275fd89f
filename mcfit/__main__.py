"""Start and end the command line's process, for both `mcfit` and `python -m mcfit`."""

import atexit
import os
import sys

from mcfit.workers.garbage import collect_garbage_rarely


def main() -> None:
    collect_garbage_rarely()
    codes: list[object] = []
    atexit.register(_skip_teardown, codes)  # The first to be registered is the last to run.
    from mcfit import cli

    try:
        cli.main(prog_name="mcfit")
    except SystemExit as ending:
        codes.append(ending.code)
        raise


def _skip_teardown(codes: list[object]) -> None:
    """Exit without freeing every module's objects one by one, which only a user's code may rely on."""
    if codes and isinstance(codes[0], int) and "mcfit.model.python.source" not in sys.modules:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()  # If this fails, the usual exit goes on and reports it.
        os._exit(codes[0])


if __name__ == "__main__":
    main()
