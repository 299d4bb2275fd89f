"""A run's draws, and the file that holds them."""
