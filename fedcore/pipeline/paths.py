"""Where the workflow keeps things, relative to its working folder."""

from pathlib import Path

from fedcore.result import FILE_NAME

RESOURCES = Path("resources")
RESULTS = Path("results")


def pretrained(repository: str) -> Path:
    """Names the folder that holds the model."""
    return RESOURCES / "sources" / "models" / f"{repository}.path"


def spec(run: str) -> Path:
    return RESULTS / "specs" / f"{run}.json"


def result(run: str) -> Path:
    return RESULTS / "runs" / run / FILE_NAME


def log(name: str, rule: str = "train") -> Path:
    return RESULTS / "logs" / rule / f"{name}.log"


def busy(log: Path) -> Path:
    """Locked for as long as the job that writes this log works."""
    return log.with_suffix(".lock")


def searched(search: str) -> Path:
    """The winner's settings. The folder of the same name holds the search."""
    return RESULTS / "searches" / f"{search}.txt"


def batch(name: str) -> Path:
    return RESULTS / "batches" / f"{name}.txt"


def manifest(study: str, digest: str) -> Path:
    return RESULTS / "manifests" / f"{study}.{digest}.json"


def collected(study: str) -> Path:
    """The manifest as built. Beside it are `<study>.csv`, `.history.csv` and `.clients.csv`."""
    return RESULTS / "tidy" / f"{study}.json"


def caption(output: str) -> Path:
    """Written with the table or figure, so that a report describes what was really built."""
    return RESULTS / "captions" / f"{output}.txt"
