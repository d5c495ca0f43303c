"""`st:`, against `SentenceTransformer.encode`."""

import logging
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from opening import BACKENDS, assert_close, opened, slot
from running import corpus, norms, one, sentences, table
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import align_eval
from align_eval.core import AlignEvalError, Settings, Stimulus, UsageError

TEXTS = ["The cat saw the bird.", "A dog", "It was not on that table with an apple.", "A dog"]
SENTENCES = [Stimulus(text) for text in TEXTS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With all that a bare transformer lacks: CLS pooling, a dense layer, normalisation and prompts."""
    torch.manual_seed(0)
    network = modules.Transformer(str(tiny.save(tmp_path_factory.mktemp("bert"), "bert")), max_seq_length=40)
    parts = [network, modules.Pooling(32, "cls"), modules.Dense(32, 12), modules.Normalize()]
    prompts = {"query": "The cat: ", "document": "The dog: "}
    model = SentenceTransformer(modules=parts, prompts=prompts, default_prompt_name="document", device="cpu")
    model.save(str(saved := tmp_path_factory.mktemp("st")), create_model_card=False)
    return saved


def embedded(spec, stimuli=SENTENCES, **options):
    return opened(spec, **options).encode(stimuli, ["static"])["static"]


@pytest.mark.parametrize(
    "options", [{}, {"prompt_name": "query"}, {"prompt": "It was: "}, {"truncate_dim": 5}], ids=str
)
def test_the_vectors_are_the_librarys(folder, options):
    expected = SentenceTransformer(str(folder), device="cpu").encode(TEXTS, **options)
    assert_close(embedded(f"st:{folder}", **options), expected)


def test_a_word_is_embedded_alone_and_has_no_vector_inside_a_sentence(folder):
    stimuli = [slot("dog", "{word}"), slot("dog", " {word}"), slot("dog", "The {word} saw it.")]
    bare, spaced, inside = embedded(f"st:{folder}", stimuli)
    assert_close([bare, spaced], SentenceTransformer(str(folder), device="cpu").encode(["dog", "dog"]))
    assert inside is None


def test_a_model_with_no_transformer(tmp_path):
    words = modules.StaticEmbedding(tiny.tokenizer().backend_tokenizer, embedding_dim=8)
    model = SentenceTransformer(modules=[words], device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    assert_close(embedded(f"st:{tmp_path}"), model.encode(TEXTS))
    assert align_eval.check(f"st:{tmp_path}")["tokens"].status == "skipped"


def test_a_router_is_known_by_the_modules_of_its_route(tmp_path):
    def saved(name, seed):
        routes = [
            [modules.Transformer(str(tiny.save(tmp_path / "bert", "bert", seed=each))), modules.Pooling(32)]
            for each in (9, seed)
        ]
        model = SentenceTransformer(modules=[modules.Router.for_query_document(*routes)], device="cpu")
        model.save(str(tmp_path / name), create_model_card=False)
        assert_close(embedded(f"st:{tmp_path / name}"), model.encode(TEXTS))
        return opened(f"st:{tmp_path / name}").identify().weights

    assert saved("one", 0) != saved("other", 1)


def test_the_key_follows_every_module_and_option(folder, tmp_path):
    def key(place, **options):
        identity = opened(f"st:{place}", **options).identify()
        return repr([identity.weights, identity.variant])

    copy = Path(shutil.copytree(folder, tmp_path / "copy"))
    assert key(copy) == key(folder) == key(folder, prompt_name="document")
    keys = [key(folder), key(folder, prompt_name="query"), key(folder, truncate_dim=4)]
    tiny.edit(copy / "1_Pooling/config.json", pooling_mode="mean")
    keys.append(key(copy))
    dense = copy / "2_Dense/model.safetensors"
    save_file({name: tensor + 1 for name, tensor in load_file(dense).items()}, dense)
    assert len({*keys, key(copy)}) == 5


def test_a_long_text_is_refused_or_cut_where_the_library_cuts_it(folder):
    long = "The cat saw the bird. " * 10 + "A dog."
    with pytest.raises(UsageError, match="takes 40"):
        embedded(f"st:{folder}", [Stimulus(long)])
    expected = SentenceTransformer(str(folder), device="cpu").encode([long])
    assert_close(embedded(f"st:{folder}", [Stimulus(long)], truncate=True), expected)


def test_a_missing_weight_is_not_made_up(folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "copy") / "model.safetensors"
    save_file({name: value for name, value in load_file(path).items() if "layer.1." not in name}, path)
    with pytest.raises(AlignEvalError, match=r"lacks these weights.*layer\.1\."):
        embedded(f"st:{path.parent}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt_name": "qeury"}, "Did you mean query"),
        ({"prompt_name": "query", "prompt": "x"}, "not both"),
        ({"truncate_dim": 13}, "12 wide"),
    ],
)
def test_bad_options_are_named(folder, options, message):
    with pytest.raises(UsageError, match=message):
        embedded(f"st:{folder}", **options)


def test_a_bare_transformer_is_sent_to_hf(tmp_path):
    with pytest.raises(UsageError, match=r"no modules\.json.*needs hf:"):
        opened(f"st:{tiny.save(tmp_path)}")


def test_under_hf_the_run_says_so_and_names_st(folder, tmp_path, caplog):
    task = corpus(tmp_path / "texts.csv", sentences(8))
    with caplog.at_level(logging.WARNING):
        align_eval.evaluate(f"hf:{folder}", task, reference="bow:", metrics="rsa", resamples=0)
    assert f"st:{folder}" in caplog.text


@pytest.mark.slow
def test_a_live_model_scores_as_its_folder_and_is_left_in_training(folder, tmp_path):
    tasks = [
        f"concepts:{table(tmp_path / 'n.csv', **norms(n=20)[0])}",
        corpus(tmp_path / "t.csv", sentences(30)),
    ]
    live = SentenceTransformer(str(folder), device="cpu").train()
    metrics = ("ami", "typicality_rho", "nw_rsa")
    models = [live, {"model": live, "name": "named"}, f"st:{folder}"]
    records = align_eval.evaluate(models, tasks, reference="bow:", metrics=metrics, resamples=0).records
    for metric in metrics:
        mains = [
            one(records, model=model, metric=metric, main=True)["value"]
            for model in ("live:SentenceTransformer", "named", f"st:{folder}")
        ]
        assert mains == pytest.approx([mains[2]] * 3, abs=1e-6)
    assert all(module.training for module in live.modules())


def test_running_out_of_memory_halves_the_batch(folder, monkeypatch, caplog):
    alike = [Stimulus(f"The {noun} saw it.") for noun in ("cat", "dog", "bird")]  # They share a batch.
    expected, encode = opened(f"st:{folder}").encode(alike, ["static"]), SentenceTransformer.encode

    def cramped(self, texts, batch_size, **options):
        if batch_size > 1:
            raise torch.OutOfMemoryError("CUDA")
        return encode(self, texts, batch_size=batch_size, **options)

    monkeypatch.setattr(SentenceTransformer, "encode", cramped)
    assert_close(opened(f"st:{folder}").encode(alike, ["static"])["static"], expected["static"])
    assert "Out of memory on 3 texts" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "intfloat/e5-small-v2",
    ],
)
def test_published_models(name):
    assert_close(embedded(f"st:{name}"), SentenceTransformer(name, device="cpu").encode(TEXTS))


@pytest.mark.slow
@pytest.mark.data
def test_minilm_has_its_published_sts3k_scores_and_gives_whole_sentences_on_raw_c():
    records = align_eval.evaluate("st:all-MiniLM-L6-v2", "sts3k,raw_c", resamples=0).records
    assert one(records, task="sts3k", main=True)["value"] == pytest.approx(0.341, abs=0.005)
    # The authors' figures for normalised embeddings. They count repeated pairs, and those of a text with itself.
    for condition, published in {None: 0.493, "non-adversarial": 0.844, "adversarial": -0.036}.items():
        found = one(records, task="sts3k", condition=condition, params={"covariates": "ignored"})
        assert found["value"] == pytest.approx(published, abs=0.01)
    assert one(records, task="raw_c", main=True)["value"] == pytest.approx(0.373, abs=0.005)


@pytest.mark.parametrize(("group", "length"), [("text", 12), ("common", 12), ("text", 48)])
@pytest.mark.parametrize("live", [False, True])
def test_a_length_in_the_processing_kwargs_is_the_limit(folder, tmp_path, group, length, live):
    copy = shutil.copytree(folder, tmp_path / "copy")
    tiny.edit(copy / "sentence_bert_config.json", processing_kwargs={group: {"max_length": length}})
    library, long = SentenceTransformer(str(copy), device="cpu"), "The cat saw the bird. " * 10
    assert library.preprocess([long])["input_ids"].shape == (1, length)
    backend = BACKENDS["st"]
    model = backend.wrap(library, Settings(options=backend.options)) if live else opened(f"st:{copy}")
    with pytest.raises(UsageError, match=f"takes {length}"):
        model.encode([Stimulus(long)], ["static"])


def test_on_a_gpu_the_weights_go_straight_to_the_device(folder, monkeypatch):
    """`cpu:0` is treated as any device that is not the host."""
    expected, places, load = embedded(f"st:{folder}"), [], transformers.AutoModel.from_pretrained

    def watched(*arguments, **options):
        places.append(options.get("device_map"))
        return load(*arguments, **options)

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", watched)
    assert_close(embedded(f"st:{folder}", device="cpu:0"), expected)
    assert places[-1] == "cpu:0" and None not in places
