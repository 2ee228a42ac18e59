"""Comparisons between squared distances, read block by block. Internal."""
