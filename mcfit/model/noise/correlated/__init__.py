"""Normal noise that is correlated between rows. `base.py` has the interface, and each kind its own file."""
