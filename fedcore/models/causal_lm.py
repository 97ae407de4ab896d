"""A pretrained Hugging Face causal language model, its tokeniser, and its adapters from peft."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from fedcore.core.decoder import BASE_CHANGE, Adapter, Decoder
from fedcore.core.language import PADDING, PROMPT
from fedcore.core.network import trainable_parameters
from fedcore.util.errors import UserError, needing_extra

with needing_extra("text"):
    import transformers

_ADAPTER = "default"  # peft's name for a model's only adapter


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(
            f"model.path: {folder} is no causal language model ({cause}); name another"
        ) from None


class PretrainedTokenizer:
    """Puts a question into the model's chat template, or else between two plain labels."""

    def __init__(self, folder: Path, longest: int) -> None:
        with _loading(folder):
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
            config = transformers.AutoConfig.from_pretrained(folder).get_text_config()
        if self._tokenizer.eos_token_id is None:
            raise UserError(f"model.path: {folder} has no token that ends a text; name another")
        self.vocabulary_size = len(self._tokenizer)
        self.longest = min(longest, getattr(config, "max_position_embeddings", longest))

    def prompt(self, question: str) -> list[int]:
        tokenizer = self._tokenizer
        if not tokenizer.chat_template:
            return tokenizer.encode(f"Question: {question}\nAnswer:\n", split_special_tokens=True)
        turn = {"role": "user", "content": question}
        text = tokenizer.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)
        return tokenizer.encode(text, add_special_tokens=False)

    def trace(self, text: str, is_complete: bool = True) -> list[int]:
        tokens = self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return [*tokens, self._tokenizer.eos_token_id] if is_complete else tokens

    def text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True)


class PretrainedDecoder(Decoder):
    body: Any

    def __init__(self, folder: Path, bfloat16: bool, checkpointing: bool) -> None:
        with _loading(folder):
            model: Any = transformers.AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.bfloat16 if bfloat16 else torch.float32, use_safetensors=True
            )
            end = transformers.AutoTokenizer.from_pretrained(folder).eos_token_id
            if checkpointing:
                # transformers renamed this within version 5.
                enable = getattr(model, "activation_checkpointing_enable", None)
                (enable or model.gradient_checkpointing_enable)({"use_reentrant": False})
        own_ends = model.generation_config.eos_token_id or []
        ends = [end, *(own_ends if isinstance(own_ends, list) else [own_ends])]
        # The model's own settings may sample or penalise repeats, and a trace must repeat words.
        model.generation_config = transformers.GenerationConfig(eos_token_id=ends, pad_token_id=end)
        super().__init__(model)
        self.recomputes, self._ends = checkpointing, ends

    def with_lora(self, rank: int, scale: float) -> Self:
        with needing_extra("text"):
            import peft

        # GPT-2's linear layers keep their weights as (inputs, outputs).
        layers = self.body.modules()
        transposed = any(isinstance(each, transformers.pytorch_utils.Conv1D) for each in layers)
        config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=rank,
            lora_alpha=scale * rank,
            target_modules="all-linear",
            fan_in_fan_out=transposed,
        )
        self.body = peft.get_peft_model(self.body, config)
        return self

    def logits(self, ids: Tensor, parts: Tensor) -> tuple[Tensor, slice]:
        # Padding is on the right, where no earlier token sees it, so it needs no mask.
        end, first = int((parts != PADDING).sum(1).max()), int((parts == PROMPT).sum(1).min())
        kept = end - first  # logits are the largest tensor, and the prompts need none
        output = self.body(input_ids=ids[:, : end - 1], use_cache=False, logits_to_keep=kept)
        return output.logits[:, -kept:], slice(first, end)

    def generate(self, prompts: list[list[int]], most: int, temperature: float) -> list[list[int]]:
        width, device = max(map(len, prompts)), self.body.device
        ids = [[self._ends[0]] * (width - len(each)) + each for each in prompts]
        mask = [[0] * (width - len(each)) + [1] * len(each) for each in prompts]
        sampling = {"do_sample": True, "temperature": temperature, "top_k": 0}
        written = self.body.generate(
            input_ids=torch.tensor(ids, device=device),
            attention_mask=torch.tensor(mask, device=device),
            max_new_tokens=most,
            use_cache=True,
            **(sampling if temperature else {"do_sample": False}),
        )
        return [self._before_end(row) for row in written[:, width:].tolist()]

    def _before_end(self, tokens: list[int]) -> list[int]:
        end = next((at for at, token in enumerate(tokens) if token in self._ends), None)
        return tokens[:end]

    def adapters(self) -> list[Adapter]:
        adapters = []
        for layer in self._adapted_layers().values():
            base = layer.base_layer.weight.T if layer.fan_in_fan_out else layer.base_layer.weight
            a, b = layer.lora_A[_ADAPTER], layer.lora_B[_ADAPTER]
            adapters.append(Adapter(base, a, b, layer.scaling[_ADAPTER]))
        return adapters

    def _adapted_layers(self) -> dict[str, Any]:
        layers = self.body.named_modules()
        return {name: layer for name, layer in layers if hasattr(layer, "lora_A")}

    def save_adapter(self, folder: Path, base_name: str, memory: Mapping[str, Tensor]) -> None:
        """Write peft's two files. What went into the base is stacked on the adapter."""
        from safetensors.torch import save_file

        adapters = self.adapters()
        factors = [(each.a.weight.detach(), each.b.weight.detach()) for each in adapters]
        if changes := [memory[key] for key in sorted(memory) if key.startswith(BASE_CHANGE)]:
            weights = [each.detach().flatten() for each in trainable_parameters(self).values()]
            rows = torch.vstack([torch.cat(weights), *changes])
            factors = [each.stacked() for each in self.factors(rows)]
        tensors = {}
        for name, (a, b) in zip(self._adapted_layers(), factors, strict=True):
            tensors[f"{name}.lora_A.weight"] = a.clone(memory_format=torch.contiguous_format)
            tensors[f"{name}.lora_B.weight"] = b.clone(memory_format=torch.contiguous_format)
        config = copy.copy(self.body.peft_config[_ADAPTER])
        config.r = len(factors[0][0])
        config.lora_alpha = adapters[0].scale * config.r
        config.base_model_name_or_path, config.inference_mode = base_name, True
        config.save_pretrained(folder)
        save_file(tensors, folder / "adapter_model.safetensors", metadata={"format": "pt"})
