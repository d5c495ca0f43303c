"""The columns of a task's table besides its main score."""

from collections.abc import Iterator, Sequence

from align_eval._records import Record, key
from align_eval.leaderboard._names import score_name
from align_eval.leaderboard._select.merge import is_disputed
from align_eval.leaderboard._tables import scores
from align_eval.leaderboard._tables.table import (
    ADJUSTED,
    FLAGGED,
    INTERVAL,
    Cell,
    Row,
    interval_cell,
    number_cell,
)

SCORE = ("metric", "params", "condition")
DROP = "Drop"
_WORDS_ALONE = "bow:"


def fill(rows: Sequence[Row], places: Sequence[Sequence[Record]], adjust: bool) -> list[str]:
    """`places` holds all that was scored where each row was. Returns what a reader must know of the columns."""
    flagged = {key(record, SCORE) for found in places for record in found if "flag" in record["details"]}
    perturbed = []
    for row, found in zip(rows, places, strict=True):
        (head,) = row.records
        others = [r for r in found if r is not head and r["value"] is not None and not is_disputed(r)]
        row.beside = dict(_of_the_score(head, adjust)) | dict(_of_others(head, others, flagged))
        same = key(head, ("metric", "condition"))
        alike = [r for r in others if "beside" in r and key(r, ("metric", "condition")) == same]
        row.variants = {record["beside"]: number_cell(record["value"]) for record in alike}
        dropped = [record for record in others if "drop" in record["details"] and not scores.doubt(record)]
        # A main score that is not itself perturbed says nothing of the perturbation, so the drop leads.
        if dropped and "drop" not in head["details"]:
            perturbed.append((row, min(dropped, key=lambda r: ("beside" not in r, score_name(r)))))
    kinds = {row.records[0]["details"].get("noise_ceiling_kind") for row in rows if "Ceiling" in row.beside}
    return [*(f"The ceiling: {kind}" for kind in sorted(filter(None, kinds))), *_lead_with_drops(perturbed)]


def by_drop(rows: Sequence[Row]) -> list[Row]:
    """The largest drop first, in a table that leads with it."""
    return sorted(rows, key=lambda row: (not row.ahead, row.ahead and -(row.ahead[DROP].number or 0)))


def _of_the_score(head: Record, adjust: bool) -> Iterator[tuple[str, Cell]]:
    details = head["details"]
    if adjust:
        value, low, high = scores.adjusted_estimate(head)
        yield from ((ADJUSTED, number_cell(value)), (INTERVAL, interval_cell(low, high)))
    if (ceiling := scores.ceiling(head)) is not None:
        yield "Ceiling", number_cell(ceiling)
        if (share := details.get("ceiling_share")) is not None:
            yield "Share of ceiling", Cell(f"{share:z.0%}", share)
    if "drop" in details:
        yield DROP, number_cell(details["drop"])


def _of_others(head: Record, others: Sequence[Record], flagged: set[str]) -> Iterator[tuple[str, Cell]]:
    """The scores that ask to stand beside the main one, its own in their conditions, and any that is flagged."""
    conditions = {record["condition"] for record in others if "beside" in record}
    wanted = flagged | {key({**head, "condition": condition}, SCORE) for condition in conditions}
    for record in sorted(others, key=score_name):
        if "stands_for" not in record and ("beside" in record or key(record, SCORE) in wanted):
            condition = f" ({record['condition']})" * bool(record["condition"])
            title = record["beside"] + condition if "beside" in record else score_name(record)
            yield title, number_cell(record["value"], FLAGGED * ("flag" in record["details"]))


def _lead_with_drops(perturbed: Sequence[tuple[Row, Record]]) -> Iterator[str]:
    if not perturbed:
        return
    name = score_name(
        min((record for _, record in perturbed), key=lambda r: ("beside" not in r, score_name(r)))
    )
    alike = [(row, record) for row, record in perturbed if score_name(record) == name]
    words = next((r for _, r in alike if r["provenance"]["model"].get("spec") == _WORDS_ALONE), None)
    for row, record in alike:
        row.ahead = {
            DROP: number_cell(record["details"]["drop"]),
            "Drop's 95% interval": interval_cell(*record["details"].get("drop_ci") or (None, None)),
            "Bag of words' drop": number_cell(words["details"]["drop"] if words else None),
        }
    yield f"The drop is the intact score minus {name}. Rows go by the drop, and the rank is the intact score's"
    yield (
        "A drop no larger than the bag of words' can come from the changed words alone"
        if words
        else f"Add --model {_WORDS_ALONE} to see how much of a drop the changed words alone explain"
    )
