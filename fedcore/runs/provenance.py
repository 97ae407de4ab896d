"""What a result records about where it came from."""

import hashlib
import platform
import subprocess
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedcore.core.result import ENGINE_REVISION
from fedcore.core.state import State
from fedcore.runs.setup import Start
from fedcore.simulation.checkpoint import base_of
from fedcore.simulation.uploads import model_bytes
from fedcore.training.numerics import Numerics
from fedcore.util.hardware import processor


def weights_digest(state: State) -> str:
    """Return a digest of the shared models, and of the clients' own if nothing is shared."""
    content = hashlib.sha256()
    vectors = (v for model in state.models for v in (model.server.weights, model.server.statistics))
    if not model_bytes(state.server):
        own = (v for id in sorted(state.memories) for v in state.memories[id].values())
        vectors = (vector for each in (vectors, own) for vector in each)
    for vector in chain(vectors, base_of(state).values()):
        content.update(vector.cpu().numpy().data)
    return content.hexdigest()


def describe(start: Start, threads: int) -> dict[str, Any]:
    trainer = start.trainer
    on_gpu = trainer.device.type == "cuda"
    return {
        "versions": {
            "fedcore": _own_version(),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
        },
        "git_commit": commit_of(Path(__file__).parents[2]),
        "device": str(trainer.device),
        "hardware": torch.cuda.get_device_name(trainer.device) if on_gpu else processor(),
        "threads": threads,
        "trainer": trainer.backend.name,
        "engine_revision": ENGINE_REVISION,
        "data_fingerprint": start.fingerprint,
        "data_difference": start.difference,
        "warnings": start.warnings,
    }


def describe_computation(device: torch.device, numerics: Numerics) -> dict[str, Any]:
    """Return the facts that are known only once the run has ended."""
    peak = torch.cuda.max_memory_allocated(device) / 2**20 if device.type == "cuda" else None
    return {
        "deterministic": numerics.deterministic,
        "tf32": numerics.tf32,
        "gpu_peak_memory_mb": peak,
    }


def _own_version() -> str:
    try:
        return metadata.version("fedcore")
    except metadata.PackageNotFoundError:  # a checkout that was never installed
        return "unknown"


def commit_of(root: Path) -> str | None:
    """Return the checkout's commit, with `-dirty` after edits, or None for an installed copy."""
    if not (root / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    try:
        commit = git("rev-parse", "--verify", "HEAD")
        # The workflow itself adds to the measured rows, which change no run.
        edits = git("status", "--porcelain", "--untracked-files=no", "--", ":!reports/measured")
    except OSError:
        return None
    if not commit:
        return None
    return f"{commit}-dirty" if edits else commit
