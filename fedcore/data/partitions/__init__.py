"""Ways to divide a dataset among clients. No sample goes to two clients.

Importing a module registers the components in it.
"""

from fedcore.data.partitions import from_file, labels, louvain, owners  # noqa: F401
