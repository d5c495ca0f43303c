"""What scores, tasks and references are called, wherever they are shown."""

from collections.abc import Iterable

from align_eval._records import Record, between_models


def score_name(record: Record) -> str:
    """Such as `nw_rsa knn k_prop=0.05` or `rsa (intact)`."""
    params = [
        str(value) if name == "weights" else f"{name}={value}" for name, value in record["params"].items()
    ]
    return " ".join(
        [record["metric"], *params, *([f"({record['condition']})"] if record["condition"] else [])]
    )


def reference_name(record: Record) -> str:
    """Labels that a model made are not called people's."""
    by_a_model = not between_models(record) and record["provenance"].get("authorship") == "model-labelled"
    return "labels" if by_a_model else record["reference"]


def panel_members(records: Iterable[Record]) -> list[str]:
    """The references behind any of these means."""
    return sorted({name for record in records for name in record["details"].get("references", ())})


def task_label(record: Record) -> str:
    """The task's name, marked if a model made its data or only part of it was scored."""
    authorship, limit = record["provenance"].get("authorship"), record["provenance"].get("limit")
    marks = [mark for mark in (authorship, limit and f"limit {limit}") if mark]
    return f"{record['task']} ({', '.join(marks)})" if marks else record["task"]


def setting_names(record: Record) -> list[str]:
    """Such as `centre=none`, and a mark on a score whose metric has since been redefined."""
    provenance = record["provenance"]
    names = [f"{name}={value}" for name, value in sorted(provenance.get("settings", {}).items())]
    return [*names, "definition=superseded"] if "superseded" in provenance else names


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"
