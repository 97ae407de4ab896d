"""The papers' numbers, ours, and the ledger that joins them."""
