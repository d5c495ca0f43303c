"""Scores a tile of model pairs, so that each model's share of the work is done once for all its partners."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from align_eval.core import Array, Layer, Memo, Metric, Options, Pair, Representation
from align_eval.harness._execute.threads import threads
from align_eval.harness._plan.sentence_set import Contrast
from align_eval.harness._score.statistics import Draw, Estimate, draws, measure, resample


class Side(NamedTuple):
    fingerprint: str
    layer: Layer


class Link(NamedTuple):
    a: Side
    """The reference."""
    b: Side


_Unit: TypeAlias = tuple[Link, int, int]
"""A link, and the positions of a contrast and a metric."""


def permutations(contrast: Contrast, resamples: int) -> int:
    """The more texts, the less one permutation's score varies, and the more it costs."""
    return min(max(3000 // len(contrast.texts), 1), 2 * resamples)


@dataclass(frozen=True, kw_only=True)
class PairJob:
    contrasts: Sequence[Contrast]
    links: Sequence[Link]
    vectors: Mapping[Side, Array]
    """A row for each of the task's texts; NaN where the model has none."""
    metrics: Sequence[Metric]
    seed: int
    resamples: int
    explain: bool
    device: str
    workers: int

    @property
    def gpus(self) -> int:
        return int(self.device != "cpu")

    def run(self) -> Iterator[dict[Link, list[Estimate]]]:
        most = max(permutations(contrast, self.resamples) for contrast in self.contrasts)
        with threads(self.workers) as run:
            yield resample(_Scorer(self, run).score, draws(self.seed, self.resamples, most))


class _Scorer:
    def __init__(self, job: PairJob, run: Callable[..., list[dict[_Unit, list[Estimate]]]]) -> None:
        self._job, self._run = job, run
        self._views: dict[tuple[Side, bytes], Representation] = {}
        self._by_group: dict[_Unit, dict[int, list[Estimate]]] = {}
        """Each group's scores on the whole sample. A half of the groups only averages them anew."""

    def score(self, draw: Draw) -> dict[Link, list[Estimate]]:
        job = self._job
        wanted = {
            link: [
                (self._oriented(link, contrast, metric, draw), c, m)
                for c, contrast in enumerate(job.contrasts)
                for m, metric in enumerate(job.metrics)
                if metric.name not in contrast.skip
                and (draw.kind != "permuted" or draw.index < permutations(contrast, job.resamples))
            ]
            for link in job.links
        }
        found: dict[_Unit, list[Estimate]] = {}
        for some in self._run(self._calls({unit for units in wanted.values() for unit in units}, draw)):
            found |= some
        return {
            link: [estimate for unit in units for estimate in found[unit]] for link, units in wanted.items()
        }

    def _oriented(self, link: Link, contrast: Contrast, metric: Metric, draw: Draw) -> Link:
        """One direction serves for both if it can: always the same one, whatever else is in the run."""
        explained = self._job.explain and draw.kind == "whole" and contrast.groups is None
        if "symmetry" in metric.invariances and contrast.perturbed is None and not explained:
            return Link(*sorted(link, key=str))
        return link

    def _calls(self, units: set[_Unit], draw: Draw) -> list[Callable[[], dict[_Unit, list[Estimate]]]]:
        by_link = defaultdict(list)
        for unit in sorted(units, key=str):
            by_link[unit[0]].append(unit)
        # Threads start on different models, and are done with each before long, which frees a permuted one.
        turn = {side: i for i, side in enumerate(sorted({link.b for link in by_link}, key=str))}
        links = sorted(
            by_link, key=lambda link: (turn[link.b] // self._job.workers, str(link.a), turn[link.b])
        )
        if draw.kind == "half":
            self._views = {}
        permuted = {} if draw.kind == "permuted" else self._views
        calls: list[Callable[[], dict[_Unit, list[Estimate]]]] = []
        for link in links:
            memo = Memo()
            contrasts = {c for _, c, _ in by_link[link]}
            pairs = {c: self._pairs(link, self._job.contrasts[c], draw, permuted, memo) for c in contrasts}
            calls.append(partial(self._score_link, by_link[link], pairs, draw))
        return calls

    def _present(self, link: Link, contrast: Contrast) -> Array:
        columns = [(link.a, contrast.texts), (link.b, contrast.texts), (link.b, contrast.perturbed)]
        known = [
            ~np.isnan(self._job.vectors[side][:, 0][texts]) for side, texts in columns if texts is not None
        ]
        return np.logical_and.reduce(known)

    def _pairs(
        self,
        link: Link,
        contrast: Contrast,
        draw: Draw,
        b_views: dict[tuple[Side, bytes], Representation],
        memo: Memo,
    ) -> list[tuple[Array, Pair]]:
        """The rows and vectors of each group, or of the one sample."""

        def view(views: dict[tuple[Side, bytes], Representation], side: Side, texts: Array) -> Representation:
            key = side, texts.tobytes()
            if key not in views:
                in_a_row = len(texts) and (np.diff(texts) == 1).all()  # then no copy is needed
                vectors = self._job.vectors[side][slice(texts[0], texts[-1] + 1) if in_a_row else texts]
                views[key] = Representation(vectors, device=self._job.device)
            return views[key]

        present = self._present(link, contrast)
        if contrast.groups is None:
            samples = [present & draw.keeps(contrast.units)]
        else:
            samples = [present & (contrast.groups == g) for g in range(contrast.units) if draw.kind != "half"]
        explain = self._job.explain and draw.kind == "whole" and contrast.groups is None
        pairs = []
        for group, rows in enumerate(map(np.flatnonzero, samples)):
            b_rows = rows[draw.order(len(rows), group)]
            a, b = (
                view(self._views, link.a, contrast.texts[rows]),
                view(b_views, link.b, contrast.texts[b_rows]),
            )
            # A group's fitted maps are not needed again, and there are many groups.
            pair = Pair(a, b, memo=memo if contrast.groups is None else Memo(), explain=explain)
            if contrast.perturbed is not None:
                pair = replace(pair, b=view(b_views, link.b, contrast.perturbed[b_rows]), b_intact=b)
            pairs.append((rows, pair))
        return pairs

    def _score_link(
        self, units: list[_Unit], pairs: Mapping[int, list[tuple[Array, Pair]]], draw: Draw
    ) -> dict[_Unit, list[Estimate]]:
        found = {}
        for unit in units:
            link, c, m = unit
            contrast, metric = self._job.contrasts[c], self._job.metrics[m]
            about: Options = {
                "coverage": float(self._present(link, contrast).mean()),
                "condition": contrast.name,
            }
            each = {
                group: [estimate.renumbered(rows) for estimate in measure(metric, pair, n=len(rows), **about)]
                for group, (rows, pair) in enumerate(pairs[c])
            }
            if contrast.groups is None:
                found[unit] = each[0]
                continue
            if draw.kind == "whole":
                self._by_group[unit] = each
            elif draw.kind == "half":
                each = {
                    group: self._by_group[unit][group]
                    for group in np.flatnonzero(draw.keeps(contrast.units)).tolist()
                }
            found[unit] = _mean_over_groups(each, contrast, self._job.explain and draw.kind == "whole")
        return found


def _mean_over_groups(
    groups: Mapping[int, list[Estimate]], contrast: Contrast, explain: bool
) -> list[Estimate]:
    """Groups without a value are left out, and `n` counts the rest."""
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
        first, values = (
            next(iter(scored.values())),
            {group: each.value or 0.0 for group, each in scored.items()},
        )
        samples = [{"group": contrast.group_names[group], "value": value} for group, value in values.items()]
        means.append(
            replace(
                first,
                value=float(np.mean(list(values.values()))),
                n=len(values),
                details={"coverage": first.details["coverage"]},
                flag=next((each.flag for each in scored.values() if each.flag), ""),
                samples=samples if explain else (),
            )
        )
    return means
