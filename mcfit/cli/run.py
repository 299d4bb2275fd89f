"""mcfit run"""

import sys
from pathlib import Path

import click

from mcfit.analysis.summary import summarize
from mcfit.chain.format import read_chain, write_chain
from mcfit.chain.stored import StoredChain
from mcfit.cli import NOT_CONVERGED, closed_pipe_ignored, options
from mcfit.cli.options import say
from mcfit.cli.summarize import print_summary
from mcfit.errors import InputError
from mcfit.files.writing import Writer, check_folder, figure_folder, is_standard_output, is_stream
from mcfit.jobs.check import what_was_read
from mcfit.jobs.run import fit
from mcfit.model.load import load_model
from mcfit.output.progress import ProgressBar
from mcfit.output.text.summary import Contents


@click.command("run")
@options.config_argument
@click.option(
    "-o", "--output", metavar="CHAIN", type=options.FILE, default="chain.npz", help="By default, chain.npz."
)
@options.data_option
@options.set_option
@options.seed_option
@click.option("--no-plots", is_flag=True, help="Skip the figures, which take longer than a small fit.")
@click.option("--prior-only", is_flag=True, help="Draw from the priors, to see what they predict.")
@click.option("--resume", is_flag=True, help="Continue the chain, or extend it to more iterations or ess.")
@options.overwrite_option
@options.correlations_option
@options.format_option
@options.jobs_option
@options.scheduler_option
@options.quiet_option
def command(
    config_path: str,
    output: str,
    data: str | None,
    overrides: options.Overrides,
    seed: int | None,
    no_plots: bool,
    prior_only: bool,
    resume: bool,
    overwrite: bool,
    correlations: bool,
    format: str,
    jobs: int,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Sample the posterior, save the chain, print its summary and draw its plots.

    The plots of chain.npz go in chain_plots/ beside it, and an earlier chain.npz moves to chain.npz.1
    with its plots. Ctrl-C saves the draws so far. Exits with 3 if the run has not converged.

    \b
    Examples:
      mcfit run fit.yaml
      mcfit run fit.yaml --data day2.csv -o day2.npz --set ess=2e4
      mcfit run fit.yaml -o - | mcfit summarize - --format json
    """
    loaded = load_model(options.load_config(config_path, overrides, data, seed))
    bar = ProgressBar(quiet)
    # A resumed chain holds all of the one that it replaces.
    destination = _Destination(output, overwrite or (resume and Path(output).exists()), bar, quiet)
    folder = None if no_plots or is_stream(output) else figure_folder(output)
    if folder:
        check_folder(folder, "give --no-plots")
    earlier = _earlier_chain(output, quiet) if resume else None
    say(what_was_read(loaded), quiet)
    if scheduler and not loaded.model.python_calls:
        say("Only a Python model is spread over a cluster, so this fit runs here.", quiet)
    with destination, bar:
        chain, diagnostics = fit(
            loaded,
            jobs=jobs,
            scheduler=scheduler,
            prior_only=prior_only,
            resume=earlier,
            progress=lambda progress: bar.update(*progress),
            save=destination.save,
        )
    with destination:
        contents = Contents(correlations)
        summary = summarize(
            chain, diagnostics=diagnostics, least_correlation=contents.least_correlation(format)
        )
        stream = sys.stderr if is_standard_output(output) else sys.stdout
        print_summary(summary, format, stream, contents)
        say(f"Saved the chain in {output}.", quiet or is_stream(output))
        if folder:
            from mcfit.jobs.plot import plot_chain

            options.load_matplotlib()
            plot_chain(chain, folder, say=lambda remark: say(remark, quiet))
            say(f"Saved the plots in {folder}/.", quiet)
    if not summary["converged"]:
        sys.exit(NOT_CONVERGED)


class _Destination:
    """Where a run saves its chain. Any error in its `with` block goes on to say what was saved."""

    def __init__(self, path: str, overwrite: bool, bar: ProgressBar, quiet: bool) -> None:
        def report_backup(path: Path, backup: Path) -> None:
            bar.clear()
            options.report_backup(path, backup, quiet)

        self.writer = Writer(overwrite=overwrite, on_backup=report_backup)
        self.writer.check(path, binary=True)
        self._path, self._is_sent, self._saved = path, False, ""

    def save(self, chain: StoredChain) -> None:
        if not is_stream(self._path):
            write_chain(chain, self._path, self.writer)
            self._saved = f"The chain is saved in {self._path}."
            if chain.run.stopped in ("running", "interrupted"):
                self._saved = f"The draws so far are in {self._path}. Continue with --resume."
        elif chain.run.stopped != "running" and not self._is_sent:  # A pipe can take only one chain.
            self._is_sent = True
            with closed_pipe_ignored():
                write_chain(chain, self._path, self.writer)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and self._saved:
            error.add_note(self._saved)


def _earlier_chain(output: str, quiet: bool) -> StoredChain | None:
    if is_stream(output):
        raise InputError("--resume continues a chain file. Name it with -o.")
    if Path(output).exists():
        return read_chain(output)
    say(f"There is no {output} to resume yet, so this is a new run.", quiet)
    return None
