"""Config and table files, read into typed values."""
