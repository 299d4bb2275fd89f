"""What a user should know about a fit, and what to do about it."""
