"""A pretrained Hugging Face text classifier, and its tokeniser."""

from pathlib import Path

import numpy as np
from torch import Tensor

from fedcore.data.tensors import PADDING
from fedcore.models.networks import Wrapped
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, needing_extra

with needing_extra("text"):
    import transformers


class TextClassifier(Wrapped):
    def __init__(self, folder: Path, classes: int) -> None:
        transformers.logging.set_verbosity_error()  # it would list the unused pretraining heads
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                folder,
                num_labels=classes,
                ignore_mismatched_sizes=True,
                attn_implementation="eager",  # the FLOP counter sees its products
            )
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise UserError(
                f"model: {folder} is no text classifier ({cause}); name another"
            ) from None
        if model.config.pad_token_id is None:  # a decoder finds a text's end by it
            model.config.pad_token_id = model.config.eos_token_id or 0
        self._padding = model.config.pad_token_id
        super().__init__(model.float())

    def logits(self, inputs: Tensor) -> Tensor:
        used = inputs != PADDING
        ids = inputs.long().where(used, self._padding)
        return self.body(input_ids=ids, attention_mask=used.long()).logits


def tokenised(texts: Array, folder: Path, most: int) -> Array:
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    decoded = [text.decode(errors="replace") or " " for text in texts]
    most = min(most, tokeniser.model_max_length)
    lists = tokeniser(decoded, truncation=True, max_length=most)["input_ids"]
    ids = np.full((len(lists), max(map(len, lists))), PADDING, np.int32)
    for row, own in zip(ids, lists, strict=True):
        row[: len(own)] = own
    return ids
