"""Layer 3: the aggregation rules, each of which maps n updates to one.

Importing a module registers the components in it. In the formulas, f is the number of attackers and
p_k is the weight that the method gives client k.
"""

from fedcore.aggregators import (  # noqa: F401
    averaging,
    clipping,
    coordinatewise,
    flame,
    fldetector,
    proxy,
    selection,
    signguard,
)
