"""A model's posterior, as the density that inference works on."""
