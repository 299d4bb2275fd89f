"""The HTML report: one file, with no script, that needs no network."""
