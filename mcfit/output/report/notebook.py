"""A summary for a notebook's cell, which has styles of its own."""

from mcfit.output.report.markup import notes, table, tag
from mcfit.output.text.summary import summary_facts, summary_tables
from mcfit.records import Summary


def summary_html(summary: Summary) -> str:
    tables = (table(columns, rows) for columns, rows in summary_tables(summary))
    facts = (tag("li", f"{topic}: {text}") for topic, text in summary_facts(summary))
    colour = "#1e8e4e" if summary["converged"] else "#d93025"
    verdict = tag("p", tag("strong", summary["verdict"]), style=f"color: {colour}")
    return str(tag("div", *tables, tag("ul", *facts), notes(summary["notes"]), verdict))
