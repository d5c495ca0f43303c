"""Text to tokens, on the real tokenizers. No weights are loaded unless a model is tiny."""

import functools
import re

import pytest
import tiny
import transformers
from opening import assert_close, opened, plain_means, plain_states, slot

from align_eval.core import Stimulus, UsageError
from align_eval.model_backends._hf.checkpoint import Checkpoint

SENTENCEPIECE = ["xlm-roberta-base", "albert-base-v2", "t5-small"]
ALL = ["bert-base-uncased", "roberta-base", "gpt2", *SENTENCEPIECE]


@functools.cache
def real(name):
    return opened(f"hf:{name}")


def pooled(model, stimulus):
    (tokens,) = model.tokenize([stimulus])
    return [tokens.pieces[position] for position in tokens.pooled]


def spelled(pieces):
    return re.sub("##|▁|Ġ", "", "".join(pieces))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("span", [(10, 13), (9, 13), (10, 14), (9, 14)])
def test_spaces_around_a_word_are_never_pooled(name, span):
    assert [spelled([piece]) for piece in pooled(real(name), Stimulus("This is a dog ", span))] == ["dog"]


@pytest.mark.parametrize("name", ALL)
def test_a_span_of_spaces_has_no_tokens(name):
    assert pooled(real(name), Stimulus("a   dog", (1, 4))) == []


def test_the_whole_string_is_tokenized_once():
    (tokens,) = real("gpt2").tokenize([slot("dog", "This is a {word} ")])
    assert tokens.pieces == ["This", "Ġis", "Ġa", "Ġdog", "Ġ"]


@pytest.mark.parametrize("name", SENTENCEPIECE)
def test_sentencepiece_spans_hold_their_word_and_no_more(name):
    text = "The pay is fine, naïve café 🙂 ok"
    spans = [match.span() for match in re.finditer(r"[^\s,]+", text)]
    words = real(name).tokenize([Stimulus(text, span) for span in spans])
    positions = [position for word in words for position in word.pooled]
    assert positions == sorted(set(positions))
    for span, word in zip(spans, words, strict=True):
        pieces = [word.pieces[position] for position in word.pooled]
        assert pieces
        assert "▁" not in pieces
        assert pooled(real(name), Stimulus(text, span, "first")) == pieces[:1]
        if text[slice(*span)].isascii():
            assert spelled(pieces).lower() == text[slice(*span)].lower()


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("word", ["a", "is", "C++", "ice cream", "trolley (car)"])
def test_the_span_is_the_slot(name, word):
    before, tokens = real(name).tokenize([Stimulus("This is a"), slot(word)])
    assert tokens.pooled[0] > before.pooled[-1]
    found = spelled(pooled(real(name), slot(word))).lower().replace(").", ")")  # one token, for some
    assert found == word.replace(" ", "").lower()


@pytest.mark.parametrize("folder", ["plain", "my-bert,v=2@home", "gpt2"])
def test_a_start_token_is_added_once_and_never_pooled(tmp_path, folder):
    model = opened(f"hf:{tiny.save(tmp_path / folder, 'llama')}")
    for tokens in model.tokenize([Stimulus("The cat"), Stimulus("<s>The cat")]):
        assert tokens.pieces == ["<s>", "The", "Ġcat"]
        assert tokens.pooled == [1, 2]
    expected = plain_means(tiny.model("llama"), tiny.tokenizer("llama"), ["The cat"])
    assert_close(model.encode([Stimulus("The cat")], [2])[2], expected[2])


def test_tokens_show_collisions_and_unknown_symbols():
    words = ["résumé", "resume", "🙂", "🐕"]
    accented, bare, smile, dog = real("bert-base-uncased").tokenize([slot(word) for word in words])
    assert accented == bare
    assert smile == dog
    assert (bare.unknown, dog.unknown) == ([], [4])


def test_roberta_takes_512_tokens_and_names_the_text_that_has_more():
    text = " ".join(["word"] * 600)
    (tokens,) = real("roberta-base").tokenize([Stimulus(text)])
    assert (len(tokens.pieces), tokens.excess, tokens.pieces[-1]) == (512, 90, "</s>")
    with pytest.raises(UsageError, match=r"'word word.*602 tokens.*512.*--truncate"):
        real("roberta-base").encode([Stimulus("Short."), Stimulus(text)], [1])


@pytest.mark.parametrize(("kind", "positions", "limit"), [("roberta", 34, 32), ("gpt2", 32, 32)])
def test_truncation_that_was_asked_for(tmp_path, kind, positions, limit):
    model = opened(f"hf:{tiny.save(tmp_path, kind, max_position_embeddings=positions)}", truncate=True)
    text = "The" + " cat" * 50
    added = 2 * (kind == "roberta")
    last = 3 + 4 * (limit - added - 1)  # where the last word that fits ends
    spans = [None, (last - 3, last), (last - 3, last + 4), (last + 1, last + 4)]
    stimuli = [Stimulus(text, span) for span in spans]
    vectors = model.encode(stimuli, ["static", 3])
    network = tiny.model(kind, max_position_embeddings=positions)
    states, own = plain_states(network, tiny.tokenizer(kind), text[:last])
    assert_close(vectors[3][:2], [states[3][own].mean(0), states[3][own][-1]])
    assert vectors[3][2:] == vectors["static"][2:] == [None, None]
    assert {tokens.excess for tokens in model.tokenize(stimuli)} == {51 + added - limit}


def test_clip_takes_77_tokens(tmp_path):
    model = opened(f"clip:{tiny.save(tmp_path, 'clip', max_position_embeddings=77)}")
    with pytest.raises(UsageError, match="102 tokens, and the model takes 77"):
        model.encode([Stimulus("The" + " cat" * 99)], [1])


def test_padding_and_truncation_saved_in_a_tokenizer_are_ignored(tmp_path):
    tokenizer = tiny.tokenizer("bert")
    tokenizer.backend_tokenizer.enable_padding(length=20)
    tokenizer.backend_tokenizer.enable_truncation(3)
    tokenizer.save_pretrained(tiny.save(tmp_path, "bert"))
    (tokens,) = opened(f"hf:{tmp_path}").tokenize([Stimulus("The cat saw")])
    assert tokens.pieces == ["<s>", "The", "Ġcat", "Ġsaw", "</s>"]


def test_a_tokenizer_without_offsets_is_refused(tmp_path):
    transformers.ByT5Tokenizer().save_pretrained(tmp_path / "bytes")
    with pytest.raises(UsageError, match="no character offsets"):
        opened(f"hf:{tiny.save(tmp_path / 'model', 't5')}", tokenizer=str(tmp_path / "bytes"))


@pytest.mark.parametrize("name", [*ALL, "pythia-70m"])
def test_a_class_with_the_saved_files_rules_is_kept_and_with_it_the_caches_key(name):
    files = Checkpoint.locate(name)
    assert files.saved_if_different(files.built_tokenizer()) is None


def test_smollm2_sets_digits_apart_as_its_saved_file_does():
    (tokens,) = real("SmolLM2-135M-Instruct").tokenize([Stimulus("In  1987")])
    assert tokens.pieces == ["In", "ĠĠ", "1", "9", "8", "7"]
