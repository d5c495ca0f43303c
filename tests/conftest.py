import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

if mirror := os.environ.get("ALIGN_EVAL_DATA_DIR"):
    os.environ["ALIGN_EVAL_DATA_DIR"] = str(Path(mirror).resolve())  # tests change the working folder


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Run the slow tests too.")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not mirror:
        pytest.skip("set ALIGN_EVAL_DATA_DIR to run the tests on source data")


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_cache(tmp_path_factory):
    """Covers fixtures of wider scope than one test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def _restore_the_log_level():
    """The command line raises it, which would show in the logs that later tests capture."""
    log = logging.getLogger("align_eval")
    level = log.level
    yield
    log.setLevel(level)
