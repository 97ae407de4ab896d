"""A dataset's raw files: from the user's folder, which is never written to, or by download."""

import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from fedcore.data.datasets import Dataset
from fedcore.errors import UserError


def find_local(dataset: Dataset, data_dir: Path | None) -> list[Path] | None:
    """The user's copy: in `data_dir/<name>`, or wherever torchvision would have put it."""
    if (embedded := dataset.embedded()) or data_dir is None:
        return embedded
    own = data_dir / dataset.name
    layout = dataset.torchvision_folder
    folders = [own, own / "raw", own / layout]
    if not dataset.image_folders:  # Office's datasets would find each other's domains
        folders.append(data_dir / layout)
    return next((files for folder in folders if (files := dataset.find_in(folder))), None)


def download(dataset: Dataset, folder: Path, mirrors: Sequence[str] = ()) -> list[Path]:
    """Fetch and verify what `folder` lacks. `mirrors`, if given, replace the upstream addresses."""
    found = dataset.find_in(folder) if dataset.image_folders else None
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
    for name, md5 in dataset.checksums.items():
        failures = []
        for address in addresses:
            try:
                known = md5 and f"md5:{md5}"
                path = pooch.retrieve(address + name, known, name, folder, downloader=downloader)
                if not (md5 or zipfile.is_zipfile(path)):  # a login page, say
                    Path(path).unlink()
                    raise OSError(0, "not a zip file")
                break
            except (OSError, ValueError) as error:
                failures.append(f"{address}{name}: {_cause(error)}")
        else:
            raise UserError(
                f"dataset: could not download {dataset.name} ({'; '.join(failures)}). "
                f"Get {name}{f' (md5 {md5})' if md5 else ''} another way and put it in {folder}, "
                f"or put all of the dataset's files in $FEDCORE_DATA/{dataset.name}/"
            )
    return [folder / name for name in dataset.checksums]


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if "does not match the known hash" in str(error):
        return "wrong checksum"
    return getattr(error, "strerror", None) or type(error).__name__
