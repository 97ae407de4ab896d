"""From results to tidy frames, and from those to tables and figures. No torch."""
