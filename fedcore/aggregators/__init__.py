"""Layer 3: the aggregation rules.

Importing a module registers the components in it.
"""

from fedcore.aggregators import averaging, clipping, coordinatewise, proxy, selection  # noqa: F401
