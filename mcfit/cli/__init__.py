"""The `mcfit` command. A subcommand's module, and NumPy with it, loads only when it is used."""

import gc
import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from mcfit import __version__
from mcfit.errors import McfitError, spelled, suggestion, system_reason
from mcfit.workers.threads import one_blas_thread

NOT_CONVERGED = 3
INTERRUPTED = 130
PIPE_CLOSED = 141  # as for any program that SIGPIPE ends

_DEAF_SECONDS = 2

COMMANDS = {
    "init": "Write a config for a data file and a model.",
    "check": "Show what a config and its data were understood to mean.",
    "run": "Sample the posterior, then print its summary and draw its plots.",
    "summarize": "Print a chain's statistics, diagnostics and notes.",
    "plot": "Draw a chain's trace, corner and fit figures.",
    "predict": "Print the fitted curve and its bands.",
    "compare": "Weigh models against each other.",
    "report": "Write a fit up as one HTML file, to send to a colleague.",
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
            # Click would expand the pattern of --each on Windows, though it is for columns.
            return self.main(*arguments, **keywords, windows_expand_args=False)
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
        from mcfit.files.reading import FILES_READ

        FILES_READ.clear()
        with _errors_explained(), spelled(as_flag), closed_pipe_ignored():
            super().invoke(ctx)


def _prepare_process() -> None:
    os.environ.update(one_blas_thread())
    # Figures only go to files. A notebook's shell names a backend that Matplotlib may not find here.
    os.environ.pop("MPLBACKEND", None)
    # A job scheduler's request to stop, and a terminal that closes, get the same tidy ending as Ctrl-C.
    for number in filter(None, (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP"))):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _Interrupt.on_signal)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or io.TextIOWrapper(io.BytesIO())  # The shell may have closed it.
        if isinstance(stream, io.TextIOWrapper):
            # A terminal knows its own encoding. A file or a pipe gets UTF-8 whatever the locale.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        setattr(sys, name, stream)
    with suppress(OSError):
        if not sys.stderr.isatty():
            messages = _Messages(sys.stderr.fileno(), "w", closefd=False)
            sys.stderr = io.TextIOWrapper(messages, "utf-8", "backslashreplace", write_through=True)


class _Interrupt:
    _deaf_until = 0.0

    @classmethod
    def on_signal(cls, *_: object) -> None:
        """A second Ctrl-C right after the first must not stop the draws from being saved."""
        if time.monotonic() > cls._deaf_until:
            cls._deaf_until = time.monotonic() + _DEAF_SECONDS
            raise KeyboardInterrupt


class _Messages(io.FileIO):
    """Standard error that drops what it cannot write, since no message is worth losing a run for."""

    def write(self, text: Any) -> int:
        with suppress(OSError):
            return super().write(text)
        return len(text)


@contextmanager
def closed_pipe_ignored() -> Iterator[None]:
    """Print results that the reader may not wait for, and go on to save files and to give the exit code."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()


@contextmanager
def _errors_explained() -> Iterator[None]:
    try:
        yield
    except McfitError as error:
        _fail(str(error) + _notes(error), error.exit_code)
    except KeyboardInterrupt as interrupt:
        click.echo("Interrupted." + _notes(interrupt), err=True)
        sys.exit(INTERRUPTED)
    except MemoryError as error:
        _fail("out of memory. Use fewer rows, draws or --jobs." + _notes(error), 1)
    except OSError as error:
        reason = system_reason(error)
        _fail(f"{error.filename}: {reason}." if error.filename else f"{reason}.", 1)
    except (click.ClickException, click.Abort, click.exceptions.Exit):
        raise
    except Exception as error:
        if os.environ.get("MCFIT_TRACEBACK"):
            raise
        advice = "This is a fault in mcfit. Set MCFIT_TRACEBACK=1 to see where it happened."
        _fail(f"{type(error).__name__}: {error}\n{advice}{_notes(error)}", 1)
    finally:
        _discard_output()


def _notes(error: BaseException) -> str:
    """A command adds a note to say what it has saved."""
    return "".join(f" {note}" for note in getattr(error, "__notes__", ()))


def _fail(message: str, exit_code: int) -> NoReturn:
    from mcfit.output.text.escaping import visible

    # A message may quote a file, whose control characters must not reach the terminal.
    click.echo("Error: " + "\n".join(map(visible, message.split("\n"))), err=True)
    sys.exit(exit_code)


def _discard_output() -> None:
    """Drop what cannot be written, or the interpreter would try again at exit and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
