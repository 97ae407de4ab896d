"""One round loop (`rounds`) and one local training loop (`trainer`) for every method."""
