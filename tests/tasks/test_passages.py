"""Words in a passage: what a model is shown, which rows share a fold, and their surface form."""

import numpy as np
import pytest
import tiny
import torch
from running import Plugin, Spy, cli, one

from align_eval import evaluate
from align_eval.core import Covariates, Draw, Main, Measurements, Stimulus, Task, Tokens, UsageError
from align_eval.kit import passage_covariates, text_counts
from align_eval.metrics import encoding_r
from align_eval.tasks._kinds.passages import in_context
from align_eval.tasks._kinds.responses import _permuted

TEXT = "the cat saw a bird and it was not on that table with an apple in red chair"
WORDS = TEXT.split()


def marked(text, context=0, separator=" ", **how):
    rows = text.split(separator)
    return [
        shown.text[: shown.span[0]] + f"[{shown.target}]" + shown.text[shown.span[1] :]
        if shown.span
        else shown.text
        for shown in in_context(rows, [0] * len(rows), context, **how)
    ]


def stories(length, count=5):
    rng = np.random.default_rng(0)
    words = rng.choice(WORDS, count * length).tolist()
    return Measurements(words, rng.normal(size=len(words)), passages=np.arange(len(words)) // length)


def as_task(data):
    return [Task(name="mine", load=lambda _: data, metrics=["encoding_r"], main=[Main("encoding_r")])]


def test_a_row_follows_the_start_of_its_sentence_and_ends_the_text():
    assert marked("Mr. Lee left. 'Why?' he asked. So") == [
        *("[Mr.]", "Mr. [Lee]", "Mr. Lee [left.]"),
        *("['Why?']", "'Why?' [he]", "'Why?' he [asked.]", "[So]"),
    ]
    assert marked("One. Two. Three. Four", context=2)[-1] == "Two. Three. [Four]"
    assert marked("It is n't , no . So")[3:] == ["It isn't[,]", "It isn't, [no]", "It isn't, no[.]", "[So]"]
    assert marked("猫 睡了。 狗 叫", spaced=False) == ["[猫]", "猫[睡了。]", "[狗]", "狗[叫]"]


def test_rows_may_be_sentences_or_stretches_of_speech():
    assert marked("It rained.|We left.", separator="|") == ["It rained.", "We left."]
    assert marked("It rained.|We left.", 1, "|")[1] == "It rained. [We left.]"
    assert marked("it rained. so|we left", separator="|")[1] == "so [we left]"


def test_work_grows_with_the_words_even_without_full_stops():
    rows = ["w"] * 9000
    lengths = [shown.text.count("w") for shown in in_context(rows, [0] * 9000)]
    assert lengths[:4096] == list(range(1, 4097))
    assert (min(lengths[4096:]), max(lengths)) == (3073, 4096)


def test_passages_are_the_blocks_and_only_a_whole_copy_joins_two():
    texts = [f"The dog saw {word}".split() for word in [*WORDS[:6], WORDS[0]]]
    responses = np.arange(28.0)
    responses[::4] = np.nan
    data = Measurements(np.ravel(texts).tolist(), responses, passages=np.arange(28) // 4).under("fair", None)
    assert data.design.blocks.tolist() == np.repeat([0, 1, 2, 3, 4, 5, 0], 3).tolist()
    assert data.design.responses.ravel().tolist() == [row for row in range(28) if row % 4]
    assert data.stimuli()[:2] == [Stimulus("The dog", (4, 7)), Stimulus("The dog saw", (8, 11))]
    assert data.static_stimuli()[:2] == [Stimulus(" dog", (1, 4)), Stimulus(" saw", (1, 4))]
    assert stories(100).under("fair", 50).design.blocks.tolist() == np.repeat(range(5), 10).tolist()


def test_a_permutation_moves_whole_blocks_with_their_covariates():
    rows = np.arange(24.0)
    data = Measurements([f"w{i}" for i in range(24)], rows, blocks=rows % 6, covariates=Covariates(-rows))
    moved = _permuted(data.under("fair", None).design, Draw("permuted", np.arange(6)))
    by_block = moved.responses.reshape(4, 6)
    assert (np.diff(by_block, axis=0) == 6).all()
    assert sorted(by_block[0]) == list(range(6)) != by_block[0].tolist()
    assert (moved.covariates.values == -moved.responses).all()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"passages": [0] * 20}, "1 sets that share no block and no passage"),
        ({"context": 1}, "the rows have none"),
        ({"passages": range(20), "context": -1}, "negative"),
        ({"blocks": np.arange(20) // 2, "folds": np.arange(20) % 5}, "keep together"),
        ({"folds": np.arange(20) % 4}, "one of 5 folds"),
    ],
)
def test_what_cannot_be_folded_is_refused(fields, cause):
    with pytest.raises(UsageError, match=cause):
        Measurements([f"w{i}" for i in range(20)], range(20), **fields).under("fair", None)


def test_the_covariates_of_a_word():
    words = ["The", "cat", "saw", "the", "dog.", "The", "end", "the", "The"]
    values = passage_covariates(words, [0] * 7 + [1] * 2)
    counts, position = text_counts(words), np.array([0, 1, 2, 3, 4, 0, 1, 0, 1])
    before = np.roll(counts, 1, axis=0) * np.array([0, 1, 1, 1, 1, 1, 1, 0, 1])[:, None]
    is_the = [word.lower() == "the" for word in words]
    assert values == pytest.approx(np.column_stack([counts, before, position, np.log(position + 1), is_the]))


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_model_reads_each_word_after_its_left_context_alone(kind):
    data, model, tokenizer = stories(8), tiny.model(kind), tiny.tokenizer(kind)
    vectors = []
    for row, word in enumerate(data.items):
        text = " ".join(data.items[row // 8 * 8 : row + 1])
        encoded = tokenizer(text, return_offsets_mapping=True)
        own = [i for i, (_, stop) in enumerate(encoded["offset_mapping"]) if stop > len(text) - len(word)]
        with torch.no_grad():
            states = model(torch.tensor([encoded["input_ids"]]), output_hidden_states=True).hidden_states
        vectors.append(states[2][0, own].mean(axis=0).numpy())
    records = evaluate(
        (model, tokenizer), "mine", plugins=[Plugin(tasks=as_task(data))], layers=[2], resamples=0
    )
    expected = encoding_r(vectors, data.responses, data.passages)
    assert one(records, params={})["value"] == pytest.approx(expected, abs=1e-3)


class Narrow(Spy):
    """A plugin's model that takes 12 words."""

    def open(self, target, settings):
        model = super().open(target, settings)
        model.tokenize = lambda stimuli: [
            Tokens(pieces=(words := shown.text.split()), pooled=[0], excess=max(0, len(words) - 12))
            for shown in stimuli
        ]
        return model


def test_a_context_that_is_too_long_loses_its_start():
    data, backend = stories(60), Narrow()
    plugins = [Plugin(tasks=as_task(data), backends=[backend])]
    record = one(evaluate("spy:a", "mine", plugins=plugins, layers=[1], resamples=0), params={})
    assert (record["n"], record["details"]["coverage"]) == (300, 1)
    texts = {shown.text for _, shown, _ in backend.asked}
    assert max(len(text.split()) for text in texts) == 12
    for row in range(300):
        story = data.items[row // 60 * 60 : row + 1]
        assert any(" ".join(story[-n:]) in texts for n in range(8, 13))
    starts = {" ".join(text.split()[:8]) for text in texts if len(text.split()) >= 8}
    assert len(starts) < 300 / 2  # a causal model has to read only these anew


def test_an_export_of_shortened_contexts_scores_as_its_model(tmp_path):
    rng = np.random.default_rng(0)
    passages = np.repeat(range(5), [30, 4, 4, 4, 4])
    np.savez(
        tmp_path / "rt.npz", words=rng.choice(WORDS, 46), responses=rng.normal(size=46), passages=passages
    )
    model = f"hf:{tiny.save(tmp_path / 'model', max_position_embeddings=16)}"
    task = f"responses:{tmp_path / 'rt.npz'}"
    assert cli("export", "--model", model, "--tasks", task, "--output-path", tmp_path / "out").exit_code == 0
    (file,) = (tmp_path / "out").glob("*.npz")
    own, exported = (
        one(evaluate(spec, task, layers=[2], resamples=0), params={}) for spec in (model, f"npz:{file}")
    )
    assert (exported["value"], exported["n"]) == (own["value"], 46)


def test_a_model_that_ignores_context_is_shown_the_word_alone():
    class Free(Spy):
        def open(self, target, settings):
            model = super().open(target, settings)
            model.context_free = True
            return model

    backend = Free()
    evaluate("spy:a", "mine", plugins=[Plugin(tasks=as_task(stories(8)), backends=[backend])], resamples=0)
    assert {shown.text.strip() for _, shown, _ in backend.asked} <= set(WORDS)
    assert {layer for *_, layer in backend.asked} == {"static", 0, 1, 2}
