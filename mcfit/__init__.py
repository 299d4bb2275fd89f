"""Bayesian curve fitting from the command line."""
