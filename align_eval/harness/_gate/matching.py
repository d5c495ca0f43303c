"""Finds each score of an old run in a new one: the main scores, and those that are gated beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from align_eval._results import Record, differ, grouped
from align_eval.core import UsageError
from align_eval.harness._gate.refusal import Incomparable, for_each_pair, require_same_key
from align_eval.harness._gate.rules import Rule, Rules
from align_eval.harness._gate.runs import GatedResults, Layers, can_be_gated, gated_as

_ABSENT = "not among NEW's scores"


@dataclass(frozen=True)
class Match:
    """The records whose mean is a score in each run. There are none where a run has no value to compare."""

    record: Record
    old: Sequence[Record] = ()
    new: Sequence[Record] = ()
    note: str = ""


def match(
    old: GatedResults, new: GatedResults, stand_ins: Sequence[Record]
) -> tuple[list[Match], list[Match]]:
    """First every main score of either run and every failure of the new one, then OLD's stand-ins for main scores."""
    if not (old.mains or stand_ins):
        raise UsageError("There is nothing to compare: OLD has no main score with a value.")
    errors = {(record.job, record.reason): record for record in new if record.status == "error"}
    pairs, lost, added = _paired(old.mains, new.mains)
    other_pairs, others_lost, _ = _paired(stand_ins, list(filter(can_be_gated, new)) if stand_ins else [])
    if not (pairs or other_pairs or errors or old.jobs.keys() & new.jobs.keys()):
        raise UsageError(
            f"There is nothing to compare: OLD has {_contents(old)}, and NEW has {_contents(new)}."
        )
    matched = for_each_pair(
        pairs + other_pairs, lambda before, now: _on_shared_references(before, now, old, new)
    )

    def missing(score: Record) -> Match:
        if cause := _cause(score, new):
            errors.pop((cause.job, cause.reason), None)
        return Match(score, old=[score], note=(cause and _why_not_gated(cause)) or _ABSENT)

    mains = [*matched[: len(pairs)], *map(missing, lost)]
    others = [*matched[len(pairs) :], *map(missing, others_lost)]
    mains += [Match(error, note=error.reason) for error in errors.values()]
    return mains + [Match(score, new=[score], note="not among OLD's main scores") for score in added], others


def _why_not_gated(record: Record) -> str:
    return record.reason or record.flag


def _paired(
    old: Sequence[Record], new: Sequence[Record]
) -> tuple[list[tuple[Record, Record]], list[Record], list[Record]]:
    """The pairs of records of one score, and then the records of each run that have no partner.

    The most alike are paired first. Two that cannot be compared are paired last, so that the refusal can say why.
    """
    rivals = grouped(new, gated_as)
    candidates = [(before, now) for before in old for now in rivals.get(gated_as(before), ())]
    partners: dict[Record, Record] = {}
    taken = set()
    for before, now in sorted(candidates, key=lambda pair: _unlikeness(*pair)):
        if before not in partners and now not in taken:
            partners[before] = now
            taken.add(now)
    return (
        [(before, partners[before]) for before in old if before in partners],
        [before for before in old if before not in partners],
        [now for now in new if now not in taken],
    )


def _unlikeness(before: Record, now: Record) -> tuple[bool, ...]:
    return (
        before.comparison != now.comparison,
        differ(before.reference_fingerprints, now.reference_fingerprints),
        before.reference != now.reference,
        before.protocol != now.protocol,
    )


def _on_shared_references(before: Record, now: Record, old: GatedResults, new: GatedResults) -> Match:
    require_same_key(before, now)
    was, has = before.reference_fingerprints, now.reference_fingerprints
    if not differ(was, has):
        return Match(now, [before], [now])
    if old.tests(was, now.task) and new.tests(has, now.task):  # The models are each other's peers.
        if differ(before.model_fingerprints, now.model_fingerprints):
            first, second = sorted([now.model, now.reference])
            raise Incomparable(
                f"{first} and {second} both changed, so neither is a fixed reference for the other"
            )
        return Match(now, note="only the reference changed, and its own row is gated")

    # A copy of a file repeats a reference.
    old_parts, new_parts = (
        [*{r.reference: r for r in parts}.values()] for parts in (old.parts(before), new.parts(now))
    )
    shared = [
        (a, b) for a in old_parts for b in new_parts if a.reference_fingerprints & b.reference_fingerprints
    ]
    old_shared, new_shared = [a for a, _ in shared], [b for _, b in shared]
    if not (
        shared
        and before.provenance.panel == now.provenance.panel
        and _lacks_only_itself(before, [part for part in new_parts if part not in new_shared])
        and _lacks_only_itself(now, [part for part in old_parts if part not in old_shared])
    ):
        raise Incomparable(
            f"other references: {_listed(old_parts)} in OLD, and {_listed(new_parts)} in NEW",
            {("--reference", ""): [part.reference for part in old_parts]}
            if before.provenance.panel == "custom"
            else {},
        )
    if len(shared) == len(old_parts) == len(new_parts):
        return Match(now, [before], [now])
    names = ", ".join(sorted(part.reference for part in new_shared))
    return Match(now, old_shared, new_shared, f"on the references that both have: {names}")


def _lacks_only_itself(score: Record, lacking: Sequence[Record]) -> bool:
    # The default panel also leaves out a member's weights in another dtype, which have another fingerprint.
    member = score.details.partial_panel and not score.provenance.has_own_references
    itself = all(part.reference_fingerprints & score.model_fingerprints for part in lacking)
    return itself or (member and len(lacking) == 1)


def _listed(parts: Sequence[Record]) -> str:
    named = (f"{part.reference} ({(part.provenance.reference or '')[:8]})" for part in parts)
    return ", ".join(sorted(named)) or "a panel"


def _cause(score: Record, new: GatedResults) -> Record | None:
    """The new run's record that says why it lacks a score, if there is one."""
    records = new.jobs.get(score.job, [])
    own = [
        record
        for record in records
        if record.reference == score.reference and gated_as(record) == gated_as(score)
    ]
    # A job that failed early could not know its layer or references, so its record has another key.
    return next(iter(own + [record for record in records if record.status == "error"]), None)


def _contents(results: GatedResults) -> str:
    models, tasks = {record.model for record in results}, {record.task for record in results}
    return f"{', '.join(sorted(models))} on {', '.join(sorted(tasks))}" if tasks else "none of those tasks"


def further(mains: Sequence[Match], old: GatedResults, new: GatedResults, rules: Rules) -> list[Match]:
    """The last layer of each main score, and the layers and metrics that were asked for. Each is given once."""

    def identity(scores: Match) -> tuple[Record, ...]:
        return tuple(scores.old or [scores.record])

    met: set[int | str] = set()
    matches = {identity(main): main for main in mains}
    known = len(matches)
    for main in mains:
        for other in _beside(
            main, Layers(old, main.old), Layers(new, main.new), rules.of(main.record.task), met
        ):
            matches.setdefault(identity(other), other)
    for rule in [rules.of(main.record.task) for main in mains]:
        for kind, names in (("metric", rule.metrics), ("layer", rule.layers)):
            for name in set(names) - met:
                raise UsageError(
                    f"Neither run has a score to gate for the {kind} {name}. Run both with --{kind}s."
                )
    for_each_pair([(m.old[0], m.new[0]) for m in matches.values() if m.old and m.new], require_same_key)
    return list(matches.values())[known:]


def _beside(main: Match, before: Layers, now: Layers, rule: Rule, met: set[int | str]) -> Iterator[Match]:
    """`met` gathers the layers and metrics that were asked for and found."""
    asked: list[int | str | None] = [None, *(layer for layer in rule.layers if layer != "all")]
    for score in dict.fromkeys([main.record.score, *now.scores(rule.metrics), *before.scores(rule.metrics)]):
        layers = list(asked)
        if "all" in rule.layers:
            layers += [layer for layer in before.of(score) if layer in now.of(score)]
        if rule.holds("last-layer"):
            layers.append("last")
        for wanted in layers:
            was, has = before.at(score, wanted), now.at(score, wanted)
            if not (records := has or was) or records[0].better is None:
                continue
            met.update(name for name in (records[0].metric, wanted, "all") if name is not None)
            had_value, has_value = (bool(side) and all(map(can_be_gated, side)) for side in (was, has))
            if not had_value:
                if wanted in asked and has_value:
                    yield Match(has[0], note="OLD has no value for it")
            elif has_value:
                yield Match(has[0], was, has, main.note)
            elif has or wanted in asked:
                yield Match(was[0], old=was, note=next(filter(None, map(_why_not_gated, has)), _ABSENT))
            else:
                yield Match(was[0], note="NEW did not score its last layer")
