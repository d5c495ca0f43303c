"""People's judgements of sentences, and their brains' responses to them."""

import numpy as np
import regex

from align_eval.core import Ceiling, Main, Request, Stimulus, UsageError
from align_eval.core._base import normalised
from align_eval.tasks._judgements import sources
from align_eval.tasks._judgements.compared import Ratings
from align_eval.tasks._judgements.family import UNSTATED, responses_task, similarity_task
from align_eval.tasks._judgements.measured import Measurements
from align_eval.tasks._judgements.sources import frame

_REGIONS = {"netw": 0.559, "AntTemp": 0.458, "IFG": 0.452, "IFGorb": 0.452, "MFG": 0.515, "PostTemp": 0.579}
"""Of the left hemisphere's language network, with their published noise ceilings. `netw` is all five."""
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def spans_of(word: str, text: str) -> list[tuple[int, int]]:
    """Where a word stands whole in a text, in any case. In a script without spaces, wherever it occurs."""
    start, end = ("", "") if regex.search(UNSPACED, word) else (r"(?<!\w)", r"(?!\w)")
    return [
        found.span() for found in regex.finditer(start + regex.escape(word) + end, text, regex.IGNORECASE)
    ]


def _raw_c(request: Request) -> Ratings:
    def in_context(word: str, sentence: str) -> Stimulus:
        (span,) = spans_of(word, text := normalised(sentence))
        return Stimulus(text, span)

    table = frame(sources.RAW_C)
    rows = table[["string", "sentence1", "sentence2"]].to_numpy()  # `word` holds the lemma
    return Ratings(
        shown=[[in_context(word, sentence) for sentence in sentences] for word, *sentences in rows],
        ratings=table["mean_relatedness"].tolist(),
        unit="judgements",
        ceiling=Ceiling(0.79, "published: one rater against the rest"),
        columns={"word": table["word"].tolist(), "ambiguity": table["ambiguity_type"].str.lower().tolist()},
    )


def _sts3k(request: Request) -> Ratings:
    table = frame(sources.STS3K, sep=";", header=None, quoting=3)
    lists = {"adversarial": sources.STS3K_ADVERSARIAL, "non-adversarial": sources.STS3K_ORDINARY}
    parts = {name: np.loadtxt(source.fetch(), int).tolist() for name, source in lists.items()}
    return Ratings(
        shown=[[Stimulus(normalised(text)) for text in row] for row in table[[0, 1]].to_numpy()],
        ratings=table[2].tolist(),
        parts=parts | {"all": range(len(table))},
        unit="judgements",
    )


def _tuckute(request: Request) -> Measurements:
    if (region := request.options["region"]) not in _REGIONS:
        raise UsageError.unknown("region", region, _REGIONS)
    table, channels = frame(sources.TUCKUTE), [f"lang_LH_{region}"]
    return Measurements(
        shown=[Stimulus(normalised(text)) for text in table["sentence"]],
        responses=table[channels].to_numpy(float),
        channels=channels,
        ceiling=Ceiling(_REGIONS[region], "published"),
        brain=True,
    )


TASKS = (
    similarity_task(
        name="raw_c",
        description="672 pairs of sentences that share an ambiguous word, rated for how related its senses are",
        load=_raw_c,
        citation="Trott & Bergen (2021), RAW-C, ACL-IJCNLP, 7077-7087.",
        licence=UNSTATED,
    ),
    similarity_task(
        name="sts3k",
        description="2,800 pairs of sentences, rated for similarity; word overlap misleads on 1,664",
        load=_sts3k,
        main=(Main("similarity_rho", condition="adversarial", layer="peak"),),
        citation="Fodor, De Deyne & Suzuki (2025), Compositionality and sentence meaning, Computational "
        "Linguistics 51(1).",
        licence=UNSTATED,
    ),
    responses_task(
        name="tuckute_fmri",
        description="The language network's fMRI response to 1,000 sentences",
        load=_tuckute,
        options={"region": "netw"},
        reference="brain",
        citation="Tuckute et al. (2024), Driving and suppressing the human language network using large language "
        "models, Nature Human Behaviour 8:544-561.",
        licence=UNSTATED,
    ),
)
