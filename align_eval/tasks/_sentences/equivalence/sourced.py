"""The two equivalence classes whose sentences people wrote: requests by intent, and captions by scene."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.equivalence import rules as rules
from align_eval.tasks._sources import Source

_CLINC = Source(
    "clinc150/data_full.json",
    "https://raw.githubusercontent.com/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/"
    "data/data_full.json",
    "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
)
_ABSTRACT = Source(
    "abstract50s/abstract48S.json",
    "https://raw.githubusercontent.com/vrama91/cider/f281464c60d496b8fabb89a7a8c120f655a3a2bd/"
    "data/abstract48S.json",
    "dcce550703d975d64307d0df85eacf73c3e80b17172b1564aec91ca2a6b37405",
)
_GROUPS = 150


def task_groups() -> list[tuple[str, list[str]]]:
    splits = json.loads(_CLINC.fetch().read_bytes())
    intents = defaultdict(list)
    for text, intent in splits["train"] + splits["val"] + splits["test"]:
        intents[intent].append(" ".join(text.split()))
    return choose("task", intents, size=50)


def discourse_groups() -> list[tuple[str, list[str]]]:
    scenes = defaultdict(list)
    for row in json.loads(_ABSTRACT.fetch().read_bytes()):
        # A caption in capitals, or of several sentences, would stand out in its group for that alone.
        if not row["caption"].isupper() and not re.search(r"[.!?]\s+\w", row["caption"]):
            scenes[row["image_id"]].append(" ".join(row["caption"].split()))
    return choose("discourse", scenes, size=40)


def choose(kind: str, pools: Mapping[str, Sequence[str]], size: int) -> list[tuple[str, list[str]]]:
    """An anchor and `size` neighbours from each of the first pools, in seeded order, that pass the rules."""
    chosen: dict[str, tuple[str, list[str]]] = {}
    for name in shuffled(pools, kind):
        texts = list(rules.admissible(kind, shuffled(pools[name], name)))
        # Scenes can be alike, so two of them may hold the same caption. No two may have it as their anchor.
        anchor = next((text for text in texts if rules.wording(text) not in chosen), "")
        neighbours = [text for text in texts if text != anchor][:size]
        if len(neighbours) == size and not rules.violations(kind, anchor, neighbours):
            chosen[rules.wording(anchor)] = anchor, neighbours
        if len(chosen) == _GROUPS:
            break
    return list(chosen.values())
