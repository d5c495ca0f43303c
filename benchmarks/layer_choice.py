"""How much an overall score owes to the choice of its layer, for the models of the published board.

    python benchmarks/layer_choice.py [RESULTS...]

Each layer's score is taken as true, and gets new sampling error: for each task, a Gaussian mixture of its halves'
gaps, which keeps the correlation between layers. The optimism is the mean error of the layer that then comes first.
"""

import sys
from pathlib import Path

import numpy as np

from align_eval._results import ResultSet, SuiteScore, grouped

DRAWS = 20_000


def optimism(score: SuiteScore) -> float:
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
    results = ResultSet.merged(sys.argv[1:] or [Path(__file__).parent.parent / "leaderboard" / "results"])
    print("| Suite | Model | Layer | Score | Optimism | At the last layer |\n|---|---|---|---|---|---|")
    for score in results.suite_scores():
        if score.suite.one_layer and len(score.layers) > 1 and not score.doubt:
            numbers = f"{score.value:.3f} | {optimism(score):.4f} | {score.at(score.layers[-1]).value:.3f}"
            print(f"| {score.suite.name} | {score.model} | {score.layer} | {numbers} |")


if __name__ == "__main__":
    main()
