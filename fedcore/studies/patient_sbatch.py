"""An `sbatch` that waits while the site's queue is full.

Snakemake's executor counts a refused submission as a failed job. So the workflow puts this
program in front of the real one on the PATH, for the length of one call.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType

# Such as QOSMaxSubmitJobPerUserLimit and AssocGrpSubmitJobsLimit, or the cluster's MaxJobCount.
# Slurm's sentence about "job submit limit" is no sign, as it follows a refused time limit too.
_QUEUE_IS_FULL = re.compile(r"(Max|Grp)SubmitJob|Resource temporarily unavailable")
_LONGEST_NAP = 60  # seconds


def install(folder: Path, log: Path) -> None:
    """Put the waiting `sbatch` into `folder` and on this process's PATH."""
    real = shutil.which("sbatch")
    if real is None:
        return
    folder.mkdir(parents=True, exist_ok=True)
    script = folder.resolve() / "sbatch"
    terminal = os.ttyname(2) if os.isatty(2) else os.devnull
    line = [sys.executable, "-m", __name__, script, os.getpid(), log.resolve(), terminal, real]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, line))} "$@"\n')
    script.chmod(0o755)
    os.environ["PATH"] = f"{script.parent}{os.pathsep}{os.environ['PATH']}"

    def interrupt(number: int, frame: FrameType | None) -> None:
        # Snakemake cancels its jobs, and would then fill the queue with those that still wait.
        _stop_file(script).touch()
        signal.default_int_handler(number, frame)

    with suppress(ValueError):  # only the main thread may handle signals
        signal.signal(signal.SIGINT, interrupt)


def submit(script: Path, workflow: int, logs: list[Path], command: list[str]) -> int:
    """Run the real command until the queue has room, or until the workflow has ended."""
    job_script, waited = sys.stdin.buffer.read(), 0
    while _is_going_on(script, workflow):
        done = subprocess.run(command, input=job_script, capture_output=True)
        refusal = done.stderr.decode(errors="replace")
        if not (done.returncode and _QUEUE_IS_FULL.search(refusal)):
            sys.stdout.buffer.write(done.stdout)
            sys.stderr.buffer.write(done.stderr)
            return done.returncode
        if not waited:
            _tell(logs, f"Waiting for room in the queue ({refusal.splitlines()[0]}).")
        nap = min(2 + waited // 4, _LONGEST_NAP)
        for _ in range(nap):
            if _is_going_on(script, workflow):
                time.sleep(1)
        waited += nap
    print("The workflow was stopped, so this job was not submitted.", file=sys.stderr)
    return 1


def _is_going_on(script: Path, workflow: int) -> bool:
    try:
        os.kill(workflow, 0)  # this signal only asks whether the process exists
    except ProcessLookupError:
        return False
    return not _stop_file(script).exists()


def _stop_file(script: Path) -> Path:
    return script.with_name("stopped")


def _tell(logs: list[Path], text: str) -> None:
    """Append the text to each log, because the executor hides what `sbatch` prints."""
    for log in logs:
        with suppress(OSError):
            log.parent.mkdir(parents=True, exist_ok=True)
            with log.open("a") as file:
                print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=file)


if __name__ == "__main__":
    own, parent, log_file, terminal_file, *real_command = sys.argv[1:]
    sys.exit(submit(Path(own), int(parent), [Path(log_file), Path(terminal_file)], real_command))
