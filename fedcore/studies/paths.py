"""Where the workflow keeps things, relative to its working folder."""

from pathlib import Path

from fedcore.core.result import FILE_NAME

RESOURCES = Path("resources")
RESULTS = Path("results")
QUEUE_LOG = RESULTS / "logs" / "queue.log"
MERGED = RESULTS / "report" / "merged.json"  # the studies that `results.csv` holds


def source(dataset: str) -> Path:
    """Lists the dataset's raw files, or says why they cannot be had."""
    return RESOURCES / "sources" / f"{dataset}.txt"


def checked(dataset: str, run: str) -> Path:
    """Marks that the prepared dataset is the copy on which this finished run was trained."""
    return RESOURCES / "checked" / dataset / f"{run}.ok"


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
    """A line of runs for each lane of a shared job."""
    return RESULTS / "batches" / f"{name}.txt"


def request(rule: str, name: str) -> Path:
    """What a cluster job asks for and runs, so that a config edit cannot change a queued job."""
    return RESULTS / "jobs" / rule / f"{name}.json"


def gpu_lock(name: str) -> Path:
    return RESULTS / "locks" / f"gpu-{name}.lock"


def collected(study: str) -> Path:
    """The manifest as built. Beside it are `<study>.csv`, `.history.csv` and `.clients.csv`."""
    return RESULTS / "tidy" / f"{study}.json"


def caption(output: str) -> Path:
    """Written with the table or figure, so that a report describes what was really built."""
    return RESULTS / "captions" / f"{output}.txt"


def origin(output: str) -> Path:
    """Says which preset and which narrowing made the table or figure."""
    return RESULTS / "captions" / f"{output}.origin"
