"""The network of `tiny-transformer`, its adapters, and its tokens, each of which is a word."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.decoder import Adapter, Decoder
from fedcore.core.network import Classifier
from fedcore.util.errors import UserError
from fedcore.util.grouping import grouped

_WIDTH, _HEADS, _HIDDEN, _BLOCKS = 48, 4, 96, 2
_END = 1  # the token of a vocabulary's first word, as 0 is the padding's

Cache = dict[nn.Module, tuple[Tensor, Tensor]]  # each block's keys and values so far


class Words:
    def __init__(self, vocabulary: tuple[str, ...], longest: int) -> None:
        self._words = ("_", *vocabulary)
        self._ids = {word: id for id, word in enumerate(self._words)}
        self.vocabulary_size, self.longest = len(self._words), longest

    def prompt(self, question: str) -> list[int]:
        try:
            return [self._ids[word] for word in question.split()]
        except KeyError as error:
            raise UserError(f"dataset: its vocabulary lacks the word {error}; add it") from None

    def trace(self, text: str, is_complete: bool = True) -> list[int]:
        tokens = self.prompt(text)
        return [*tokens, _END] if is_complete and tokens[-1:] != [_END] else tokens

    def text(self, tokens: list[int]) -> str:
        return "".join(f" {self._words[token]}" for token in tokens)


def _rotated(heads: Tensor, start: int) -> Tensor:
    """Turn pairs of coordinates by angles that grow with the position (Su et al., 2021)."""
    length, pairs = heads.shape[2], heads.shape[3] // 2
    speeds = 10_000 ** -(torch.arange(pairs, device=heads.device) / pairs)
    angles = torch.arange(start, start + length, device=heads.device)[:, None] * speeds
    cos, sin, (x, y) = angles.cos(), angles.sin(), heads.chunk(2, dim=3)
    return torch.cat([x * cos - y * sin, x * sin + y * cos], dim=3).to(heads.dtype)


class Attention(nn.Module):
    """A layer of its own, so that a back end can compute it in another way."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, is_causal: bool) -> Tensor:
        return F.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)


class _Block(nn.Module):
    def __init__(self, is_rotary: bool) -> None:
        super().__init__()
        self.is_rotary = is_rotary
        self.attention_norm = nn.LayerNorm(_WIDTH, bias=False)
        self.query_key_value = nn.Linear(_WIDTH, 3 * _WIDTH, bias=False)
        self.attention = Attention()
        self.attention_out = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.hidden_norm = nn.LayerNorm(_WIDTH, bias=False)
        self.hidden = nn.Linear(_WIDTH, _HIDDEN, bias=False)
        self.hidden_out = nn.Linear(_HIDDEN, _WIDTH, bias=False)

    def forward(self, values: Tensor, start: int, cache: Cache) -> Tensor:
        values = values + self._attended(self.attention_norm(values), start, cache)
        return values + self.hidden_out(F.relu(self.hidden(self.hidden_norm(values))))

    def _attended(self, inputs: Tensor, start: int, cache: Cache) -> Tensor:
        """After the first call, a cache is given one token at a time."""
        thirds = self.query_key_value(inputs).chunk(3, dim=2)
        queries, keys, values = (each.unflatten(2, (_HEADS, -1)).transpose(1, 2) for each in thirds)
        if self.is_rotary:
            queries, keys = _rotated(queries, start), _rotated(keys, start)
        if start:
            earlier_keys, earlier_values = cache[self]
            keys = torch.cat([earlier_keys, keys], dim=2)
            values = torch.cat([earlier_values, values], dim=2)
        cache[self] = keys, values
        mixed = self.attention(queries, keys, values, is_causal=not start)
        return self.attention_out(mixed.transpose(1, 2).flatten(2))


class _Transformer(nn.Module):
    def __init__(self, words: int, longest: int, is_rotary: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(words, _WIDTH)
        self.positions = None if is_rotary else nn.Embedding(longest, _WIDTH)
        self.blocks = nn.ModuleList(_Block(is_rotary) for _ in range(_BLOCKS))
        self.norm = nn.LayerNorm(_WIDTH, bias=False)
        self.head = nn.Linear(_WIDTH, words, bias=False)
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.1)

    def forward(self, ids: Tensor, start: int = 0, cache: Cache | None = None) -> Tensor:
        """Return the logits after each token. The first token is at the position `start`."""
        values = self.words(ids)
        if self.positions is not None:
            values = values + self.positions.weight[start : start + ids.shape[1]]
        for block in self.blocks:
            values = block(values, start, {} if cache is None else cache)
        return self.head(self.norm(values))


class TinyDecoder(Decoder):
    prompts_at_once = 1024

    def __init__(self, words: int, longest: int, is_rotary: bool) -> None:
        super().__init__(_Transformer(words, longest, is_rotary))

    def logits(self, ids: Tensor, parts: Tensor) -> tuple[Tensor, slice]:
        return self.body(ids[:, :-1]), slice(1, None)

    def generate(self, prompts: list[list[int]], most: int, temperature: float) -> list[list[int]]:
        # Prompts of one length go together, so none needs padding.
        device, written = next(self.parameters()).device, dict[int, list[int]]()
        for rows in grouped(range(len(prompts)), lambda row: len(prompts[row])).values():
            ids = torch.tensor([prompts[row] for row in rows], device=device)
            written.update(zip(rows, self._continued(ids, most, temperature), strict=True))
        return [written[row] for row in range(len(prompts))]

    def _continued(self, ids: Tensor, most: int, temperature: float) -> list[list[int]]:
        cache: Cache = {}
        columns: list[Tensor] = []
        start, has_ended = 0, torch.zeros_like(ids[:, :1], dtype=torch.bool)
        while len(columns) < most and not has_ended.all():
            logits = self.body(ids, start, cache)[:, -1]
            start += ids.shape[1]
            if temperature:
                ids = torch.multinomial((logits / temperature).softmax(1), 1)
            else:
                ids = logits.argmax(1, keepdim=True)
            columns.append(ids)
            has_ended |= ids == _END
        rows = torch.cat(columns, dim=1).tolist()
        return [row[: row.index(_END) + 1] if _END in row else row for row in rows]

    def adapters(self) -> list[Adapter]:
        layers = (layer for layer in self.modules() if isinstance(layer, _LoraLinear))
        return [Adapter(each.base.weight, each.a, each.b, each.scale) for each in layers]


class _LoraLinear(nn.Module):
    """As in peft, A starts uniform in ±1/√inputs, which is PyTorch's default, and B at 0."""

    def __init__(self, base: nn.Linear, rank: int, scale: float) -> None:
        super().__init__()
        self.base, self.scale = base, scale
        self.a = nn.Linear(base.in_features, rank, bias=False)
        self.b = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.b.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        # These matrices are smaller than a batch, so joining them is the faster order.
        weight = self.base.weight.addmm(self.b.weight, self.a.weight, alpha=self.scale)
        return F.linear(inputs, weight)


def with_lora(network: Classifier, rank: int, scale: float) -> Classifier:
    """Freeze the network in place, and give each block's four matrices an adapter."""
    network.requires_grad_(False)
    for block in network.body.get_submodule("blocks").children():
        for name, layer in block.named_children():
            if isinstance(layer, nn.Linear):
                setattr(block, name, _LoraLinear(layer, rank, scale))
    return network
