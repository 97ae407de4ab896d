"""Downloads, against a web server on loopback."""

import functools
import hashlib
import http.server
import shutil
import threading

import pytest

from fedcore import UserError
from fedcore.data.datasets import Mnist, Usps
from fedcore.data.datasets.objects import Pacs
from fedcore.data.store import Store
from tests.raw_files import write_usps
from tests.test_readers import assert_marked, write_tree


@pytest.fixture
def site(tmp_path):
    """A folder served over HTTP, its address, and the paths requested so far."""
    requested = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested.append(self.path)

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield tmp_path / "site", f"http://127.0.0.1:{server.server_port}", requested
        server.shutdown()


@pytest.fixture
def mirrors(site, monkeypatch):
    """`/good` serves a small USPS whose checksums are declared; `/bad` serves other bytes."""
    folder, address, _ = site
    write_usps(folder / "good/usps")
    md5 = {name: hashlib.md5((folder / "good/usps" / name).read_bytes()) for name in Usps.checksums}
    monkeypatch.setattr(Usps, "checksums", {name: each.hexdigest() for name, each in md5.items()})
    (folder / "bad/usps").mkdir(parents=True)
    (folder / "bad/usps/usps.bz2").write_text("<html>Sign in</html>")
    return {name: f"{address}/{name}" for name in ("good", "bad", "dead")}


@pytest.mark.parametrize("first", ["dead", "bad"])
def test_the_second_mirror_is_used_when_the_first_fails(tmp_path, site, mirrors, first):
    store = Store(tmp_path / "cache", mirrors=(mirrors[first], mirrors["good"]))
    assert store.prepare(Usps()).train.labels.tolist() == [9, 0]
    assert site[2][:2] == [f"/{first}/usps/usps.bz2", "/good/usps/usps.bz2"]


def test_upstream_addresses_are_used_once(tmp_path, site, mirrors, monkeypatch):
    monkeypatch.setattr(Usps, "addresses", (f"{mirrors['good']}/usps/",))
    for _ in range(2):
        Store(tmp_path / "cache").raw_files(Usps())
    assert site[2] == ["/good/usps/usps.bz2", "/good/usps/usps.t.bz2"]


def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(tmp_path, site, mirrors):
    store = Store(tmp_path / "cache", mirrors=(mirrors["dead"], mirrors["bad"]))
    folder = tmp_path / "cache/raw/usps"
    with pytest.raises(UserError, match=f"HTTP 404.*wrong checksum.*put it in {folder}"):
        store.prepare(Usps())
    assert not list(folder.iterdir())
    assert not store.prepared_path("usps").exists()
    shutil.copytree(site[0] / "good/usps", folder, dirs_exist_ok=True)
    assert len(store.prepare(Usps()).test.labels) == 2


def test_a_damaged_download_is_fetched_again(tmp_path, mirrors):
    store = Store(tmp_path / "cache", mirrors=(mirrors["good"],))
    store.raw_files(Usps())[0].write_bytes(b"BZh")
    assert len(store.prepare(Usps()).train.labels) == 2


def test_real_mnist_passes_the_real_checksums(tmp_path, site, real_data, monkeypatch):
    shutil.copytree(real_data("mnist") / "mnist", site[0] / "mnist")
    monkeypatch.delenv("FEDCORE_DATA")
    monkeypatch.setenv("FEDCORE_MIRRORS", site[1])
    data = Store.open(tmp_path / "cache").prepare(Mnist())
    assert (len(data.train.labels), data.difference, len(site[2])) == (60_000, None, 4)


def test_a_download_without_a_published_checksum_must_be_a_zip_file(tmp_path, site):
    (folder, address, _), dataset = site, Pacs(("photo",), size=32)
    (name,) = Pacs.checksums
    write_tree(tmp_path / "made/wrapper/PACS", ["photo"], 7, 2)
    shutil.make_archive(folder / "good/pacs" / name.removesuffix(".zip"), "zip", tmp_path / "made")
    (folder / "bad/pacs").mkdir(parents=True)
    (folder / "bad/pacs" / name).write_text("<html>Sign in</html>")
    with pytest.raises(UserError, match=f"not a zip file.*Get {name} another way"):
        Store(tmp_path / "cache", mirrors=(f"{address}/bad",)).prepare(dataset)
    assert_marked(Store(tmp_path / "cache", mirrors=(f"{address}/good",)).prepare(dataset).train)
