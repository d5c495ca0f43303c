"""What serves one paper alone: Shani et al. on concepts, or Wu and Khosla on alignment between models.

Their figures join the board through the hook that plugins have. This module is imported at every start, so the
drawing code, which needs pandas, is imported only when a figure is drawn.
"""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Chart, Figure, Frame


@hookimpl
def align_eval_figures() -> list[Figure]:
    return [
        Figure("concepts", _concepts),
        Figure("alignment", _alignment, scope="model"),
        Figure("figure_3", _figure_3, scope="all"),
        Figure("confounds", _confounds, own_metrics=("tokens_per_item", "polysemy", "vocabulary_overlap")),
    ]


def _concepts(scores: Frame) -> Iterator[Chart]:
    from align_eval._papers.concept_figures import concept_charts

    return concept_charts(scores)


def _alignment(scores: Frame) -> Iterator[Chart]:
    from align_eval._papers.alignment_figures import alignment_charts

    return alignment_charts(scores)


def _figure_3(scores: Frame) -> Iterator[Chart]:
    from align_eval._papers.alignment_figures import figure_3

    return figure_3(scores)


def _confounds(scores: Frame) -> Iterator[Chart]:
    from align_eval._papers.concept_figures import confound_charts

    return confound_charts(scores)
