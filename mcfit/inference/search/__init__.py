"""Finding every mode that matters."""
