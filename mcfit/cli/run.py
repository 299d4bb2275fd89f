"""mcfit run"""

import sys
from pathlib import Path

import click

from mcfit.cli import INTERRUPTED, NOT_CONVERGED, options
from mcfit.cli.options import say
from mcfit.cli.progress import progress_bar
from mcfit.cli.summarize import print_summary
from mcfit.errors import InputError
from mcfit.jobs.chains import (
    ChainWriter,
    StoredChain,
    check_folder,
    check_spares,
    check_writable,
    is_stream,
    load_chain,
)
from mcfit.jobs.reading import input_files, load_model, what_was_read
from mcfit.jobs.run import Monitor, fit
from mcfit.output.text.summary import Contents
from mcfit.workers.executors import open_workers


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
    overrides: tuple[str, ...],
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

    The plots of chain.npz go in chain_plots/ beside it, and an earlier chain.npz moves to chain.npz.1.
    Ctrl-C saves the draws so far. Exits with 3 if the run has not converged.

    \b
    Examples:
      mcfit run fit.yaml
      mcfit run fit.yaml --data day2.csv -o day2.npz --set ess=2e4
      mcfit run fit.yaml -o - | mcfit summarize - --format json
    """
    loaded = load_model(options.load_config(config_path, overrides, data, seed))
    check_writable(output)
    check_spares(output, [config_path, *input_files(loaded)])
    plot_folder = None if no_plots else _plot_folder(output)
    earlier = _earlier_chain(output, quiet) if resume else None
    say(what_was_read(loaded), quiet)
    if scheduler and not loaded.model.python_calls:
        say("Only a Python model is spread over a cluster, so this fit runs here.", quiet)
        scheduler = None
    # A resumed chain holds all of the one that it replaces.
    writer = ChainWriter(output, overwrite or earlier is not None)

    with open_workers(jobs, scheduler) as workers, progress_bar(quiet) as bar:

        def save(chain: StoredChain, final: bool = False) -> None:
            if backup := writer.write(chain, final):
                bar.clear()
                say(f"Kept the earlier chain as {Path(output).with_name(backup.name)}.", quiet)

        monitor = Monitor(lambda progress: bar.update(*progress), save, catch_signals=True)
        chain, summary = fit(
            loaded, jobs=jobs, prior_only=prior_only, resume=earlier, monitor=monitor, workers=workers
        )
        save(chain, final=True)

    if chain.run.stopped == "interrupted":
        advice = "" if is_stream(output) else f" The draws so far are in {output}. Continue with --resume."
        say(f"Interrupted.{advice}")
        sys.exit(INTERRUPTED)
    stream = sys.stderr if options.is_standard_output(output) else sys.stdout
    print_summary(summary, format, stream, Contents(correlations))
    if not is_stream(output):
        say(f"Saved the chain in {output}.", quiet)
    if plot_folder:
        from mcfit.jobs.plot import plot_chain

        plot_chain(chain, plot_folder)
        say(f"Saved the plots in {plot_folder}/.", quiet)
    if not summary["converged"]:
        sys.exit(NOT_CONVERGED)


def _plot_folder(output: str) -> Path | None:
    if is_stream(output):
        return None
    folder = options.plot_folder(output)
    check_folder(folder, "give --no-plots")
    return folder


def _earlier_chain(output: str, quiet: bool) -> StoredChain | None:
    if is_stream(output):
        raise InputError("--resume continues a chain file. Name it with -o.")
    if Path(output).exists():
        return load_chain(output)
    say(f"There is no {output} to resume yet, so this is a new run.", quiet)
    return None
