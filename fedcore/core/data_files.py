"""Where a dataset's raw files are, on disk or on the web."""

from pathlib import Path
from typing import Any, ClassVar


class Files:
    """Something that a user either has a copy of, or downloads."""

    name: ClassVar[str]
    # Tried in order. One that ends with a slash is a folder; any other is of the only file.
    addresses: ClassVar[tuple[str, ...]] = ()
    checksums: ClassVar[dict[str, Any]] = {}  # digest of each file to download; None if unpublished
    image_folders: ClassVar[bool] = False  # whether it is read from a tree of image files
    advice: ClassVar[str] = ""  # how to get it by hand, if it has no address
    page: ClassVar[str] = ""  # where a browser gets the only file, if not at the first address
    mirror_name: ClassVar[str] = ""  # another name under which a user's mirror may serve that file
    torchvision_folder: ClassVar[str] = "."  # where torchvision puts it under its root

    def find_in(self, folder: Path) -> list[Path] | None:
        """The files to read, packed or not, if this folder holds them all."""
        found = [first_file(folder / name, folder / Path(name).stem) for name in self.checksums]
        return [path for path in found if path] if all(found) else None

    def places_in(self, folder: Path) -> list[Path]:
        """The folder itself, and those that a file manager makes when it unpacks the archives."""
        stems = (Path(name.removesuffix(".gz")).stem for name in self.checksums)
        return [folder, *(folder / stem for stem in stems)]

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
