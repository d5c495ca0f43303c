"""People's ratings of how similar or related two words are."""

import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from align_eval.core import Ceiling, Request
from align_eval.tasks._families import UNSTATED, similarity_task
from align_eval.tasks._kinds.ceilings import SPLIT_HALF, noise_ceiling
from align_eval.tasks._kinds.ratings import Ratings
from align_eval.tasks._sources import pinned_in, read_frame
from align_eval.tasks._wording import WORD_OPTIONS, as_words

_MULTISIMLEX = {
    "ar": ("ARA", "Arabic"),
    "cy": ("CYM", "Welsh"),
    "en": ("ENG", "English"),
    "es": ("SPA", "Spanish"),
    "et": ("EST", "Estonian"),
    "fi": ("FIN", "Finnish"),
    "fr": ("FRA", "French"),
    "he": ("HEB", "Hebrew"),
    "pl": ("POL", "Polish"),
    "ru": ("RUS", "Russian"),
    "sw": ("SWA", "Swahili"),
    "yue": ("YUE", "Cantonese"),
    "zh": ("CMN", "Mandarin"),
}


def rated_words(rows: Iterable[Any], request: Request, language: str = "en", **more: Any) -> Ratings:
    """The ratings in rows that each hold two words and a number."""
    first, second, ratings = zip(*rows, strict=True)
    return Ratings(list(zip(first, second, strict=True)), ratings, **as_words(request, language), **more)


def _simlex(request: Request) -> Ratings:
    table = read_frame("simlex999/SimLex-999.txt", sep="\t")
    columns = {"part of speech": table["POS"].tolist()}
    return rated_words(table[["word1", "word2", "SimLex999"]].to_numpy(), request, columns=columns)


def _men(request: Request) -> Ratings:
    return rated_words(
        read_frame("men/MEN_dataset_natural_form_full", sep=" ", header=None).to_numpy(), request
    )


def _simverb(request: Request) -> Ratings:
    table = read_frame("simverb3500/SimVerb-3500.txt", sep="\t", header=None)
    # Some pairs have an eleventh rating, which the header does not name.
    single = read_frame(
        "simverb3500/SimVerb-3500-ratings.txt", sep="\t", names=range(13), skiprows=1, na_values=[""]
    )
    ceiling = Ceiling(noise_ceiling([single.iloc[:, 2:].to_numpy(float)]), SPLIT_HALF)
    columns = {"relation": table[4].str.lower().tolist()}
    return rated_words(
        table[[0, 1, 3]].to_numpy(), request, ceilings={"similarity_rho": ceiling}, columns=columns
    )


def _wordsim(request: Request) -> Ratings:
    sets = [read_frame(path).to_numpy() for path in pinned_in("wordsim353")]
    ceiling = Ceiling(noise_ceiling([rows[:, 3:].astype(float) for rows in sets]), SPLIT_HALF)
    return rated_words(
        np.vstack([rows[:, :3] for rows in sets]), request, ceilings={"similarity_rho": ceiling}
    )


def _multisimlex(language: str, request: Request) -> Ratings:
    code, _ = _MULTISIMLEX[language]
    table = read_frame("multisimlex/translation.csv", index_col="ID")
    # A few words have a translator's note in brackets.
    rows = table[[f"{code} 1", f"{code} 2"]].map(lambda word: word.partition("(")[0].strip())
    rows = rows[(rows != "").all(axis=1)].join(read_frame("multisimlex/scores.csv", index_col="ID")[code])
    columns = {"part of speech": table["PoS"][rows.index].tolist()}
    return rated_words(rows.to_numpy(), request, language, columns=columns)


def _leuven(request: Request) -> Ratings:
    rows: list[tuple[str, str, float]] = []
    categories: list[str] = []
    for path in pinned_in("leuven_similarity"):
        category = Path(path).name.removesuffix("_pairwise_similarities_mean.csv")
        matrix = read_frame(path, index_col=0).to_dict()
        rows += [(a, b, matrix[a][b]) for a, b in itertools.permutations(matrix, 2)]
        categories += [category] * (len(rows) - len(categories))
    return rated_words(rows, request, "nl", columns={"category": categories})


_task = partial(similarity_task, options=WORD_OPTIONS, licence=UNSTATED)

TASKS = (
    _task(
        name="simlex999",
        description="999 pairs of nouns, verbs and adjectives, rated for similarity",
        load=_simlex,
        citation="Hill, Reichart & Korhonen (2015), SimLex-999, Computational Linguistics 41(4).",
    ),
    _task(
        name="men",
        description="3,000 pairs of words, rated for relatedness",
        load=_men,
        citation="Bruni, Tran & Baroni (2014), Multimodal distributional semantics, JAIR 49:1-47.",
        licence="CC BY 2.0",
    ),
    _task(
        name="simverb3500",
        description="3,500 pairs of verbs, rated for similarity",
        load=_simverb,
        citation="Gerz, Vulić, Hill, Reichart & Korhonen (2016), SimVerb-3500, EMNLP.",
    ),
    _task(
        name="wordsim353",
        description="353 pairs of words, rated for relatedness",
        load=_wordsim,
        citation="Finkelstein et al. (2002), Placing search in context, ACM TOIS 20(1).",
    ),
    *(
        _task(
            name=f"multisimlex_{language}",
            group="multisimlex",
            description=f"1,888 pairs of {name} words, rated for similarity by its speakers",
            load=partial(_multisimlex, language),
            citation="Vulić et al. (2020), Multi-SimLex, Computational Linguistics 46(4):847-897.",
            licence="CC BY-NC 4.0 (the NoRaRe compilation)",
        )
        for language, (_, name) in _MULTISIMLEX.items()
    ),
    _task(
        name="leuven_similarity_nl",
        description="All pairs of Dutch words within each of 15 categories, rated for similarity",
        load=_leuven,
        citation="De Deyne et al. (2008), Exemplar by feature applicability matrices and other Dutch "
        "normative data for semantic concepts, Behavior Research Methods 40(4):1030-1048. "
        "Cleaned by Tomas Mikula.",
    ),
)
