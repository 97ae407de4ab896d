"""Locks between processes, on any file system. A lock is freed when its holder dies."""

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock
from filelock import Timeout

LEASE_SECONDS = 30  # a lease that its holder has not renewed for this long is taken over
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock. Without `wait`, raise `filelock.Timeout` if a living process has it.

    Lustre and some NFS mounts have no `flock`. There the lock is a lease: a file that the holder
    keeps renewing, so that one left behind by a killed job expires.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(_flock(path, wait))
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            # Only watching a lease for its whole duration shows that its holder is gone.
            timeout = -1 if wait else 1.5 * LEASE_SECONDS
            lease = filelock.SoftFileLease(
                _lease_file(path), lease_duration=LEASE_SECONDS, timeout=timeout
            )
            stack.enter_context(lease)
        yield


def is_locked(path: Path) -> bool:
    """Return whether a living process holds the lock, without waiting."""
    if (lease := _lease_file(path)).exists():
        return time.time() - lease.stat().st_mtime < LEASE_SECONDS
    if not path.exists():
        return False
    try:
        with locked(path, wait=False):
            return False
    except Timeout:
        return True


def _flock(path: Path, wait: bool) -> filelock.BaseFileLock:
    return filelock.FileLock(path, timeout=-1 if wait else 0, fallback_to_soft=False)


def _lease_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")
