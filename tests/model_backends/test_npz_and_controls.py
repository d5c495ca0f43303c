"""How `npz:` joins rows to stimuli and tells files apart, and how `bow:` finds words."""

import numpy as np
import pytest
from opening import opened, slot
from running import corpus, npz, sentences

import align_eval
from align_eval._storage import digest, file_digest
from align_eval._words import words
from align_eval.core import Stimulus, UsageError
from align_eval.core._base import lower
from align_eval.kit import text_counts

RIVER, MONEY = "The bank of the river.", "The bank lent money."


def stored(path, **arrays):
    np.savez(path, **{name: np.array(values) for name, values in arrays.items()})
    return opened(f"npz:{path}")


def firsts(model, stimuli, layer):
    return [None if row is None else row[0] for row in model.encode(stimuli, [layer])[layer]]


def test_static_stands_beside_the_layers_in_a_width_of_its_own(tmp_path):
    model = stored(
        tmp_path / "v.npz", texts=["TV", "dog"], vectors=[[[1], [2]], [[3], [4]]], static=[[5, 5], [0, 0]]
    )
    assert list(model.layers) == ["static", 0, 1]
    assert firsts(model, [slot("dog"), slot("tv")], 1) == [4, 3]
    assert firsts(model, [slot("dog", " {word}"), slot("tv", " {word}")], "static") == [None, 5]


def test_with_spans_rows_join_by_text_and_span(tmp_path):
    model = stored(
        tmp_path / "v.npz",
        texts=[RIVER, MONEY, RIVER, RIVER, "bank"],
        spans=[(4, 8), (4, 8), (16, 21), (-1, -1), (-1, -1)],
        vectors=[[1], [2], [3], [4], [5]],
    )
    asked = [Stimulus(MONEY, (4, 8)), Stimulus(RIVER, (4, 8)), Stimulus(RIVER, (16, 21)), Stimulus(RIVER)]
    assert firsts(model, asked, "static") == [2, 1, 3, 4]
    words_alone = [slot("bank"), slot("bank", " {word}"), Stimulus("The bank closed.", (4, 8))]
    assert firsts(model, words_alone, "static") == [5, 5, None]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"static": [[1], [2]]}, "Leave static out"),
        ({"vectors": [[[1], [2]]], "static": [[1]]}, r"static must be numbers of shape \(2, d\)"),
        ({"spans": [0, 1]}, "spans must be whole numbers"),
        ({"spans": [(0, 3), (2, 9)]}, r"span \[2, 9\] of row 1 lies outside"),
        ({"pooling": ["mean", "lsat"]}, "Did you mean last"),
        ({"texts": ["cat", "cat"], "vectors": [[[1], [1]]], "static": [[1], [2]]}, "different vectors"),
    ],
)
def test_a_faulty_array_is_named(tmp_path, arrays, message):
    with pytest.raises(UsageError, match=message):
        stored(tmp_path / "v.npz", **{"texts": ["cat", "dog"], "vectors": [[1], [2]]} | arrays)


def test_a_file_is_known_by_its_contents_and_keeps_its_released_fingerprint(tmp_path):
    texts, vectors = np.array(sentences(9)), np.random.default_rng(0).normal(size=(9, 4))
    task = corpus(tmp_path / "texts.csv", texts)
    specs = [
        npz(tmp_path / "a.npz", texts, vectors),
        f"npz:{tmp_path}/b.npz",
        npz(tmp_path / "c.npz", texts, -vectors),
    ]
    np.savez_compressed(tmp_path / "b.npz", vectors=vectors[::-1].astype("f4"), texts=texts[::-1])
    first, again, other = (
        align_eval.evaluate("random:", task, reference=spec, metrics="rsa", resamples=0).records[0][
            "provenance"
        ]
        for spec in specs
    )
    assert first["reference_contents"] == again["reference_contents"] != other["reference_contents"]
    assert first["reference"] == digest(["npz", file_digest(tmp_path / "a.npz"), {}])[:32]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Isn't it 3.5 o’clock_x?", ["isn't", "it", "3", "5", "o’clock_x"]),
        ("दिन, दान। माला मेला", ["दिन", "दान", "माला", "मेला"]),
        ("كَتَبَ می\u200cروم", ["كَتَبَ", "می\u200cروم"]),
        ("İSTANBUL ΟΔΟΣ Cafe\u0301", ["istanbul", "οδος", "café"]),
        ("我有iPod。テレビを", ["我", "有", "ipod", "テレビ", "を"]),
        ("น้ำดี", ["น้", "ำ", "ดี"]),
    ],
)
def test_words_and_case_in_many_scripts(text, expected):
    assert words(lower(text)) == expected


def test_bow_keeps_words_with_vowel_signs_apart():
    stimuli = [Stimulus(word) for word in ("दिन", "दान", "माला", "मेला")]
    vectors = opened("bow:").encode(stimuli, ["static"])["static"]
    assert abs(np.corrcoef(vectors)[np.triu_indices(4, 1)]).max() < 0.25


def test_bow_keeps_its_fingerprint_and_has_a_cache_version(tmp_path, cache):
    task = corpus(tmp_path / "texts.csv", sentences(9))
    results = align_eval.evaluate("bow:", task, reference="random:", metrics="rsa", resamples=0)
    fingerprint = digest(["bow", "bow:0", {}])[:32]
    assert results.records[0]["provenance"]["model"]["fingerprint"] == fingerprint
    assert (cache / "vectors/v1" / digest(["bow", "bow:0", {}, {"version": 2}])[:32]).exists()


def test_surface_has_the_counts_the_letters_and_the_first_words():
    texts = ["Cats chase dogs.", "dogs chase cats", "cats", "chase", "dogs"]
    layers = opened("surface:").encode([*map(Stimulus, texts)], [0, 1, 2])
    np.testing.assert_allclose(layers[0], text_counts(texts))
    np.testing.assert_allclose(layers[1][0], np.average(layers[1][2:], axis=0, weights=[12, 15, 12]))
    np.testing.assert_allclose(layers[1][0], layers[1][1])
    np.testing.assert_allclose(layers[2][0], [1, 0.7, 0.49] @ np.array(layers[2][2:]))
