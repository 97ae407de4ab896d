"""What is measured about a run."""
