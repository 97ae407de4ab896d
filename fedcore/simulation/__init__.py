"""Layer 5: the round loop and its checkpoints."""
