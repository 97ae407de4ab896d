"""Ways to divide a dataset among clients. No sample goes to two clients.

Importing a module registers the components in it.
"""

from fedcore.data.partitions import labels, louvain, owners  # noqa: F401
