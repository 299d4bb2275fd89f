"""Finding the table among a file's titles, comments and totals.

`page` reduces each line to the kinds of its cells, `rows` and `header` find the tables on the page, and
`choose` picks one and checks it against what that leaves out. `skim` spares a long table most of this.
"""
