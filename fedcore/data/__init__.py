"""Layer 2: reading datasets into arrays, dividing them among clients, and making batches."""
