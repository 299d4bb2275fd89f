"""From a chain to numbers: summaries, predictions and comparisons."""
