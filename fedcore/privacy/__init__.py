"""Layer 3: the privacy mechanisms.

Importing a module registers the components in it.
"""

from fedcore.privacy import nbafl  # noqa: F401
