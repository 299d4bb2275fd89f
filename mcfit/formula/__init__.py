"""The formula language: parse to a frozen tree, differentiate, and compile to batched NumPy."""
