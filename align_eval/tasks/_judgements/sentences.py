"""People's judgements of sentences, and their brains' responses to them."""

from typing import Any

import numpy as np

from align_eval._surface import SURFACE_FORM, text_counts
from align_eval.core import Ceiling, Covariates, Request, Stimulus, UsageError
from align_eval.core._base import normalised
from align_eval.tasks._families import UNSTATED, responses_task, similarity_task
from align_eval.tasks._kinds.ratings import Ratings, surface_covariates
from align_eval.tasks._kinds.responses import Measurements
from align_eval.tasks._sources import fetch, read_frame
from align_eval.tasks._wording import spans_of

_REGIONS = {"netw": 0.559, "AntTemp": 0.458, "IFG": 0.452, "IFGorb": 0.452, "MFG": 0.515, "PostTemp": 0.579}
"""The regions of the left hemisphere's language network, with their published noise ceilings. `netw` is all five."""


def _raw_c(request: Request) -> Ratings:
    def in_context(word: str, sentence: str) -> Stimulus:
        (span,) = spans_of(word, text := normalised(sentence))
        return Stimulus(text, span)

    table = read_frame("raw_c/raw-c.csv")
    rows = table[["string", "sentence1", "sentence2"]].to_numpy()  # `word` holds the lemma
    return Ratings(
        [[in_context(word, sentence) for sentence in sentences] for word, *sentences in rows],
        table["mean_relatedness"].tolist(),
        ceilings={"similarity_rho": Ceiling(0.79, "published: one rater against the rest")},
        columns={"word": table["word"].tolist(), "ambiguity": table["ambiguity_type"].str.lower().tolist()},
    )


def _rated_texts(table: Any, **more: Any) -> Ratings:
    """The ratings in a table of two texts and a number, to be scored beyond surface form."""
    texts = table[[0, 1]].map(normalised).to_numpy().ravel().tolist()
    pairs = np.arange(len(texts)).reshape(-1, 2)
    return Ratings(
        pairs, table[2].to_numpy(float), items=texts, covariates=surface_covariates(texts, pairs), **more
    )


def _sts3k(request: Request) -> Ratings:
    table = read_frame("sts3k/STS3k_all.txt", sep=";", header=None, quoting=3)
    lists = {
        "adversarial": "sts3k/STS3k_adv_noneg_indices.txt",
        "non-adversarial": "sts3k/STS3k_non_adv_indices.txt",
    }
    conditions = {name: np.loadtxt(fetch(path), int).tolist() for name, path in lists.items()}
    return _rated_texts(table, conditions={None: range(len(table)), **conditions})


def _stsb(request: Request) -> Ratings:
    return _rated_texts(read_frame("stsb/stsb-en-test.csv", header=None))


def _dtfit(request: Request) -> Measurements:
    table = read_frame("kauf_dtfit/clean_DTFit_human_dat.csv")
    return Measurements(
        table["Sentence"].tolist(),
        table["Score"].to_numpy(float),
        channels=["typicality"],
        blocks=table["ItemNum"].tolist(),  # the two sentences of a minimal pair
        covariates=Covariates(text_counts(table["Sentence"]), SURFACE_FORM),
    )


def _tuckute(request: Request) -> Measurements:
    if (region := request.options["region"]) not in _REGIONS:
        raise UsageError.unknown("region", region, _REGIONS)
    table, channels = read_frame("tuckute/bold_response_LH.csv"), [f"lang_LH_{region}"]
    return Measurements(
        table["sentence"].tolist(),
        table[channels].to_numpy(float),
        channels=channels,
        covariates=Covariates(text_counts(table["sentence"]), SURFACE_FORM),
        ceilings={"encoding_r": Ceiling(_REGIONS[region], "published")},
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
        description="2,785 pairs of sentences, rated for similarity; word overlap misleads on over half",
        load=_sts3k,
        version=2,
        citation="Fodor, De Deyne & Suzuki (2025), Compositionality and sentence meaning, Computational "
        "Linguistics 51(1).",
        licence=UNSTATED,
    ),
    similarity_task(
        name="stsb",
        description="1,377 pairs of sentences from news, captions and forums, rated for similarity",
        load=_stsb,
        citation="Cer et al. (2017), SemEval-2017 task 1: the test part of the STS benchmark.",
        licence="CC BY-SA 4.0 for the ratings; each source of the texts has its own terms",
    ),
    responses_task(
        name="dtfit",
        description="790 sentences in minimal pairs, rated for how typical their event is",
        load=_dtfit,
        reference="human",
        citation="Vassallo et al. (2018), DTFit; as compiled by Kauf et al. (2023), Event knowledge in large "
        "language models, Cognitive Science 47(11).",
        licence=UNSTATED,
    ),
    responses_task(
        name="tuckute_fmri",
        description="The language network's fMRI response to 1,000 sentences",
        load=_tuckute,
        version=2,
        options={"region": "netw"},
        reference="brain",
        citation="Tuckute et al. (2024), Driving and suppressing the human language network using large language "
        "models, Nature Human Behaviour 8:544-561.",
        licence=UNSTATED,
    ),
)
