"""Distributions, priors, noise and shapes, and the posterior that they make with the data."""
