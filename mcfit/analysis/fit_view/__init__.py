"""The numbers of the fit figure."""
