"""`fedcore init`: the workflow's files, laid out in a folder of the user's."""

import json
import re
from importlib import metadata
from pathlib import Path

from fedcore.util.errors import UserError
from fedcore.util.files import atomic

PARTS = (
    *("Snakefile", "workflow", "config", "profiles", "slurm", "envs"),
    *("reports", "examples", "replay"),
)
_IGNORED = "/.snakemake/ /results/ /runs/ /resources/ /tables/ /figures/ /report.html __pycache__/"
_CHECKOUT = re.compile(rb"--editable .*\[all\].*")  # how an environment installs a clone


def lay_out(folder: Path) -> list[Path]:
    """The files written. Nothing is, if one of them is already there with other content."""
    package = Path(__file__).parents[1]
    home = package / "_project" if (package / "_project").is_dir() else package.parent
    found = (path for part in PARTS for path in (home / part, *sorted((home / part).rglob("*"))))
    files = {
        folder / path.relative_to(home): path.read_bytes()
        for path in found
        if path.is_file() and "__pycache__" not in path.parts
    }
    for environment in (folder / "envs/fedcore.yaml", folder / "envs/workflow.yaml"):
        files[environment] = _CHECKOUT.sub(lambda _: _requirement().encode(), files[environment])
    if not (folder / ".gitignore").exists():
        files[folder / ".gitignore"] = f"{_IGNORED} ".replace(" ", "\n").encode()
    for path, content in files.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise UserError(
                f"{path}: is there already, and differs; move it, or name another folder"
            )
    written = [path for path in files if not path.exists()]
    for path in written:
        with atomic(path) as file:
            file.write(files[path])
    return written


def _requirement() -> str:
    """This very fedcore, from wherever pip took it."""
    installed = metadata.distribution("fedcore")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"fedcore[all] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"fedcore[all] @ {origin['url']}" if origin else f"fedcore[all]=={installed.version}"
