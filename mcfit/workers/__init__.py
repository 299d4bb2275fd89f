"""Threads, local processes and Dask clusters."""
