"""A YAML config, read into typed settings."""
