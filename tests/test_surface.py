"""The surface covariates, against their definitions written out."""

import numpy as np
import pytest
from sklearn.feature_extraction import DictVectorizer
from wordfreq import zipf_frequency

from align_eval.core import Covariates, UsageError
from align_eval.kit import pair_covariates, text_counts

TEXTS = {
    "The dog didn't see the cat.": "the dog didn't see the cat",
    "Did NASA, then, see a dog?": "did nasa then see a dog",
    "It is.": "it is",
    "A cat chased dogs": "a cat chased dogs",
}


def zipf(word):
    return zipf_frequency(word, "en")


def test_a_text_has_eleven_counts():
    f = np.array([zipf(word) for word in ("did", "nasa", "then", "see", "a", "dog")])
    expected = [6, 26, 3, f.mean(), f.min(), f.max(), f.std(), f.sum(), 3, 5, 1]
    np.testing.assert_allclose(text_counts(["Did NASA, then, see a dog?"]), [expected])
    assert text_counts(["..."]).tolist() == [[0, 3, 0, 0, 0, 0, 0, 0, 3, 0, 0]]


def literal_bags(words):
    def bag(features, weights=None):
        weights = weights or [1 / len(features)] * len(features)
        return {f: sum(w for g, w in zip(features, weights, strict=True) if g == f) for f in features}

    content = [word for word in words if zipf(word) < 6] or words
    return [
        bag(words),
        bag(content),
        bag([f"<{word}>"[i : i + 3] for word in content for i in range(len(word))]),
        bag([f"{a} {b}" for a, b in zip(["^", *words], [*words, "$"], strict=True)]),
        bag(words, [(8 - zipf(word)) ** 2 for word in words]),
        bag(words, [0.5**i for i in range(len(words))]),
        bag(words, [0.8**i for i in range(len(words))]),
        bag(words, [0.8 ** (len(words) - 1 - i) for i in range(len(words))]),
    ]


def test_a_pair_has_its_gap_in_words_and_eight_centred_cosines():
    pairs = [(0, 1), (0, 3), (2, 1), (2, 3)]
    columns = [[0, 2, 4, 2]]
    for bags in zip(*(literal_bags(words.split()) for words in TEXTS.values()), strict=True):
        dense = DictVectorizer(sparse=False).fit_transform(bags)
        dense -= dense.mean(axis=0)
        dense /= np.linalg.norm(dense, axis=1, keepdims=True)
        columns.append([dense[a] @ dense[b] for a, b in pairs])
    np.testing.assert_allclose(pair_covariates(list(TEXTS), pairs), np.transpose(columns), atol=1e-9)


@pytest.mark.parametrize("texts", [["a b", "A b."], ["...", "?!"]])
def test_texts_that_do_not_differ_in_their_words_have_finite_covariates(texts):
    assert not pair_covariates(texts, [(0, 1)]).any()


@pytest.mark.parametrize(
    ("values", "message"), [(["a", "b"], "must be numbers"), ([[1, 2], [3, np.nan]], "first at index 1")]
)
def test_covariates_are_finite_numbers(values, message):
    with pytest.raises(UsageError, match=message):
        Covariates(values)
