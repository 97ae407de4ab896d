"""A pretrained Hugging Face encoder as a classifier, and its tokeniser."""

from pathlib import Path

import numpy as np
from torch import Tensor, nn

from fedcore.data.formats import Array
from fedcore.data.tensors import PADDING
from fedcore.errors import needing_extra
from fedcore.models.networks import Classifier

with needing_extra("text"):
    import transformers


class _Encoder(nn.Module):
    """The first token's output, through the model's pooler if it has one."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()  # it would list the unused pretraining heads
        transformers.logging.disable_progress_bar()
        # Plain attention, whose products the FLOP counter sees.
        self.model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
        self.model.float()
        self.dropout = nn.Dropout(0.1)

    def forward(self, ids: Tensor) -> Tensor:
        used = ids != PADDING
        ids = ids.long().where(used, self.model.config.pad_token_id or 0)
        outputs = self.model(input_ids=ids, attention_mask=used)
        pooled = outputs.get("pooler_output")
        return self.dropout(outputs.last_hidden_state[:, 0] if pooled is None else pooled)


def text_classifier(folder: Path, classes: int) -> Classifier:
    body = _Encoder(folder)
    head = nn.Linear(body.model.config.hidden_size, classes)
    nn.init.normal_(head.weight, std=0.02)  # as BERT initialises its own layers
    nn.init.zeros_(head.bias)
    return Classifier(body, head)


def tokenised(texts: Array, folder: Path, most: int) -> Array:
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    decoded = [text.decode(errors="replace") for text in texts]
    lists = tokeniser(decoded, truncation=True, max_length=most)["input_ids"]
    ids = np.full((len(lists), max(map(len, lists))), PADDING, np.int32)
    for row, own in zip(ids, lists, strict=True):
        row[: len(own)] = own
    return ids
