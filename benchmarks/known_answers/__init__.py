"""Random fitting problems with exact posteriors. The answers use NumPy alone, and none of mcfit."""
