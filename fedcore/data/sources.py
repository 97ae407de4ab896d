"""A dataset's raw files: from the user's folder, which is never written to, or by download."""

import sys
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
    folders = (own, own / "raw", own / layout, data_dir / layout)
    return next((files for folder in folders if (files := dataset.find_in(folder))), None)


def download(dataset: Dataset, folder: Path, mirrors: Sequence[str] = ()) -> list[Path]:
    """Fetch and verify what `folder` lacks. `mirrors`, if given, replace the upstream addresses."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    addresses = [f"{m.rstrip('/')}/{dataset.name}/" for m in mirrors] or dataset.addresses
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60)
    for name, md5 in dataset.checksums.items():
        failures = []
        for address in addresses:
            try:
                pooch.retrieve(address + name, f"md5:{md5}", name, folder, downloader=downloader)
                break
            except (OSError, ValueError) as error:
                failures.append(f"{address}{name}: {_cause(error)}")
        else:
            raise UserError(
                f"dataset: could not download {dataset.name} ({'; '.join(failures)}). "
                f"Get {name} (md5 {md5}) another way and put it in {folder}, "
                f"or put all of the dataset's files in $FEDCORE_DATA/{dataset.name}/"
            )
    return [folder / name for name in dataset.checksums]


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if "does not match the known hash" in str(error):
        return "wrong checksum"
    return getattr(error, "strerror", None) or type(error).__name__
