"""The protocols of the two papers, and that of reasoning.

Importing a module registers the components in it.
"""

from fedcore.runs.protocols import atr, pfl, reasoning  # noqa: F401
