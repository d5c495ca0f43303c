"""Where the judgements come from. Most of these copies state no licence, so none ships with the package."""

from typing import Any

from align_eval.tasks._sources import Source

_GITHUB = "https://raw.githubusercontent.com"
_WORD2GM = f"{_GITHUB}/benathi/word2gm/56bda7d964b2eede9b0280e7b9a3b9cdbb06fa38"
_NORARE = f"{_GITHUB}/concepticon/norare-data/9010c67f6e1fefbdb1c0761b5dfd69f932e77441"
_CLIP_HBA = f"{_GITHUB}/marrenj/CLIP-HBA-Mem/c7bce1ad58385e8c0d7737ba9f25c7db01d837a8"
_FODOR = f"{_GITHUB}/bmmlab/compositional-semantics-eval/c310abbe8a50f38135a67939d3e71a878ef359bb"
_DUTCH = f"{_GITHUB}/mikulatomas/dutch-concepts/626fbf2ee347291ba753ba5337d8f386f796163f/dutch_concepts"

SIMLEX = Source(
    "simlex999/SimLex-999.txt",
    f"{_WORD2GM}/evaluation_data/SimLex-999/SimLex-999.txt",
    "ca00ff8515a36cde32d13c2b83def23f5a167b67db93ebfcfb7dae039ba22c0b",
)
MEN = Source(
    "men/MEN_dataset_natural_form_full",
    f"{_WORD2GM}/evaluation_data/MEN/MEN_dataset_natural_form_full",
    "4596e169dd237228ca7701dde33585ca93263506ce7fca9de0f951aaab1aae36",
)
SIMVERB = Source(
    "simverb3500/SimVerb-3500.txt",
    f"{_WORD2GM}/evaluation_data/simverb/data/SimVerb-3500.txt",
    "b58f68454cf9354b94ecd8bfd778ff2cc784a25fc7dca02bc695319ad2b4157e",
)
SIMVERB_RATINGS = Source(
    "simverb3500/SimVerb-3500-ratings.txt",
    f"{_WORD2GM}/evaluation_data/simverb/data/SimVerb-3500-ratings.txt",
    "d87ea6c6effaa47bc332b5a9732a83dd1537fc9651145760d6ff9ec5c8f0883e",
)
WORDSIM_1 = Source(
    "wordsim353/set1.csv",
    f"{_WORD2GM}/evaluation_data/wordsim353/set1.csv",
    "25043375bc1f9fdb194094bf4a75ad25a53af1b6870036ab27787ce4769d5923",
)
WORDSIM_2 = Source(
    "wordsim353/set2.csv",
    f"{_WORD2GM}/evaluation_data/wordsim353/set2.csv",
    "5cf1378b6bd48b1060457c158bbc7b6331eaabcd82e3099614997ac202f15de3",
)
MULTISIMLEX_SCORES = Source(
    "multisimlex/scores.csv",
    f"{_NORARE}/datasets/Vulic-2021-MultiSimLex/raw/scores.csv",
    "e3796036cb59a44f380b7a10ae471002ea479bc0d51f0abeb7ff961329d8931d",
)
MULTISIMLEX_WORDS = Source(
    "multisimlex/translation.csv",
    f"{_NORARE}/datasets/Vulic-2021-MultiSimLex/raw/translation.csv",
    "dd75d996aa742e3b5de2c8bb8c1d0cfb77d571fc34a38cc2106ad3175f375187",
)
THINGS = Source(
    "things/things_concepts.tsv",
    f"{_GITHUB}/LukasMut/VICE/5f80103ef4c9eb29477c4cadb1c9c54476d59e97/data/files/things_concepts.tsv",
    "f6eb4ec6fcad61e50a746bee820f98d1595fe655e9e210a9a407e9a17fd8cee4",
)
THINGS_CATEGORIES = Source(
    "things/category_mat_manual.tsv",
    f"{_GITHUB}/LukasMut/VICE/f484c1446459c12c15deb2df1476f53969ad6f4d/data/category_mat_manual.tsv",
    "9f4f9a4626f23064dad9a7547ffa1e3a0a6b1fe23281d74cb394ee0367f53af4",
)
THINGS_TRIALS = Source(
    "things/test_10.txt",
    f"{_GITHUB}/MirkoTh/semantic-representations-ID/84e6e82476763ab8c597709e32986c9a0c3a6c52/"
    "data/test_10.txt",
    "982ca5e855a9f1adb78251e2774e9ccf4e97a2415fdcc9a44ff94d7e717b9470",
)
THINGS_MATRIX = Source(
    "things/RDM48_triplet.mat",
    f"{_CLIP_HBA}/CLIP-HBA/Data/RDM48_triplet.mat",
    "c08e207821fdba8d85e2d1018d89ca9a79afd106cc7db20506a69678528f094b",
)
THINGS_MATRIX_WORDS = Source(
    "things/words48.mat",
    f"{_CLIP_HBA}/CLIP-HBA/Data/words48.mat",
    "b6a0cc9058138293b5b0a39d503f41be965ea22572db60af19c0e930d66bf8a0",
)
BINDER = Source(
    "binder2016/WordSet1_Ratings.xlsx",
    f"{_GITHUB}/wywgreat/CognitiveAlignment/4a2bbbe8370464ea3d1909e755fae6eb46584c99/"
    "data/%5BBBSR%5DWordSet1_Ratings.xlsx",
    "f8f2f4ab20a1f8cd75301a24a54ed4ba2d9dc71f724430b6670ec07150b2c9af",
)
RAW_C = Source(
    "raw_c/raw-c.csv",
    f"{_GITHUB}/seantrott/raw-c/235ba238726969cc950b4ca8ed47e4298e4b29f8/data/processed/raw-c.csv",
    "73bdbe7b63fa47e27b752ad17c8bb71913885bd13647e92af24ffeb7801c7ac0",
)
STS3K = Source(
    "sts3k/STS3k_all.txt",
    f"{_FODOR}/Data-experiment/STS3k_all.txt",
    "d3da29fbc353879fe839c29011c83604a9f86f6e02db60a49e1dfd2cd48db674",
)
STS3K_ADVERSARIAL = Source(
    "sts3k/STS3k_adv_noneg_indices.txt",
    f"{_FODOR}/Data-experiment/STS3k_adv_noneg_indices.txt",
    "cbd3d4e291f4c62d106bc6a5faed5f89c014ef0e0de4e01ab9971f709fb9a9e6",
)
STS3K_ORDINARY = Source(
    "sts3k/STS3k_non_adv_indices.txt",
    f"{_FODOR}/Data-experiment/STS3k_non_adv_indices.txt",
    "2199bbb5ab5a220087775a381488edc9d071d2994a5f42d1db2971ca0efa1b27",
)
TUCKUTE = Source(
    "tuckute/bold_response_LH.csv",
    f"{_GITHUB}/MirceaPetcu/llms-and-cognition-project/089e9262408c62f2f528c98a0cb3b73ea5fb4d5a/"
    "data/bold_response_LH.csv",
    "7b794f7efbd2abd76012d629e4f7a19bb758bb0a85a1fae8c50e8fadd52f1e0f",
)

_LEUVEN = {
    "bird": "80e3d0dcd3af6817bfd087acb67be8e5fd53b3585670f757625e9efd07100857",
    "clothing": "bef499bc8cb7691c9bc5bff47c0f60059fab215be14300b460ee8c09154ab567",
    "fish": "f31187183b6d33a642b32dbd50b6cf44525d96e7724d39fb69a0eb5cf0c15d0e",
    "fruit": "970eac0fdd5e3e75a96b8e8c05022b7b444376aba0e74a00c58246f7f18a67af",
    "insect": "8d5df59881b1664e867bf786683626803b44c4b13005bbd3bbe26417b3aabb6e",
    "kitchen_utensil": "f098c13ae56cfe766495671f8b4fd77450bb6e8125c6fb9adce42ad6a00ab285",
    "mammal": "7dc739d153afc81179cd15d43755483436af9469b89e2c304304b2f9f8975713",
    "musical_instrument": "8fd16424994a2de3806a410bf900ba50d3e71b879a9e2427375ddccf723826e8",
    "profession": "0fb089f61077f16c2658a1c528c96953f7b2bb033249cabb7ed0845bea8e08af",
    "reptile": "93c95d52194af574a3c3e53a2e4e53833b2565c6adf602dd5b540ae4cbaf0929",
    "sport": "488d4ba9d44c4c9cbc6cd0cba725a090d1ea1e24ca5c58b68dcdca3dbbb6effa",
    "tool": "4fc82c11544b54c0adb8ba99fc01cbcd18d77e5b05a75b3ee2a5062033f4d8d1",
    "vegetable": "a708ae245822ff82de652d14136f07ff0469880014f78abba4d36e83948c20f1",
    "vehicle": "790014e690bfa97e94cf16b88a81af70fac939f98ff823c3a2e926b850442f0d",
    "weapon": "14b8d9319b753b5560c767394090cd73e3cf3f8f998c1804e9c2cb9bdfbd2072",
}
LEUVEN = {
    name: Source(
        f"leuven_similarity/nl/{name}_pairwise_similarities_mean.csv",
        f"{_DUTCH}/data/nl/pairwise_similarities/{name}/{name}_pairwise_similarities_mean.csv",
        sha256,
    )
    for name, sha256 in _LEUVEN.items()
}


def frame(source: Source, **arguments: Any) -> Any:
    """A table as a pandas `DataFrame`, in which `null` and `nan` are words."""
    import pandas as pd

    return pd.read_csv(source.fetch(), keep_default_na=False, **arguments)
