"""Native speakers' typicality norms in English, German, Spanish and Dutch."""

import math
from functools import partial

import numpy as np

from align_eval.core import Array, Ceiling, Request, UsageError
from align_eval.tasks._families import UNSTATED, concept_task
from align_eval.tasks._kinds.ceilings import SPLIT_HALF, noise_ceiling
from align_eval.tasks._kinds.norms import Norms
from align_eval.tasks._sources import fetch, read_rows
from align_eval.tasks._wording import WORD_OPTIONS, in_language, readouts

_DOMAINS = ("all", "concrete", "abstract")

# A model translated the English names of these sets' categories.
_GERMAN_NAMES = {
    "animal": "Tier",
    "bird": "Vogel",
    "clothes": "Kleidung",
    "fruit": "Obst",
    "furniture": "Möbel",
    "musical instrument": "Musikinstrument",
    "profession": "Beruf",
    "sport": "Sportart",
    "tool": "Werkzeug",
    "vegetable": "Gemüse",
    "vehicle": "Fahrzeug",
}
_SPANISH_NAMES = {  # capitalised, as the file's words are
    "animal": "Animal",
    "body part": "Parte del cuerpo",
    "clothing": "Ropa",
    "furniture": "Mueble",
    "intelligence": "Inteligencia",
}
_DUTCH_NAMES = {
    "bird": "vogel",
    "clothing": "kleding",
    "fish": "vis",
    "fruit": "fruit",
    "insect": "insect",
    "kitchen_utensil": "keukengerei",
    "mammal": "zoogdier",
    "musical_instrument": "muziekinstrument",
    "profession": "beroep",
    "reptile": "reptiel",
    "sport": "sport",
    "tool": "gereedschap",
    "vegetable": "groente",
    "vehicle": "voertuig",
    "weapon": "wapen",
}


def _banks_connell(request: Request) -> Norms:
    domain = request.options["domain"]
    if domain not in _DOMAINS:
        raise UsageError.unknown("domain", domain, _DOMAINS)
    rated = [
        row for row in read_rows(fetch("banks_connell/production_norm_data.csv")) if row["typicality"] != "NA"
    ]
    rows = [row for row in rated if domain in ("all", row["domain"].lower())]
    return Norms(
        [row["category.member"] for row in rows],
        [row["category"] for row in rows],
        [float(row["typicality"]) for row in rows],
        readouts=readouts(request),
        columns={"domain": [row["domain"].lower() for row in rows]},
    )


def _schroeder(request: Request) -> Norms:
    rows = read_rows(fetch("concepticon/Schroeder-2012-824.tsv"), "\t")
    norms = Norms(
        [row["GERMAN"].strip() for row in rows],
        [_GERMAN_NAMES[row["SEMANTIC_CATEGORY"]] for row in rows],
        [-float(row["TYPICALITY_MEAN"]) for row in rows],  # on this scale alone, lower is more typical
    )
    return in_language("de", norms, request)


def _izura(request: Request) -> Norms:
    rows = read_rows(fetch("concepticon/Izura-2005-499.tsv"), "\t")
    items = [row["SPANISH"].partition("/")[0].strip() for row in rows]  # a slash adds another ending
    names = [_SPANISH_NAMES[row["SEMANTIC_CATEGORY"]] for row in rows]
    # One category lists its own name, whose cosine with itself would be 1 in any model.
    ratings = [
        math.nan if item == name else float(row["TYPICALITY"])
        for item, name, row in zip(items, names, rows, strict=True)
    ]
    return in_language("es", Norms(items, names, ratings), request)


def _single_ratings(rows: list[dict[str, str]]) -> Array:
    raters = [column for column in rows[0] if column.startswith("respondent")]
    return np.array([[float(row[rater] or "nan") for rater in raters] for row in rows])


def _leuven(request: Request) -> Norms:
    files = {
        dutch: read_rows(fetch(f"leuven_nl/{english}_typicality_ratings.csv"))
        for english, dutch in _DUTCH_NAMES.items()
    }
    ceiling = noise_ceiling([_single_ratings(rows) for rows in files.values()])
    norms = Norms(
        [row["exemplar"] for rows in files.values() for row in rows],
        [name for name, rows in files.items() for _ in rows],
        [float(row["mean"]) for rows in files.values() for row in rows],
        ceilings={"typicality_rho": Ceiling(ceiling, SPLIT_HALF)},
    )
    return in_language("nl", norms, request)


_task = partial(concept_task, group="native")
_with_translated_names = partial(_task, authorship="model-translated category names")
_CONCEPTICON = "CC BY 4.0 (the Concepticon compilation)"

TASKS = (
    _task(
        name="banks_connell",
        description="1,761 English words in 117 concrete and abstract categories, with typicality",
        load=_banks_connell,
        options=WORD_OPTIONS | {"domain": "all"},
        citation="Banks & Connell (2023), Category production norms for 117 concrete and abstract "
        "categories, Behavior Research Methods 55:1292-1313.",
        licence=UNSTATED,
    ),
    _with_translated_names(
        name="schroeder_de",
        description="819 German words in 11 categories, with typicality",
        load=_schroeder,
        citation="Schröder, Gemballa, Ruppin & Wartenburger (2012), German norms for semantic typicality, "
        "age of acquisition, and concept familiarity, Behavior Research Methods 44(2):380-394.",
        licence=_CONCEPTICON,
    ),
    _with_translated_names(
        name="izura_es",
        description="494 Spanish words in 5 categories, with typicality",
        load=_izura,
        citation="Izura, Hernández-Muñoz & Ellis (2005), Category norms for 500 Spanish words in five "
        "semantic categories, Behavior Research Methods 37(3):385-397.",
        licence=_CONCEPTICON,
    ),
    _with_translated_names(
        name="leuven_nl",
        description="415 Dutch words in 15 categories, with typicality and its noise ceiling",
        load=_leuven,
        citation="De Deyne et al. (2008), Exemplar by feature applicability matrices and other Dutch "
        "normative data for semantic concepts, Behavior Research Methods 40(4):1030-1048. "
        "Cleaned by Tomas Mikula.",
        licence=UNSTATED,
    ),
)
