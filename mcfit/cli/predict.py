"""mcfit predict"""

import click
import numpy as np

from mcfit.cli import options, table_options
from mcfit.files.writing import Writer
from mcfit.jobs.predict import predict
from mcfit.output.text.tables import write_columns


@click.command("predict")
@options.chain_argument
@table_options.at_option
@click.option("--data", metavar="FILE", type=options.FILE, help="Predict at the rows of this file.")
@click.option(
    "--expr",
    "expression",
    metavar="FORMULA",
    callback=lambda _context, _option, text: text and options.split_expression(text)[1],
    help="Evaluate this formula in place of the model.",
)
@click.option("--solve", metavar="COLUMN", help="Find this column from the responses in --data.")
@click.option("--by", metavar="COLUMN", help="With --solve, pool the rows that share a label in this column.")
@table_options.dataset_option
@click.option("--interval", metavar="P", type=float, help="Probability inside the bands, such as 0.68.")
@options.config_option
@table_options.output_option
@options.overwrite_option
@options.burn_option
@options.thin_option
def command(
    chain_path: str,
    at: dict[str, np.ndarray],
    data: str | None,
    expression: str | None,
    solve: str | None,
    by: str | None,
    dataset: str | None,
    interval: float | None,
    config_path: str | None,
    output: str,
    overwrite: bool,
    burn: int | None,
    thin: int | None,
) -> None:
    """Print the curve as CSV, with its credible band and the predictive band for a new measurement.

    By default it is evaluated at the fitted rows, with their residuals.

    \b
    Examples:
      mcfit predict chain.npz > residuals.csv
      mcfit predict chain.npz --at t=0:200:50
      mcfit predict chain.npz --at t=0:200:50 --expr 'model / A'
      mcfit predict chain.npz --at subject=new --at t=0:24:25
      mcfit predict chain.npz --data unknowns.csv --solve conc --by sample
    """
    if [chain_path, data, config_path].count("-") > 1:
        raise click.UsageError("Standard input can be read only once. Name the other files.")
    if solve and (at or expression or not data):
        raise click.UsageError("--solve reads the responses in --data FILE, and takes no --at or --expr.")
    if by and not solve:
        raise click.UsageError("--by pools the replicates of --solve. To choose groups, use --at.")
    chain = options.load_chain(chain_path, burn, thin)
    config = options.load_config(config_path) if config_path else None
    writer = Writer([chain_path], overwrite, chain.data_names, options.report_backup)
    writer.check(output)
    if solve:
        from mcfit.jobs.solve import solve_unknowns

        prediction = solve_unknowns(
            chain, solve, data, by=by, dataset=dataset, interval=interval, config=config
        )
    else:
        prediction = predict(
            chain, at, data, expression=expression, dataset=dataset, interval=interval, config=config
        )
    for remark in prediction.remarks:
        options.say(remark)
    with writer.open(output) as handle:
        write_columns(prediction.columns, handle)
