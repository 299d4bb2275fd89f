"""A first config for a table and a model."""
