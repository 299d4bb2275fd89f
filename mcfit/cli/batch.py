"""mcfit batch"""

import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from mcfit.cli import INTERRUPTED, NOT_CONVERGED, PIPE_CLOSED, closed_pipe_ignored, options
from mcfit.cli.options import say
from mcfit.errors import InputError
from mcfit.jobs.batch.batch import Batch
from mcfit.jobs.batch.curves import Selection
from mcfit.jobs.batch.table import CurveResult
from mcfit.output.progress import ProgressBar
from mcfit.output.text.tables import Row, write_table


@click.command("batch")
@options.config_argument
@click.argument("files", nargs=-1, type=options.FILE, callback=options.expand_patterns)
@click.option("--by", metavar="COLUMN", help="Fit the rows of each value of this column.")
@click.option("--each", metavar="GLOB", help="Fit each column that matches, as the model's response.")
@click.option(
    "--keep",
    metavar="COLUMNS",
    multiple=True,
    callback=options.split_names,
    help="Copy into the table these columns, separated by commas, which have one value per curve.",
)
@click.option(
    "--group",
    metavar="COLUMN",
    help="Arrange the overview by this column. With -o, write each group's mean and spread in groups.csv.",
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
    files: list[str],
    by: str | None,
    each: str | None,
    keep: list[str],
    group: str | None,
    folder: Path | None,
    data: str | None,
    overrides: options.Overrides,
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
    config = options.load_config(config_path, overrides, data, seed)
    if folder and not no_plots:
        options.load_matplotlib()
    batch = Batch(config, Selection(files, by, each, keep, group), folder, overwrite, not no_plots)
    for assumption in batch.assumptions:
        say(f"In each curve, {assumption}.", quiet)
    try:
        with ProgressBar(quiet) as bar, closing(batch.results(jobs, scheduler, bar.update)) as results:
            rows = _rows(batch, results, bar)
            with closed_pipe_ignored():
                # Nothing is printed until there is a row, in case the batch ends in an error instead.
                write_table(batch.table.columns(format), chain([next(rows)], rows), format, sys.stdout)
            for _ in rows:  # which are left only if the pipe closed
                if not folder:
                    sys.exit(PIPE_CLOSED)
    except KeyboardInterrupt:
        advice = f" Run the same command again to keep the fits in {folder}/ and do the rest." * bool(folder)
        say(f"Interrupted after {batch.tally()}.{advice}")
        sys.exit(INTERRUPTED)
    say(f"Finished {batch.tally()}, with seed {batch.seed}.", quiet)
    if folder:
        say(f"Saved the chains in {folder}/.", quiet)
    if groups := batch.save_groups():
        say(f"Saved the groups' means in {groups}.", quiet)
    if figure := batch.draw_overview(lambda remark: say(remark, quiet)):
        say(f"Saved the overview as {figure}.", quiet)
    if batch.statuses["ok"] < batch.statuses.total():
        sys.exit(NOT_CONVERGED)


def _rows(batch: Batch, results: Iterator[CurveResult], bar: ProgressBar) -> Iterator[Row]:
    for result in results:
        if sys.stdout.isatty():
            bar.clear()
        yield batch.table.row(result)
