"""How observations scatter around the curve."""
