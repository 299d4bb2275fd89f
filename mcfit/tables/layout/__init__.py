"""Finding the table among a file's titles, comments and totals.

`delimiters` splits lines into cells, `page` finds their kinds, `rows` and `header` find the tables,
`choose` picks one, and `check` refuses a choice that is in doubt. `skim` spares a long table most of this.
"""
