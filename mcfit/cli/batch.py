"""mcfit batch"""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click

from mcfit.cli import INTERRUPTED, NOT_CONVERGED, options
from mcfit.cli.options import say
from mcfit.cli.progress import Bar, progress_bar
from mcfit.errors import InputError
from mcfit.jobs.batch.batch import Batch
from mcfit.jobs.batch.curves import Selection
from mcfit.jobs.batch.task import Record
from mcfit.output.text.escaping import counted
from mcfit.output.text.tables import Row, write_table
from mcfit.workers.executors import open_workers


@click.command("batch")
@options.config_argument
@click.argument("files", nargs=-1, type=options.FILE)
@click.option("--by", metavar="COLUMN", help="Fit the rows of each value of this column.")
@click.option("--each", metavar="GLOB", help="Fit each column that matches, as the model's response.")
@click.option(
    "--keep",
    metavar="COLUMNS",
    multiple=True,
    help="Copy into the table these columns, separated by commas, which have one value per curve.",
)
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    type=click.Path(readable=False, path_type=Path),
    help="Keep the chains and an overview figure here. A rerun skips what is finished and unchanged.",
)
@options.data_option
@options.set_option
@options.seed_option
@click.option("--no-plots", is_flag=True, help="Skip the overview figure.")
@options.overwrite_option
@options.format_option
@options.jobs_option
@options.scheduler_option
@options.quiet_option
def command(
    config_path: str,
    files: tuple[str, ...],
    by: str | None,
    each: str | None,
    keep: tuple[str, ...],
    folder: Path | None,
    data: str | None,
    overrides: tuple[str, ...],
    seed: int | None,
    no_plots: bool,
    overwrite: bool,
    format: str,
    jobs: int,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Fit one model to many curves, on all cores, and print a row for each in input order.

    A curve that fails or does not converge gets its row and reason, and the exit code is then 3.

    \b
    Examples:
      mcfit batch fit.yaml runs/*.csv --format csv > results.csv
      mcfit batch fit.yaml --by well --keep drug,dose -o fits
      mcfit batch fit.yaml plate.xlsx --each '[A-H]*'
    """
    if data and files:
        raise InputError("--data and FILES both name the data. Give one of them.")
    if folder == Path("-"):
        raise InputError("-o names a folder for the chains. The table goes to standard output without it.")
    kept = [name.strip() for names in keep for name in names.split(",") if name.strip()]
    config = options.load_config(config_path, overrides, data, seed)
    batch = Batch(config, Selection(files, by, each, kept), folder, overwrite)
    for assumption in batch.survey.assumptions:
        say(f"In each curve, {assumption}.", quiet)
    try:
        with open_workers(jobs, scheduler) as workers, progress_bar(quiet) as bar:
            records = batch.records(
                workers, lambda: bar.update("fitting", batch.fraction_done, _tally(batch))
            )
            rows = _rows(batch, records, bar)
            # Nothing is printed until there is a row, in case the batch ends in an error instead.
            write_table(batch.layout.columns(format), chain([next(rows)], rows), format, sys.stdout)
    except KeyboardInterrupt:
        advice = f" Run the same command again to keep the fits in {folder}/ and do the rest." * bool(folder)
        say(f"Interrupted after {_tally(batch)}.{advice}")
        sys.exit(INTERRUPTED)
    say(f"Finished {_tally(batch)}, with seed {batch.seed}.", quiet)
    if folder:
        say(f"Saved the chains in {folder}/.", quiet)
    if not no_plots and (figure := batch.draw_overview()):
        say(f"Saved the overview as {figure}.", quiet)
    if batch.statuses["ok"] < batch.statuses.total():
        sys.exit(NOT_CONVERGED)


def _rows(batch: Batch, records: Iterator[Record], bar: Bar) -> Iterator[Row]:
    for record in records:
        if sys.stdout.isatty():
            bar.clear()
        yield batch.layout.row(record)


def _tally(batch: Batch) -> str:
    counts = {
        "failed": batch.statuses["failed"],
        "not converged": batch.statuses["not_converged"],
        "unchanged since the last run": batch.reused,
    }
    remarks = ", ".join(f"{count:,} {remark}" for remark, count in counts.items() if count)
    return counted(batch.statuses.total(), "curve") + (f" ({remarks})" if remarks else "")
