"""How far a run has come, read from its files."""

import re
import time
from pathlib import Path

from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.studies import paths
from fedcore.studies.job_logs import INTERRUPTED
from fedcore.util.errors import UserError
from fedcore.util.locks import is_locked

STATES = ("done", "diverged", "running", "failed", "waiting")
_START_UP = 30  # seconds in which a job may have a log and no lock yet


def state_of(spec: Spec) -> tuple[str, Path | None]:
    """Return one of STATES, and the file to look at. A job that was killed counts as failed."""
    if (result := paths.result(spec.name)).exists():
        try:
            completed = Result.load(result.parent).status == "completed"
        except UserError:
            return "failed", result
        return ("done", None) if completed else ("diverged", result)
    searching = spec.tune and not paths.searched(spec.search.name).exists()
    log = paths.log(spec.search.name, "tune") if searching else paths.log(spec.name)
    if log.exists():
        if is_locked(paths.busy(log)):
            return "running", log
        if not ended_badly(log):
            return "waiting", None
        starting = not log.stat().st_size and time.time() - log.stat().st_mtime < _START_UP
        return "running" if starting else "failed", log
    earlier = [
        *(paths.log(each.key, rule) for each in spec.datasets for rule in ("download", "prepare")),
        paths.log(spec.partition_name, "partition"),
        paths.log(spec.model.pretrained or "none", "fetch"),
    ]
    broken = (log for log in earlier if log.exists() and b"error:" in log.read_bytes().lower())
    return next((("failed", log) for log in broken), ("waiting", None))


def round_in(log: Path | None) -> str:
    """Say which round a running job has last logged, which it does every ten seconds."""
    rounds = re.findall(rb": round (\d+)/(\d+), ", log.read_bytes()) if log else []
    return f"  round {int(rounds[-1][0])} of {int(rounds[-1][1])}" if rounds else "  starting"


def ended_badly(log: Path) -> bool:
    """Tell whether an unfinished run was tried before, and not merely interrupted."""
    return log.exists() and not log.read_bytes().rstrip().endswith(INTERRUPTED.encode())
