from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import click


def _summary(value: object) -> str:
    return (value.__doc__ or "").strip().partition("\n")[0]


def _options(declared: Mapping[str, Any]) -> str:
    return ", ".join(declared)


@click.command("ls")
@click.argument(
    "kind", type=click.Choice(["tasks", "suites", "backends", "metrics", "plugins"]), required=False
)
def command(kind: str | None) -> None:
    """List the tasks, suites, backends, metrics or plugins."""
    from align_eval._text import text_table
    from align_eval.core import Traits
    from align_eval.registry import Registry

    registry = Registry()
    tables: dict[str, Sequence[Sequence[str]]] = {
        "tasks": [("Task", "Group", "What it holds", "Options")]
        + [
            (
                f"{name}PATH" if name.endswith(":") else name,
                task.group or "",
                f"{task.description} ({task.authorship})" if task.authorship else task.description,
                _options(task.options),
            )
            for name, task in registry.tasks.items()
        ],
        "suites": [("Suite", "Version", "What it measures", "Tasks")]
        + [
            (name, str(suite.version), suite.description, ", ".join(suite.tasks))
            for name, suite in registry.suites.items()
        ],
        "backends": [("Backend", "What it runs", "Options")]
        + [
            (f"{name}:", _summary(backend), _options(backend.options))
            for name, backend in registry.backends.items()
        ],
        "metrics": [("Metric", "Takes", "Better", "What it measures", "Options")]
        + [
            (
                name,
                metric.takes.__name__,
                traits.better or "neither",
                _summary(metric),
                _options(traits.options),
            )
            for name, metric in registry.metrics.items()
            for traits in [Traits.of(metric)]
        ],
        "plugins": [("Plugin", "Status")]
        + [(owner, f"adds {count}") for owner, count in Counter(registry.owners.values()).items()]
        + [(name, f"skipped: {error}") for name, error in registry.broken.items()],
    }
    click.echo("\n\n".join(text_table(rows) for name, rows in tables.items() if kind in (None, name)))
