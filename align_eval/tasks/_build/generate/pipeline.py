"""Generate, filter by rule, audit and repair. The limits are the paper's."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from align_eval.tasks._build.generate import prompts
from align_eval.tasks._build.generate.chat import Chat
from align_eval.tasks._english.words import is_latin, words
from align_eval.tasks._sentences.equivalence_rules import normal_form, sentence_violations, violations
from align_eval.tasks._sentences.perturbation import PAIR_WORDS

BATCH = 25
ANCHOR_ROUNDS = 5
SET_ATTEMPTS = 4
AUDIT_ROUNDS = 5
RESAMPLES = 3
PAIR_ROUNDS = 1 + 3  # the first, and three of repair

_log = logging.getLogger("align_eval")
_Candidate = list[str]
"""An anchor, then its paraphrase if it has one."""


class Pipeline(ABC):
    """What groups and pairs share: anchors that come in batches, and the count of rejections."""

    fields: Sequence[str]

    def __init__(self, chat: Chat, kind: str) -> None:
        self.chat, self.kind = chat, kind
        self.accepted: dict[str, list[str]] = {}
        """Each finished anchor's neighbours, or its paraphrase."""
        self.rejected: Counter[str] = Counter()
        self._anchors: list[str] = []
        self._normal_forms: set[str] = set()

    @abstractmethod
    def add(self, count: int) -> None:
        """Try for `count` more. Fewer are added if the rounds of repair run out."""

    @abstractmethod
    def rows(self) -> Iterator[Sequence[str]]:
        """A header and the rows of a file for `groups:` or `pairs:`."""

    @abstractmethod
    def report(self) -> dict[str, int]:
        """A row of the paper's Table 3."""

    @abstractmethod
    def _rules(self, text: str) -> list[str]: ...

    def _audit(self, candidates: Sequence[_Candidate]) -> list[str]:
        prompt = prompts.audit_anchors(self.kind, [texts[0] for texts in candidates], self._anchors)
        return self.chat.audit(prompt, len(candidates))

    def _batch(self, count: int, rounds: int, prompt: Callable[..., str]) -> list[_Candidate]:
        """Up to `count` candidates. Each round asks for those still missing, and says what was wrong."""
        passed: list[_Candidate] = []
        faults: list[str] = []
        for _ in range(rounds):
            if not (missing := count - len(passed)):
                break
            candidates = self.chat.write(prompt(missing, self._anchors, faults), missing, self.fields)
            valid, faults = self._filter(candidates)
            for texts, fault in zip(valid, self._audit(valid) if valid else [], strict=True):
                if fault := fault or self.chat.screen(texts):
                    self.rejected["LLM"] += 1
                    faults.append(f"'{texts[0]}': {fault}")
                else:
                    passed.append(texts)
                    self._anchors.append(texts[0])
                    self._normal_forms.update(map(normal_form, texts))
        return passed

    def _filter(self, candidates: Sequence[_Candidate]) -> tuple[list[_Candidate], list[str]]:
        valid, faults, seen = [], [], set(self._normal_forms)
        for texts in candidates:
            own = [normal_form(text) for text in texts]
            problems = [fault for text in texts for fault in self._rules(text)]
            if len(set(own) - seen) < len(own):
                problems.append(f"'{texts[0]}' repeats a sentence")
            if problems:
                self.rejected["rule"] += 1
                faults += problems
            else:
                valid.append(texts)
                seen.update(own)
        return valid, faults


class Groups(Pipeline):
    fields = ("anchor",)

    def __init__(self, chat: Chat, kind: str, size: int) -> None:
        super().__init__(chat, kind)
        self._size = size

    def add(self, count: int) -> None:
        for anchor in [anchor for size in _batches(count) for anchor in self._new_anchors(size)]:
            self._build(anchor, RESAMPLES)
            _log.info(f"Groups accepted: {len(self.accepted)}")

    def rows(self) -> Iterator[Sequence[str]]:
        yield "group", "text", "anchor"
        for number, (anchor, neighbours) in enumerate(self.accepted.items(), 1):
            yield from ((f"{self.kind}-{number}", text, anchor) for text in neighbours)

    def report(self) -> dict[str, int]:
        anchors = {f"Anchors: {cause}": self.rejected[cause] for cause in ("rule", "LLM", "resampled")}
        sets = {f"Neighbour sets: {cause}": self.rejected[f"set {cause}"] for cause in ("rule", "LLM")}
        discarded = sum(anchors.values()) + self._size * sum(sets.values())
        return anchors | sets | {"Invalid calls": self.chat.invalid, "Discarded sentences": discarded}

    def _rules(self, text: str) -> list[str]:
        return sentence_violations(self.kind, text)

    def _new_anchors(self, count: int) -> list[str]:
        return [
            anchor for (anchor,) in self._batch(count, ANCHOR_ROUNDS, partial(prompts.anchors, self.kind))
        ]

    def _build(self, anchor: str, resamples: int) -> None:
        if neighbours := self._audited_set(anchor):
            self.accepted[anchor] = neighbours
            self._normal_forms.update(map(normal_form, neighbours))
            return
        self.rejected["resampled"] += 1
        self._anchors.remove(anchor)  # its normal form stays taken, so that it is not tried again
        for replacement in self._new_anchors(1) if resamples else []:
            self._build(replacement, resamples - 1)

    def _audited_set(self, anchor: str) -> list[str] | None:
        others = [other for other in self._anchors if other != anchor]
        faults: list[str] = []
        for _ in range(AUDIT_ROUNDS):
            if not (neighbours := self._valid_set(anchor, faults)):
                break
            (fault,) = self.chat.audit(prompts.audit_group(self.kind, anchor, neighbours, others), 1)
            if not (fault := fault or self.chat.screen(neighbours)):
                return neighbours
            self.rejected["set LLM"] += 1
            faults = [fault]
        return None

    def _valid_set(self, anchor: str, audit_faults: list[str]) -> list[str] | None:
        faults: list[str] = []
        for _ in range(SET_ATTEMPTS):
            prompt = prompts.neighbours(self.kind, self._size, anchor, audit_faults + faults)
            neighbours = [text for (text,) in self.chat.write(prompt, self._size, ["neighbour"])]
            faults = violations(self.kind, anchor, neighbours)
            faults += [
                f"'{text}' is already in use"
                for text in neighbours
                if normal_form(text) in self._normal_forms
            ]
            if not faults:
                return neighbours
            self.rejected["set rule"] += 1
        return None


class Pairs(Pipeline):
    fields = ("anchor", "paraphrase")
    _batches_begun = 0

    def add(self, count: int) -> None:
        for size in _batches(count):
            topic = prompts.TOPICS[self._batches_begun % len(prompts.TOPICS)]
            self._batches_begun += 1
            for anchor, paraphrase in self._batch(size, PAIR_ROUNDS, partial(prompts.pairs, topic)):
                self.accepted[anchor] = [paraphrase]
            _log.info(f"Pairs accepted: {len(self.accepted)}")

    def rows(self) -> Iterator[Sequence[str]]:
        yield "text", "perturbed"
        yield from ((anchor, paraphrase) for anchor, (paraphrase,) in self.accepted.items())

    def report(self) -> dict[str, int]:
        pairs = {f"Pairs: {cause}": self.rejected[cause] for cause in ("rule", "LLM")}
        return pairs | {"Invalid calls": self.chat.invalid, "Discarded sentences": 2 * sum(pairs.values())}

    def _rules(self, text: str) -> list[str]:
        if is_latin(text) and len(words(text)) in PAIR_WORDS:
            return []
        return [f"'{text}' is not English of {prompts.span(PAIR_WORDS)} words"]

    def _audit(self, candidates: Sequence[_Candidate]) -> list[str]:
        of_anchors = super()._audit(candidates)
        of_pairs = self.chat.audit(prompts.audit_pairs(candidates), len(candidates))
        return [first or second for first, second in zip(of_anchors, of_pairs, strict=True)]


def _batches(count: int) -> list[int]:
    return [min(BATCH, count - start) for start in range(0, count, BATCH)]
