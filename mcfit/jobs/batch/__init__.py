"""One model fitted to many curves, on this machine's cores or on a cluster."""
