"""Whole jobs: each joins inputs, model, inference and results for one command."""
