"""`fedcore init`: copies the workflow into a user's project folder, or upgrades the copy there."""

import json
import re
from importlib import metadata
from pathlib import Path

from fedcore.util.errors import UserError
from fedcore.util.files import atomic

# `workflow/rules/common.smk` passes the same number to `Plan.or_exit`. Raise both whenever older
# rules stop working with the package.
WORKFLOW_FORMAT = 3

# These belong to one version of the package, so an upgrade replaces them.
_WORKFLOW_PARTS = ("Snakefile", "workflow", "profiles", "envs", "replay", "reports/summary.ipynb")
# Users edit these, so an upgrade only adds the files that are missing.
_SETTINGS_PARTS = ("config/config.yaml", "config/presets", "config/published", "slurm", "examples")
# An upgrade adds nothing here. A study that the user has deleted would otherwise be trained.
_USER_PARTS = ("config/studies", "reports/measured")

_IGNORED = "/.snakemake/ /results/ /runs/ /resources/ /tables/ /figures/ /report.html __pycache__/"
_EDITABLE_INSTALL = re.compile(rb"--editable .*\[all\].*")  # how envs/ installs a clone
_PACKAGE = Path(__file__).resolve().parents[1]
_TEMPLATE = _PACKAGE / "_project" if (_PACKAGE / "_project").is_dir() else _PACKAGE.parent


def create_project(folder: Path) -> str:
    """Write a new project's files, and return a line that says so.

    Nothing is written if one of the files is already there with other content.
    """
    files = _template_files(folder, *_WORKFLOW_PARTS, *_SETTINGS_PARTS, *_USER_PARTS)
    if not (folder / ".gitignore").exists():
        files[folder / ".gitignore"] = "".join(f"{name}\n" for name in _IGNORED.split()).encode()
    if different := _different(files):
        raise UserError(
            f"{different[0]}: is there already, and differs; move it, name another folder, or "
            "add `--upgrade` if this is a project of an older fedcore"
        )
    missing = {path: content for path, content in files.items() if not path.exists()}
    _write(missing)
    return f"wrote {len(missing)} files; in {folder.resolve()}, run `snakemake all`"


def upgrade_project(folder: Path) -> str:
    """Bring a project's workflow up to this package, and return a line that says what changed.

    Each file that is replaced is first copied into a new numbered folder under `before-upgrade/`.
    """
    if not (folder / "config/config.yaml").exists():
        raise UserError(f"{folder}: has no config/config.yaml; name a folder from `fedcore init`")
    if folder.resolve() == _TEMPLATE:
        raise UserError(f"{folder}: is fedcore's own source; upgrade it with `git pull`")
    files = _template_files(folder, *_WORKFLOW_PARTS)
    outdated = _different(files)
    files |= _template_files(folder, *_SETTINGS_PARTS)
    missing = [path for path in files if not path.exists()]

    number = 1
    while (backup := folder / "before-upgrade" / str(number)).exists():
        number += 1
    _write({backup / path.relative_to(folder): path.read_bytes() for path in outdated})
    _write({path: files[path] for path in (*missing, *outdated)})

    summary = f"added {len(missing)} files and replaced {len(outdated)}"
    return f"{summary}; the old ones are in {backup.resolve()}" if outdated else summary


def require_current_workflow(workflow_format: int, folder: Path) -> None:
    """Raise a UserError if the rules in this project folder were written for another version."""
    if workflow_format != WORKFLOW_FORMAT:
        raise UserError(
            f"the workflow in {folder} is from another version of fedcore; run "
            "`fedcore init --upgrade` there, which keeps your config, studies and results"
        )


def _template_files(folder: Path, *parts: str) -> dict[Path, bytes]:
    """Return the content of each file in these parts of the template, by its path in `folder`."""
    files = {}
    for part in parts:
        for path in (_TEMPLATE / part, *sorted((_TEMPLATE / part).rglob("*"))):
            if not path.is_file() or "__pycache__" in path.parts:
                continue
            content = path.read_bytes()
            if part == "envs":
                content = _EDITABLE_INSTALL.sub(lambda _: _requirement().encode(), content)
            files[folder / path.relative_to(_TEMPLATE)] = content
    return files


def _different(files: dict[Path, bytes]) -> list[Path]:
    """Return the paths that exist and hold something else than the given content."""
    existing = filter(Path.exists, files)
    return [path for path in existing if path.is_dir() or path.read_bytes() != files[path]]


def _write(files: dict[Path, bytes]) -> None:
    for path, content in files.items():
        with atomic(path) as file:
            file.write(content)


def _requirement() -> str:
    """Return the pip requirement that installs this copy of fedcore from where it came."""
    installed = metadata.distribution("fedcore")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"fedcore[all] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"fedcore[all] @ {origin['url']}" if origin else f"fedcore[all]=={installed.version}"
