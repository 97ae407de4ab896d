"""Layer 3: the clients' devices.

Importing a module registers the components in it.
"""

from fedcore.systems import devices  # noqa: F401
