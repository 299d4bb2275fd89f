"""Search, coordinates, proposals and samplers. They see a log density, never a formula or a file."""
