"""What a config and its data were understood to mean, in words."""

from mcfit.errors import listing
from mcfit.output.text.summary import render_prose
from mcfit.output.text.tables import Column, Row, render_table, text_column
from mcfit.records import DatasetDescription, Description

_MOST_COLUMNS = 30


def render_description(description: Description, colour: bool = False) -> str:
    blocks = [block for dataset in description["datasets"] for block in _dataset(dataset, colour)]
    priors = [
        {**row, "prior": row["prior"] + ("" if row["proper"] else " (improper)")}
        for row in description["parameters"]
    ]
    blocks.append(
        render_table([text_column("name", "parameter"), text_column("prior")], priors, "table", colour)
    )
    named = {
        "Fixed": description["fixed"],
        "Defined": description["define"],
        "Table": description["tables"],
        "Rate": description["odes"],
        "Initially": description["initial"],
        "Derived": description["derived"],
    }
    facts = [
        (topic, f"{name} = {formula}")
        for topic, formulas in named.items()
        for name, formula in formulas.items()
    ]
    facts += [("Constraint", constraint) for constraint in description["constraints"]]
    facts += [("Assumed", assumption) for assumption in description["assumptions"]]
    facts.append(("Sampler", description["sampler"]))
    return "\n".join([*blocks, render_prose(facts, description["notes"], colour=colour)])


def _dataset(dataset: DatasetDescription, colour: bool) -> list[str]:
    topics = {"Data set": dataset["name"], "Model": dataset["model"]}
    topics |= {"Log density": dataset["log_likelihood"], "Noise": dataset["noise"]}
    facts = [(topic, text) for topic, text in topics.items() if text]
    if not (data := dataset["data"]):
        return [render_prose(facts, [])]
    facts += [
        ("Data", data["file"] + (f" ({data['reading']})" if data["reading"] else "")),
        ("Columns", listing(data["columns"], _MOST_COLUMNS)),
        ("Rows", f"{data['rows_in_words']}, on lines {data['lines'][0]:,} to {data['lines'][1]:,}"),
        *(
            ("Range", f"{name} from {low:.10g} to {high:.10g}")
            for name, (low, high) in data["ranges"].items()
        ),
    ]
    first = list(zip(data["first_lines"], *data["first_rows"].values(), strict=True))
    last = list(zip(data["last_lines"], *data["last_rows"].values(), strict=True))
    gap = [("...",) * len(first[0])] * (len(first) + len(last) < data["rows"])
    rows = [{"cells": cells} for cells in (*first, *gap, *last)]
    columns = [_column(title, place) for place, title in enumerate(["line", *data["first_rows"]])]
    return [render_prose(facts, []), render_table(columns, rows, "table", colour)]


def _column(title: str, place: int) -> Column:
    """Show every digit, since this is where a misread number would be seen."""

    def show(row: Row) -> str:
        cell = row["cells"][place]
        return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")

    return Column(title, title, show)
