"""Ways to find an answer and its dual weights. Internal."""
