"""Pretrained weights from Hugging Face, which are named `repository` or `repository@revision`."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedcore.data.folders import stamp_of
from fedcore.data.sources import cause_of, checksum_of
from fedcore.util.errors import UserError, needing_extra
from fedcore.util.files import default_cache, digest, to_json, write_text

# The configuration, vocabulary, chat template and weights. Pickled weights could run code.
_PATTERNS = ["*.json", "*.txt", "*.model", "*.jinja", "*.safetensors"]


def download(name: str, folder: Path) -> Path:
    """Download the model into the folder, unless that was done before, and return the folder."""
    if (folder / ".complete").exists():
        return folder
    with needing_extra("text"):
        from huggingface_hub import snapshot_download, utils
    if not sys.stderr.isatty():
        utils.disable_progress_bars()
    folder.mkdir(parents=True, exist_ok=True)  # the error below tells the user to put files here
    repository, _, revision = name.partition("@")
    try:
        snapshot_download(
            repository, revision=revision or None, local_dir=folder, allow_patterns=_PATTERNS
        )
        if not any(folder.glob("*.safetensors")):
            raise OSError(0, "it has no safetensors weights")
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise UserError(
            f"model: could not download {name} ({cause_of(error)}). Get its configuration, "
            "vocabulary and safetensors files from its page on Hugging Face, "
            f"and put them in {folder.absolute()}"
        ) from None
    (folder / ".complete").touch()
    return folder


def describe(name: str, folder: Path) -> dict[str, Any]:
    """Return the repository, the commit that the weights came from, and each file's SHA-256.

    The commit is None if the hub's client did not download these very files.
    """
    checksums = {path.name: checksum_of(path) for path in sorted(folder.glob("*.safetensors"))}
    commits = {_commit_of(folder, file, checksum) for file, checksum in checksums.items()}
    commit = commits.pop() if len(commits) == 1 else None
    return {"repository": name.partition("@")[0], "revision": commit, "sha256": checksums}


def checksums_in(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each of a model's files. They are cached until a file changes."""
    files = sorted(path for pattern in _PATTERNS for path in folder.glob(pattern))
    if not any(path.suffix == ".safetensors" for path in files):
        raise UserError(f"model.path: {folder} has no safetensors weights; name a folder that has")
    cached = default_cache() / "surveys" / f"{digest([str(folder), stamp_of(files)])}.json"
    with suppress(OSError, ValueError):
        return json.loads(cached.read_bytes())
    checksums = {path.name: checksum_of(path) for path in files}
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_text(cached, to_json(checksums))
    return checksums


def _commit_of(folder: Path, file: str, checksum: str) -> str | None:
    # For each file, the hub's client notes the commit, the checksum and the time of the download.
    note = folder / ".cache/huggingface/download" / f"{file}.metadata"
    lines = note.read_text().splitlines() if note.is_file() else []
    return lines[0] if checksum in lines else None
