"""Where the native speakers' norms come from, and model translations of their English category names."""

from align_eval.tasks._sources import Source

_GITHUB = "https://raw.githubusercontent.com"
_CONCEPTICON = (
    f"{_GITHUB}/concepticon/concepticon-data/ab17200ebf9278bf8d7f1b1d6db5ec7e4892ca81/"
    "concepticondata/conceptlists"
)
_DUTCH_CONCEPTS = (
    f"{_GITHUB}/mikulatomas/dutch-concepts/626fbf2ee347291ba753ba5337d8f386f796163f/"
    "dutch_concepts/data/nl/exemplar_judgments/typicality_ratings"
)

BANKS_CONNELL = Source(
    "banks_connell/production_norm_data.csv",
    f"{_GITHUB}/vanessaobi/abstract_concept_reference_game/31f27773cd61e1f37c14715b301127b27415ed24/"
    "stimuli%20creation/data/production_norm_data.csv",
    "e87316f4b83ef1da1c55131312bf9105a942f7983fbf4804894471728c699c1b",
)

SCHROEDER = Source(
    "concepticon/Schroeder-2012-824.tsv",
    f"{_CONCEPTICON}/Schroeder-2012-824.tsv",
    "ac26207e81b5566b5c035370452138d28232f71af3ce82911eb069ea082e589f",
)
GERMAN_NAMES = {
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

IZURA = Source(
    "concepticon/Izura-2005-499.tsv",
    f"{_CONCEPTICON}/Izura-2005-499.tsv",
    "be8cc3a57ddb26b07021ffeb95fdb493809133bcf6126809294be59ebf0f54c1",
)
SPANISH_NAMES = {  # capitalised, as the file's words are
    "animal": "Animal",
    "body part": "Parte del cuerpo",
    "clothing": "Ropa",
    "furniture": "Mueble",
    "intelligence": "Inteligencia",
}

_LEUVEN_FILES = {
    "bird": ("vogel", "650cbf9f77638f2895523802926b0b24acd6c4a35f4319771be000185229c784"),
    "clothing": ("kleding", "ecb03d8083d464ceaed821bd5ce3a542a480df8b907c047cfdd3364a44721455"),
    "fish": ("vis", "f754b9cd09feeeb796b8b64bc46fc224affae776125145b2bf61c90ba2e9acfe"),
    "fruit": ("fruit", "bcb6b8a1e75756df781b4b2b617952c10b6c540b2a2d28ada328ca58a5d112c1"),
    "insect": ("insect", "ecec4e9d9fff26794925aeb72baef1dd358d4213d6e8b1c44941a41315f340fa"),
    "kitchen_utensil": ("keukengerei", "3b66144df0f602e4ec636c78b9fafe7696638b36c7c4d0996dbf7a1c9a684e56"),
    "mammal": ("zoogdier", "3cd4303ecd9b40b1ee30013c13d57c282130b7fbd7955b47b721bab8a57e76fe"),
    "musical_instrument": (
        "muziekinstrument",
        "833809ace3648d3237a67d55be542ae2a934017d94d682edf41024cc939fbdab",
    ),
    "profession": ("beroep", "dedb0477062222b6672a1185e9f4b55b03284395b2b9829d854ec7cd9a2d2926"),
    "reptile": ("reptiel", "8b37c06a260a5343b77aa1705b934ce81be7c3167fb3e03cc32b473ebfd498dc"),
    "sport": ("sport", "28890fb54639cae9af4c3b92c2ea894128f75c58662fa704e26ef2d6354bc3bc"),
    "tool": ("gereedschap", "37950eec77f55aac38019db402fef57ac9b99a027d8c80adc2c6fbf4376cde1e"),
    "vegetable": ("groente", "4232e3fe14035b518e8fbbc92714e68692c4168d795af8217428d19b5bab1405"),
    "vehicle": ("voertuig", "545b258cda3f6aba0b3a35682134f840fa5ebd23a1412d10fb160473d537f264"),
    "weapon": ("wapen", "007ec6f12b3f2c78589777c9dae3743707c393f49299175ecd686df8258160cc"),
}
LEUVEN = {
    dutch: Source(
        f"leuven_nl/{english}_typicality_ratings.csv",
        f"{_DUTCH_CONCEPTS}/{english}_typicality_ratings.csv",
        sha256,
    )
    for english, (dutch, sha256) in _LEUVEN_FILES.items()
}
"""The file of each category, by its Dutch name."""
