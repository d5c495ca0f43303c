"""What a run prints: each task's main scores, a legend, and the suite's overall and domain scores."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from align_eval._results import PANEL, Record, ResultSet, grouped
from align_eval._text import printable, text_table
from align_eval.leaderboard._names import (
    non_empty,
    number,
    panel_members,
    qualified,
    reference_name,
    score_name,
    setting_names,
)
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.ranking import why_no_value
from align_eval.leaderboard._tables.table import Row

_RAW_FIRST = ("Value", "95% interval", "Chance", "Adjusted")
_ADJUSTED_FIRST = ("Adjusted", "95% interval", "Value", "Chance")
"""Between two models chance can be far below 0, so that good agreement has a negative value."""
_RIGHT_ALIGNED = ("Value", "Chance", "Adjusted", "n")
_LAYERS = {
    "static": "the model's vectors for words without context",
    "peak": "the best layer, in parentheses",
}
_WIDTH = 110


def run_table(results: ResultSet) -> str:
    board = Board(results)
    rows = {row.records[0]: row for table in board.tasks for row in table.rows}
    tasks = [_shown(of_task) for of_task in grouped(results, lambda record: record.task).values()]
    blocks = [_task_table(records, rows) for records in tasks if records]
    if blocks:
        blocks.append("\n".join(_legend([record for records in tasks for record in records])))
    return "\n\n".join([*blocks, *_suites(board)])


def _shown(of_task: Sequence[Record]) -> list[Record]:
    records = ResultSet(record for record in of_task if not record.in_grid).without_panel_parts()
    return [
        record
        for run in grouped(records, lambda record: record.model).values()
        for record in _of_a_model(run)
    ]


def _of_a_model(records: Sequence[Record]) -> list[Record]:
    """The main scores, and what stands beside them; or all, if `--metrics` or `--layers` left some out."""
    if has_peak := any(record.layer == "peak" for record in records):
        records = ResultSet(records).at_main_layers().records
    mains = [record for record in records if record.is_headline]
    if len(mains) < records[0].provenance.main_scores or all(main.status == "error" for main in mains):
        return list(records)
    places = {(main.reference, main.layer) for main in mains}
    swept = set() if has_peak else {main.score for main in mains}
    return [
        record
        for record in records
        if record.is_headline
        or record.score in swept
        or (_has_a_row(record) and (record.reference, record.layer) in places)
    ]


def _has_a_row(record: Record) -> bool:
    """The other scores beside a main one are shown in its notes."""
    return bool(record.beside) and (record.between_models or "channel" in record.params)


def _task_table(records: Sequence[Record], rows: Mapping[Record, Row]) -> str:
    """`rows` holds the board's row for each main score, in the board's order."""
    first, provenance = records[0], records[0].provenance
    limit = provenance.limit and f"--limit {provenance.limit}"
    title = qualified(first.task, f"protocol {first.protocol}", provenance.authorship, limit)
    adjust = first.between_models and any(record.headroom for record in records)
    header = [
        "Model",
        "Against",
        "Score",
        "Layer",
        *(_ADJUSTED_FIRST if adjust else _RAW_FIRST),
        "n",
        "Notes",
    ]
    members = panel_members(records)
    lines, footer = [], [printable(f"{PANEL}: {', '.join(members)}")] if members else []
    by_score = grouped(records, score_name)
    for name in sorted(by_score, key=lambda name: not any(record.is_headline for record in by_score[name])):
        for record in _in_order(by_score[name], rows):
            cells = _cells(record, rows.get(record), adjust)
            lines.append([cells[column] for column in header])
        pairs = next(filter(None, (record.details.all_pairs for record in by_score[name])), None)
        if pairs and pairs.jackknife_se is not None:
            footer.append(
                f"{name}, mean over pairs: {number(pairs.mean)}, SEM over pairs {number(pairs.sem)}, "
                f"jackknife SE over {pairs.models} models {number(pairs.jackknife_se)}"
            )
    heading = printable(", ".join([title, *setting_names(first)]))
    return "\n".join([heading, text_table([header, *lines], _RIGHT_ALIGNED), *footer])


def _in_order(alike: Sequence[Record], rows: Mapping[Record, Row]) -> list[Record]:
    """Main scores go as on the board. A sweep goes model by model, in the order of the layers."""
    if all(record in rows for record in alike):
        wanted = set(alike)
        return sorted(
            (record for record in rows if record in wanted), key=lambda record: str(record.stands_for)
        )

    def depth(record: Record) -> float:
        return record.layer if isinstance(record.layer, int) else -1 if record.layer == "static" else math.inf

    sweeps = grouped(alike, lambda record: (record.model, record.reference)).values()
    return [record for sweep in sweeps for record in sorted(sweep, key=depth)]


def _cells(record: Record, row: Row | None, adjust: bool) -> dict[str, str]:
    """The cells by the title of their column. With `adjust`, the interval is that of the adjusted score."""
    details, ceiling = record.details, record.details.noise_ceiling
    notes = non_empty(
        record.status != "ok" and why_no_value(record),
        record.is_control and "control",
        details.beyond and f"beyond {details.beyond}",
        details.below_chance and f"below chance: {details.below_chance}",
        details.partial_panel and f"mean of the other {len(details.references)}",
        details.selection_bias is not None
        and f"best layer, so about {number(details.selection_bias)} too good",
        ceiling is not None and f"noise ceiling {number(ceiling)}",
        ceiling is not None and details.ceiling_share is not None and f"{details.ceiling_share:z.0%} of it",
        details.above_ceiling and "above the ceiling",
        *(f"{title} {cell.text}" for title, cell in row.variants.items()) if row else (),
        details.drop is not None and f"drop {number(details.drop)}",
        details.word_overlap is not None and f"word overlap {details.word_overlap:.2f}",
        record.status == "ok" and details.coverage < 1 and f"coverage {details.coverage:.1%}",
        details.truncated and f"{details.truncated} truncated",
        (row and row.rank_note) or record.doubt,
    )
    adjusted = record.adjusted(record.value) if record.better else None
    low, high = (
        record.adjusted_interval if adjust and adjusted is not None else (record.ci_low, record.ci_high)
    )
    return {
        "Model": record.model,
        "Against": reference_name(record),
        "Score": score_name(record),
        "Layer": f"peak ({details.layer})"
        if record.layer == "peak" and details.layer is not None
        else str(record.layer),
        "Value": number(record.value),
        "95% interval": "-" if low is None else f"[{number(low)}, {number(high)}]",
        "Chance": number(record.chance),
        "Adjusted": number(adjusted),
        "n": str(record.n),
        "Notes": "; ".join(notes),
    }


def _legend(shown: Sequence[Record]) -> Iterator[str]:
    entries = {
        record.metric: " ".join(non_empty(description, record.better == "lower" and "Lower is better."))
        for record in shown
        if (description := record.provenance.metric_description)
    }
    entries["Chance"] = "The score with the items shuffled. It can be far below 0."
    entries["Adjusted"] = "The value on a scale where 0 is chance and 1 is the metric's maximum."
    if layers := [
        f"{name} is {text}" for name, text in _LAYERS.items() if any(r.layer == name for r in shown)
    ]:
        entries["Layer"] = "; ".join(layers) + "."
    if any(record.details.cross_fitted for record in shown):
        entries["Layer"] += (
            " Unless noted, it is chosen on other items than it is scored on, which avoids a bias."
        )
    if any(record.reference == PANEL for record in shown):
        entries[PANEL] = (
            "The mean over reference models, leaving out the model itself. It measures likeness, not quality."
        )
    width = max(map(len, entries)) + 2
    for name, text in entries.items():
        yield textwrap.fill(printable(name.ljust(width) + text), _WIDTH, subsequent_indent=" " * width)


def _suites(board: Board) -> Iterator[str]:
    """The tables of the suites that the run has whole, but for any that is part of another."""
    suites = [overview for overview in board.overviews if overview.overall]
    for suite in suites:
        if suite.overall and not any(set(suite.columns) < set(other.columns) for other in suites):
            hidden = ("Coverage", "Rank") if len(suite.overall.rows) == 1 else ("Coverage",)
            title = printable(f"{suite.overall.title}, where 0 is chance")
            yield f"{title}\n{text_table(*suite.overall.as_text(hidden))}"
