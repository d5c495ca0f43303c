import pytest

from align_eval.core import Readout, Request, UsageError
from align_eval.tasks._wording import WORD_OPTIONS, readouts


def request(**options):
    return Request(options=WORD_OPTIONS | options)


def test_the_default_is_the_papers_readout():
    assert readouts(request()) == {None: Readout("This is a {word}. ", "mean")}


def test_a_users_template_and_pooling_replace_the_tasks_own():
    asked = request(template="Ein {word}", pooling="last")
    assert readouts(asked, "de") == {None: Readout("Ein {word}", "last")}


@pytest.mark.parametrize(
    ("options", "count"),
    [({"template": "all"}, 8), ({"pooling": "all"}, 4), ({"template": "all", "pooling": "all"}, 32)],
)
def test_all_adds_conditions_and_keeps_the_main_readout(options, count):
    found = readouts(request(**options))
    assert len(set(found.values())) == len(found) == count
    assert found[None] == Readout("This is a {word}. ", "mean")


def test_a_condition_is_named_for_its_pooling_and_template():
    found = readouts(request(template="all", pooling="all"))
    assert found["first: One kind of {word} is"] == Readout("One kind of {word} is", "first")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "No slot"}, "exactly once"),
        ({"template": "{word} or {word}"}, "exactly once"),
        ({"pooling": "meen"}, "Did you mean mean"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        readouts(request(**options))


def test_the_english_templates_are_refused_for_another_language():
    with pytest.raises(UsageError, match="another language"):
        readouts(request(template="all"), "de")
