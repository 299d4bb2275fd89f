"""Models written as a Python function."""
