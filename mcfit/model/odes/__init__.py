"""A config's `odes`, `initial` and `events`, bound to its tables. The package `odes` solves them."""
