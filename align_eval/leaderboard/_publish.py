"""Makes the board in a format, and writes it."""

from collections.abc import Callable, Collection
from pathlib import Path

from align_eval._options import require_known
from align_eval._results import ResultSet
from align_eval._storage import replacing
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
    results: ResultSet, form: str, path: Path | None, figures: Collection[Figure], model: str | None = None
) -> str:
    """Writes the board, or the card of a `model`, to `path`. Without one, returns it."""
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
        from align_eval.leaderboard._render.site import page

        folder = path if path and path.suffix.lower() not in (".html", ".htm") else None
        text = page(board, _figures(board, figures, folder and folder / "figures"), with_files=bool(folder))
        path = folder / "index.html" if folder else path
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

    return [
        (chart, export(chart, folder) if folder else render(chart, "svg")[0])
        for chart in charts(board, figures)
    ]
