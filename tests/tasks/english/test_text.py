import pytest

from align_eval.tasks._english.words import (
    content_words,
    detokenise,
    scramble,
    word_list,
    word_overlap,
    words,
)

SENTENCE = "She didn't pay the 1,200.50 fee, and Ana's part-time job is not what it's meant to be."


def test_words_keep_inner_marks_and_lose_outer_ones():
    assert words('"Well," he said (at 9:30): it isn\'t 3.5,or half-baked.') == [
        *("Well", "he", "said", "at", "9:30", "it", "isn't", "3.5", "or", "half-baked")
    ]


def test_content_words_keep_negations():
    assert " ".join(content_words(SENTENCE)) == "didn't pay 1,200.50 fee Ana's part-time job not meant"


@pytest.mark.parametrize(
    ("published", "written"),
    [
        ("the otter did n't see Mia 's boat .", "The otter didn't see Mia's boat."),
        ("the owl knew which vole the fox had seen,", "The owl knew which vole the fox had seen."),
        ("Nobody is whistling ", "Nobody is whistling."),
        ("It cost $ 5 ( 20 % more ) , so we can not go !", "It cost $5 (20% more), so we cannot go!"),
        ("`` stop , '' said the twins ' aunt .", '"Stop," said the twins\' aunt.'),
        ("He said `` go . ''", 'He said "go."'),
    ],
)
def test_detokenise(published, written):
    assert detokenise(published) == written
    assert detokenise(written) == written


def test_word_overlap_is_jaccard_without_case():
    assert word_overlap("The cat saw the dog.", "A dog saw THE bird") == 3 / 6


@pytest.mark.parametrize(("derive", "kept"), [(scramble, words), (word_list, content_words)])
def test_a_derived_form_reorders_the_words_it_keeps(derive, kept):
    assert sorted(derive(SENTENCE, 0).split()) == sorted(kept(SENTENCE))
    assert derive(SENTENCE, 0) != derive(SENTENCE, 1)
    assert {derive("Dogs bark.", seed) for seed in range(20)} == {"bark Dogs"}
    assert derive("Run, Run!", 0) == "Run Run"


def test_sentences_of_one_length_get_different_permutations():
    assert scramble("a b c d e f g h", 0).upper() != scramble("A B C D E F G H", 0)
