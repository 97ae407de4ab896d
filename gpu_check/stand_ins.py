"""Generated data and generated text models, so that the checks need no download."""

import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from fedcore.core.dataset import Dataset, Domains, Prepared, Split
from fedcore.data.store import Store
from fedcore.util.arrays import Array
from fedcore.util.randomness import torch_seeded

NO_DROPOUT = "stand-in/bert-without-dropout"  # any other repository gets BERT's usual dropout
CAUSAL = "stand-in/llama"
_WORDS = ["a", "bad", "good", "film", "very", "long", "dull", "fine"]


@dataclass(frozen=True)
class StandInStore(Store):
    """Gives any built-in dataset random content in its own shape."""

    samples: tuple[int, int] | None = None  # for training and test; the real counts if None

    def prepare(self, dataset: Dataset) -> Prepared:
        if dataset.modality == "problems":  # chain-arithmetic, which is generated anyway
            return super().prepare(dataset)
        return _generated(dataset, self.samples or dataset.sizes)

    def pretrained(self, repository: str) -> Path:
        folder = self.cache / "models" / repository
        if folder.exists():
            return folder
        if repository == CAUSAL:
            write_causal_model(folder)
        else:
            _write_bert_tiny(folder, dropout=0.0 if repository == NO_DROPOUT else 0.1)
        return folder


@cache
def _generated(dataset: Dataset, samples: tuple[int, int]) -> Prepared:
    random = np.random.default_rng(zlib.crc32(dataset.name.encode()))
    if dataset.modality == "graph":
        train = _graph(dataset, random)
        test = train.emptied()
    elif dataset.modality == "ratings":
        train = _ratings(dataset, 10 * samples[0], random)
        test = train.emptied()
    else:
        make = _texts if dataset.modality == "text" else _images
        train, test = (make(dataset, count, random) for count in samples)
    return Prepared(train, test, f"stand-in {dataset.key} {samples}", None)


def _images(dataset: Dataset, count: int, random: np.random.Generator) -> Split:
    """Each class is a fixed pattern under noise, so that a model can learn it."""
    patterns = np.random.default_rng(0).integers(128, size=(dataset.classes, *dataset.shape))
    labels = np.arange(count) % dataset.classes
    noise = random.integers(128, size=(count, *dataset.shape), dtype=np.uint8)
    domains: Array | None = None
    if isinstance(dataset, Domains):
        domains = np.arange(count) * len(dataset.names) // count
    return Split(patterns.astype(np.uint8)[labels] + noise, labels, domains)


def _texts(dataset: Dataset, count: int, random: np.random.Generator) -> Split:
    labels = np.arange(count) % dataset.classes
    texts = [
        " ".join([_WORDS[1 + label], *random.choice(_WORDS, random.integers(1, 9))]).encode()
        for label in labels
    ]
    return Split(np.array(texts), labels)


def _graph(dataset: Dataset, random: np.random.Generator) -> Split:
    """As many nodes as the real graph, because its quotas for each split are fixed."""
    count = dataset.sizes[0]
    labels = np.arange(count) % dataset.classes
    features = (random.random((count, *dataset.shape)) < 0.01).astype(np.float32)
    features[np.arange(count), labels] = 1
    starts = np.tile(np.arange(count), 2)
    ends = (starts + dataset.classes * random.integers(1, 9, len(starts))) % count
    edges = np.unique(np.concatenate([[starts, ends], [ends, starts]], axis=1), axis=1)
    return Split(features, labels, edges=edges)


def _ratings(dataset: Dataset, count: int, random: np.random.Generator) -> Split:
    pairs = random.integers(dataset.shape, size=(count, 2)).astype(np.int32)
    stars = random.integers(1, 6, count).astype(np.float32)
    return Split(pairs, stars, owners=pairs[:, 0].astype(np.int64))


def _write_bert_tiny(folder: Path, dropout: float) -> None:
    """BERT-Tiny's layers with random weights and a vocabulary of a few words."""
    import transformers

    transformers.logging.disable_progress_bar()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=512,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    with torch_seeded((0, "stand-in"), torch.device("cpu")):
        transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")


def write_causal_model(folder: Path, family: str = "llama") -> None:
    """A small model of this family with random weights, and a tokeniser with a token a byte."""
    import tokenizers
    import transformers

    transformers.logging.disable_progress_bar()
    tokens = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {token: id for id, token in enumerate(tokens)}
    special = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<end>")
    transformers.GPT2Tokenizer(vocab=vocabulary, merges=[], **special).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokens),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=256,
        initializer_range=0.3,
        bos_token_id=0,
        eos_token_id=0,
    )
    with torch_seeded((0, "stand-in"), torch.device("cpu")):
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
