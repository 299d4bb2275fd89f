"""From text to trees: `names.py` settles what each name is, and `scope.py` puts its tree in its place."""
