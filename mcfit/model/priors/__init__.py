"""Priors: each alone, and draws from all of them together."""
