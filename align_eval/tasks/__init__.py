"""The built-in tasks and suites: what a model is shown, and which metrics score it."""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Suite, Task

__all__: list[str] = []


@hookimpl
def align_eval_tasks() -> Iterator[Task]:
    # Imported here, so that a plugin which imports a kind of data does not import every task with it.
    from align_eval.tasks import _starter
    from align_eval.tasks._concepts import native, shani
    from align_eval.tasks._judgements import objects, reading, sentences, words
    from align_eval.tasks._sentences import corpora, counterfactual, equivalence, jabberwocky, perturbation
    from align_eval.tasks._user import comparisons, responses, shapes

    yield from (*shani.ENGLISH, *shani.TRANSLATED, *native.TASKS, _starter.CONCEPTS)
    yield from (corpora.WEB, *equivalence.TASKS, jabberwocky.SWJN, *counterfactual.TASKS, perturbation.TASK)
    yield from (*corpora.STREAMED, *corpora.CONTROLS, jabberwocky.JABBERWOCKY, _starter.SENTENCES)
    yield from (*words.TASKS, *objects.TASKS, *sentences.TASKS, *reading.TASKS)
    yield from (*shapes.TASKS, *comparisons.TASKS, responses.TASK)


@hookimpl
def align_eval_suites() -> Iterator[Suite]:
    yield from _SUITES


# Raise a suite's version with any change to its tasks, their versions or its weights.
_SUITES = (
    Suite(
        name="human",
        version=2,
        description="Agreement with people's judgements and brain responses, in five domains of equal weight",
        domains={
            "Categories": {"rosch75": 1, "mccloskey78": 1, "things_categories": 1},
            "Word similarity": {"simlex999": 1, "men": 1, "simverb3500": 1},
            "Objects and features": {"things_triplets": 1, "binder_features": 1},
            "Meaning in context": {"raw_c": 1, "sts3k": 2, "dtfit": 1},
            "Brain": {"tuckute_fmri": 2, "ucl_n400": 1},
        },
    ),
    Suite(
        name="quick",
        description="The tasks that show damage most clearly for their time, for training loops and release gates",
        domains={"Similarity": {"stsb": 1, "men": 1, "raw_c": 1}},
    ),
    Suite(
        name="shani",
        description="Clustering and typicality on the three sets of norms of Shani et al.",
        domains={"Categories": {"rosch73": 1, "rosch75": 1, "mccloskey78": 1}},
        one_layer=False,  # The paper takes clustering at its peak, and typicality at the static layer.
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
        one_layer=False,  # Two models meet at their penultimate layers, so there is none to choose.
    ),
    Suite(
        name="starter",
        description="A first run on model-written stimuli that ship with the package",
        domains={"Concepts": {"starter_concepts": 1}, "Sentences": {"starter_sentences": 1}},
        one_layer=False,  # It samples both papers, each in its own way.
    ),
)
