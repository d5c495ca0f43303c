"""What the published board shows about models and about the suite `human`. It reads records, and runs no model.

python benchmarks/board.py [RESULTS...]
"""

import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import rankdata, spearmanr

from align_eval._results import ResultSet, SuiteScore, grouped
from align_eval._results.paired import difference, weighted
from align_eval._text import markdown_table
from align_eval.leaderboard._figures.families import families

PUBLISHED = Path(__file__).parent.parent / "leaderboard" / "results"
DRAWS = 20_000


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    print(f"## {title}\n\n{markdown_table([header, *cells])}\n")


def scores_on(results: ResultSet, suite: str, tasks: Sequence[str] | None = None) -> dict[str, SuiteScore]:
    scores = results.under("fair").suite_scores(tasks)
    return {score.model: score for score in scores if score.suite.name == suite}


def parameters(score: SuiteScore) -> int:
    return score.mains[0].provenance.model.reported("parameters")


def mean_of(score: SuiteScore, metric: str = "", task: str = ""):
    """The mean of the suite's terms of one metric or one task, as a sum that can be tested in pairs."""
    counted = np.array([metric == record.metric or task == record.task for record in score.records])
    return weighted(score.terms, (counted / counted.sum()).tolist())


def by_size(human: dict[str, SuiteScore], shani: dict[str, SuiteScore]) -> None:
    family = families([score.mains[0] for score in human.values()])
    rows = []
    for models in grouped(family, family.get).values():
        for small, large in itertools.pairwise(sorted(models, key=lambda model: parameters(human[model]))):
            gains = [
                human[large].minus(human[small]),
                *(
                    difference(mean_of(shani[large], metric), mean_of(shani[small], metric))
                    for metric in ("ami", "typicality_rho")
                ),
            ]
            rows.append([small, large, *(f"{gain:+.3f} ± {margin:.3f}" for gain, margin in gains)])
    show("Gains with size", ["From", "To", "human", "Peak AMI", "Static typicality"], rows)
    sized = [score for score in human.values() if parameters(score) and len(score.layers) > 1]
    rho, p = spearmanr([parameters(score) for score in sized], [score.value for score in sized])
    print(f"Over all {len(sized)} networks with layers, rho with the size is {rho:.2f} (p = {p:.2g}).\n")


def between_domains(human: dict[str, SuiteScore]) -> None:
    domains = list(next(iter(human.values())).suite.domains)
    rho = spearmanr([[score.estimate(domain).value for domain in domains] for score in human.values()])[0]
    rows = ([domain, *(f"{each:.2f}" for each in row)] for domain, row in zip(domains, rho, strict=True))
    show(f"Spearman's rho between domains, over {len(human)} models", ["", *domains], rows)


def without_each_task(results: ResultSet, human: dict[str, SuiteScore]) -> None:
    """Each model's layer is chosen again."""
    tasks, rows = list(next(iter(human.values())).suite.tasks), []
    ranks = rankdata([-score.value for score in human.values()])
    for task in tasks:
        rest = scores_on(results, "human", [other for other in tasks if other != task])
        new = rankdata([-rest[model].value for model in human])
        moves, models = abs(new - ranks), list(human)
        furthest = f"{models[moves.argmax()]}: {ranks[moves.argmax()]:.0f} to {new[moves.argmax()]:.0f}"
        rows.append([task, spearmanr(ranks, new)[0], moves.mean(), furthest, models[new.argmin()]])
    show("The ranks without one task", ["Left out", "Rho", "Mean move", "Largest move", "Leader"], rows)


def against_controls(human: dict[str, SuiteScore], controls: dict[str, SuiteScore]) -> None:
    rows = []
    for task in next(iter(human.values())).suite.tasks:
        models, unlearnt = ([mean_of(s, task=task) for s in side.values()] for side in (human, controls))
        leads = [[difference(model, control) for control in unlearnt] for model in models]
        clear = sum(all(lead > margin for lead, margin in each) for each in leads)
        values, chance = ([difference(terms, ()).value for terms in side] for side in (models, unlearnt))
        rows.append([task, min(values), max(values), max(chance), f"{clear} of {len(models)}"])
    show("Models and controls", ["Task", "Lowest", "Highest", "Best control", "Beat every control"], rows)


def between_backends(human: dict[str, SuiteScore]) -> None:
    pairs = ((score, human.get(model.replace("st:", "hf:", 1))) for model, score in human.items())
    rows = (
        [st.model, st.value, hf.at(hf.layers[-1]).value, hf.value]
        for st, hf in pairs
        if hf and st.model.startswith("st:")
    )
    show("The same weights", ["Model", "st:", "hf: at its last layer", "hf: at its best"], rows)


def optimism(score: SuiteScore) -> float:
    """What the score owes to the choice of its layer: the mean error of the layer that comes first.

    Each layer's score is taken as true, and gets new sampling error. For each task that is a Gaussian mixture of
    its halves' gaps, which keeps the correlation between layers.
    """
    rng, sums = np.random.default_rng(0), [score.at(layer).sum() or () for layer in score.layers]
    errors = np.zeros((DRAWS, len(sums)))
    by_task = grouped(
        ((at, term) for at, terms in enumerate(sums) for term in terms), lambda each: each[1].task
    )
    for terms in by_task.values():
        splits = max(len(term.parts[""]) for _, term in terms) - 1
        gaps = np.zeros((splits, len(sums)))
        for at, term in terms:
            gaps[:, at] += np.nan_to_num(term.parts[""][1:])
        errors += rng.normal(size=(DRAWS, splits)) @ gaps / 2 / np.sqrt(splits)
    values = np.array([score.at(layer).value for layer in score.layers])
    return float(errors[np.arange(DRAWS), (values + errors).argmax(axis=1)].mean())


def main() -> None:
    results = ResultSet.merged(sys.argv[1:] or [PUBLISHED])
    every = scores_on(results, "human")
    controls = {model: score for model, score in every.items() if score.mains[0].is_control}
    human = {model: score for model, score in every.items() if model not in controls}
    by_size(human, scores_on(results, "shani"))
    between_domains(human)
    without_each_task(results, human)
    against_controls(human, controls)
    between_backends(human)
    layered = [score for score in every.values() if len(score.layers) > 1]
    rows = ([score.model, score.layer, score.value, f"{optimism(score):.4f}"] for score in layered)
    show("Choosing the layer", ["Model", "Layer", "Score", "Optimism"], rows)


if __name__ == "__main__":
    main()
