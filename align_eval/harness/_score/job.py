"""The scoring job: it runs every metric on every draw, for a set of comparisons.

The draws are the outer loop, so that the work on one layer, such as ranking its distances, is done once in a draw
and serves every layer that it is compared with. `_DrawScorer.score` does one draw in three steps:

1. It lists the metric calls that the draw needs.
2. It has the task's data make the samples for those calls.
3. It runs the calls on threads, and turns what the metrics return into estimates.

A call whose scores give their units' influence is made on the whole sample alone: see `influence.py`.
"""

import hashlib
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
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
from align_eval.harness._plan.layers import LayerChoice
from align_eval.harness._score.comparisons import (
    LayerComparison,
    ModelLayer,
    connected_components,
    count_undirected,
    layers_of,
)
from align_eval.harness._score.draws import WHOLE, PlannedDraw, plan_draws, score_every_draw
from align_eval.harness._score.estimates import Estimate, NoSample, measure, sample_or_why_not
from align_eval.harness._score.influence import SharedWords
from align_eval.harness._score.timing import ParallelMap, ReportingPool, relative_cost
from align_eval.harness._threads import threads

Estimates: TypeAlias = dict[LayerComparison, list[Estimate]]
_RunAll: TypeAlias = Callable[[list[Callable[[], Any]]], list[Any]]
_Words: TypeAlias = dict[tuple[int, bool], tuple[str | None, SharedWords]]
"""By part, and whether the layer is `static`: which units were last covered, and their words. All layers share it."""
_MOST_LISTED = 100_000
_FOR_CHANCE = 4
"""Without resamples, a chance level that is needed gets the permutations of this many."""


@dataclass(frozen=True, kw_only=True)
class ScoreJob:
    data: Judgements
    comparisons: Sequence[LayerComparison]
    vectors: Mapping[ModelLayer, Array]
    """Each has a row for each of the task's stimuli, which is NaN where the model has no vector."""
    metrics: Sequence[Metric]
    options: Options
    seed: int
    resamples: int
    needs_chance: Collection[str] = ()
    """The metrics whose chance level is estimated even without resamples."""
    splits: int = 0
    """Into how many pairs of halves each draw is cut, for the metrics whose layer is cross-fitted."""
    explain: bool = False
    workers: int = 1
    parallel_map: ParallelMap | None = None
    """Where the pieces of a draw run, if a sample is large enough for its metrics to cut it up."""
    report: Callable[[float], None] | None = None
    """Such a large job tells it what share is done."""

    @property
    def gpus(self) -> int:
        """Scoring needs none: it ranks and sums on the processor, where the products must then be."""
        return 0

    @property
    def draws(self) -> list[PlannedDraw]:
        parts = self.data.parts()
        permutations = max(self.permutations(part, metric) for part in parts for metric in self.metrics)
        return plan_draws(self.resamples, permutations, self.splits, any(part.fits for part in parts))

    def permutations(self, part: Part, metric: Metric) -> int:
        """How many estimate the metric's chance level on a part of the data."""
        traits = Traits.of(metric)
        # The best of several layers has a higher chance level than each of them.
        if traits.chance is not None and LayerChoice.of(traits).rule != "best":
            return 0
        return part.permutations(self.resamples or (_FOR_CHANCE if metric.name in self.needs_chance else 0))

    def run(self) -> Iterator[Estimates]:
        components, score = connected_components(self.comparisons), partial(self._score, {})
        with threads(min(self.workers, count_undirected(self.comparisons))) as on_threads:
            if len(components) >= self.workers and not self.parallel_map:
                # Components share no layer, so each gets a thread and none waits for another's draw.
                results = on_threads([partial(score, c, _in_order, self._pool(1)) for c in components])
            else:
                pool = self._pool(len(components))
                results = [score(component, on_threads, pool) for component in components]
        yield {comparison: estimates for result in results for comparison, estimates in result.items()}

    def _pool(self, components: int) -> ReportingPool:
        total_cost = components * sum(map(relative_cost, self.draws))
        return ReportingPool(self.parallel_map or _serial_map, self.report, total_cost)

    def _score(
        self,
        shared_words: _Words,
        comparisons: Sequence[LayerComparison],
        run_all: _RunAll,
        pool: ReportingPool,
    ) -> Estimates:
        return score_every_draw(_DrawScorer(self, comparisons, run_all, pool, shared_words).score, self.draws)


def _serial_map(function: Callable[[Any, Any], Any], shared: Any, pieces: Sequence[Any]) -> Iterator[Any]:
    return map(partial(function, shared), pieces)


def _in_order(functions: list[Callable[[], Any]]) -> list[Any]:
    """Like `threads`, it empties the list, so that each function's samples are freed when it is done."""
    return [functions.pop(0)() for _ in range(len(functions))]


class _MetricCall(NamedTuple):
    """One metric on one part of the data, for one comparison. The metric and the part are given by position."""

    comparison: LayerComparison
    part: int
    metric: int


class _Samples(NamedTuple):
    """What the metrics get for one comparison and part, in one draw."""

    by_group: Mapping[int, object]
    """An averaged part has a sample for each of its groups. Any other part has one, under the key 0."""
    rows: Array
    """The units in the draw."""
    coverage: Array
    """For every unit of the part, the share of it that has vectors."""


class _SharedVectors:
    """The layers' vectors, and the rows that were taken from them. What metrics derive is kept with those rows.

    The whole sample's rows last through its permutations, and a half's rows through its inner halves. Rows that
    only a permutation or an inner half takes are dropped with it.
    """

    def __init__(self, vectors: Mapping[ModelLayer, Array]) -> None:
        self._whole = {layer: Representation(rows) for layer, rows in vectors.items()}
        self._taken: dict[ModelLayer, dict[bytes, Representation]] = defaultdict(dict)

    def for_draw(self, draw: PlannedDraw) -> Callable[[LayerComparison], Vectors]:
        if draw.kind == "half" and not draw.is_inner:
            self._taken.clear()
        taken: dict[ModelLayer, MutableMapping[bytes, Representation]]
        taken = {layer: self._taken[layer] for layer in self._whole}
        if draw.kind == "permuted" or draw.is_inner:
            taken = {layer: ChainMap({}, lasting) for layer, lasting in taken.items()}

        def vectors(comparison: LayerComparison) -> Vectors:
            other, tested = comparison
            reference = Vectors(self._whole[other], taken[other]) if other else None
            return Vectors(self._whole[tested], taken[tested], reference)

        return vectors


class _DrawScorer:
    """Scores some comparisons, one draw after another in the order of `plan_draws`."""

    def __init__(
        self,
        job: ScoreJob,
        comparisons: Sequence[LayerComparison],
        run_all: _RunAll,
        pool: ReportingPool,
        shared_words: _Words,
    ) -> None:
        self._job, self._comparisons, self._run_all, self._pool = job, comparisons, run_all, pool
        self._shared_words = shared_words
        layers = layers_of(comparisons)
        self._vectors = _SharedVectors({layer: job.vectors[layer] for layer in layers})
        self._parts = {layer: job.data.parts(static=layer.layer == "static") for layer in layers}
        self._traits = [Traits.of(metric) for metric in job.metrics]
        self._coverage: dict[tuple[LayerComparison, int], Array] = {}
        """By comparison and part, as in `_Samples`. It is the same in every draw."""
        self._group_scores: dict[tuple[_MetricCall, bool], dict[int, list[Estimate]]] = defaultdict(dict)
        """Each group's scores, intact and under the latest permutation. A half only averages them anew."""
        self._worked_out: dict[_MetricCall, list[tuple[Estimate, Mapping[PlannedDraw, float]]]] = {}
        """The scores of each call that need not be made again, with their values on the draws."""

    def score(self, draw: PlannedDraw) -> Estimates:
        self._pool.start(draw)
        needed = {comparison: list(self._calls(comparison, draw)) for comparison in self._comparisons}
        every = {call for calls in needed.values() for call in calls}
        results = {
            call: [replace(score, value=values[draw]) for score, values in self._worked_out[call]]
            for call in every
            if draw.follows_from_influence and call in self._worked_out
        }
        for result in self._run_all(self._prepare(every - results.keys(), draw)):
            results |= result
        return {
            comparison: [estimate for call in calls for estimate in results[call]]
            for comparison, calls in needed.items()
        }

    def _explains(self, draw: PlannedDraw) -> bool:
        return self._job.explain and draw == WHOLE

    # Step 1: the calls that a draw needs.

    def _calls(self, comparison: LayerComparison, draw: PlannedDraw) -> Iterator[_MetricCall]:
        for p, part in enumerate(self._parts[comparison.tested]):
            for m, (metric, traits) in enumerate(zip(self._job.metrics, self._traits, strict=True)):
                if metric.name in part.skip or (draw.is_inner and not LayerChoice.of(traits).cross_fits):
                    continue
                directions = self._directions(comparison, part, metric, draw)
                # Each direction counts as one of the part's permutations.
                has_enough = draw.number * len(directions) >= self._job.permutations(part, metric)
                if draw.kind == "permuted" and has_enough:
                    continue
                yield from (_MetricCall(direction, p, m) for direction in directions)

    def _directions(
        self, comparison: LayerComparison, part: Part, metric: Metric, draw: PlannedDraw
    ) -> list[LayerComparison]:
        """For a symmetric score one direction serves for both, and always the same one.

        It does matter which model's items are permuted, so a permutation is scored in both directions.
        """
        is_symmetric = comparison.reference and part.symmetric and "symmetry" in metric.invariances
        if not is_symmetric or (self._explains(draw) and not part.averaged):
            return [comparison]
        first, second = sorted(comparison.layers, key=str)
        if draw.kind == "permuted":
            return [LayerComparison(first, second), LayerComparison(second, first)]
        return [LayerComparison(first, second)]

    # Step 2: their samples.

    def _prepare(
        self, calls: set[_MetricCall], draw: PlannedDraw
    ) -> list[Callable[[], dict[_MetricCall, list[Estimate]]]]:
        """For each comparison, a function that holds its samples and makes its calls."""
        by_comparison = defaultdict(list)
        for call in sorted(calls, key=str):
            by_comparison[call.comparison].append(call)
        in_order = _in_thread_order(list(by_comparison), self._job.workers)
        vectors_of = self._vectors.for_draw(draw)
        samples: dict[_MetricCall, _Samples] = {}
        for comparison in in_order:
            vectors, own = vectors_of(comparison), by_comparison[comparison]
            by_part = {p: self._samples(comparison, p, vectors, draw) for p in {call.part for call in own}}
            samples |= {call: by_part[call.part] for call in own}
        samples |= self._run_together(samples)
        return [
            partial(self._measure, {call: samples[call] for call in by_comparison[comparison]}, draw)
            for comparison in in_order
        ]

    def _samples(
        self, comparison: LayerComparison, p: int, vectors: Vectors, planned: PlannedDraw
    ) -> _Samples:
        part = self._parts[comparison.tested][p]
        if (comparison, p) not in self._coverage:
            self._coverage[comparison, p] = np.asarray(part.covered(vectors), float)[: self._job.data.limit]
        coverage = self._coverage[comparison, p]
        draw = self._draw(planned, part, coverage)
        if not (part.averaged and len(draw.rows)):
            draws = {0: draw}
        elif planned.kind == "half" or planned.is_inner:
            draws = {}  # Its groups have been scored already.
        else:
            draws = {group: replace(draw, rows=np.array([group])) for group in draw.rows.tolist()}
        share = float(coverage.mean()) if len(draw.rows) else 0.0
        by_group = {
            group: sample_or_why_not(partial(_sample, part, vectors, own), share, part.needs)
            for group, own in draws.items()
        }
        return _Samples(by_group, draw.rows, coverage)

    def _draw(self, planned: PlannedDraw, part: Part, coverage: Array) -> Draw:
        """The planned draw without the units that have no vectors."""
        if planned.follows_from_influence and (words := part.rests_on()) is not None:
            drawn = planned.mask(int(words.max(initial=0)) + 1, self._job.seed)[words[: len(coverage)]].all(
                axis=1
            )
        else:
            drawn = planned.mask(len(coverage), self._job.seed)
        return Draw(
            planned.kind,
            np.flatnonzero((coverage > 0) & drawn),
            index=planned.number,
            seed=self._job.seed,
            options=self._job.options,
            explain=self._explains(planned) and not part.averaged,
            parent=self._draw(planned.outer, part, coverage) if planned.is_inner else None,
            choosing=planned.choosing,
        )

    def _run_together(self, samples: Mapping[_MetricCall, _Samples]) -> dict[_MetricCall, _Samples]:
        """Give each `Traits.together` its metrics' samples. Returns what replaces those of any that fails."""
        failed = {}
        for together in dict.fromkeys(traits.together for traits in self._traits if traits.together):
            calls = [call for call in samples if self._traits[call.metric].together == together]
            asked = [
                (self._job.metrics[call.metric], sample)
                for call in calls
                for sample in samples[call].by_group.values()
                if not isinstance(sample, NoSample)
            ]
            try:
                together(asked, self._pool)
            except Exception as error:
                why = NoSample.of(error)
                for call in calls:
                    failed[call] = samples[call]._replace(by_group=dict.fromkeys(samples[call].by_group, why))
        return failed

    # Step 3: their estimates.

    def _measure(
        self, calls: Mapping[_MetricCall, _Samples], draw: PlannedDraw
    ) -> dict[_MetricCall, list[Estimate]]:
        results = {}
        for call, (by_group, rows, coverage) in calls.items():
            part, metric = self._parts[call.comparison.tested][call.part], self._job.metrics[call.metric]
            about: Options = {"n": len(rows), "coverage": float(coverage.mean()), "condition": part.condition}
            scores = {group: measure(metric, sample, **about) for group, sample in by_group.items()}
            if part.averaged and len(rows):
                known = self._group_scores[call, draw.kind == "permuted"]
                known.update(scores)
                groups = {group: known[group] for group in rows.tolist()}
                results[call] = _mean_over_groups(groups, coverage, self._explains(draw))
            elif draw == WHOLE:
                covered = _covered(coverage)
                worked_out = self._work_out(call, part, scores[0], rows, covered)
                results[call] = [
                    replace(
                        score.renumbered(rows), covered=covered, influence=None, from_influence=worked_out
                    )
                    for score in scores[0]
                ]
            else:
                results[call] = scores[0]
        return results

    def _work_out(
        self, call: _MetricCall, part: Part, scores: Sequence[Estimate], rows: Array, covered: str | None
    ) -> bool:
        """Work out the call's values on the halves from its units' influence, if it gives that. Returns whether."""
        draws, valued = self._job.draws, [score for score in scores if score.value is not None]
        if not (valued and all(score.influence for score in valued)):
            return False
        if not any(draw.follows_from_influence for draw in draws) or (rests_on := part.rests_on()) is None:
            return False
        key = call.part, call.comparison.tested.layer == "static"
        last, words = self._shared_words.get(key, (None, None))
        if not words or last != covered:  # The layers of one model lack the same vectors, if any.
            self._shared_words[key] = covered, (words := SharedWords(rests_on, rows, draws, self._job.seed))
        self._worked_out[call] = [
            (replace(score, influence=None, samples=()), words.values(score.value or 0.0, score.influence()))
            for score in valued
            if score.influence
        ]
        return True


def _in_thread_order(comparisons: Sequence[LayerComparison], workers: int) -> list[LayerComparison]:
    """Threads start on different layers, and are done with each before long, which frees its permuted copy."""
    place = {layer: i for i, layer in enumerate(sorted({c.tested for c in comparisons}, key=str))}
    return sorted(comparisons, key=lambda c: (place[c.tested] // workers, str(c.reference), place[c.tested]))


def _sample(part: Part, vectors: Vectors, draw: Draw) -> object:
    """A sample that has room for the options gets them, so that the protocol reaches every kind of data."""
    sample: Any = part.sample(vectors, draw)
    if isinstance(sample, Pair | Concepts) and not sample.options:
        return replace(sample, options=draw.options)
    return sample


def _covered(coverage: Array) -> str | None:
    """A digest of which units were scored, if not all were. It shows whether two models share them."""
    if coverage.min() == 1:
        return None
    if len(coverage) > _MOST_LISTED:
        return hashlib.sha256(coverage.tobytes()).hexdigest()[:16]
    return digest(coverage.tolist())[:16]


def _mean_over_groups(groups: Mapping[int, list[Estimate]], coverage: Array, explain: bool) -> list[Estimate]:
    """Groups without a value are left out, and count against the coverage."""
    everything = [(group, estimate) for group, estimates in groups.items() for estimate in estimates]
    if failed := [estimate for _, estimate in everything if estimate.failed]:
        return failed[:1]
    by_key: dict[object, dict[int, Estimate]] = defaultdict(dict)
    for group, estimate in everything:
        if estimate.value is not None:
            by_key[estimate.key][group] = estimate
    if not by_key:
        return [replace(estimate, n=0) for _, estimate in everything[:1]]
    means = []
    for scored in by_key.values():
        values = {group: estimate.value or 0.0 for group, estimate in scored.items()}
        shares = np.where(np.isin(np.arange(len(coverage)), list(values)), coverage, 0.0)
        mean = replace(
            next(iter(scored.values())),
            value=float(np.mean(list(values.values()))),
            n=len(values),
            details={},
            influence=None,
            coverage=float(shares.mean()),
            covered=_covered(shares),
            flag=next((estimate.flag for estimate in scored.values() if estimate.flag), ""),
            samples=[{"group": group, "value": value} for group, value in values.items() if explain],
        )
        means.append(mean)
    return means
