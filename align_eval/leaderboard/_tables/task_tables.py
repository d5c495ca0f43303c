"""A table for each main score of each task, and for each setting in which it was run."""

from collections import Counter
from collections.abc import Iterator, Sequence

from align_eval._records import Record, key
from align_eval.core import Options
from align_eval.leaderboard._render.terminal import score_name
from align_eval.leaderboard._select.merge import data_of, grouped
from align_eval.leaderboard._select.selection import at_main_layers, without_panel_parts
from align_eval.leaderboard._tables.ranking import Standing, ranks
from align_eval.leaderboard._tables.table import FLAGGED, Cell, Row, Table, in_order, number_cell

_SCORE = ("metric", "params", "condition")


def task_tables(records: Sequence[Record]) -> Iterator[Table]:
    for _, of_task in sorted(grouped(records, lambda record: record["task"]).items()):
        places = grouped(at_main_layers(without_panel_parts(of_task)), _place)
        heads = [head for found in places.values() for head in _heads(found)]
        sets = [rows for alike in grouped(heads, _setting).values() for rows in _by_panel(alike)]
        sets.sort(key=lambda rows: (_order(rows[0]), -len(rows)))
        for rows in sets:
            yield _table(rows, places, [other[0] for other in sets if other is not rows])


def why_unranked(record: Record) -> str:
    """Empty for a score that is ranked."""
    details = record["details"]
    if record["value"] is None:
        reason = str(record.get("reason", "")).partition("\n")[0][:160]
        return f"{record['status'].replace('_', ' ')}: {reason}"
    if "conflict" in record:
        return f"not ranked: the folders disagree, and this value is from {record['conflict']}"
    if "flag" in details:
        return f"not ranked: {details['flag']}"
    if details.get("partial_panel"):
        return f"not ranked: a panel member's mean over the other {len(details['references'])}"
    return "" if record["main"] and record["metric"] != "l_objective" else "never ranked"


def _is_plain_l(record: Record, params: Options | None = None) -> bool:
    """L at beta 1 and the main readout, for people's categories or the partition that `params` names."""
    wanted = {**(params or {"partition": "human"}), "beta": 1.0}
    return (record["metric"], record["params"], record["condition"]) == ("l_objective", wanted, None)


def _place(record: Record) -> tuple[object, ...]:
    against = record["reference"], record["provenance"].get("reference")
    return record["model"], record["layer"], *against, data_of(record)


def _heads(found: Sequence[Record]) -> list[Record]:
    """The records of one place that get a row. L and flagged scores do if no main score stands there."""
    mains = [record for record in found if record["main"]]
    flagged = [record for record in found if "flag" in record["details"]]
    return mains or flagged + [
        record for record in found if _is_plain_l(record) and record["layer"] == "peak"
    ]


def _setting(record: Record) -> tuple[object, ...]:
    layer = record["layer"] if record["reference"] == "human" else None
    panel = record["provenance"].get("panel") if record["reference"] == "panel" else None
    return key(record, _SCORE), layer, record["reference"], panel, data_of(record)


def _by_panel(records: Sequence[Record]) -> list[list[Record]]:
    """Split by the references' weights. A partial mean or a failure joins the rows that it belongs with."""

    def members(record: Record) -> set[str]:
        return set(record["details"].get("references", ()))

    guests = [
        record for record in records if record["value"] is None or record["details"].get("partial_panel")
    ]
    hosts = grouped((r for r in records if r not in guests), lambda r: r["provenance"].get("reference"))
    sets, homeless = sorted(hosts.values(), key=len, reverse=True), list[Record]()
    for guest in guests:
        next((rows for rows in sets if members(guest) <= members(rows[0])), homeless).append(guest)
    return [rows for rows in (*sets, homeless) if rows]


def _order(record: Record) -> tuple[object, ...]:
    protocol, _, limit = data_of(record)
    return limit, record["reference"] != "panel", protocol, not record["main"], score_name(record)


def _table(
    records: Sequence[Record], places: dict[tuple[object, ...], list[Record]], others: Sequence[Record]
) -> Table:
    first = records[0]
    provenance = first["provenance"]
    found = ranks([None if why_unranked(record) else Standing.of(record) for record in records])
    flagged = {
        key(other, _SCORE)
        for record in records
        for other in places[_place(record)]
        if "flag" in other["details"]
    }
    rows = [
        Row(
            records=[record],
            rank=rank,
            **{field: record[field] for field in ("value", "ci_low", "ci_high", "chance")},
            beside=dict(_beside(record, places[_place(record)], flagged)),
            notes=_notes(record),
        )
        for record, rank in zip(records, found, strict=True)
    ]
    return Table(
        task=first["task"],
        score=score_name(first) + f" at {first['layer']}" * (first["reference"] == "human"),
        protocol=first["protocol"],
        rows=in_order(rows),
        marks=_marks(records, others),
        about=" ".join(
            f"{label}: {provenance[field].rstrip('.')}."
            for label, field in (("Data", "authorship"), ("Citation", "citation"), ("Licence", "licence"))
            if provenance.get(field)
        ),
    )


def _marks(records: Sequence[Record], others: Sequence[Record]) -> list[str]:
    first, provenance = records[0], records[0]["provenance"]
    protocol, data, limit = data_of(first)
    against = first["reference"]
    if against == "panel":
        members = sorted({name for record in records for name in record["details"].get("references", ())})
        against = (
            " + ".join(members) if provenance.get("panel") == "custom" else f"panel {provenance['panel']}"
        )
    other_data = any(
        data_of(other)[::2] == (protocol, limit) and data_of(other)[1] != data for other in others
    )
    options = Counter(
        f"{name}={value!r}"
        for r in records
        for name, value in r["provenance"].get("task_options", {}).items()
    )
    marks = [
        f"protocol {protocol}" if against == "human" else f"against {against}",
        provenance.get("authorship"),
        limit and f"--limit {limit}",
        other_data and f"data {data[:8] or 'not loaded'}",
        *(option for option, count in options.items() if count == len(records)),
        _setting(first) in map(_setting, others)
        and f"reference weights {provenance.get('reference', '')[:8]}",
    ]
    return [mark for mark in marks if mark]


def _notes(record: Record) -> list[str]:
    details = record["details"]
    notes = [
        why_unranked(record) or (record["ci_low"] is None and "no interval: ranked by value alone"),
        details.get("layer", "static") != "static" and f"layer {details['layer']}",
        "drop" in details and f"drop {details['drop']:z.3f}",
        "truncated" in details and f"{details['truncated']} truncated",
    ]
    return [note for note in notes if note]


def _beside(head: Record, found: Sequence[Record], flagged: set[str]) -> Iterator[tuple[str, Cell]]:
    """L, the task's other RSA scores, and any score that is flagged for one of the table's models."""
    k = next((record["details"].get("k") for record in found if _is_plain_l(record)), None)
    for record in sorted(found, key=lambda record: (record["metric"] != "rsa", score_name(record))):
        if key(record, _SCORE) == key(head, _SCORE) or record["value"] is None or "conflict" in record:
            continue
        metric, params, details = record["metric"], record["params"], record["details"]
        if _is_plain_l(record):
            yield "L human", number_cell(record["value"])
        elif _is_plain_l(record, {"partition": "kmeans", "k": k}):
            yield "L k-means", number_cell(record["value"])
        elif key(record, _SCORE) in flagged or (metric in ("rsa", "cf_rsa") and not params):
            yield score_name(record), number_cell(record["value"], FLAGGED * ("flag" in details))
            if record["condition"] == "perturbed" and "drop" in details:
                yield "Drop", number_cell(details["drop"])
