"""A table for each main score of each task, and for each footing on which it was run."""

from collections import Counter
from collections.abc import Iterator, Sequence

from align_eval._records import Record, between_models, differences, footing, key
from align_eval._storage import digest
from align_eval.leaderboard._names import number, panel_members, score_name, setting_names
from align_eval.leaderboard._select.merge import grouped
from align_eval.leaderboard._select.selection import PANEL, at_main_layers, is_head, without_panel_parts
from align_eval.leaderboard._tables import beside, scores
from align_eval.leaderboard._tables.ranking import ranks
from align_eval.leaderboard._tables.table import PANEL_RULE, Row, Table, in_order, said, sentences

_Places = dict[tuple[object, ...], list[Record]]


def task_tables(records: Sequence[Record]) -> Iterator[Table]:
    for _, of_task in sorted(grouped(at_main_layers(records), lambda record: record["task"]).items()):
        places = grouped(without_panel_parts(of_task), _place)
        scored = grouped(filter(between_models, of_task), _score_of_a_model)
        heads = [head for found in places.values() for head in _heads(found)]
        sets = [rows for alike in grouped(heads, _setting).values() for rows in _by_panel(alike)]
        sets.sort(key=lambda rows: (_order(rows[0]), -len(rows)))
        for rows in sets:
            yield _table(rows, places, scored, [other[0] for other in sets if other is not rows])


def why_unranked(row: Row) -> str:
    """What keeps a row from a rank, whichever other rows there are."""
    (record,) = row.records
    if record["value"] is None:
        return scores.absence(record)
    if reason := scores.doubt(record):
        return f"not ranked: {reason}"
    if record["details"].get("partial_panel") and not row.parts:
        return "not ranked: it is in the panel, and its scores against each other member are not here"
    return "" if record["main"] and record["better"] else "never ranked"


def _place(record: Record) -> tuple[object, ...]:
    against = record["reference"], record["provenance"].get("reference")
    return record["model"], record["layer"], *against, footing(record)


def _score_of_a_model(record: Record) -> tuple[object, ...]:
    return record["model"], record["layer"], key(record, beside.SCORE), footing(record)


def _heads(found: Sequence[Record]) -> list[Record]:
    """The records of one place that get a row. Those that stand beside a main score do, if there is none."""
    others = [
        record
        for record in found
        if ("flag" in record["details"] and ("halves" in record["details"] or between_models(record)))
        or ("beside" in record and record["layer"] == "peak")
    ]
    return [record for record in found if is_head(record)] or others


def _layer(record: Record) -> str:
    return "" if between_models(record) else str(record.get("stands_for", record["layer"]))


def _setting(record: Record) -> tuple[object, ...]:
    panel = record["provenance"].get("panel") if record["reference"] == PANEL else None
    return key(record, beside.SCORE), _layer(record), record["reference"], panel, footing(record)


def _by_panel(records: Sequence[Record]) -> list[list[Record]]:
    """Split by the references' weights. A member's mean or a failure joins the rows that it belongs with."""

    def members(record: Record) -> set[str]:
        return set(record["details"].get("references", ()))

    def is_guest(record: Record) -> bool:
        return record["value"] is None or bool(record["details"].get("partial_panel"))

    hosts = grouped((r for r in records if not is_guest(r)), lambda r: r["provenance"].get("reference"))
    sets, homeless = sorted(hosts.values(), key=len, reverse=True), list[Record]()
    for guest in filter(is_guest, records):
        next((rows for rows in sets if members(guest) <= members(rows[0])), homeless).append(guest)
    return [rows for rows in (*sets, homeless) if rows]


def _panel_of(records: Sequence[Record]) -> str | None:
    """The weights of a table's references. `_by_panel` puts guests last."""
    return records[0]["provenance"].get("reference")


def _parts(mean: Record, scored: _Places) -> list[Record]:
    """The scores that a panel's mean is made of, if all are here and come from the same halves."""

    def halves(record: Record) -> tuple[object, ...]:
        return record["provenance"].get("seed"), len(record["details"].get("halves", ()))

    names = mean["details"].get("references", []) if mean["reference"] == PANEL else []
    found = [
        record
        for record in scored.get(_score_of_a_model(mean), ())
        if record["reference"] in names and record["value"] is not None and halves(record) == halves(mean)
    ]
    return found if sorted(record["reference"] for record in found) == sorted(names) else []


def _order(record: Record) -> tuple[object, ...]:
    found = footing(record)
    marks = found.limit, -found.version, record["reference"] != PANEL, found.protocol, found.settings
    return *marks, not is_head(record), score_name(record)


def _table(records: Sequence[Record], places: _Places, scored: _Places, others: Sequence[Record]) -> Table:
    rows = [
        Row(
            records=[record],
            parts=_parts(record, scored),
            value=record["value"],
            ci_low=record["ci_low"],
            ci_high=record["ci_high"],
            chance=record["chance"],
        )
        for record in records
    ]
    adjust = any("chance_adjusted" in record["details"] for record in records)
    _rank(rows, adjust)
    remarks = beside.fill(rows, [places[_place(record)] for record in records], adjust)
    first = records[0]
    return Table(
        id=f"{first['task']}-{digest([_setting(first), _panel_of(records)])[:6]}",
        task=first["task"],
        score=score_name(first) + f" at {_layer(first)}" * bool(_layer(first)),
        protocol=footing(first).protocol,
        rows=beside.by_drop(in_order(rows)),
        marks=_marks(records, others),
        about=_about(rows, adjust, remarks, others),
        adjusted=adjust,
    )


def _rank(rows: Sequence[Row], adjust: bool) -> None:
    """Gives each row its rank and its notes."""
    sound = [row.records[0] for row in rows if not why_unranked(row)]
    fullest = scores.items_of(max(sound, key=scores.coverage)) if sound else ""
    uneven = any(scores.items_of(record) != fullest for record in sound)
    standings = []
    for row in rows:
        (record,) = row.records
        details, share = record["details"], scores.coverage(record)
        obstacle = why_unranked(row)
        lacks = uneven and share < 1
        if not obstacle and lacks and share < scores.LEAST_COVERAGE and scores.items_of(record) != fullest:
            obstacle = (
                f"not ranked: it lacks items that others have, and covers under {scores.LEAST_COVERAGE:.0%}"
            )
        if not obstacle and (adjust or lacks) and scores.span(record) is None:
            obstacle = "not ranked: it has no chance level, as with --resamples 0"
        loss = scores.forfeit(record) * lacks
        term = scores.term(record, row.parts, adjust=adjust, loss=loss)
        standings.append(None if obstacle else [term if adjust else term.scaled(scores.direction(record))])
        counted = (record["value"] or 0) - loss * (scores.span(record) or 0)
        notes = [
            obstacle or (record["ci_low"] is None and "no interval: ranked by value alone"),
            not obstacle and loss and f"ranked as {number(counted)}, for the items that it lacks",
            row.parts and details.get("partial_panel") and "panel member",
            details.get("layer", "static") != "static" and f"layer {details['layer']}",
            details.get("above_ceiling") and "above the ceiling",
            "below_chance" in details and f"below chance: {details['below_chance']}",
            "truncated" in details and f"{details['truncated']} truncated",
        ]
        row.notes = said(*notes)
    for row, rank in zip(rows, ranks(standings), strict=True):
        row.rank = rank


def _marks(records: Sequence[Record], others: Sequence[Record]) -> list[str]:
    first, provenance, found = records[0], records[0]["provenance"], footing(records[0])
    against = first["reference"]
    if against == PANEL:
        panel = provenance.get("panel")
        against = " + ".join(panel_members(records)) if panel == "custom" else f"panel {panel}"
    rivals = [footing(other) for other in others]
    other_data = any(found != rival == found._replace(data_hash=rival.data_hash) for rival in rivals)
    options = Counter(
        f"{name}={value!r}"
        for record in records
        for name, value in record["provenance"].get("task_options", {}).items()
        if name not in record["provenance"].get("settings", {})
    )
    marks = [
        f"against {against}" if between_models(first) else f"protocol {first['protocol']}",
        any(rival.version != found.version for rival in rivals) and f"version {found.version}",
        *setting_names(first),
        provenance.get("authorship"),
        found.limit and f"--limit {found.limit}",
        other_data and f"data {found.data_hash[:8] or 'not loaded'}",
        *(option for option, count in options.items() if count == len(records)),
        _setting(first) in map(_setting, others)
        and f"reference weights {provenance.get('reference', '')[:8]}",
    ]
    return said(*marks)


def _about(rows: Sequence[Row], adjust: bool, remarks: Sequence[str], others: Sequence[Record]) -> str:
    records = [row.records[0] for row in rows]
    first = max(records, key=lambda record: len(record["provenance"]))
    provenance = first["provenance"]
    apart = dict.fromkeys(
        f"{what} is {mine} here and {theirs} there"
        for other in others
        for what, mine, theirs in list(differences(first, other))[:1]
    )
    return sentences(
        provenance.get("task_description"),
        provenance.get("metric_description"),
        first["reference"] == PANEL
        and panel_members(records)
        and f"The score is the mean against {', '.join(panel_members(records))}",
        first["better"] == "lower" and "Lower is better",
        adjust
        and "Chance differs from model to model, so the rank and the interval are the adjusted score's",
        any(map(scores.is_best_layer, records))
        and "A score is the best of a model's layers, so it is biased upward, and more for a deep model",
        any(row.parts and row.records[0]["details"].get("partial_panel") for row in rows) and PANEL_RULE,
        *remarks,
        apart and f"Kept apart from other tables of this task: {'; '.join(apart)}",
        *(
            f"{label}: {text}"
            for label, field in (("Data", "authorship"), ("Citation", "citation"), ("Licence", "licence"))
            if (text := provenance.get(field))
        ),
    )
