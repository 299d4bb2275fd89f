"""The chain, its file and its summary. Import from the modules, so that only what is needed loads."""
