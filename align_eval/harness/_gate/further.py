"""The scores that are gated beside a main one: its last layer, and the layers and metrics that were asked for."""

import json
from collections.abc import Iterator, Sequence

from align_eval._records import Record, key
from align_eval.harness._gate.matching import Match, why_not
from align_eval.harness._gate.rules import Rule
from align_eval.harness._gate.runs import SETTING, Run, is_gated


class Curves:
    """Every score of one run that stands with a match's records: by setting and layer, a record for each of them."""

    def __init__(self, run: Run, records: Sequence[Record]) -> None:
        first, *others = (
            {(key(each, SETTING), each["layer"]): each for each in run.siblings(r)} for r in records
        )
        self._rows = {
            at: [row, *(other[at] for other in others)]
            for at, row in first.items()
            if all(at in other for other in others)
        }
        self._own = records[0]["layer"]
        ends = (round(int(layer) / depth) for (_, layer), row in first.items() if (depth := row.get("depth")))
        self._last = next(ends, None)

    def settings(self, metrics: Sequence[str]) -> list[str]:
        return list(
            dict.fromkeys(
                setting for (setting, _), rows in self._rows.items() if rows[0]["metric"] in metrics
            )
        )

    def layers(self, setting: str) -> list[int | str]:
        return [layer for each, layer in self._rows if each == setting and layer not in ("peak", "mean")]

    def at(self, setting: str, wanted: int | str | None) -> list[Record]:
        """`None` is the match's own layer, and a negative number counts from the last."""
        layer = self._own if wanted is None else -1 if wanted == "last" else wanted
        if isinstance(layer, int) and layer < 0 and self._last is not None:
            layer += self._last + 1
        # Where a whole metric is undefined, its one row has no params.
        found = self._rows.get((setting, layer))
        return found or [
            row
            for (_, at), rows in self._rows.items()
            if at == layer
            for row in rows[:1]
            if _stands_for(row, setting)
        ]


def _stands_for(row: Record, setting: str) -> bool:
    metric, _, condition = json.loads(setting)
    return row["value"] is None and (row["metric"], row["params"], row["condition"]) == (
        metric,
        {},
        condition,
    )


def further(scores: Match, old: Run, new: Run, rule: Rule, met: set[int | str]) -> Iterator[Match]:
    """`met` gathers the layers and metrics that were asked for and found."""
    before, now = Curves(old, scores.old), Curves(new, scores.new)
    for setting in dict.fromkeys(
        [key(scores.record, SETTING), *now.settings(rule.metrics), *before.settings(rule.metrics)]
    ):
        both = [layer for layer in before.layers(setting) if layer in now.layers(setting)]
        asked: list[int | str | None] = [None, *(layer for layer in rule.layers if layer != "all")]
        for wanted in [*asked, *both * ("all" in rule.layers), *["last"] * rule.holds("last-layer")]:
            was, has = before.at(setting, wanted), now.at(setting, wanted)
            if not (rows := has or was) or rows[0]["better"] is None:
                continue
            met.update(each for each in (rows[0]["metric"], wanted, "all") if each is not None)
            if not _usable(was):
                if wanted in asked and _usable(has):
                    yield Match(has[0], note="OLD has no value for it")
            elif _usable(has):
                yield Match(has[0], was, has, scores.note)
            elif has or wanted in asked:
                yield Match(
                    was[0], old=was, note=next(filter(None, map(why_not, has)), "not among NEW's scores")
                )
            else:
                yield Match(was[0], note="NEW did not score its last layer")


def _usable(records: Sequence[Record]) -> bool:
    return bool(records) and all(record["status"] == "ok" and is_gated(record) for record in records)
