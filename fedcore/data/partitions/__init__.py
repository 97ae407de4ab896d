"""Ways to deal a dataset out to clients. No sample goes to two.

Importing a module registers the components in it.
"""

from fedcore.data.partitions import labels, louvain, owners  # noqa: F401
