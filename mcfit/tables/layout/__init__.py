"""Finding the table among a file's titles, comments and totals.

`page` reduces each line to the kinds of its cells, `rows` and `header` find the tables on the page, `choose`
picks one, and `check` refuses a choice that is in doubt. `skim` spares a long table most of this.
"""
