"""What is measured as people read a text word by word: brain potentials and reading times."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from align_eval._surface import SURFACE_FORM
from align_eval.core import Covariates, Request
from align_eval.tasks._families import UNSTATED, responses_task
from align_eval.tasks._kinds.passages import passage_covariates
from align_eval.tasks._kinds.responses import Measurements
from align_eval.tasks._sources import read_frame


def _beyond_form(
    words: Sequence[str], responses: ArrayLike, passages: Sequence[Hashable], **about: Any
) -> Measurements:
    covariates = Covariates(passage_covariates(words, passages), SURFACE_FORM)
    return Measurements(words, responses, passages=passages, covariates=covariates, **about)


def _ucl_n400(request: Request) -> Measurements:
    table = read_frame("ucl_reading/all_measures.csv").sort_values(["sent_id", "context_length"])
    # A sentence's first word has no row, and serves as context only. Its last has wrap-up effects.
    rows = []
    for sentence, words in table[table["is_start_end"] == 0].groupby("sent_id"):
        rows.append((words["item"].iloc[0], np.nan, sentence))
        rows += zip(words["word"], words["N400"], words["sent_id"], strict=True)
    return _beyond_form(*zip(*rows, strict=True), channels=["N400"], brain=True)


def _natural_stories(request: Request) -> Measurements:
    table = read_frame("natural_stories/processed_wordinfo.tsv", sep="\t", quoting=3)
    table = table.sort_values(["item", "zone"])
    times = np.log(table["gmeanItemRT"])
    times -= times.groupby(table["item"]).transform("mean")  # the stories had different readers
    return _beyond_form(
        table["word"].tolist(),
        times.to_numpy(),
        table["item"].tolist(),
        channels=["log_rt"],
        context=request.options["context"],
    )


TASKS = (
    responses_task(
        name="ucl_n400",
        description="The N400 in the EEG, for 1,521 words as they are read in 205 sentences",
        load=_ucl_n400,
        reference="brain",
        citation="Frank et al. (2015), The ERP response to the amount of information conveyed by words in "
        "sentences, Brain and Language 140:1-11; as compiled by de Varda, Marelli & Amenta (2023), Behavior "
        "Research Methods.",
        licence=UNSTATED,
    ),
    responses_task(
        name="natural_stories",
        description="Self-paced reading times for the 10,256 words of ten stories",
        load=_natural_stories,
        options={"context": 0},
        reference="human",
        citation="Futrell et al. (2021), The Natural Stories corpus, Language Resources and Evaluation 55:63-77.",
        licence="CC BY-NC-SA 4.0",
    ),
)
