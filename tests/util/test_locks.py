"""Locks on a file system without `flock`, such as Lustre's default mount."""

import errno
import fcntl
import socket
import subprocess
import sys

import pytest
from filelock import Timeout

import fedcore
from fedcore.util import locks
from tests.helpers import small

# It holds the lock under another node's name, so nobody can tell from its id that it has died.
HOLDER = """
import errno, fcntl, os, pathlib, socket, sys
def flock(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from fedcore.util import locks
locks.LEASE_SECONDS = 1
with locks.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=["lustre", "nfs"])
def without_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)


@pytest.mark.slow
def test_a_living_holder_keeps_the_lock_and_a_killed_one_loses_it(without_flock, tmp_path):
    lock, pipes = tmp_path / ".lock", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, lock], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n" and locks.is_locked(lock)
        with pytest.raises(Timeout), locks.locked(lock, wait=False):
            pass
        holder.kill()
    record = (tmp_path / ".lock.lease").read_text()
    assert "another-node" in record and socket.gethostname() not in record
    assert fedcore.run(small(), tmp_path).status == "completed"
    assert not locks.is_locked(lock)
