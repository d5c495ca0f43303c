import pytest

from align_eval.core import Request
from align_eval.tasks._sentences.jabberwocky import SWJN

pytestmark = pytest.mark.data


@pytest.fixture(scope="module")
def texts():
    return {condition.name: condition.texts for condition in SWJN.load(Request()).conditions}


def test_there_are_four_conditions_of_160(texts):
    sizes = {name: len(items) for name, items in texts.items()}
    assert sizes == dict.fromkeys(["sentence", "word_list", "jabberwocky", "nonword_list"], 160)


def test_each_condition_has_the_words_and_the_order_that_its_name_says(texts):
    real = {word for text in texts["sentence"] for word in text.split()}

    def has_real_words(name):
        words = " ".join(texts[name]).split()
        return sum(word in real for word in words) > 0.8 * len(words)

    def has_syntax(name):
        return sum(text.split()[-1] in ("a", "the") for text in texts[name]) < 3

    assert {name for name in texts if has_real_words(name)} == {"sentence", "word_list"}
    assert {name for name in texts if has_syntax(name)} == {"sentence", "jabberwocky"}
