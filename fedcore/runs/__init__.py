"""Layer 6: one run, from the spec that a user wrote to its result."""
