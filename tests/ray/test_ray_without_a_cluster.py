import socket

import pytest

import align_eval
from align_eval.core import UsageError


def run():
    align_eval.evaluate("bow:", reference="random:", executor="ray")


def test_no_cluster_is_started_where_none_runs(home):
    before = set(home.rglob("session_*"))
    with pytest.raises(UsageError, match=r"(?s)Cannot join a Ray cluster at 'auto'.*ray start --head"):
        run()
    assert set(home.rglob("session_*")) == before


def test_a_head_that_does_not_answer_is_refused(monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address := f"127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(UsageError, match=f"Cannot join a Ray cluster at '{address}'"):
            run()


def test_so_is_the_address_that_a_crashed_cluster_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        (tmp_path / "ray" / "ray_current_cluster").write_text(f"127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(UsageError, match=r"at 'auto'.*Connection refused"):
            run()


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1"])
def test_an_address_that_is_no_head_is_refused(address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(UsageError, match="must be the HOST:PORT"):
        run()
