"""Limits far above real use, so that a typo or a malicious file cannot exhaust the memory."""

from fedcore.util.errors import UserError

MOST_CELLS = 100_000  # of a study, counting each seed
MOST_CLIENTS = 1_000_000
MOST_TRIALS = 10_000
MOST_YAML_BYTES = 2**20
MOST_YAML_VALUES = 10**6  # with every alias written out
MOST_TABLE_BYTES = 2**30
MOST_TABLE_CELLS = 2 * 10**8
MOST_PROBLEM_CHARACTERS = 50_000  # of a question, its trace and its answer
MOST_UNPACKED_BYTES = 16 * 2**30  # of one file or member

# Limits on what several options amount to together.
MOST_WEIGHTS = 2 * 10**9  # of all shared models together; ResNet-50 has 24 million
MOST_IMAGE_BYTES = 64 * 2**30  # of a dataset's images, at the size that is asked for
MOST_BATCH_BYTES = 128 * 2**30  # of the layers' outputs for one batch
MOST_ROUND_SAMPLES = 5 * 10**8  # a round's batches are laid out ahead, in about 56 bytes a sample
MOST_ROUNDS = 1_000_000  # unless `train.patience` can end the run
MOST_BASE_CHANGE_BYTES = 64 * 2**30  # of the factors that a run adds to a frozen base
MOST_PERSONAL_BYTES = 8 * 2**30  # of the models that `keep_personal` keeps
MOST_LAYERS = 10_000

_MOST_REPEATS = 1_000_000
_MOST_WIDTH = 1_000_000
_MOST_SIDE = 8192
_MOST_MODELS = 1000

# The largest value of each built-in integer option. For those that are not listed, a large value
# costs nothing, or is refused once it is compared with the data.
LARGEST_INTEGER = 2**63 - 1
OPTION_LIMITS = {
    "train.rounds": 10**9,
    "train.epochs": _MOST_REPEATS,
    "train.steps": 10 * _MOST_REPEATS,
    "method.epochs": _MOST_REPEATS,
    "method.personal_epochs": _MOST_REPEATS,
    "method.steps": 10 * _MOST_REPEATS,
    "method.inner_steps": _MOST_REPEATS,
    "method.clusters": _MOST_MODELS,
    "method.components": _MOST_MODELS,
    "aggregator.epochs": _MOST_REPEATS,
    "aggregator.iterations": _MOST_REPEATS,
    "aggregator.votes": _MOST_REPEATS,
    "measure.permutations": _MOST_REPEATS,
    "model.hidden": _MOST_WIDTH,
    "model.channels": _MOST_WIDTH,
    "model.rank": _MOST_WIDTH,
    "model.tokens": _MOST_WIDTH,
    "model.pretraining_steps": _MOST_REPEATS,
    "dataset.canaries": _MOST_REPEATS,
    "model.size": _MOST_SIDE,
    "dataset.size": _MOST_SIDE,
}


def most_unpacked(packed: int) -> int:
    """Return the most bytes that a file of `packed` bytes may unpack to.

    Real data is compressed some 20 times, and a decompression bomb 1,000 times or more.
    """
    return min(MOST_UNPACKED_BYTES, 64 * 2**20 + 200 * packed)


def require_images_fit(key: str, count: int, channels: int, side: int) -> None:
    """Refuse the option `key` if it makes this many square images too large to hold."""
    if (needed := count * channels * side**2) > MOST_IMAGE_BYTES:
        raise UserError(
            f"{key}: {count:,} images of {side:,} by {side:,} pixels take "
            f"{needed / 2**30:,.0f} GB, over the limit of {MOST_IMAGE_BYTES >> 30} GB; lower it"
        )
