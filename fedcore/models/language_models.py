"""The models that write text: a tiny one, and any causal language model of Hugging Face."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator

from fedcore.core.dataset import Dataset
from fedcore.core.language import LanguageModel, Tokenizer
from fedcore.core.model import Footprint, ModelFiles, Shape
from fedcore.core.problems import ReasoningDataset
from fedcore.core.spec import Spec
from fedcore.data import pretrained
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.files import found
from fedcore.util.options import Count, Repository, Revision, check

if TYPE_CHECKING:
    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class TinyTransformer(LanguageModel):
    """A decoder of two blocks and 42,000 weights, with one token for each of the dataset's words.

    With a `rank`, it first learns the dataset's pretraining problems, and then freezes that base.
    """

    name, title = "tiny-transformer", "Tiny transformer"

    new_tokens: Count = 21
    tokens: Count = 32  # of a prompt and its trace together
    positions: Literal["learned", "relative"] = "learned"  # relative ones are rotary
    pretraining_steps: Count = 300  # of the base, if there is a `rank`

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        if not getattr(spec.dataset, "vocabulary", ()):
            raise NotApplicableError(
                f"model: {self.name} needs a dataset with a fixed list of words; use causal-lm"
            )
        return notes

    def with_adapters(self) -> Self:
        return replace(self, rank=self.rank or 4)

    def train_defaults(self) -> dict[str, Any]:
        return {"rounds": 12, "lr": 0.01} if self.rank else {}

    def pretraining(self) -> dict[str, Any] | None:
        if not self.rank:
            return None
        return {"steps": self.pretraining_steps, "batch_size": 32, "optimizer": "adam", "lr": 0.005}

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        return Footprint(42_000, 20 * 1500, flops=20 * 80_000, operations=200)  # for 20 tokens

    def tokenizer(self, dataset: ReasoningDataset, store: ModelFiles) -> Tokenizer:
        from fedcore.models.tiny_transformer import Words

        return Words(dataset.vocabulary, self.tokens)

    def network(self, dataset: Dataset, store: ModelFiles) -> Classifier:
        from fedcore.models.tiny_transformer import TinyDecoder

        assert isinstance(dataset, ReasoningDataset)
        words = self.tokenizer(dataset, store).vocabulary_size
        return TinyDecoder(words, self.tokens, is_rotary=self.positions == "relative")

    def adapted(self, network: Classifier) -> Classifier:
        from fedcore.models.tiny_transformer import with_lora

        return with_lora(network, self.rank, self.scale) if self.rank else network


def _folder_or_name(path: str) -> str:
    """Return a folder's absolute path, or else the name of a repository as it is."""
    if (folder := Path(found(path))).is_dir():
        return str(folder.absolute())
    try:
        return check(Repository, path, "")
    except UserError:
        raise ValueError("should be a folder, or a name such as Qwen/Qwen2.5-0.5B") from None


_AS_TEXT = BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)


@dataclass(frozen=True)
class CausalLm(LanguageModel):
    """A pretrained causal language model, with peft's LoRA on every linear layer of its blocks."""

    name = "causal-lm"

    path: Annotated[str, _AS_TEXT, AfterValidator(_folder_or_name)] = "HuggingFaceTB/SmolLM2-135M"
    revision: Revision | None = None  # a commit, a tag or a branch
    rank: Count | None = 8
    tokens: Count = 1024  # of a prompt and its trace together, if the model holds as many
    bfloat16: bool = False  # for the frozen base; adapters stay in float32
    checkpointing: bool = False  # compute activations again in place of keeping them

    @property
    def is_folder(self) -> bool:
        return Path(self.path).is_absolute()

    @property
    def full_title(self) -> str:
        return Path(self.path).name

    @property
    def pretrained(self) -> str | None:
        if self.is_folder:
            return None
        return f"{self.path}@{self.revision}" if self.revision else self.path

    @functools.cached_property
    def _checksums(self) -> dict[str, str]:
        return pretrained.checksums_in(Path(self.path))

    def identity(self) -> dict[str, Any]:
        """A folder's runs are named by its content, as those of a user's data are."""
        return super().identity() | ({"path": self._checksums} if self.is_folder else {})

    def provenance(self, store: ModelFiles) -> dict[str, Any]:
        if self.is_folder:
            return {"pretrained": {"folder": self.path, "sha256": self._checksums}}
        return super().provenance(store)

    def check(self, spec: Spec) -> list[str]:
        if self.bfloat16 and not self.rank:
            raise UserError("model.bfloat16: it is for a frozen base; give a `model.rank`")
        if self.is_folder and self.revision:
            raise UserError("model.revision: a folder has none; remove it")
        return super().check(spec)

    def train_defaults(self) -> dict[str, Any]:
        return {"rounds": 10, "batch_size": 8, "lr": 3e-4}

    def folder(self, store: ModelFiles) -> Path:
        return store.pretrained(self.pretrained) if self.pretrained else Path(self.path)

    def tokenizer(self, dataset: ReasoningDataset, store: ModelFiles) -> Tokenizer:
        from fedcore.models.causal_lm import PretrainedTokenizer

        return PretrainedTokenizer(self.folder(store), self.tokens)

    def network(self, dataset: Dataset, store: ModelFiles) -> Classifier:
        from fedcore.models.causal_lm import PretrainedDecoder

        decoder = PretrainedDecoder(self.folder(store), self.bfloat16, self.checkpointing)
        return decoder.with_lora(self.rank, self.scale) if self.rank else decoder
