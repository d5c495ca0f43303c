"""A table for each main score of each task, and for each comparison key under which it was run."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from align_eval._results import PANEL, Record, ResultSet, grouped
from align_eval._results.paired import Sum, Term, coverage_penalty
from align_eval._results.record import Score
from align_eval._storage import digest
from align_eval.leaderboard._names import (
    non_empty,
    number,
    panel_members,
    qualified,
    score_name,
    sentences,
    setting_names,
)
from align_eval.leaderboard._tables.ranking import (
    LEAST_COVERAGE,
    ranks,
    scored_items,
    why_no_value,
)
from align_eval.leaderboard._tables.table import (
    ADJUSTED,
    INTERVAL,
    PANEL_RULE,
    Cell,
    Row,
    Table,
    in_order,
    interval_cell,
    number_cell,
)

_DROP = "Drop"
_BAG_OF_WORDS = "bow:"
_NEVER_RANKED = "never ranked"


def task_tables(results: ResultSet) -> Iterator[Table]:
    for _, records in sorted(grouped(results.at_main_layers(), lambda record: record.task).items()):
        of_task = ResultSet(records)
        # A model's scores at one layer and against one reference give a row, and the columns beside it.
        places = grouped(of_task.without_panel_parts(), _place).values()
        neighbours = {record: place for place in places for record in _with_a_row(place)}
        tables = [rows for alike in grouped(neighbours, _table_key).values() for rows in _by_panel(alike)]
        tables.sort(key=lambda rows: (_order(rows[0]), -len(rows)))
        for own in tables:
            rows = [_row(record, of_task) for record in own]
            adjust = any(record.needs_adjusting for record in own)
            _rank(rows, adjust)
            remarks = _add_columns(rows, [neighbours[record] for record in own], adjust)
            yield _table(rows, adjust, remarks, [other[0] for other in tables if other is not own])


def why_unranked(row: Row) -> str:
    """What keeps a row from a rank, whichever other rows there are."""
    (record,) = row.records
    if record.value is None:
        return why_no_value(record)
    if record.doubt:
        return record.doubt
    if record.details.partial_panel and not row.parts:
        return "it is in the panel, and its scores against each other member are not here"
    return "" if record.main and record.better else _NEVER_RANKED


# Which records share a table.


def _place(record: Record) -> Hashable:
    return record.model, record.layer, record.reference, record.provenance.reference, record.comparison


def _with_a_row(place: Sequence[Record]) -> list[Record]:
    """The main scores of a place. If it has none, those that would stand beside them get the rows."""
    others = [
        record
        for record in place
        if (record.flag and (record.details.halves or record.between_models))
        or (record.beside and record.layer == "peak")
    ]
    return [record for record in place if record.is_headline] or others


def _layer_name(record: Record) -> str:
    return "" if record.between_models else str(record.stands_for or record.layer)


def _table_key(record: Record) -> tuple[object, ...]:
    panel = record.provenance.panel if record.reference == PANEL else None
    return record.score, _layer_name(record), record.reference, panel, record.comparison


def _by_panel(records: Sequence[Record]) -> list[list[Record]]:
    """Split by the references' weights. A member's mean or a failure joins the rows that it belongs with, last."""

    def is_partial(record: Record) -> bool:
        return record.value is None or record.details.partial_panel

    whole = grouped(
        (record for record in records if not is_partial(record)), lambda r: r.provenance.reference
    )
    tables, unmatched = sorted(whole.values(), key=len, reverse=True), list[Record]()
    for record in filter(is_partial, records):
        members = set(record.details.references)
        next((rows for rows in tables if members <= set(rows[0].details.references)), unmatched).append(
            record
        )
    return [rows for rows in (*tables, unmatched) if rows]


def _order(record: Record) -> tuple[object, ...]:
    key = record.comparison
    data = key.limit, -key.version, record.reference != PANEL, key.protocol, key.settings
    return *data, not record.is_headline, score_name(record)


# Rows and their ranks.


def _row(record: Record, of_task: ResultSet) -> Row:
    return Row(
        records=[record],
        parts=of_task.paired_parts(record),
        value=record.value,
        ci_low=record.ci_low,
        ci_high=record.ci_high,
        chance=record.chance,
    )


def _rank(rows: Sequence[Row], adjust: bool) -> None:
    """Give each row its rank and its notes."""
    sound = [row.records[0] for row in rows if not why_unranked(row)]
    fullest = scored_items(max(sound, key=lambda record: record.details.coverage)) if sound else ""
    uneven = any(scored_items(record) != fullest for record in sound)
    sums: list[Sum | None] = []
    for row in rows:
        (record,), obstacle = row.records, why_unranked(row)
        details = record.details
        lacks = uneven and details.coverage < 1
        if not obstacle and lacks and details.coverage < LEAST_COVERAGE and scored_items(record) != fullest:
            obstacle = f"it lacks items that others have, and covers under {LEAST_COVERAGE:.0%}"
        if not obstacle and (adjust or lacks) and record.headroom is None:
            obstacle = "it has no chance level, as with --resamples 0"
        penalty = coverage_penalty(record) if lacks else 0.0
        term = Term.of(record, row.parts, adjust=adjust, penalty=penalty)
        sums.append(None if obstacle else [term if adjust else term.scaled(record.direction)])

        if obstacle and record.value is not None and obstacle != _NEVER_RANKED:
            row.rank_note = obstacle = f"not ranked: {obstacle}"
        elif penalty and not obstacle:
            counted = (record.value or 0) - penalty * (record.headroom or 0)
            row.rank_note = f"ranked as {number(counted)}, for the items that it lacks"
        row.notes = non_empty(
            obstacle or (record.ci_low is None and "no interval: ranked by value alone"),
            not obstacle and row.rank_note,
            row.parts and details.partial_panel and "panel member",
            details.layer not in (None, "static") and f"layer {details.layer}",
            details.above_ceiling and "above the ceiling",
            details.below_chance and f"below chance: {details.below_chance}",
            details.truncated and f"{details.truncated} truncated",
        )
    for row, rank in zip(rows, ranks(sums), strict=True):
        row.rank = rank


# The columns beside the main score.


def _add_columns(rows: Sequence[Row], places: Sequence[Sequence[Record]], adjust: bool) -> list[str]:
    """`places` holds all that was scored where each row was. Returns what a reader must know of the columns."""
    flagged = {record.score for place in places for record in place if record.flag}
    perturbed = []
    for row, place in zip(rows, places, strict=True):
        (main,) = row.records
        others = [r for r in place if r is not main and r.value is not None and not r.disputed_in]
        row.beside = dict(_of_the_score(main, adjust)) | dict(_of_other_scores(main, others, flagged))
        alike = [r for r in others if r.beside and (r.metric, r.condition) == (main.metric, main.condition)]
        row.variants = {r.beside: number_cell(r.value) for r in alike if "channel" not in r.params}
        dropped = [record for record in others if record.details.drop is not None and not record.doubt]
        # A main score that is not itself perturbed says nothing of the perturbation, so the drop leads.
        if dropped and main.details.drop is None:
            perturbed.append((row, min(dropped, key=_prominence)))
    kinds = {row.records[0].details.noise_ceiling_kind for row in rows if "Ceiling" in row.beside}
    return [*(f"The ceiling: {kind}" for kind in sorted(filter(None, kinds))), *_lead_with_drops(perturbed)]


def _of_the_score(main: Record, adjust: bool) -> Iterator[tuple[str, Cell]]:
    details = main.details
    if adjust:
        yield ADJUSTED, number_cell(main.adjusted(main.value))
        yield INTERVAL, interval_cell(*main.adjusted_interval)
    if details.noise_ceiling is not None:
        yield "Ceiling", number_cell(details.noise_ceiling)
        if details.ceiling_share is not None:
            yield "Share of ceiling", Cell(f"{details.ceiling_share:z.0%}", details.ceiling_share)
    if details.drop is not None:
        yield _DROP, number_cell(details.drop)


def _of_other_scores(
    main: Record, others: Sequence[Record], flagged: set[Score]
) -> Iterator[tuple[str, Cell]]:
    """The scores that ask to stand beside the main one, its own in their conditions, and any that is flagged."""
    metric, params, _ = main.score
    wanted = flagged | {(metric, params, record.condition) for record in others if record.beside}
    for record in sorted(others, key=score_name):
        if not record.stands_for and (record.beside or record.score in wanted):
            title = qualified(record.beside, record.condition) if record.beside else score_name(record)
            yield title, number_cell(record.value, flagged=bool(record.flag))


def _prominence(record: Record) -> tuple[bool, str]:
    return not record.beside, score_name(record)


def _lead_with_drops(perturbed: Sequence[tuple[Row, Record]]) -> Iterator[str]:
    if not perturbed:
        return
    name = score_name(min((record for _, record in perturbed), key=_prominence))
    alike = [(row, record) for row, record in perturbed if score_name(record) == name]
    words = next((record for _, record in alike if record.provenance.model.spec == _BAG_OF_WORDS), None)
    for row, record in alike:
        row.ahead = {
            _DROP: number_cell(record.details.drop),
            "Drop's 95% interval": interval_cell(*record.details.drop_ci),
            "Bag of words' drop": number_cell(words.details.drop if words else None),
        }
    yield f"The drop is the intact score minus {name}. Rows go by the drop, and the rank is the intact score's"
    if words:
        yield "A drop no larger than the bag of words' can come from the changed words alone"
    else:
        yield f"Add --model {_BAG_OF_WORDS} to see how much of a drop the changed words alone explain"


# The title and the text under it. `others` holds a record from each other table of the task.


def _table(rows: Sequence[Row], adjust: bool, remarks: Sequence[str], others: Sequence[Record]) -> Table:
    records = [row.records[0] for row in rows]
    first, layer = records[0], _layer_name(records[0])
    by_drop = sorted(
        in_order(rows), key=lambda row: (not row.ahead, row.ahead and -(row.ahead[_DROP].number or 0))
    )
    return Table(
        id=f"{first.task}-{digest([_table_key(first), first.provenance.reference])[:6]}",
        task=first.task,
        score=f"{score_name(first)} at {layer}" if layer else score_name(first),
        protocol=first.comparison.protocol,
        rows=by_drop,
        qualifiers=_qualifiers(records, others),
        about=_about(rows, adjust, remarks, others),
        adjusted=adjust,
    )


def _qualifiers(records: Sequence[Record], others: Sequence[Record]) -> list[str]:
    first = records[0]
    provenance, key, against = first.provenance, first.comparison, first.reference
    if against == PANEL:
        against = (
            " + ".join(panel_members(records))
            if provenance.panel == "custom"
            else f"panel {provenance.panel}"
        )
    rivals = [other.comparison for other in others]
    other_data = any(key != rival == key._replace(data_hash=rival.data_hash) for rival in rivals)
    options = Counter(
        f"{name}={value!r}"
        for record in records
        for name, value in record.provenance.task_options.items()
        if name not in record.provenance.settings
    )
    return non_empty(
        f"against {against}" if first.between_models else f"protocol {first.protocol}",
        any(rival.version != key.version for rival in rivals) and f"version {key.version}",
        *setting_names(first),
        provenance.authorship,
        key.limit and f"--limit {key.limit}",
        other_data and f"data {key.data_hash[:8] or 'not loaded'}",
        *(option for option, count in options.items() if count == len(records)),
        _table_key(first) in map(_table_key, others)
        and f"reference weights {(provenance.reference or '')[:8]}",
    )


def _about(rows: Sequence[Row], adjust: bool, remarks: Sequence[str], others: Sequence[Record]) -> str:
    records = [row.records[0] for row in rows]
    fullest = max(records, key=lambda record: len(record.provenance.model_fields_set))
    provenance, members = fullest.provenance, ", ".join(panel_members(records))
    differences = (next(fullest.comparison.differences(other.comparison), None) for other in others)
    apart = dict.fromkeys(
        f"{one.what} is {one.mine} here and {one.theirs} there" for one in differences if one
    )
    beyond = max(record.details.beyond for record in records)
    return sentences(
        provenance.task_description,
        provenance.metric_description,
        beyond and f"The score is what a model explains beyond {beyond}",
        members and f"The score is the mean against {members}",
        fullest.better == "lower" and "Lower is better",
        adjust
        and "Chance differs from model to model, so the rank and the interval are the adjusted score's",
        any(record.is_best_of_layers for record in records)
        and "A score is the best of a model's layers, so it is biased upward, and more for a deep model",
        any(row.parts and row.records[0].details.partial_panel for row in rows) and PANEL_RULE,
        *remarks,
        apart and f"Kept apart from other tables of this task: {'; '.join(apart)}",
        provenance.authorship and f"Data: {provenance.authorship}",
        provenance.citation and f"Citation: {provenance.citation}",
        provenance.licence and f"Licence: {provenance.licence}",
    )
