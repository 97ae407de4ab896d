"""Layer 8: the `fedcore` command."""

from fedcore.cli.commands import app, main

__all__ = ["app", "main"]
