"""Checks of fedcore's CUDA path, on a real GPU or on a pretend one. See docs/gpu.md."""
