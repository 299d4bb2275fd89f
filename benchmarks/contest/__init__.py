"""mcfit beside other samplers, on the same posteriors. benchmarks/peers.py is the command."""
