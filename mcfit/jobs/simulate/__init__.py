"""Synthetic data from a config."""
