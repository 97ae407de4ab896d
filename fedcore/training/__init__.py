"""Layer 4: the local training loop, its optimisers, and the back ends that run a network."""
