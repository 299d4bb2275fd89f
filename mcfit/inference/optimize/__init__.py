"""The best fit, without sampling."""
