"""Data files, read into named columns."""
