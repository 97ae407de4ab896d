"""The datasets: where each comes from, and how its files are laid out.

Importing a module registers the components in it.
"""

from fedcore.data.datasets import (  # noqa: F401
    chain_arithmetic,
    digits,
    graphs,
    heart_disease,
    leaf,
    libraries,
    objects,
    own_arrays,
    own_images,
    own_leaf,
    own_problems,
    ratings,
    reasoning,
    single,
    table,
    text,
)
