"""What these tasks share: their metrics and options, and how their words and texts are shown to a model."""

from dataclasses import dataclass
from functools import partial

from align_eval.core import Main, Protocol, Readout, Request, Stimulus, Task, UsageError
from align_eval.core._base import lower, normalised
from align_eval.tasks._concepts.family import readouts

WORD_OPTIONS = {"template": "", "pooling": "mean"}
UNSTATED = "Not stated in the copy that is downloaded"


def _family(metric: str) -> partial[Task]:
    return partial(Task, metrics=(metric,), main=(Main(metric, layer="peak"),))


similarity_task, triplets_task, responses_task = map(_family, ("similarity_rho", "odd_one_out", "encoding_r"))


@dataclass(frozen=True)
class Wording:
    """Words are shown in a template. Without one, texts are shown as they are."""

    readout: Readout | None = None
    keep_case: bool = False
    """The language capitalises nouns, so `fair` leaves the spelling alone."""
    spaced: bool = True
    """The language puts a space before a word."""

    @classmethod
    def of_words(
        cls, request: Request, template: str = Readout().template, keep_case: bool = False
    ) -> "Wording":
        if "all" in (request.options["template"], request.options["pooling"]):
            raise UsageError("Only tasks of categories take all templates or poolings at once. Name one.")
        before = template.partition("{word}")[0]
        return cls(readouts(request, template)[None], keep_case, spaced=before.endswith(" "))

    def spelled(self, item: Stimulus, protocol: str) -> Stimulus:
        if self.readout is None:
            return item
        lowered = Protocol(protocol).lowers_case and not self.keep_case
        return Stimulus(normalised(lower(item.text) if lowered else item.text))

    def shown(self, item: Stimulus) -> Stimulus:
        return self.readout.stimulus(item.text) if self.readout else item

    def looked_up(self, item: Stimulus, protocol: str) -> Stimulus:
        """At the layer `static`."""
        static = Readout.static(protocol) if self.spaced else Readout("{word}")
        return static.stimulus(item.text) if self.readout else item
