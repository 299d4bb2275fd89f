"""The independence proposal, and how it is fitted to the posterior."""
