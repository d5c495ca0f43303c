"""Scores a tile of links on every draw, so that each side's share of the work is done once for all its partners."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from align_eval._storage import digest
from align_eval.core import (
    Array,
    Concepts,
    Draw,
    Judgements,
    Metric,
    Options,
    Pair,
    Part,
    Representation,
    Traits,
    Vectors,
)
from align_eval.harness._plan.links import Link, Side, connected
from align_eval.harness._score.pace import Pace, Spread, weight
from align_eval.harness._score.schedule import Turn, resample, turns
from align_eval.harness._score.statistics import Estimate, drawn, measure
from align_eval.harness._threads import threads

_Runner: TypeAlias = Callable[[list[Callable[[], Any]]], list[Any]]


@dataclass(frozen=True, kw_only=True)
class ScoreJob:
    data: Judgements
    links: Sequence[Link]
    vectors: Mapping[Side, Array]
    """A row for each of the task's stimuli; NaN where the model has none."""
    metrics: Sequence[Metric]
    options: Options
    seed: int
    resamples: int
    splits: int = 0
    """Into how many pairs of halves each draw is cut, for the metrics whose layer is cross-fitted."""
    explain: bool = False
    device: str = "cpu"
    workers: int = 1
    spread: Spread | None = None
    """Where the pieces of a draw run, if a sample is large enough for its metrics to cut it up."""
    report: Callable[[float], None] | None = None
    """Told what share of such a job is done."""

    @property
    def gpus(self) -> int:
        return int(self.device != "cpu")

    @property
    def schedule(self) -> list[Turn]:
        estimated = any(Traits.of(metric).chance is None for metric in self.metrics)
        most = max(part.permutations(self.resamples) for part in self.data.parts()) * estimated
        return turns(self.resamples, most, self.splits, any(part.fits for part in self.data.parts()))

    def run(self) -> Iterator[dict[Link, list[Estimate]]]:
        apart = connected(self.links)  # such as layers, which share nothing and need not wait for each other
        with threads(min(self.workers, len({frozenset(link) for link in self.links}))) as run:
            if len(apart) >= self.workers and not self.spread:
                found = run([partial(self._score, links, _in_turn, self._pace(1)) for links in apart])
            else:
                pace = self._pace(len(apart))
                found = [self._score(links, run, pace) for links in apart]
        yield {link: estimates for some in found for link, estimates in some.items()}

    def _pace(self, rounds: int) -> Pace:
        return Pace(self.spread or _here, self.report, rounds * sum(map(weight, self.schedule)))

    def _score(self, links: Sequence[Link], run: _Runner, pace: Pace) -> dict[Link, list[Estimate]]:
        return resample(_Scorer(self, links, run, pace).score, self.schedule)


def _here(function: Callable[[Any, Any], Any], shared: Any, pieces: Sequence[Any]) -> Iterator[Any]:
    return map(partial(function, shared), pieces)


def _in_turn(calls: list[Callable[[], Any]]) -> list[Any]:
    return [calls.pop(0)() for _ in range(len(calls))]


class _Unit(NamedTuple):
    """One call of a metric, or one for each group: a link, and the positions of a part and a metric."""

    link: Link
    part: int
    metric: int


class _Drawn(NamedTuple):
    """What the metrics get for one link and part."""

    samples: Mapping[int, object]
    """The one sample; or for an averaged part, that of each unit."""
    rows: Array
    known: Array
    """What share of each unit has vectors."""


class _Scorer:
    def __init__(self, job: ScoreJob, links: Sequence[Link], run: _Runner, pace: Pace) -> None:
        self._job, self._links, self._run, self._pace = job, links, run, pace
        sides = {side for link in links for side in link.sides}
        self._every = {side: Representation(job.vectors[side], device=job.device) for side in sides}
        self._parts = {side: job.data.parts(static=side.layer == "static") for side in sides}
        self._traits = [Traits.of(metric) for metric in job.metrics]
        self._known: dict[tuple[Link, int], Array] = {}
        self._taken: dict[Side, dict[bytes, Representation]] = defaultdict(dict)
        """The rows that were taken for the whole sample, or for the half in hand."""
        self._by_group: dict[tuple[_Unit, bool], dict[int, list[Estimate]]] = defaultdict(dict)
        """Each group's scores, intact and last permuted. A half of the groups only averages them anew."""

    def score(self, turn: Turn) -> dict[Link, list[Estimate]]:
        self._pace.begin(turn)
        wanted = {link: list(self._units(link, turn)) for link in self._links}
        found: dict[_Unit, list[Estimate]] = {}
        for some in self._run(self._calls({unit for units in wanted.values() for unit in units}, turn)):
            found |= some
        return {link: [each for unit in units for each in found[unit]] for link, units in wanted.items()}

    def _units(self, link: Link, turn: Turn) -> Iterator[_Unit]:
        job = self._job
        for p, part in enumerate(self._parts[link.b]):
            for m, (metric, traits) in enumerate(zip(job.metrics, self._traits, strict=True)):
                if metric.name in part.skip or (turn.inner is not None and traits.peak != "cross_fitted"):
                    continue
                directions = self._directions(link, part, metric, turn)
                # Each direction counts as one of the part's permutations.
                wanted = turn.number * len(directions) < part.permutations(job.resamples)
                if turn.kind != "permuted" or (traits.chance is None and wanted):
                    yield from (_Unit(direction, p, m) for direction in directions)

    def _explains(self, turn: Turn) -> bool:
        return self._job.explain and turn == Turn("whole")

    def _directions(self, link: Link, part: Part, metric: Metric, turn: Turn) -> list[Link]:
        """For a symmetric score one direction serves for both, and always the same one.

        It does matter which model's items are permuted, so a permutation is scored in both directions.
        """
        explained = self._explains(turn) and not part.averaged
        if not (link.a and part.symmetric and "symmetry" in metric.invariances) or explained:
            return [link]
        first, second = sorted(link.sides, key=str)
        return (
            [Link(first, second), Link(second, first)] if turn.kind == "permuted" else [Link(first, second)]
        )

    def _calls(self, units: set[_Unit], turn: Turn) -> list[Callable[[], dict[_Unit, list[Estimate]]]]:
        by_link = defaultdict(list)
        for unit in sorted(units, key=str):
            by_link[unit.link].append(unit)
        # Threads start on different models, and are done with each before long, which frees a permuted one.
        place = {side: i for i, side in enumerate(sorted({link.b for link in by_link}, key=str))}
        links = sorted(by_link, key=lambda to: (place[to.b] // self._job.workers, str(to.a), place[to.b]))
        if turn.kind == "half" and turn.inner is None:
            self._taken.clear()
        lasts = turn.kind != "permuted" and turn.inner is None
        taken = {
            side: self._taken[side] if lasts else ChainMap({}, self._taken[side]) for side in self._every
        }
        samples: dict[_Unit, _Drawn] = {}
        for link in links:
            reference = Vectors(self._every[link.a], taken[link.a]) if link.a else None
            vectors = Vectors(self._every[link.b], taken[link.b], reference)
            parts = {p: self._drawn(link, p, vectors, turn) for p in {unit.part for unit in by_link[link]}}
            samples |= {unit: parts[unit.part] for unit in by_link[link]}
        self._together(samples)
        return [partial(self._measure, {u: samples[u] for u in by_link[link]}, turn) for link in links]

    def _together(self, samples: dict[_Unit, _Drawn]) -> None:
        """Let metrics do a draw's samples in one go. If that fails, the error stands for each of them."""
        for together in dict.fromkeys(traits.together for traits in self._traits if traits.together):
            own = {
                unit: each for unit, each in samples.items() if self._traits[unit.metric].together == together
            }
            asked = [(self._job.metrics[u.metric], each) for u in own for each in own[u].samples.values()]
            try:
                together([each for each in asked if not isinstance(each[1], Exception)], self._pace)
            except Exception as error:
                for unit, each in own.items():
                    samples[unit] = each._replace(samples=dict.fromkeys(each.samples, error))

    def _drawn(self, link: Link, p: int, vectors: Vectors, turn: Turn) -> _Drawn:
        job, part = self._job, self._parts[link.b][p]
        if (link, p) not in self._known:
            self._known[link, p] = np.asarray(part.covered(vectors), float)[: job.data.limit]
        known = self._known[link, p]

        def draw_of(turn: Turn) -> Draw:
            return Draw(
                turn.kind,
                np.flatnonzero((known > 0) & turn.keeps(len(known), job.seed)),
                index=turn.number,
                seed=job.seed,
                options=job.options,
                explain=self._explains(turn) and not part.averaged,
                parent=None if turn.inner is None else draw_of(turn.outer),
                choosing=turn.choosing,
            )

        draw, coverage = draw_of(turn), float(known.mean())
        draws = {0: draw}
        if part.averaged and len(draw.rows):
            anew = turn.inner is None and turn.kind != "half"
            draws = {unit: replace(draw, rows=np.array([unit])) for unit in draw.rows.tolist() if anew}
        coverage *= bool(len(draw.rows))
        samples = {
            unit: drawn(partial(_sample, part, vectors, each), coverage, part.needs)
            for unit, each in draws.items()
        }
        return _Drawn(samples, draw.rows, known)

    def _measure(self, units: Mapping[_Unit, _Drawn], turn: Turn) -> dict[_Unit, list[Estimate]]:
        found = {}
        for unit, (samples, rows, known) in units.items():
            part, metric = self._parts[unit.link.b][unit.part], self._job.metrics[unit.metric]
            about: Options = {"n": len(rows), "coverage": float(known.mean()), "condition": part.condition}
            each = {group: measure(metric, sample, **about) for group, sample in samples.items()}
            if part.averaged and len(rows):
                (kept := self._by_group[unit, turn.kind == "permuted"]).update(each)
                groups = {group: kept[group] for group in rows.tolist()}
                found[unit] = _mean_over_groups(groups, known, self._explains(turn))
            elif turn == Turn("whole"):
                found[unit] = [_marked(estimate.renumbered(rows), known) for estimate in each[0]]
            else:
                found[unit] = each[0]
        return found


def _sample(part: Part, vectors: Vectors, draw: Draw) -> object:
    """A sample that has room for the options gets them, so that the protocol reaches every kind of data."""
    sample: Any = part.sample(vectors, draw)
    if isinstance(sample, Pair | Concepts) and not sample.options:
        return replace(sample, options=draw.options)
    return sample


def _marked(estimate: Estimate, known: Array) -> Estimate:
    """With a digest of which units were scored, if not all, by which two models are known to share them."""
    if known.min() == 1:
        return estimate
    return replace(estimate, details={**estimate.details, "covered": digest(known.tolist())[:16]})


def _mean_over_groups(groups: Mapping[int, list[Estimate]], known: Array, explain: bool) -> list[Estimate]:
    """Groups without a value are left out, and count against the coverage."""
    everything = [(group, estimate) for group, estimates in groups.items() for estimate in estimates]
    if failed := [estimate for _, estimate in everything if estimate.failed]:
        return failed[:1]
    settings: dict[object, dict[int, Estimate]] = defaultdict(dict)
    for group, estimate in everything:
        if estimate.value is not None:
            settings[estimate.key][group] = estimate
    if not settings:
        return [replace(estimate, n=0) for _, estimate in everything[:1]]
    means = []
    for scored in settings.values():
        values = {group: each.value or 0.0 for group, each in scored.items()}
        shares = known * np.isin(np.arange(len(known)), list(values))
        mean = replace(
            next(iter(scored.values())),
            value=float(np.mean(list(values.values()))),
            n=len(values),
            details={},
            coverage=float(shares.mean()),
            flag=next((each.flag for each in scored.values() if each.flag), ""),
            samples=[{"group": group, "value": value} for group, value in values.items() if explain],
        )
        means.append(_marked(mean, shares))
    return means
