import pytest

from align_eval.core import Request, UsageError
from align_eval.tasks import align_eval_tasks

pytestmark = pytest.mark.data

# From records that release 0.1.0 wrote.
RELEASED = {
    "equiv_semantic": "bfbcee45ae13aa9bed09034cd7dba79558eb541053073dc24f2b81ee3a39920f",
    "cf_event_roles": "feb73ccc31803c38f1954ee7db852bcaca453cb8a70d2f91b00bd0ff76836e7f",
    "perturbation": "0059921107ced3db2b955b220e534c72861499cf92c5946e88d65fd9f9767953",
}


def load(name, **options):
    (task,) = (task for task in align_eval_tasks() if task.name == name)
    return task.load(Request(options={**task.options, **options})).under("paper", None)


@pytest.mark.parametrize("task", RELEASED)
def test_version_1_is_the_released_data(task):
    old, new = load(task, version=1), load(task)
    assert (old.version, old.digest()) == (1, RELEASED[task])
    assert new.version == 2
    assert new.digest() != old.digest()


@pytest.mark.parametrize("task", RELEASED)
def test_an_unknown_version_is_refused(task):
    with pytest.raises(UsageError, match="no version 3"):
        load(task, version=3)
