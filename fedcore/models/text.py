"""A pretrained Hugging Face text classifier, and its tokeniser."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fedcore.data.tensors import PADDING
from fedcore.models.networks import Wrapped
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, needing_extra

with needing_extra("text"):
    import transformers


class TextClassifier(Wrapped):
    """The pretrained model in a folder, with a head for this many classes. It takes token ids."""

    def __init__(self, folder: Path, classes: int) -> None:
        transformers.logging.set_verbosity_error()  # it would list the unused pretraining heads
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                folder,
                num_labels=classes,
                ignore_mismatched_sizes=True,
                attn_implementation="eager",  # so that the FLOP counter sees attention
            )
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise UserError(
                f"model: {folder} is no text classifier ({cause}); name another"
            ) from None
        if model.config.pad_token_id is None:  # a decoder finds a text's end by it
            model.config.pad_token_id = model.config.eos_token_id or 0
        self._padding = model.config.pad_token_id
        self._is_bert = model.config.model_type == "bert" and not model.config.is_decoder
        super().__init__(model.float())

    def logits(self, inputs: Tensor) -> Tensor:
        used = inputs != PADDING
        ids = inputs.long().where(used, self._padding)
        mask = used.long()
        if self._is_bert and not inputs.is_cpu:  # transformers would read the mask back to the host
            mask = torch.where(used, 0, torch.finfo(torch.float32).min)[:, None, None]
        return self.body(input_ids=ids, attention_mask=mask).logits


def tokenise(texts: Array, folder: Path, max_tokens: int) -> Array:
    """Return a row of token ids for each UTF-8 text. Shorter rows are filled up with PADDING."""
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    decoded = [text.decode(errors="replace") or " " for text in texts]
    max_tokens = min(max_tokens, tokeniser.model_max_length)
    sequences = tokeniser(decoded, truncation=True, max_length=max_tokens)["input_ids"]
    ids = np.full((len(sequences), max(map(len, sequences))), PADDING, np.int32)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
    return ids
