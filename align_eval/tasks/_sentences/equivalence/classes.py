"""Wu and Khosla's five equivalence classes: groups of sentences that hold one property fixed."""

from collections.abc import Callable
from functools import partial

from align_eval.core import Request, Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences import families
from align_eval.tasks._sentences.equivalence import entity, semantic, sourced, syntactic


def _load(build: Callable[[], list[tuple[str, list[str]]]], request: Request) -> Sentences:
    # Seed files are sorted by kind, and `--limit` takes the first groups: shuffled, those are a fair sample.
    groups = shuffled(build(), "equivalence")
    return families.groups(
        [text for _, neighbours in groups for text in neighbours],
        names=[anchor for anchor, neighbours in groups for _ in neighbours],
        anchors=[anchor for anchor, _ in groups],
    )


_DESIGN = "Design from Wu & Khosla, section 3.2."
_task = partial(families.groups_task, group="equivalence")
_written = partial(_task, citation=_DESIGN, licence="MIT", authorship="model-written")

TASKS = (
    _written(
        name="equiv_semantic",
        description="40 meanings, each put in 20 ways that share few words",
        load=partial(_load, semantic.groups),
        version=3,
    ),
    _written(
        name="equiv_syntactic",
        description="150 syntactic frames, each filled with 50 sets of words",
        load=partial(_load, syntactic.groups),
    ),
    _written(
        name="equiv_entity",
        description="150 relations, each among 50 sets of entities",
        load=partial(_load, entity.groups),
    ),
    _task(
        name="equiv_discourse",
        description="150 scenes, each described in 40 ways",
        load=partial(_load, sourced.discourse_groups),
        citation=f"Vedantam, Zitnick & Parikh (2015), CIDEr, CVPR (ABSTRACT-50S). {_DESIGN}",
        licence="BSD-style licence of the repository; none stated for the data",
    ),
    _task(
        name="equiv_task",
        description="150 intents, each asked for in 50 ways",
        load=partial(_load, sourced.task_groups),
        citation=f"Larson et al. (2019), EMNLP (CLINC150). {_DESIGN}",
        licence="CC BY 3.0",
    ),
)
