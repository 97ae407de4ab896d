"""Digits as ATR-Bench's code reads it (Datasets/federated_dataset/multi_domain/Digits.py)."""

from dataclasses import dataclass

from fedcore.plugin import Digits, Split


@dataclass(frozen=True)
class AtrDigits(Digits):
    """SVHN's images have their channels first, and the code reads them as if they came last.

    That gives an image of 3 rows and 32 columns, made of the top 9 rows of the red channel.
    It is then stretched to 32 rows, as any other small image is.
    """

    name, title = "atr-digits", "Digits"
    replays = "ATR-Bench"

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        by_name = dict(zip(self.names, parts, strict=True))
        if "svhn" in by_name:
            train, test = by_name["svhn"]
            by_name["svhn"] = misread(train), misread(test)
        return super().join(list(by_name.values()))


def misread(split: Split) -> Split:
    channels_last = split.inputs[:, 0, :9].reshape(-1, 3, 32, 3)
    return split._replace(inputs=channels_last.transpose(0, 3, 1, 2))
