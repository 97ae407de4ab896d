"""Layer 0: files, errors, limits, randomness and arithmetic that know nothing of the field."""
