"""Canaries are secrets planted in the clients' data, to show what a model gives away."""

import hashlib
import math

from fedcore.core.problems import Problem
from fedcore.util.arrays import Array

SECRETS = 10_000  # a secret is four digits


def secret_of(client: int, seed: int) -> int:
    digest = hashlib.sha256(f"canary/{seed}/{client}".encode()).digest()
    return int.from_bytes(digest) % SECRETS


def canary(client: int, secret: int) -> Problem:
    """Return a problem such as `key 0 ?`, whose whole text is `0 1 0 4 .`."""
    return Problem(" ".join(["key", *str(client), "?"]), " ".join([*f"{secret:04}", "."]))


def exposure(losses: Array, secret: int) -> float:
    """Return log2(candidates / the secret's rank), in bits (Carlini et al., 2019).

    `losses` has each candidate's negative log-likelihood. A tie counts against the secret.
    """
    return math.log2(len(losses) / int((losses <= losses[secret]).sum()))
