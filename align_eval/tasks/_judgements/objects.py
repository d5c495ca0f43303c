"""What people know of objects: the THINGS categories and similarities, and Binder's features."""

import itertools
import warnings

import numpy as np

from align_eval.core import Ceiling, Main, Request
from align_eval.tasks._families import UNSTATED, concept_task, responses_task, similarity_task, triplets_task
from align_eval.tasks._judgements.words import rated_words
from align_eval.tasks._kinds.norms import Norms
from align_eval.tasks._kinds.ratings import Ratings
from align_eval.tasks._kinds.responses import Measurements
from align_eval.tasks._kinds.triplets import Trials
from align_eval.tasks._sources import fetch, read_frame
from align_eval.tasks._wording import WORD_OPTIONS, as_words, readouts


def _things() -> list[str]:
    """The 1,854 objects, in the order by which the other files number them. Homonyms share a word."""
    return read_frame("things/things_concepts.tsv", sep="\t")["Word"].tolist()


def _categories(request: Request) -> Norms:
    members = read_frame("things/category_mat_manual.tsv", sep="\t").set_axis(_things())
    homes = members[members.sum(axis=1) == 1].idxmax(axis=1)
    return Norms(homes.index.tolist(), homes.tolist(), readouts=readouts(request))


def _triplets(request: Request) -> Trials:
    return Trials(
        np.loadtxt(fetch("things/test_10.txt"), int),
        items=_things(),
        **as_words(request),
        ceilings={"odd_one_out": Ceiling(0.6722, "published: the share who give the commonest answer")},
    )


def _matrix(request: Request) -> Ratings:
    from scipy.io import loadmat

    words = loadmat(fetch("things/words48.mat"), simplify_cells=True)["words48"]
    distances = loadmat(fetch("things/RDM48_triplet.mat"))["RDM48_triplet"]
    rows = [(words[i], words[j], -distances[i, j]) for i, j in itertools.combinations(range(len(words)), 2)]
    return rated_words(rows, request)


def _binder(request: Request) -> Measurements:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):  # of styles that openpyxl skips
        table = pd.read_excel(
            fetch("binder2016/WordSet1_Ratings.xlsx"), keep_default_na=False, na_values=["na"]
        )
    features = table.loc[:, "Vision":"Arousal"].dropna(axis=1)
    return Measurements(
        table["Word"].tolist(),
        features.to_numpy(float),
        channels=features.columns.tolist(),
        **as_words(request),
    )


_HEBART = (
    "Hebart, Zheng, Pereira & Baker (2020), Revealing the multidimensional mental representations of natural "
    "objects underlying human similarity judgements, Nature Human Behaviour 4:1173-1185."
)
_RELEASE = "CC BY 4.0 (the 2020 release); not stated in the copy that is downloaded"

TASKS = (
    concept_task(
        name="things_categories",
        description="992 THINGS objects, each in one of 22 categories",
        load=_categories,
        metrics=("ami",),
        main=(Main("ami", layer="peak"),),
        citation="Hebart et al. (2019), THINGS: a database of 1,854 object concepts, PLoS ONE 14(10).",
        licence=UNSTATED,
    ),
    triplets_task(
        name="things_triplets",
        description="50,000 choices of the odd one out among 1,854 objects",
        load=_triplets,
        options=WORD_OPTIONS,
        citation=_HEBART,
        licence=_RELEASE,
    ),
    similarity_task(
        name="things_matrix",
        description="The dissimilarities of all pairs of 48 objects",
        load=_matrix,
        options=WORD_OPTIONS,
        citation=_HEBART,
        licence=_RELEASE,
    ),
    responses_task(
        name="binder_features",
        description="535 words, rated on 65 features of experience, of which 62 are complete",
        load=_binder,
        options=WORD_OPTIONS,
        citation="Binder et al. (2016), Toward a brain-based componential semantic representation, Cognitive "
        "Neuropsychology 33:130-174.",
        licence=UNSTATED,
    ),
)
