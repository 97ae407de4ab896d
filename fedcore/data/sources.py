"""A dataset's raw files: from the user's folder, which is never written to, or by download."""

import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from fedcore.errors import UserError, needing_extra


class Files:
    """Something that a user either has a copy of, or downloads."""

    name: ClassVar[str]
    addresses: ClassVar[tuple[str, ...]] = ()  # tried in order
    checksums: ClassVar[dict[str, Any]] = {}  # digest of each file to download; None if unpublished
    image_folders: ClassVar[bool] = False  # whether it is read from a tree of image files
    advice: ClassVar[str] = ""  # how to get it by hand
    torchvision_folder: ClassVar[str] = "."  # where torchvision puts it under its root

    def find_in(self, folder: Path) -> list[Path] | None:
        """The files to read, packed or not, if this folder holds them all."""
        found = [first_file(folder / name, folder / Path(name).stem) for name in self.checksums]
        return [path for path in found if path] if all(found) else None

    def own_files(self, cache: Path, data_dir: Path | None, online: bool) -> list[Path] | None:
        """For files that are neither looked for in `data_dir` nor listed in `checksums`."""
        return None

    def copy_in(self, data_dir: Path) -> list[Path]:
        """The user's copy of such files, so that a change to it is noticed."""
        return []

    def embedded(self) -> list[Path] | None:
        """The files to read, for a dataset that comes with the installation."""
        return None


def first_file(*paths: Path) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def algorithm(checksum: str) -> str:
    return "md5" if len(checksum) == 32 else "sha256"


def find_local(dataset: Files, data_dir: Path | None) -> list[Path] | None:
    """The user's copy: in `data_dir/<name>`, or wherever torchvision would have put it."""
    if (embedded := dataset.embedded()) or data_dir is None:
        return embedded
    own = data_dir / dataset.name
    layout = dataset.torchvision_folder
    folders = [own, own / "raw", own / layout]
    if not dataset.image_folders:  # Office's datasets would find each other's domains
        folders.append(data_dir / layout)
    return next((files for folder in folders if (files := dataset.find_in(folder))), None)


def download(dataset: Files, folder: Path, mirrors: Sequence[str] = ()) -> list[Path]:
    """Fetch and verify what `folder` lacks. `mirrors`, if given, replace the upstream addresses."""
    found = dataset.find_in(folder)
    if found and found[0].name not in dataset.checksums:  # put there by hand
        return found
    if not dataset.checksums:
        raise UserError(
            f"dataset: {dataset.name} cannot be downloaded. {dataset.advice}, and put the zip file "
            f"or its content in $FEDCORE_DATA/{dataset.name}/ or in {folder}"
        )
    import pooch

    pooch.get_logger().setLevel("WARNING")
    addresses = [f"{m.rstrip('/')}/{dataset.name}/" for m in mirrors] or dataset.addresses
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60)
    for name, checksum in dataset.checksums.items():
        failures, known = [], checksum and f"{algorithm(checksum)}:{checksum}"
        if name.endswith(".zip") and not (known or zipfile.is_zipfile(folder / name)):
            (folder / name).unlink(missing_ok=True)  # cut short, and no checksum would show it
        for address in addresses:
            try:
                path = pooch.retrieve(address + name, known, name, folder, downloader=downloader)
                if name.endswith(".zip") and not (known or zipfile.is_zipfile(path)):
                    # A login page, say.
                    Path(path).unlink()
                    raise OSError(0, "not a zip file")
                break
            except (OSError, ValueError) as error:
                failures.append(f"{address}{name}: {_cause(error)}")
        else:
            digest = f" ({known.replace(':', ' ')})" if known else ""
            raise UserError(
                f"dataset: could not download {dataset.name} ({'; '.join(failures)}). "
                f"Get {name}{digest} another way and put it in {folder}, "
                f"or put all of the dataset's files in $FEDCORE_DATA/{dataset.name}/"
            )
    return [folder / name for name in dataset.checksums]


def download_model(repository: str, folder: Path) -> Path:
    """Its configuration, vocabulary and safetensors; never pickled weights, which can run code."""
    if not (done := folder / ".complete").exists():
        with needing_extra("text"):
            from huggingface_hub import snapshot_download, utils
        if not sys.stderr.isatty():
            utils.disable_progress_bars()
        try:
            wanted = ["*.json", "*.txt", "*.model", "*.safetensors"]
            snapshot_download(repository, local_dir=folder, allow_patterns=wanted)
            if not any(folder.glob("*.safetensors")):
                raise OSError(0, "it has no safetensors weights")
        except Exception as error:  # the hub's client raises those of its HTTP library too
            raise UserError(
                f"model: could not download {repository} ({_cause(error)}); "
                f"put its files in $FEDCORE_DATA/{repository}/"
            ) from None
        done.touch()
    return folder


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if "does not match the known hash" in str(error):
        return "wrong checksum"
    return getattr(error, "strerror", None) or type(error).__name__
