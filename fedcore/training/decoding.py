"""Lets a language model write text for many questions, a batch at a time."""

from collections.abc import Sequence

from fedcore.core.decoder import Decoder
from fedcore.core.trainer import Decoding, Prompt
from fedcore.util.grouping import grouped


def written_texts(network: Decoder, prompts: Sequence[Prompt], decoding: Decoding) -> list[str]:
    """Return each prompt's whole text, whose beginning counts towards the most tokens."""
    tokenizer, most, temperature, _ = decoding
    questions = [tokenizer.prompt(each.question) for each in prompts]
    texts = [tokenizer.trace(each.beginning, is_complete=False) for each in prompts]
    inputs = [question + text for question, text in zip(questions, texts, strict=True)]
    rooms = [
        min(most, tokenizer.longest - len(question)) - len(text)
        for question, text in zip(questions, texts, strict=True)
    ]
    # Prompts of a like length go together, as they need little padding.
    rows = sorted((row for row, room in enumerate(rooms) if room > 0), key=lambda r: len(inputs[r]))
    for batch in _batches(rows, network.prompts_at_once):
        width, room = len(inputs[batch[-1]]), max(rooms[row] for row in batch)
        # A shorter prompt must not take a longer one past the model's last position.
        fits = width + room <= tokenizer.longest
        for part in [batch] if fits else grouped(batch, lambda row: len(inputs[row])).values():
            room = max(rooms[row] for row in part)
            written = network.generate([inputs[row] for row in part], room, temperature)
            for row, tokens in zip(part, written, strict=True):
                texts[row] += tokens[: rooms[row]]
    return [tokenizer.text(tokens).strip() for tokens in texts]


def _batches(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
