"""The `mcfit` command. A subcommand's module, and NumPy with it, loads only when it is used."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from mcfit import __version__
from mcfit.errors import McfitError, spelled, suggestion

NOT_CONVERGED = 3
INTERRUPTED = 130

COMMANDS = {
    "init": "Write a config for a data file and a model.",
    "check": "Show what a config and its data were understood to mean.",
    "run": "Sample the posterior, then print its summary and draw its plots.",
    "summarize": "Print a chain's statistics, diagnostics and notes.",
    "plot": "Draw a chain's trace, corner and fit figures.",
    "predict": "Print the fitted curve and its bands.",
    "compare": "Weigh models against each other.",
    "export": "Convert a chain to CSV, netCDF or GetDist.",
    "optimize": "Find the best fit and its standard errors, without sampling.",
    "simulate": "Make synthetic data from a config.",
    "batch": "Fit one model to many curves.",
    "models": "List the built-in shapes, priors and noise models.",
}

# A job's argument is the flag of the same name, but for these.
FLAGS = {"output": "-o", "values": "--value", "expression": "--expr", "overrides": "--set"}


def as_flag(name: str, key: str, example: str) -> str:
    flag = FLAGS.get(name, "--" + name.replace("_", "-"))
    return f"{flag} {key}={example}" if key else flag


class Commands(click.Group):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Run as a whole process, which `main` alone does not assume."""
        _prepare_process()
        try:
            return self.main(*arguments, **keywords)
        finally:
            gc.freeze()  # Spares the interpreter a last search for cycles.

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"mcfit.cli.{cmd_name}").command
            command.short_help = COMMANDS[cmd_name]
            return command
        if not ctx.resilient_parsing:
            is_config = cmd_name.endswith((".yaml", ".yml"))
            hint = f' Did you mean "mcfit run {cmd_name}"?' if is_config else suggestion(cmd_name, COMMANDS)
            ctx.fail(f'There is no command "{cmd_name}".{hint}')
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> None:
        with _errors_explained(), spelled(as_flag):
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()  # A full disk or a closed pipe shows only now.


def _prepare_process() -> None:
    # The work is already spread over threads or processes, and idle BLAS threads are slow to start.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # Imports make some 50,000 lasting objects, which the default of 700 would scan over and over.
    gc.set_threshold(100_000)
    # A job scheduler's request to stop gets the same tidy ending as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the shell
            setattr(sys, name, io.TextIOWrapper(io.BytesIO(), errors="backslashreplace"))
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def _errors_explained() -> Iterator[None]:
    try:
        yield
    except McfitError as error:
        _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
    except MemoryError:
        _fail("out of memory. Use fewer rows, draws or --jobs.", 1)
    except OSError as error:
        _discard_output()
        reason = (error.strerror or str(error)).lower()
        _fail(f"{error.filename}: {reason}." if error.filename else f"{reason}.", 1)
    except (click.ClickException, click.Abort, click.exceptions.Exit):
        raise
    except Exception as error:
        if os.environ.get("MCFIT_TRACEBACK"):
            raise
        advice = "This is a fault in mcfit. Set MCFIT_TRACEBACK=1 to see where it happened."
        _fail(f"{type(error).__name__}: {error}\n{advice}", 1)


def _fail(message: str, exit_code: int) -> NoReturn:
    from mcfit.output.text.escaping import visible

    # A message may quote a file, whose control characters must not reach the terminal.
    click.echo("Error: " + "\n".join(map(visible, message.split("\n"))), err=True)
    sys.exit(exit_code)


def _discard_output() -> None:
    """Drop what cannot be written, or the interpreter would try again at exit and complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group("mcfit", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mcfit", message="%(prog)s %(version)s")
def main() -> None:
    """Bayesian curve fitting: from a table and a formula to parameters with honest errors.

    \b
      mcfit init decay.csv 'y = A * exp(-t / tau)' > fit.yaml
      mcfit run fit.yaml

    Results go to standard output, and "-" stands for standard input or output. Exit codes: 0 done,
    1 failed, 2 bad input, 3 not converged, 130 interrupted.
    """
