"""Where the workflow keeps things, relative to its working folder."""

from pathlib import Path

from fedcore.core.result import FILE_NAME

RESOURCES = Path("resources")
RESULTS = Path("results")
QUEUE_LOG = RESULTS / "logs" / "queue.log"
SUMMARY_PAGE = "results/report/summary.html"
MERGED = RESULTS / "report" / "merged.json"  # the studies that `results.csv` holds


def source(dataset: str) -> Path:
    """Return the file that lists a dataset's raw files, or says why they cannot be had."""
    return RESOURCES / "sources" / f"{dataset}.txt"


def checked(dataset: str, run: str) -> Path:
    """Return the file which marks that this finished run was trained on the prepared dataset."""
    return RESOURCES / "checked" / dataset / f"{run}.ok"


def pretrained(repository: str) -> Path:
    """Return the file that names a pretrained model's folder."""
    return RESOURCES / "sources" / "models" / f"{repository}.path"


def spec(run: str) -> Path:
    return RESULTS / "specs" / f"{run}.json"


def result(run: str) -> Path:
    return RESULTS / "runs" / run / FILE_NAME


def log(name: str, rule: str = "train") -> Path:
    return RESULTS / "logs" / rule / f"{name}.log"


def busy(log: Path) -> Path:
    """Return the file that is locked for as long as a job writes this log."""
    return log.with_suffix(".lock")


def searched(search: str) -> Path:
    """Return the file of a search's best settings. The folder of that name holds its trials."""
    return RESULTS / "searches" / f"{search}.txt"


def batch(name: str) -> Path:
    """Return the file that lists a shared job's runs, with a line for each lane."""
    return RESULTS / "batches" / f"{name}.txt"


def request(rule: str, name: str) -> Path:
    """Return the file of a cluster job's request, which a later edit to the config leaves alone."""
    return RESULTS / "jobs" / rule / f"{name}.json"


def gpu_lock(name: str) -> Path:
    return RESULTS / "locks" / f"gpu-{name}.lock"


def collected(study: str) -> Path:
    """Return the file of a built study's manifest. Its tidy CSV files lie beside it."""
    return RESULTS / "tidy" / f"{study}.json"


def caption(output: str) -> Path:
    """Return the file of the caption that a table or figure was built with."""
    return RESULTS / "captions" / f"{output}.txt"


def finding(study: str) -> Path:
    """Return the file of the sentence that sums a study's table up."""
    return RESULTS / "captions" / "tables" / f"{study}.finding"


def origin(output: str) -> Path:
    """Return the file that says which preset and narrowing made a table or figure."""
    return RESULTS / "captions" / f"{output}.origin"
