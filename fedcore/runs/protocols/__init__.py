"""The protocols of the two papers.

Importing a module registers the components in it.
"""

from fedcore.runs.protocols import atr, pfl  # noqa: F401
