import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from fedcore.core import component

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)

REAL_DATA = os.environ.get("FEDCORE_DATA")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's cache or data by accident, and none can reach an upstream host."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDCORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FEDCORE_MIRRORS", "offline:")
        patch.setenv("OMP_NUM_THREADS", "1")  # for subprocesses, as tests already run side by side
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.delenv("FEDCORE_DATA", raising=False)
        yield


@pytest.fixture(autouse=True)
def only_built_in_components():
    """A test's plugins are forgotten after it."""
    yield
    component._PLUGINS.clear()


@pytest.fixture
def real_data(monkeypatch):
    """Call it with a dataset's name to use the real one, or to skip if it is absent."""

    def use(name):
        if not REAL_DATA or not (Path(REAL_DATA).expanduser() / name).is_dir():
            pytest.skip(f"needs the real {name} in $FEDCORE_DATA")
        monkeypatch.setenv("FEDCORE_DATA", REAL_DATA)
        return Path(REAL_DATA).expanduser()

    return use
