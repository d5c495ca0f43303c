"""Two real Ray nodes on this machine. Start these tests with .ci/ray."""

import socket
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest


def pytest_configure():
    # Even with usage stats off, Ray probes cloud metadata addresses, and a public one to learn its own.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise pytest.UsageError("These tests run only where there is no network. Use .ci/ray.")


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()


@pytest.fixture(scope="session", autouse=True)
def home():
    """The nodes' home folder, with Ray's own files. Its path must be short enough for a socket."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        HTTPServer(("127.0.0.1", 0), Sink) as sink,
        pytest.MonkeyPatch.context() as patch,
    ):
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.server_port}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # or a busy machine starves the workers
            "HF_HUB_OFFLINE": "1",
            "ALIGN_EVAL_CACHE_DIR": f"{folder}/cache",
        }.items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield Path(folder)
        sink.shutdown()


@pytest.fixture(scope="module")
def nodes(home):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
        cluster.wait_for_nodes()
        yield cluster
    finally:
        cluster.shutdown()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """The nodes were started before, so they share neither the driver's cache nor its working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path / "cache"))
