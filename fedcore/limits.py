"""Bounds far above real use, so that a slip or a hostile file cannot exhaust the memory."""

MOST_CELLS = 100_000  # of a study, counting each seed
MOST_CLIENTS = 1_000_000
MOST_TRIALS = 10_000
MOST_YAML_BYTES = 2**20
MOST_YAML_VALUES = 10**6  # with every alias written out
MOST_TABLE_BYTES = 2**30
MOST_TABLE_CELLS = 2 * 10**8
MOST_UNPACKED_BYTES = 16 * 2**30  # of one file or member


def most_unpacked(packed: int) -> int:
    """Real data shrinks some 20 times; a file made to blow up shrinks by 1,000 or more."""
    return min(MOST_UNPACKED_BYTES, 64 * 2**20 + 200 * packed)
