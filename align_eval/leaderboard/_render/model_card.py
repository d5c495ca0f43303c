"""One model's scores in its model card: a table in the text, and the Hub's `model-index` in the metadata.

The card's other lines are kept as they were typed. Reading and writing it whole through `ModelCard` would drop
its comments and the keys that the class does not know, and would turn `language: no` into `false`.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from huggingface_hub import CardData, EvalResult, ModelCardData

from align_eval._text import markdown_table
from align_eval.core import UsageError
from align_eval.leaderboard._names import non_empty, number, qualified
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.table import INTERVAL, OVERALL, Row, Table, interval_cell

_DATASET = "align-eval"
"""The `dataset.type` of our results, by which a later run knows them."""
_INDEX = "model-index"
_START, _END = "<!-- align-eval: start -->", "<!-- align-eval: end -->"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?P<metadata>.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)


class _Score(NamedTuple):
    table: Table
    row: Row

    @property
    def task(self) -> str:
        return self.table.score if self.table.task == OVERALL else self.table.task

    @property
    def name(self) -> str:
        return "overall" if self.table.task == OVERALL else self.table.score

    @property
    def rank(self) -> str:
        """It is empty unless the table has other models, which are then the published ones."""
        ranked = sum(bool(row.rank) for row in self.table.rows)
        return f"{self.row.rank} of {ranked}" if self.row.rank and ranked > 1 else ""

    @property
    def notes(self) -> str:
        """What limits the value. The rest of a task's notes speak of the board."""
        row = self.row
        if self.table.task == OVERALL or not row.rank:
            return "; ".join(row.notes)
        return f"on {row.coverage:.1%} of the items" if row.coverage and row.coverage < 1 else ""

    @property
    def layer(self) -> str:
        """Where it was measured. It is empty for an overall score whose tasks each have their own."""
        if self.table.task == OVERALL:
            return "" if self.row.layer is None else str(self.row.layer)
        (record,) = self.row.records
        return str(record.layer if record.details.layer is None else record.details.layer)


def model_card(board: Board, model: str, path: Path | None) -> str:
    """The card at `path` with the model's scores in it. If there is no such file, a new card."""
    scores = [
        _Score(table, row)
        for table in board.tables
        for row in table.rows
        if row.model == model and row.value is not None
    ]
    if not scores:
        raise UsageError(f"{model} has no main score to put on a card.")
    name = re.split(r"[:/\\]", model.rstrip("/\\"))[-1] or model  # A card is public, and a path is not.
    try:
        card, newline = _read(path) if path and path.exists() else (f"# {name}\n", "\n")
        front = _FRONT_MATTER.match(card)
        metadata, text = (front["metadata"], card[front.end() :]) if front else ("", f"\n{card}")
        card = f"---\n{_with_results(metadata, name, scores)}---\n{_with_section(text, scores)}"
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot add to the model card {path}, which is left as it is: {error}") from error
    return card.replace("\n", newline)


def _read(path: Path) -> tuple[str, str]:
    """The file's text, and its line ending."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read()
            is_text = "\0" not in text
            newline = "\r\n" if file.newlines == "\r\n" else "\n"
    except UnicodeError:
        is_text = False
    if not is_text:
        raise ValueError("the Hub reads only UTF-8. Save the card in that encoding.")
    return text, newline


# The text.


def _with_section(text: str, scores: Sequence[_Score]) -> str:
    before, start, rest = text.partition(_START)
    _, end, after = rest.partition(_END)
    if (text.count(_START), text.count(_END)) != (bool(end), bool(end)):
        raise ValueError(f"it must have the line {_START} and then {_END} once each, or neither.")
    if not start:
        before, after = text.rstrip("\n") + "\n\n", "\n"
    return before + "\n\n".join([_START, *_section(scores), _END]) + after


def _section(scores: Sequence[_Score]) -> Iterator[str]:
    columns = {
        "Task": [qualified(score.task, *score.table.qualifiers) for score in scores],
        "Score": [score.name for score in scores],
        "Layer": [score.layer or "-" for score in scores],
        "Value": [number(row.value) for _, row in scores],
        INTERVAL: [interval_cell(row.ci_low, row.ci_high).text for _, row in scores],
        "Chance": [number(row.chance) for _, row in scores],
        "Rank among published": [score.rank for score in scores],
        "Notes": [score.notes for score in scores],
    }
    shown = [[title, *cells] for title, cells in columns.items() if set(cells) - {"", "-"}]
    versions = {r.provenance.versions.get("align-eval") for _, row in scores for r in row.records}
    yield "## Representational alignment"
    measured = qualified("Measured with align-eval", *sorted(non_empty(*versions)))
    if any(table.task == OVERALL for table, _ in scores):
        yield f"{measured}. In a suite's overall score, 0 is chance."
    else:
        yield f"{measured}."
    yield markdown_table(list(zip(*shown, strict=True)), ["Value", INTERVAL, "Chance"])


# The metadata.


def _with_results(metadata: str, name: str, scores: Sequence[_Score]) -> str:
    """Only the lines of the key `model-index` are written anew."""
    keys = yaml.safe_load(metadata) or {}
    if not isinstance(keys, dict):
        raise ValueError("its metadata, between the first two lines of ---, is not a YAML mapping.")
    index = _merged_index(keys.get(_INDEX) or [], name, scores)
    lines = metadata.split("\n")[:-1]
    lines[_lines_of_index(lines)] = [CardData(**{_INDEX: index}).to_yaml()]  # type: ignore[arg-type]
    written = "\n".join(lines) + "\n"
    try:
        is_intact = yaml.safe_load(written) == keys | {_INDEX: index}
    except yaml.YAMLError:
        is_intact = False
    if not is_intact:
        raise ValueError("write each key of its metadata at the start of a line, and without YAML's anchors.")
    return written


def _lines_of_index(lines: Sequence[str]) -> slice:
    """Up to the next key, but for the comments before that. Without an index, the place after the last line."""
    start = next((i for i, line in enumerate(lines) if re.match(rf"['\"]?{_INDEX}['\"]? *:", line)), None)
    if start is None:
        return slice(len(lines), None)
    stop = next((i for i in range(start + 1, len(lines)) if re.match(r"[^\s#-]", lines[i])), len(lines))
    while not lines[stop - 1].strip() or lines[stop - 1].startswith("#"):
        stop -= 1
    return slice(start, stop)


def _merged_index(index: Any, name: str, scores: Sequence[_Score]) -> list[dict[str, Any]]:
    """Our results follow the others of the entry with the model's name, or else of the first."""
    # A score that the board would not rank is no result to be compared with.
    ours = [_eval_result(score) for score in scores if score.row.rank]
    (new,) = ModelCardData(model_name=name, eval_results=ours).to_dict()[_INDEX]
    try:
        merged = [
            entry | {"results": [each for each in entry.get("results") or [] if not _is_ours(each)]}
            for entry in index
        ]
    except (AttributeError, TypeError):
        raise ValueError(f"its {_INDEX} is not a list of models, each with a list of results.") from None
    if not merged:
        return [new]
    next((entry for entry in merged if entry.get("name") == name), merged[0])["results"] += new["results"]
    return merged


def _is_ours(result: Any) -> bool:
    return bool((result.get("dataset") or {}).get("type") == _DATASET)


def _eval_result(score: _Score) -> EvalResult:
    table, row = score
    facts = {"ci_low": row.ci_low, "ci_high": row.ci_high, "chance": row.chance}
    known: dict[str, Any] = {name: float(value) for name, value in facts.items() if value is not None}
    if score.layer:
        known["layer"] = score.layer
    return EvalResult(
        task_type="feature-extraction",
        task_name="Representational alignment",
        dataset_type=_DATASET,
        dataset_name=f"{_DATASET} {score.task}",
        dataset_config=score.task,
        metric_type=score.name if table.task == OVERALL else row.records[0].metric,
        metric_name=score.name,
        metric_config=", ".join(table.qualifiers) or None,
        metric_value=float(row.value or 0.0),
        metric_args=known or None,
    )
