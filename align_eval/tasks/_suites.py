"""The built-in suites. Raise a suite's version with any change to its tasks, their versions or its weights."""

from align_eval.core import Suite

_SHANI = {"rosch73": 1, "rosch75": 1, "mccloskey78": 1}

SUITES = (
    Suite(
        name="human",
        description="Agreement with people's judgements and brain responses, in five domains of equal weight",
        domains={
            "Categories": _SHANI | {"things_categories": 1},
            "Word similarity": {"simlex999": 1, "men": 1, "simverb3500": 1},
            "Objects and features": {"things_triplets": 1, "things_matrix": 1, "binder_features": 1},
            "Meaning in context": {"raw_c": 1, "sts3k": 1},
            "Brain": {"tuckute_fmri": 1},
        },
    ),
    Suite(
        name="shani",
        description="Clustering and typicality on the three sets of norms of Shani et al.",
        domains={"Categories": _SHANI},
    ),
    Suite(
        name="agreement",
        version=3,
        description="Likeness to other models on the sentence tasks of Wu and Khosla. It is no measure of quality",
        domains={
            "Sentences": {
                "nwrsa_web": 1,
                "equiv_semantic": 3,
                "equiv_syntactic": 1,
                "equiv_entity": 1,
                "equiv_discourse": 1,
                "equiv_task": 1,
                "cf_hierarchy": 1,
                "cf_event_roles": 2,
                "cf_logical_scope": 1,
                "cf_discourse": 1,
                "perturbation": 2,
                "swjn": 1,
                "jabberwocky": 1,
            }
        },
    ),
    Suite(
        name="starter",
        description="A first run on model-written stimuli that ship with the package",
        domains={"Concepts": {"starter_concepts": 1}, "Sentences": {"starter_sentences": 1}},
    ),
)
