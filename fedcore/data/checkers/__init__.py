"""The checkers of the reasoning datasets. Each reads a model's output as text, and runs none."""
