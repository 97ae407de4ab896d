"""A dataset's raw files: from the user's folder, which is never written to, or by download."""

import hashlib
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from fedcore.core.data_files import Files
from fedcore.util.errors import UserError

# A node without a route to the internet often drops packets, and only the timeout tells.
CONNECT_SECONDS = 5
SILENT_SECONDS = 30  # how long a server may then send nothing
_CAUSES = {  # by the name of the exception, as the two HTTP libraries in use share no classes
    "ConnectionError": "no connection",
    "ConnectError": "no connection",
    "LocalEntryNotFoundError": "no connection",
    "ProxyError": "the proxy refused",
    "ConnectTimeout": "no answer",
    "ReadTimeout": "no answer",
    "ChunkedEncodingError": "the connection broke",
    "SSLError": "its certificate is not trusted",
    "InvalidSchema": "not a web address",
    "MissingSchema": "not a web address",
}


def checksum_of(path: Path, like: str = "") -> str:
    """Return the file's SHA-256, or its MD5 if `like`, the checksum to compare with, is one."""
    hasher = hashlib.new("md5" if len(like) == 32 else "sha256", usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest()


def find_local(dataset: Files, data_dir: Path | None) -> list[Path] | None:
    """Return the user's files, from `data_dir/<name>` or from where torchvision puts them."""
    if (embedded := dataset.embedded()) or data_dir is None:
        return embedded
    own = data_dir / dataset.name
    layout = dataset.torchvision_folder
    folders = [own, own / "raw", own / layout]
    if not dataset.image_folders:  # Office's datasets would find each other's domains
        folders.append(data_dir / layout)
    return next((files for folder in folders if (files := dataset.find_in(folder))), None)


def download(dataset: Files, folder: Path, mirrors: Sequence[str] = ()) -> list[Path]:
    """Fetch and verify what `folder` lacks. `mirrors`, if given, replace the upstream addresses.

    A file with the wrong checksum is fetched again. If that fails it is returned all the same, as
    the user may have put another edition there; preparing it records how it differs.
    """
    found = dataset.find_in(folder)
    if found and any(path.name not in dataset.checksums for path in found):  # put there by hand
        return found
    folder.mkdir(parents=True, exist_ok=True)  # the errors below tell the user to put files here
    if not dataset.checksums:
        raise UserError(
            f"dataset: {dataset.name} cannot be downloaded. {dataset.advice}, "
            f"and put the zip file in {folder.absolute()}"
        )
    checksums = dataset.checksums
    wanted = [name for name in checksums if not _is_intact(folder / name, checksums[name])]
    mirrored = [f"{mirror.rstrip('/')}/{dataset.name}/" for mirror in mirrors]
    failures = []
    for address in mirrored or dataset.addresses:
        try:
            for name in list(wanted):
                _fetch(_url(address, name), folder / name, checksums[name])
                wanted.remove(name)
        except (OSError, ValueError) as error:
            failures.append(f"{urlsplit(address).hostname or address}: {cause_of(error)}")
            if mirrors and dataset.mirror_name:
                with suppress(OSError, ValueError):
                    _fetch(address + dataset.mirror_name, folder / dataset.mirror_name, None)
                    return [folder / dataset.mirror_name]
    if not wanted:
        return [folder / name for name in dataset.checksums]
    if found := dataset.find_in(folder):
        return found
    missing = [name for name in wanted if not (folder / name).exists()] or wanted
    raise UserError(
        f"dataset: could not download {dataset.name} ({'; '.join(failures) or 'no address'}). "
        + _how_to_get(dataset, missing, folder)
    )


def _url(address: str, name: str) -> str:
    return address + name if address.endswith("/") else address


def _is_intact(path: Path, checksum: str | None) -> bool:
    """Return whether the file has the checksum. Without one, a zip file must at least open."""
    if not path.is_file():
        return False
    if checksum:
        return checksum_of(path, like=checksum) == checksum.lower()
    return path.suffix != ".zip" or zipfile.is_zipfile(path)


def _fetch(url: str, target: Path, checksum: str | None) -> None:
    """Download one file. `target` is replaced only by an intact file."""
    import pooch

    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(), timeout=(CONNECT_SECONDS, SILENT_SECONDS)
    )
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        path = Path(scratch) / target.name
        downloader(url, path, None)
        if not _is_intact(path, checksum):
            raise OSError(0, "wrong checksum" if checksum else "not a zip file")
        path.replace(target)


def _how_to_get(dataset: Files, names: list[str], folder: Path) -> str:
    """Return a sentence that says what to fetch by hand, from where, and where it goes."""
    files = ", ".join(names)
    pronoun = "it" if len(names) == 1 else "them"
    if dataset.page:
        files += f" from {dataset.page}"
    elif dataset.addresses and len(names) == 1:
        files = _url(dataset.addresses[0], names[0])
    elif dataset.addresses:
        files += f" from {dataset.addresses[0]}<file>"
    return f"Get {files} and put {pronoun} in {folder.absolute()}"


def cause_of(error: Exception) -> str:
    """Say in a few words why a download failed."""
    for each in (error, error.__cause__):  # Hugging Face's client wraps the server's answer
        if (response := getattr(each, "response", None)) is not None:
            return f"HTTP {response.status_code}"
    kind = type(error).__name__
    return getattr(error, "strerror", None) or _CAUSES.get(kind, kind)
