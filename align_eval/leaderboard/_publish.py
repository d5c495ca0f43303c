"""Makes the board in a format, and writes it."""

from collections.abc import Sequence
from pathlib import Path

from align_eval._records import Record
from align_eval._storage import replacing
from align_eval.core import UsageError
from align_eval.leaderboard import _text_formats
from align_eval.leaderboard._overall import overall_tables
from align_eval.leaderboard._table import Table
from align_eval.leaderboard._task_tables import task_tables

_TEXT_FORMATS = {
    "md": (".md", _text_formats.markdown),
    "csv": (".csv", _text_formats.comma_separated),
    "latex": (".tex", _text_formats.latex),
}


def board(records: Sequence[Record]) -> list[Table]:
    tables = list(task_tables(records))
    return [*overall_tables(tables), *tables]


def write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def publish(records: Sequence[Record], form: str, path: Path | None) -> str:
    """Writes the board to `path`. Without one, returns it."""
    if not (tables := board(records)):
        raise UsageError("These records hold no main score.")
    suffix, render = _TEXT_FORMATS[form]
    if path is None:
        return render(tables)
    write(path / f"leaderboard{suffix}" if path.is_dir() else path, render(tables).encode())
    return ""
