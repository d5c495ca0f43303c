"""What scores, tasks and references are called, wherever they are shown."""

from collections.abc import Iterable
from typing import Any

from align_eval._results import Record
from align_eval.core import Options


def score_name(record: Record, params: Options | None = None) -> str:
    """Such as `nw_rsa knn k_prop=0.05` or `rsa (intact)`. `params` are shown in place of the record's."""
    return " ".join([record.metric, *variant_names(record, params)])


def variant_names(record: Record, params: Options | None = None) -> list[str]:
    """The params and the condition, which tell a score from its metric's others."""
    shown = record.params if params is None else params
    words = [str(value) if name == "weights" else f"{name}={value}" for name, value in shown.items()]
    return [*words, f"({record.condition})"] if record.condition else words


def reference_name(record: Record) -> str:
    """Labels that a model made are not called people's."""
    by_a_model = not record.between_models and record.provenance.authorship == "model-labelled"
    return "labels" if by_a_model else record.reference


def panel_members(records: Iterable[Record]) -> list[str]:
    """The references behind any of these means."""
    return sorted({name for record in records for name in record.details.references})


def task_label(record: Record) -> str:
    """The task's name, with a note if a model made its data or only part of it was scored."""
    return qualified(record.task, *task_notes(record))


def task_notes(record: Record) -> list[str]:
    provenance = record.provenance
    return non_empty(provenance.authorship, provenance.limit and f"limit {provenance.limit}")


def settings_of(record: Record) -> dict[str, Any]:
    """What changes the meaning of the score: its settings, and an earlier definition of its metric."""
    settings = dict(sorted(record.provenance.settings.items()))
    return settings | {"definition": "superseded"} if record.provenance.superseded else settings


def setting_names(record: Record) -> list[str]:
    """Such as `centre=none`."""
    return [f"{name}={value}" for name, value in settings_of(record).items()]


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"


def non_empty(*texts: object) -> list[str]:
    """The texts that are there. One that is written as `condition and text` drops out if the condition fails."""
    return [str(text) for text in texts if text]


def qualified(name: str, *qualifiers: object) -> str:
    """The name, followed in parentheses by any qualifiers that are not empty."""
    return f"{name} ({', '.join(shown)})" if (shown := non_empty(*qualifiers)) else name


def sentences(*texts: object) -> str:
    return " ".join(f"{text.rstrip('.')}." for text in non_empty(*texts))
