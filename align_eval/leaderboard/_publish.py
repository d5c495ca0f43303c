"""Makes the board in a format, and writes it."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from align_eval._options import require_known
from align_eval._results import ResultSet
from align_eval._storage import digest, replacing
from align_eval.core import Chart, Figure, UsageError
from align_eval.leaderboard._render.latex import latex
from align_eval.leaderboard._render.text_formats import comma_separated, markdown
from align_eval.leaderboard._tables.board import Board

_TEXT_FORMATS: dict[str, tuple[str, Callable[[Board], str]]] = {
    "md": (".md", markdown),
    "csv": (".csv", lambda board: comma_separated(board.tables)),
    "latex": (".tex", latex),
}


def model_of_card(results: ResultSet, name: str | None) -> str:
    """The model that is named, or else the only one beside any controls."""
    models = dict.fromkeys(record.model for record in results)
    if name:
        require_known("model", [name], models)
        return name
    candidates = list(dict.fromkeys(record.model for record in results if not record.is_control) or models)
    if len(candidates) > 1:
        listed = ", ".join(candidates[:12] + (["..."] if candidates[12:] else []))
        raise UsageError(f"A card is of one model. Choose it with --model from: {listed}")
    return candidates[0]


def publish(
    results: ResultSet,
    form: str,
    path: Path | None,
    *,
    figures: Collection[Figure],
    backends: Mapping[str, str],
    model: str | None = None,
) -> str:
    """Writes the board, or the card of a `model`, to `path`. Without one, returns it.

    `backends` says what each backend runs.
    """
    board = Board(results)
    if form == "figures":
        if path is None:
            raise UsageError("Name a folder for the figures with --output-path.")
        if not _figures(board, figures, path):
            raise UsageError("No figure can be drawn from these records.")
        return ""
    if not board.tasks:
        raise UsageError("These records hold no main score. --format figures may still draw them.")
    if form == "html":
        from align_eval.leaderboard._render.site import MANUAL, page

        folder = path if path and path.suffix.lower() not in (".html", ".htm") else None
        drawn = _figures(board, figures, folder and folder / "figures")
        path = folder / "index.html" if folder else path
        has_manual = bool(path and (path.parent / MANUAL).is_file())
        text = page(board, drawn, backends, with_files=bool(folder), with_manual=has_manual)
    elif model:
        from align_eval.leaderboard._render.model_card import model_card

        # A card may be a link, which must stay one.
        path = path and (path / "README.md" if path.is_dir() or not path.suffix else path).resolve()
        text = model_card(board, model, path)
    else:
        suffix, render = _TEXT_FORMATS[form]
        text = render(board)
        path = path / f"leaderboard{suffix}" if path and path.is_dir() else path
    if path:
        with replacing(path) as partial:
            partial.write_bytes(text.encode())
    return "" if path else text


def _figures(board: Board, figures: Collection[Figure], folder: Path | None) -> list[tuple[Chart, bytes]]:
    """Each chart with its SVG. Given a folder, exports them too."""
    # pandas and matplotlib are slow to import, and the text formats need neither.
    from align_eval.leaderboard._figures.catalogue import charts
    from align_eval.leaderboard._figures.charts import export, render

    drawn = charts(board, figures)
    if folder is None:
        return [(chart, render(chart, "svg")[0]) for chart in drawn]
    exported = [(chart, export(chart, folder, _signature(chart.name))) for chart in drawn]
    names = {chart.name for chart in drawn}
    for file in [*folder.glob("*.svg"), *folder.glob("*.pdf")]:
        if file.stem not in names and file.is_file() and _signature(file.stem).encode() in file.read_bytes():
            file.unlink()
    return exported


def _signature(name: str) -> str:
    """It tells an earlier board's figure from any other file, and from a copy that was given another name."""
    return f"align-eval leaderboard {digest(name)[:12]}"
