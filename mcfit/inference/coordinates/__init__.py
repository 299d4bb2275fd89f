"""Changes of coordinates that make a posterior easier to sample."""
