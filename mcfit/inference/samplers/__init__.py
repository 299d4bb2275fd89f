"""Each way to draw from a posterior."""
