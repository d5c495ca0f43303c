import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from align_eval.core import AlignEvalError
from align_eval.tasks._sources import Source

CONTENT = b"item,category\nwren,bird\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    (tmp_path / "mirror" / "set").mkdir(parents=True)
    monkeypatch.setenv("ALIGN_EVAL_DATA_DIR", str(tmp_path / "mirror"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "mirror" / "set" / "words.csv"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "published.csv").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}/published.csv"
        yield server
        server.shutdown()


def disconnect(server):
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_the_mirror_is_tried_before_the_network(server, mirror, cache, sha256):
    mirror.write_bytes(CONTENT)
    assert Source("set/words.csv", server.url, sha256).fetch() == mirror
    assert not list(cache.rglob("*.csv"))


def test_an_altered_mirror_is_refused(server, mirror):
    mirror.write_bytes(CONTENT + b"bat,bird\n")
    with pytest.raises(AlignEvalError, match=f"words.csv does not have the checksum {SHA256}"):
        Source("set/words.csv", server.url, SHA256).fetch()


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_a_download_is_kept_for_offline_use(server, sha256):
    source = Source("set/words.csv", server.url, sha256)
    assert source.fetch().read_bytes() == CONTENT
    disconnect(server)
    assert source.fetch().read_bytes() == CONTENT


def test_a_damaged_copy_is_downloaded_again(server):
    source = Source("set/words.csv", server.url, SHA256)
    source.fetch().write_bytes(b"item,cat")
    assert source.fetch().read_bytes() == CONTENT


def test_a_download_that_fails_its_checksum_is_not_kept(server, cache):
    with pytest.raises(AlignEvalError, match="failed its checksum"):
        Source("set/words.csv", server.url, "0" * 64).fetch()
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_with_no_network_the_error_names_the_file_its_url_and_where_to_put_it(server, cache):
    disconnect(server)
    with pytest.raises(AlignEvalError) as raised:
        Source("set/words.csv", server.url, SHA256).fetch()
    for part in ("set/words.csv", server.url, "ALIGN_EVAL_DATA_DIR", str(cache / "data")):
        assert part in str(raised.value)
