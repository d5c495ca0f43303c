"""Adds result folders to leaderboard/, and renews all that is made from it.

    python tools/publish_board.py [RESULTS...]

That is leaderboard/README.md, and the headline table and figure of README.md.
"""

import gzip
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from align_eval._results import Record, ResultSet, differ, grouped
from align_eval._results.result_set import identity
from align_eval._storage import digest
from align_eval._text import markdown_table
from align_eval.leaderboard._figures.catalogue import charts
from align_eval.leaderboard._figures.charts import render
from align_eval.leaderboard._render.text_formats import markdown
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.suites import BELOW_CEILING

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "leaderboard" / "results"
_HEADLINE = re.compile(r"(?s)(?<=<!-- headline -->\n\n).*?(?=\n\n<!-- /headline -->)")


def add(folders: Sequence[str], results: Path = RESULTS) -> None:
    """A file for each model. A new score replaces its earlier value, and new weights all of the model's scores."""
    new = ResultSet.merged(folders)
    if faults := {f"{r.model} on {r.task}" for r in new if r.status == "error" or r.disputed_in}:
        sys.exit(f"Nothing was added. These scores failed or have two values: {', '.join(sorted(faults))}")
    for model, records in grouped(new, lambda record: record.model).items():
        path = results / f"{re.sub(r'[^A-Za-z0-9]+', '-', model).strip('-')}__{digest(model)[:6]}.jsonl.gz"
        earlier = ResultSet.merged([path]) if path.exists() else []
        kept = [
            record
            for record in earlier
            if not differ(record.model_fingerprints, records[0].model_fingerprints)
        ]
        scores = {identity(record): record for record in (*kept, *records)}
        lines = [_line(record) for _, record in sorted(scores.items())]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


def _line(record: Record) -> str:
    """Without the command as it was typed, which names private folders. The board builds each row's own."""
    public = record.to_dict()
    public["provenance"]["command"] = None
    return json.dumps(public, separators=(",", ":"), allow_nan=False) + "\n"


def texts(board: Board) -> dict[Path, str]:
    first = board.tables[0]
    ranked = replace(first, rows=[row for row in first.rows if row.rank])
    headline = markdown_table(*ranked.as_text(without=("Coverage", "Notes", BELOW_CEILING)))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    return {
        ROOT / "leaderboard" / "README.md": markdown(board),
        ROOT / "README.md": _HEADLINE.sub(lambda _: headline, readme),
    }


if __name__ == "__main__":
    add(sys.argv[1:])
    published = Board(ResultSet.merged([RESULTS]))
    for page, text in texts(published).items():
        page.write_text(text, encoding="utf-8")
    (ROOT / "docs" / "headline.svg").write_bytes(*render(charts(published, figures=())[0], "svg"))
