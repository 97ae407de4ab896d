"""Compares fedcore's results with the numbers that the two papers publish."""
