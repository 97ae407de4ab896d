"""Layer 1: the values that all layers pass around, and the base class of every component."""
