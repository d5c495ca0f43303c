"""Adds result folders to leaderboard/, and renews all that is made from it.

    python tools/publish_board.py [RESULTS...]

That is leaderboard/README.md, the headline table of README.md, two figures in docs/, and the package's scores.
"""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from align_eval._results import Record, ResultSet, differ, grouped
from align_eval._results.files import as_lines, write_text
from align_eval._results.result_set import identity
from align_eval._results.slimming import slimmed
from align_eval._storage import digest
from align_eval._text import markdown_table
from align_eval.leaderboard import _published
from align_eval.leaderboard._figures.catalogue import charts
from align_eval.leaderboard._figures.charts import render
from align_eval.leaderboard._render.text_formats import markdown
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.suites import BELOW_CEILING

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "leaderboard" / "results"
_SUITES = ("human", "shani", "agreement")
"""Those that are ranked. The others share tasks with these, and would get tables of models that lack the rest."""
_FIGURES = {"overall_human_fair": "headline.svg", "overall_human_fair_by_size": "by-size.svg"}
_LEADERS = 8
_HEADLINE = re.compile(r"(?s)(?<=<!-- headline -->\n\n).*?(?=\n\n<!-- /headline -->)")
_ROOTED = re.compile(r"[/\\~]|\.\.?([/\\]|$)|[A-Za-z]:[/\\]")
_FILE = re.compile(r"(?i)\.(npz|npy|txt|vec|bin|gz|zip|pt|safetensors|gguf)$")


def add(folders: Sequence[str], results: Path = RESULTS) -> None:
    """A file for each model. A new score replaces its earlier value, and new weights all of the model's scores."""
    new = ResultSet.merged(folders)
    if faults := {f"{r.model} on {r.task}" for r in new if r.status == "error" or r.disputed_in}:
        sys.exit(f"Nothing was added. These scores failed or have two values: {', '.join(sorted(faults))}")
    if paths := {record.model for record in new if _is_named_by_path(record)}:
        sys.exit(
            f"Nothing was added. These names are local paths, which tell a reader nothing: {', '.join(sorted(paths))}. "
            "Run the model by its public ID, or give it a `name` in a config file."
        )
    for model, records in grouped(new, lambda record: record.model).items():
        path = results / f"{re.sub(r'[^A-Za-z0-9]+', '-', model).strip('-')}__{digest(model)[:6]}.jsonl.gz"
        earlier = ResultSet.merged([path]) if path.exists() else []
        kept = [
            record
            for record in earlier
            if not differ(record.model_fingerprints, records[0].model_fingerprints)
        ]
        scores = {identity(record): record for record in (*kept, *records)}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, as_lines([_public(record) for _, record in sorted(scores.items())]))


def _is_named_by_path(record: Record) -> bool:
    model, target = record.provenance.model, record.model.split(":", 1)[-1]
    # A relative path such as runs/best looks like an ID on the hub, but a folder has no revision.
    is_folder = (
        record.model == model.spec and model.reported("architecture") and not model.reported("revision")
    )
    return bool(_ROOTED.match(target) or _FILE.search(target) or is_folder)


def _public(record: Record) -> Record:
    """Without the model's folders, or the typed command, which names others. The board builds each row's own."""
    line = record.to_dict()
    line["provenance"]["command"] = None
    if suites := line["provenance"].get("suites"):
        line["provenance"]["suites"] = [s for s in suites if s["name"] in _SUITES]
    for model in (line["provenance"]["model"], *line["provenance"].get("reference_models", ())):
        if spec := model.get("spec"):
            backend, colon, target = spec.partition(":")
            model["spec"] = backend + colon + _without_folder(target)
        if options := model.get("options"):
            model["options"] = {name: _without_folder(value) for name, value in options.items()}
    return Record.read(line)


def _without_folder(value: Any) -> Any:
    # A Windows path takes either separator.
    return PureWindowsPath(value).name if isinstance(value, str) and _ROOTED.match(value) else value


def texts(board: Board) -> dict[Path, str]:
    first = board.tables[0]
    ranked = [row for row in first.rows if row.rank]
    shown = replace(first, rows=[row for at, row in enumerate(ranked) if at < _LEADERS or row.control])
    headline = markdown_table(*shown.as_text(without=("Coverage", "Notes", BELOW_CEILING)))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    return {
        ROOT / "leaderboard" / "README.md": markdown(board),
        ROOT / "README.md": _HEADLINE.sub(lambda _: headline, readme),
    }


if __name__ == "__main__":
    add(sys.argv[1:])
    published = Board(ResultSet.merged([RESULTS]))
    write_text(_published.FILE, as_lines(slimmed(published.results)))
    for page, text in texts(published).items():
        page.write_text(text, encoding="utf-8")
    for chart in charts(published, figures=()):
        if chart.name in _FIGURES:
            (ROOT / "docs" / _FIGURES[chart.name]).write_bytes(*render(chart, "svg"))
