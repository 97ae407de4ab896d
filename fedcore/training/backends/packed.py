"""The back end for BERT on a CPU, which leaves out the work that cannot reach the logits.

Two thirds of a batch of sentences are padding, and the classifier reads only each text's first
token. Dropout still draws its masks for the padded batch, so they are those of the plain back end.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.training.backends.plain import is_altered, is_known
from fedcore.training.backends.tuned import TunedBackend

_ROWS = 64  # tokens are rounded up to a multiple, as oneDNN compiles a kernel for each shape


class PackedBackend(TunedBackend):
    name = "packed"

    def __init__(self, network: Classifier) -> None:
        super().__init__(network)
        self.forwards[network.body] = _classify

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        model: Any = network.body
        if not _is_usual(network) or type(model).__name__ != "BertForSequenceClassification":
            return "runs Hugging Face's BERT only"
        if model.config.is_decoder or not all(map(_is_usual, model.modules())):
            return "cannot run a BERT that was changed"
        return super().refusal(network, device)


def _is_usual(layer: nn.Module) -> bool:
    is_of_transformers = type(layer).__module__.startswith("transformers.")
    return (is_known(layer) or is_of_transformers) and not is_altered(layer)


class _Tokens:
    """Some places of a padded batch, whose values are held as the rows of a matrix."""

    def __init__(self, places: Tensor, texts: int, width: int) -> None:
        self.places, self._texts, self._width = places, texts, width

    def packed(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)

    def padded(self, rows: Tensor) -> Tensor:
        zeros = rows.new_zeros(self._texts * self._width, rows.shape[1])
        return zeros.index_copy_(0, self.places, rows).unflatten(0, (self._texts, self._width))

    def dropped(self, dropout: nn.Dropout, rows: Tensor) -> Tensor:
        return _dropped(dropout, rows, (self._texts, self._width, rows.shape[1]), self.packed)


def _classify(model: Any, input_ids: Tensor, attention_mask: Tensor) -> SimpleNamespace:
    texts, width = input_ids.shape
    is_padding = attention_mask == 0
    count = _ROWS * math.ceil(int(attention_mask.sum()) / _ROWS)
    tokens = _Tokens(is_padding.flatten().argsort(stable=True)[:count], texts, width)
    key_offsets = torch.where(is_padding, torch.finfo(torch.float32).min, 0)[:, None, None]

    hidden = _embedded(model.bert.embeddings, tokens.packed(input_ids), tokens.places % width)
    hidden = tokens.dropped(model.bert.embeddings.dropout, hidden)
    *blocks, last = model.bert.encoder.layer
    for block in blocks:
        queries = tokens.padded(block.attention.self.query(hidden))
        attended = _attended(block.attention.self, queries, hidden, tokens, key_offsets)
        hidden = _block_output(block, hidden, tokens.packed(attended), tokens)

    firsts = tokens.padded(hidden)[:, 0]
    queries = last.attention.self.query(firsts)[:, None]
    attended = _attended(last.attention.self, queries, hidden, tokens, key_offsets)
    first_tokens = _Tokens(torch.arange(texts) * width, texts, width)
    firsts = _block_output(last, firsts, attended[:, 0], first_tokens)
    pooled = model.bert.pooler(firsts[:, None])
    return SimpleNamespace(logits=model.classifier(model.dropout(pooled)))


def _embedded(layer: Any, ids: Tensor, positions: Tensor) -> Tensor:
    words = layer.word_embeddings(ids) + layer.token_type_embeddings.weight[0]
    return layer.LayerNorm(words + layer.position_embeddings(positions))


def _attended(
    layer: Any, queries: Tensor, hidden: Tensor, tokens: _Tokens, key_offsets: Tensor
) -> Tensor:
    """Return what the queries, which are those of each text's first few places, attend to."""

    def by_head(padded: Tensor) -> Tensor:
        return padded.unflatten(2, (layer.num_attention_heads, -1)).transpose(1, 2)

    keys, values = (by_head(tokens.padded(each(hidden))) for each in (layer.key, layer.value))
    scores = by_head(queries) @ keys.mT * layer.attention_head_size**-0.5
    weights = (scores + key_offsets).softmax(3)
    texts, heads, asked, width = weights.shape
    whole = (texts, heads, width, width)
    weights = _dropped(layer.dropout, weights, whole, lambda mask: mask[:, :, :asked])
    return (weights @ values).transpose(1, 2).flatten(2)


def _block_output(block: Any, hidden: Tensor, attended: Tensor, tokens: _Tokens) -> Tensor:
    def added(layer: Any, inputs: Tensor, residual: Tensor) -> Tensor:
        return layer.LayerNorm(tokens.dropped(layer.dropout, layer.dense(inputs)) + residual)

    hidden = added(block.attention.output, attended, hidden)
    return added(block.output, block.intermediate(hidden), hidden)


def _dropped(
    dropout: nn.Dropout, values: Tensor, whole: tuple[int, ...], part: Callable[[Tensor], Tensor]
) -> Tensor:
    """Apply to the values their part of the mask that dropout would draw for the whole shape."""
    if not (dropout.training and 0 < dropout.p < 1):
        return dropout(values)
    kept = torch.empty(whole, dtype=torch.bool).bernoulli_(1 - dropout.p)
    return values * part(kept).to(values).div_(1 - dropout.p)
