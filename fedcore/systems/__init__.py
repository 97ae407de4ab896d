"""Layer 3: the clients' devices, their sampling, and the compression of their updates.

Importing a module registers the components in it.
"""

from fedcore.systems import compression, devices, samplers  # noqa: F401
