"""What a run prints: each task's main scores, a legend, and the suite's overall and domain scores."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from align_eval._records import Record, between_models, key
from align_eval._text import printable, text_table
from align_eval.leaderboard._names import number, panel_members, reference_name, score_name, setting_names
from align_eval.leaderboard._select.merge import grouped, is_control
from align_eval.leaderboard._select.selection import PANEL, in_grid, is_head
from align_eval.leaderboard._tables import scores
from align_eval.leaderboard._tables.beside import SCORE
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.table import TEXT_COLUMNS, Row, said

_RAW_FIRST = ("Value", "95% interval", "Chance", "Adjusted")
_ADJUSTED_FIRST = ("Adjusted", "95% interval", "Value", "Chance")
"""Between two models chance can be far below 0, so that good agreement has a negative value."""
_RIGHT_ALIGNED = ("Value", "Chance", "Adjusted", "n")
_LAYERS = {
    "static": "the model's vectors for words without context",
    "peak": "the best layer, in parentheses",
}
_WIDTH = 110


def run_table(records: Sequence[Record]) -> str:
    board = Board(records)
    rows = {id(row.records[0]): (at, row) for table in board.tasks for at, row in enumerate(table.rows)}
    shown = [_shown(of_task) for of_task in grouped(records, lambda record: record["task"]).values()]
    tables = [_task_table(some, rows) for some in shown if some]
    legend = _legend([record for some in shown for record in some])
    return "\n\n".join([*tables, *["\n".join(legend)] * bool(tables), *_suites(board)])


def _shown(records: Sequence[Record]) -> list[Record]:
    return [record for run in grouped(records, lambda r: r["model"]).values() for record in _of_a_model(run)]


def _of_a_model(records: Sequence[Record]) -> list[Record]:
    """The main scores, and what stands beside them; or all, if `--metrics` or `--layers` left some out."""
    records = [record for record in records if not in_grid(record)]
    if any(record["reference"] == PANEL for record in records):
        records = [record for record in records if record["reference"] == PANEL or is_head(record)]
    if has_peak := any(record["layer"] == "peak" for record in records):
        records = [record for record in records if record["layer"] in ("static", "peak") or is_head(record)]
    heads = [record for record in records if is_head(record)]
    if len(heads) < records[0]["provenance"]["main_scores"] or all(r["status"] == "error" for r in heads):
        return list(records)
    places = {key(record, ("reference", "layer")) for record in heads}
    swept = set() if has_peak else {key(record, SCORE) for record in heads}
    return [
        record
        for record in records
        if is_head(record)
        or key(record, SCORE) in swept
        or ("beside" in record and between_models(record) and key(record, ("reference", "layer")) in places)
    ]


def _task_table(records: Sequence[Record], rows: Mapping[int, tuple[int, Row]]) -> str:
    first, provenance = records[0], records[0]["provenance"]
    marks = said(
        f"protocol {first['protocol']}",
        provenance.get("authorship"),
        provenance.get("limit") and f"--limit {provenance['limit']}",
    )
    title = f"{first['task']} ({', '.join(marks)})" if marks else first["task"]
    adjust = between_models(first) and any(scores.span(record) for record in records)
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
    for name, alike in sorted(
        grouped(records, score_name).items(), key=lambda each: not any(map(is_head, each[1]))
    ):
        for record in _in_order(alike, rows):
            cells = _cells(record, rows.get(id(record), (0, None))[1], adjust)
            lines.append([cells[title] for title in header])
        pairs = next((r["details"]["all_pairs"] for r in alike if "all_pairs" in r["details"]), None)
        if pairs and pairs["jackknife_se"] is not None:
            footer.append(
                f"{name}, mean over pairs: {number(pairs['mean'])}, SEM over pairs {number(pairs['sem'])}, "
                f"jackknife SE over {pairs['models']} models {number(pairs['jackknife_se'])}"
            )
    heading = printable(", ".join([title, *setting_names(first)]))
    return "\n".join([heading, text_table([header, *lines], _RIGHT_ALIGNED), *footer])


def _in_order(alike: Sequence[Record], rows: Mapping[int, tuple[int, Row]]) -> list[Record]:
    """As the board has them. A sweep goes model by model, in the order of the layers."""
    if all(id(record) in rows for record in alike):
        return sorted(alike, key=lambda record: (str(record.get("stands_for")), rows[id(record)][0]))

    def depth(record: Record) -> float:
        layer = record["layer"]
        return layer if isinstance(layer, int) else -1 if layer == "static" else math.inf

    runs = grouped(alike, lambda record: (record["model"], record["reference"])).values()
    return [record for run in runs for record in sorted(run, key=depth)]


def _cells(record: Record, row: Row | None, adjust: bool) -> dict[str, str]:
    """By the title of the column. With `adjust`, the interval is that of the adjusted score."""
    details, ceiling = record["details"], scores.ceiling(record)
    withheld = [note for note in row.notes if note.startswith(("not ranked", "ranked as"))] if row else []
    notes = said(
        record["status"] != "ok" and scores.absence(record),
        is_control(record) and "control",
        "below_chance" in details and f"below chance: {details['below_chance']}",
        details.get("partial_panel") and f"mean of the other {len(details['references'])}",
        "selection_bias" in details and f"best layer, so about {number(details['selection_bias'])} too good",
        ceiling is not None and f"noise ceiling {number(ceiling)}",
        ceiling is not None
        and details.get("ceiling_share") is not None
        and f"{details['ceiling_share']:z.0%} of it",
        details.get("above_ceiling") and "above the ceiling",
        *(f"{title} {cell.text}" for title, cell in row.variants.items()) if row else (),
        "drop" in details and f"drop {number(details['drop'])}",
        "word_overlap" in details and f"word overlap {details['word_overlap']:.2f}",
        record["status"] == "ok" and scores.coverage(record) < 1 and f"coverage {details['coverage']:.1%}",
        "truncated" in details and f"{details['truncated']} truncated",
        *(withheld or [scores.doubt(record)]),
    )
    chosen = record["layer"] == "peak" and "layer" in details
    adjusted, *ends = scores.adjusted_estimate(record) if record["better"] else (None, None, None)
    low, high = ends if adjust and adjusted is not None else (record["ci_low"], record["ci_high"])
    return {
        "Model": record["model"],
        "Against": reference_name(record),
        "Score": score_name(record),
        "Layer": f"peak ({details['layer']})" if chosen else str(record["layer"]),
        "Value": number(record["value"]),
        "95% interval": "-" if low is None else f"[{number(low)}, {number(high)}]",
        "Chance": number(record["chance"]),
        "Adjusted": number(adjusted),
        "n": str(record["n"]),
        "Notes": "; ".join(notes),
    }


def _legend(shown: Sequence[Record]) -> Iterator[str]:
    entries = {
        record["metric"]: text + " Lower is better." * (record["better"] == "lower")
        for record in shown
        if (text := record["provenance"].get("metric_description"))
    }
    entries["Chance"] = "The score with the items shuffled. It can be far below 0."
    entries["Adjusted"] = "The value on a scale where 0 is chance and 1 is perfect."
    if layers := [
        f"{name} is {text}" for name, text in _LAYERS.items() if any(r["layer"] == name for r in shown)
    ]:
        entries["Layer"] = "; ".join(layers) + "."
    if any(record["details"].get("cross_fitted") for record in shown):
        entries["Layer"] += (
            " Unless noted, it is chosen on other items than it is scored on, which avoids a bias."
        )
    if any(record["reference"] == PANEL for record in shown):
        entries[PANEL] = (
            "The mean over reference models, leaving out the model itself. It measures likeness, not quality."
        )
    width = max(map(len, entries)) + 2
    for name, text in entries.items():
        yield textwrap.fill(printable(name.ljust(width) + text), _WIDTH, subsequent_indent=" " * width)


def _suites(board: Board) -> Iterator[str]:
    """Those that the run has whole, but for any that is part of another."""
    grids = [grid for grid in board.grids if grid.overall]
    for grid in grids:
        if grid.overall and not any(set(grid.columns) < set(other.columns) for other in grids):
            hidden = ("Coverage", *["Rank"] * (len(grid.overall.rows) == 1))
            columns = [
                [title, *(c.text for c in cells)]
                for title, cells in grid.overall.columns
                if title not in hidden
            ]
            numbers = [column[0] for column in columns if column[0] not in TEXT_COLUMNS]
            title = printable(f"{grid.overall.title}, where 0 is chance and 1 is perfect")
            yield f"{title}\n{text_table(list(zip(*columns, strict=True)), numbers)}"
