import sys
from types import SimpleNamespace

import pytest

from align_eval import hookimpl
from align_eval.core import Task, UsageError
from align_eval.registry import Registry

ADDS_A_TASK = """
from align_eval import hookimpl
from align_eval.core import Task

@hookimpl
def align_eval_tasks():
    return [Task(name="NAME", load=print, metrics=[], main=[])]
"""


def adding(name):
    return ADDS_A_TASK.replace("NAME", name)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a plugin as pip does."""
    modules = []

    def install(name, source):
        modules.append(module := f"plugin_{name}")
        (tmp_path / f"{module}.py").write_text(source)
        (record := tmp_path / f"{module}-1.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        (record / "entry_points.txt").write_text(f"[align_eval]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def test_an_installed_plugin_is_found_with_its_owner(install):
    install("mine", adding("my_task"))
    registry = Registry()
    assert [name for name, *_ in registry.find_tasks("my_task")] == ["my_task"]
    assert registry.owners["task", "my_task"] == "mine"
    assert not registry.is_built_in("task", "my_task")
    assert registry.is_built_in("task", "rosch73")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise RuntimeError('no licence server')", "RuntimeError: no licence server"),
        ("import a_package_that_is_absent", "a_package_that_is_absent"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def (", "SyntaxError"),
        (adding("lost").replace("@hookimpl", ""), "@align_eval.hookimpl"),
        (adding("lost").replace("align_eval_tasks", "align_eval_task"), "unknown hook 'align_eval_task'"),
        (adding("lost") + "@hookimpl\ndef align_eval_metrics():\n    yield 1 / 0", "ZeroDivisionError"),
        (
            adding("lost") + "@hookimpl\ndef align_eval_backends():\n    return [3]",
            "has no name, options, open",
        ),
    ],
    ids=["raises", "imports", "exits", "syntax", "unmarked", "misspelt", "hook-raises", "wrong-type"],
)
def test_a_broken_plugin_is_named_and_skipped_whole(install, caplog, source, cause):
    install("broken", source)
    install("sound", adding("my_task"))
    registry = Registry()
    assert list(registry.broken) == ["broken"]
    assert cause in registry.broken["broken"]
    assert "'broken'" in caplog.text and cause in caplog.text
    assert {"my_task", "rosch73"} <= registry.tasks.keys()
    assert "lost" not in registry.tasks


def test_a_plugin_that_is_installed_may_be_passed_too(install):
    install("mine", adding("my_task"))
    Registry()
    assert Registry([sys.modules["plugin_mine"]]).owners["task", "my_task"] == "mine"


def test_a_duplicate_name_is_an_error_naming_both_owners(install):
    install("first", adding("my_task"))
    install("second", adding("my_task"))
    with pytest.raises(UsageError, match="task 'my_task' is defined by both 'first' and 'second'"):
        Registry()


def test_a_plugin_cannot_replace_a_built_in(install):
    install("mine", adding("rosch73"))
    with pytest.raises(UsageError, match=r"both 'align_eval\.tasks' and 'mine'"):
        Registry()


def test_a_plugin_that_is_passed_in_stays_with_its_registry():
    class Plugin:
        @hookimpl
        def align_eval_tasks(self):
            return [Task(name="rsa", load=print, metrics=[], main=[])]

        @hookimpl
        def align_eval_backends(self):
            return [SimpleNamespace(name="mine", options={}, open=print)]

    registry = Registry([Plugin()])
    assert registry.owners["task", "rsa"] == registry.owners["backend", "mine"] == "Plugin"
    assert registry.is_built_in("metric", "rsa")
    assert "mine" not in Registry().backends


def test_groups_and_specs_with_paths():
    registry = Registry()
    assert [name for name, *_ in registry.find_tasks("shani")] == ["rosch73", "rosch75", "mccloskey78"]
    ((name, task, path),) = registry.find_tasks("corpus:C:/a,b=c.txt")
    assert (name, task.name, path) == ("corpus:C:/a,b=c.txt", "corpus:", "C:/a,b=c.txt")
    backend, target = registry.find_backend("static:C:/a,b=c.txt")
    assert (backend.name, target) == ("static", "C:/a,b=c.txt")


@pytest.mark.parametrize(
    ("find", "typed", "hint"),
    [
        (Registry.find_tasks, "Mcloskey78", "Did you mean mccloskey78"),
        (Registry.find_tasks, "shany", "Did you mean shani"),
        (Registry.find_tasks, "corpus", "Did you mean corpus:"),
        (Registry.find_tasks, "corpus:", "needs a file"),
        (Registry.find_backend, "statik:glove.txt", "Did you mean static"),
        (Registry.find_backend, "gpt2", "Did you mean hf:gpt2"),
        (Registry.find_backend, "static", "Did you mean static:"),
        (Registry.find_metric, "nw-rsa", "Did you mean nw_rsa"),
        (Registry.find_metric, "zzzz", "Known: .*procrustes"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(find, typed, hint):
    with pytest.raises(UsageError, match=hint):
        find(Registry(), typed)
