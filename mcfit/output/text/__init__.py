"""Results as text, in each of the table formats."""
