"""Wu and Khosla's five equivalence classes: groups of sentences that hold one property fixed."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from align_eval.core import Request
from align_eval.tasks import _families
from align_eval.tasks._kinds.sentences import Sentences
from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences import equivalence_rules as rules
from align_eval.tasks._sentences.slots import expand
from align_eval.tasks._sources import EMBEDDED, fetch

Group = tuple[str, list[str]]
"""An anchor and its neighbours."""
_GROUPS = 150


def _semantic_groups() -> list[Group]:
    """Each group says one thing in many ways. It is a paragraph of the file, whose first line is the anchor."""
    paragraphs = (EMBEDDED / "equiv_semantic.txt").read_text(encoding="utf-8").split("\n\n")
    return [(anchor, neighbours) for anchor, *neighbours in map(str.splitlines, paragraphs)]


def syntactic_groups() -> list[Group]:
    """Each group keeps one frame of function words, and changes every content word."""
    return expand("equiv_syntactic_frames.txt", "equiv_syntactic_fillers.txt")


def entity_groups() -> list[Group]:
    """Each group keeps one relation, and changes who and what stands in it."""
    return expand("equiv_entity_schemas.txt", "equiv_entity_fillers.txt")


def _task_groups() -> list[Group]:
    """People's requests, grouped by intent."""
    splits = json.loads(fetch("clinc150/data_full.json").read_bytes())
    intents = defaultdict(list)
    for text, intent in splits["train"] + splits["val"] + splits["test"]:
        intents[intent].append(" ".join(text.split()))
    return choose("task", intents, size=50)


def _discourse_groups() -> list[Group]:
    """People's captions, grouped by scene."""
    scenes = defaultdict(list)
    for row in json.loads(fetch("abstract50s/abstract48S.json").read_bytes()):
        # A caption in capitals, or of several sentences, would stand out in its group for that alone.
        if not row["caption"].isupper() and not re.search(r"[.!?]\s+\w", row["caption"]):
            scenes[row["image_id"]].append(" ".join(row["caption"].split()))
    return choose("discourse", scenes, size=40)


def choose(kind: str, pools: Mapping[str, Sequence[str]], size: int) -> list[Group]:
    """An anchor and `size` neighbours from each of the first pools, in seeded order, that pass the rules."""
    chosen: dict[str, Group] = {}
    for name in shuffled(pools, kind):
        texts = list(rules.admissible(kind, shuffled(pools[name], name)))
        # Scenes can be alike, so two of them may hold the same caption. No two may have it as their anchor.
        anchor = next((text for text in texts if rules.normal_form(text) not in chosen), "")
        neighbours = [text for text in texts if text != anchor][:size]
        if len(neighbours) == size and not rules.violations(kind, anchor, neighbours):
            chosen[rules.normal_form(anchor)] = anchor, neighbours
        if len(chosen) == _GROUPS:
            break
    return list(chosen.values())


def _load(build: Callable[[], list[Group]], request: Request) -> Sentences:
    # Seed files are sorted by kind, and `--limit` takes the first groups: shuffled, those are a fair sample.
    groups = shuffled(build(), "equivalence")
    return _families.groups(
        [text for _, neighbours in groups for text in neighbours],
        names=[anchor for anchor, neighbours in groups for _ in neighbours],
        anchors=[anchor for anchor, _ in groups],
    )


_DESIGN = "Design from Wu & Khosla, section 3.2."
_task = partial(_families.groups_task, group="equivalence")
_written = partial(_task, citation=_DESIGN, licence="MIT", authorship="model-written")

TASKS = (
    _written(
        name="equiv_semantic",
        description="40 meanings, each put in 20 ways that share few words",
        load=partial(_load, _semantic_groups),
        version=3,
    ),
    _written(
        name="equiv_syntactic",
        description="150 syntactic frames, each filled with 50 sets of words",
        load=partial(_load, syntactic_groups),
    ),
    _written(
        name="equiv_entity",
        description="150 relations, each among 50 sets of entities",
        load=partial(_load, entity_groups),
    ),
    _task(
        name="equiv_discourse",
        description="150 scenes, each described in 40 ways",
        load=partial(_load, _discourse_groups),
        citation=f"Vedantam, Zitnick & Parikh (2015), CIDEr, CVPR (ABSTRACT-50S). {_DESIGN}",
        licence="BSD-style licence of the repository; none stated for the data",
    ),
    _task(
        name="equiv_task",
        description="150 intents, each asked for in 50 ways",
        load=partial(_load, _task_groups),
        citation=f"Larson et al. (2019), EMNLP (CLINC150). {_DESIGN}",
        licence="CC BY 3.0",
    ),
)
