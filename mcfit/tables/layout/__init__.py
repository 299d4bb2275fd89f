"""Finding the table among a file's titles, comments and totals."""
