"""Reading a model block by block gives what transformers gives, reads little, and survives being killed."""

from pathlib import Path

import filelock
import numpy as np
import peft
import pytest
import tiny
import torch
import transformers
from opening import assert_close, opened, plain_means, slot
from running import cli, corpus, sentences
from safetensors.torch import load_file
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaModel

from align_eval.core import AlignEvalError, Stimulus
from align_eval.model_backends._hf import loading, streaming
from align_eval.model_backends._hf.blocks import Parts, Stepper

TEXTS = ["The cat saw the bird.", "The bird saw the cat.", "A dog"]
STIMULI = [Stimulus(text) for text in TEXTS]
CAUSAL = transformers.AutoModelForCausalLM
LITTLE = 0.5
"""Gigabytes in which no model is loaded whole."""


@pytest.fixture
def read(monkeypatch):
    """The numbers of the blocks that are read, in order."""
    numbers, block = [], Parts.block
    monkeypatch.setattr(Parts, "block", lambda self, number: numbers.append(number) or block(self, number))
    monkeypatch.setattr("align_eval.model_backends._hf.blocks.free_memory", lambda: None)  # it is slow
    return numbers


@pytest.fixture
def llama(tmp_path):
    return f"hf:{tiny.save(tmp_path / 'llama', 'llama')}"


def assert_plain(model, network, kind="llama", tolerance=1e-5):
    vectors = model.encode(STIMULI, range(tiny.DEPTH + 1))
    assert_close(list(vectors.values()), plain_means(network, tiny.tokenizer(kind), TEXTS), tolerance)


def exported(folder, *flags):
    result = cli("export", "--output-path", folder, *flags)
    assert result.exit_code == 0, result.stderr
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]


@pytest.mark.parametrize("kind", ["gpt2", "bert", "t5"])
def test_block_by_block_a_model_gives_transformers_states(tmp_path, read, kind):
    network = tiny.model(kind)
    model = opened(f"hf:{tiny.save(tmp_path, kind)}", max_memory=LITTLE)
    assert_plain(model, network.get_encoder() if kind == "t5" else network, kind)
    assert read == [0, 1, 2]


@pytest.mark.parametrize("form", ["sharded and tied", "torch"])
def test_weights_are_found_however_they_are_saved(tmp_path, read, form):
    saved = tiny.model("llama", auto=CAUSAL, tie_word_embeddings=True).bfloat16()
    saved.save_pretrained(tmp_path, max_shard_size="10KB" if form != "torch" else "1GB")
    tiny.tokenizer("llama").save_pretrained(tmp_path)
    if form == "torch":
        torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
        (tmp_path / "model.safetensors").unlink()
    assert_plain(
        opened(f"hf:{tmp_path}", max_memory=LITTLE), CAUSAL.from_pretrained(tmp_path, dtype="float32")
    )
    assert read == [0, 1, 2]


@pytest.mark.parametrize("config", [{}, {"use_dora": True, "modules_to_save": ["norm"]}])
def test_an_adapter_gives_pefts_states(tmp_path, read, config):
    base = CAUSAL.from_pretrained(tiny.save(tmp_path / "base", "llama", auto=CAUSAL))
    torch.manual_seed(0)
    adapted = peft.get_peft_model(base, peft.LoraConfig(target_modules=["v_proj", "embed_tokens"], **config))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    assert_plain(opened(f"hf:{tmp_path / 'lora'}", max_memory=LITTLE), adapted.eval())
    assert read == [0, 1, 2]


def test_words_and_texts_with_no_vector_are_read_as_they_are_whole(llama, read):
    stimuli, layers = (
        [slot("cat"), Stimulus(""), slot("apple", pooling="last"), slot("cat")],
        ["static", 0, 2],
    )
    found, expected = (opened(llama, max_memory=limit).encode(stimuli, layers) for limit in (LITTLE, None))
    for layer in layers:
        assert found[layer].pop(1) is None and expected[layer].pop(1) is None
        assert_close(found[layer], expected[layer])
    assert read == [0, 1]


def test_a_run_reads_each_block_once_and_the_cache_serves_any_machine(llama, read, tmp_path, monkeypatch):
    tasks = [corpus(tmp_path / f"{word}.csv", sentences(6, word)) for word in ("one", "two")]
    flags = ["--model", llama, "--tasks", ",".join(tasks), "--layers", "static,0,2"]
    streamed = exported(tmp_path / "streamed", *flags, "--max-memory", LITTLE)
    assert read == [0, 1]
    expected = plain_means(tiny.model("llama"), tiny.tokenizer("llama"), streamed[1]["texts"].tolist())
    assert_close(streamed[1]["vectors"], expected[0:3:2])
    monkeypatch.delattr(loading, "pretrained")
    assert np.array_equal(exported(tmp_path / "whole", *flags)[1]["vectors"], streamed[1]["vectors"])


def test_the_static_layer_reads_no_block_even_where_all_would_fit(llama, tmp_path, monkeypatch):
    loaded, pretrained = [], loading.pretrained
    monkeypatch.setattr(loading, "pretrained", lambda *given: loaded.append(pretrained(*given)) or loaded[-1])
    task = corpus(tmp_path / "texts.csv", sentences(6))
    (arrays,) = exported(tmp_path / "out", "--model", llama, "--tasks", task, "--layers", "static")
    (network,) = loaded
    in_memory = [name for name, weight in network.named_parameters() if not weight.is_meta]
    assert in_memory == ["embed_tokens.weight", "norm.weight"]
    matrix = tiny.model("llama").embed_tokens.weight.detach()
    assert_close(
        arrays["vectors"], [matrix[tiny.tokenizer().encode(text)].mean(0) for text in arrays["texts"]]
    )


@pytest.mark.parametrize(("layers", "damaged"), [("all", False), ("last", False), ("last", True)])
def test_a_killed_run_goes_on_where_it_stopped(llama, read, tmp_path, monkeypatch, layers, damaged):
    steps, step, most = [], Stepper.step, 7

    def counted(self, batch, number, output):
        if batch not in (self._plain, self._tree):  # the probes
            if len(steps) == most:
                raise KeyboardInterrupt
            steps.append(number)
        return step(self, batch, number, output)

    monkeypatch.setattr(Stepper, "step", counted)
    monkeypatch.setattr(streaming, "ROWS_AT_ONCE", 4)
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(cache := tmp_path / "cache"))
    flags = ["--model", llama, "--tasks", corpus(tmp_path / "texts.csv", sentences(10)), "--layers", layers]
    flags += ["--max-memory", LITTLE, "--batch-size", 2]
    assert cli("export", "--output-path", tmp_path / "out", *flags).exit_code
    assert steps == [0] * 5 + [1] * 2
    if damaged:
        path = max(cache.rglob("*.pt"), key=lambda path: torch.load(path)["layer"])
        content = path.read_bytes()
        at = content.index(torch.load(path)["output"].numpy().tobytes())
        path.write_bytes(content[:at] + bytes(8) + content[at + 8 :])
    steps.clear()
    most = None
    (arrays,) = exported(tmp_path / "out", *flags)
    assert steps == ([0] + [1] * 4 if damaged else [1] * 3) + [2] * 5
    expected = plain_means(tiny.model("llama"), tiny.tokenizer("llama"), arrays["texts"].tolist())
    assert_close(arrays["vectors"], [expected[layer] for layer in arrays["layers"]])
    assert not list(cache.rglob("*.pt"))


def test_states_that_have_passed_a_wanted_layer_or_are_in_use_are_left_alone(llama, read, tmp_path):
    def last_and_first():
        wanted = {STIMULI[0]: [1, 3]}
        pieces = [piece for piece in model.stream(wanted, tmp_path) if not isinstance(piece, float)]
        return [vectors[0] for _, by_layer in pieces for vectors in by_layer.values()]

    model = opened(llama, max_memory=LITTLE)
    expected = [states[0] for states in plain_means(tiny.model("llama"), tiny.tokenizer("llama"), TEXTS)][
        1::2
    ]
    other = model.stream({STIMULI[0]: [3]}, tmp_path)
    assert [next(other), next(other)] == [1 / 3, 2 / 3]
    (path,) = tmp_path.rglob("*.pt")
    with pytest.raises(filelock.Timeout):
        filelock.FileLock(path.parent.with_suffix(".lock")).acquire(blocking=False)
    assert_close(last_and_first(), expected)
    assert torch.load(path)["layer"] == 2
    other.close()
    assert_close(last_and_first(), expected)


def test_a_batch_that_runs_out_of_memory_is_halved(llama, read, monkeypatch):
    def cramped(self, states, forward=LlamaDecoderLayer.forward, **options):
        if states.shape[1] > 13 and self.self_attn.layer_idx == 1:
            raise torch.OutOfMemoryError
        return forward(self, states, **options)

    monkeypatch.setattr(LlamaDecoderLayer, "forward", cramped)
    assert_plain(opened(llama, max_memory=LITTLE), tiny.model("llama"))
    assert read == [0, 1, 0, 1, 2]


def skipping(self, states, shared):
    outputs = [states := block(states, **shared) for block in self.layers]
    return states + outputs[0]


def sharing(self, states, shared):
    shared["earlier"] = []
    for block in self.layers:
        states = block(states, **shared)
    return states


def rescaling(self, states, shared):
    self.layers[1].mlp.down_proj.weight.div_(2)
    return sharing(self, states, shared)


@pytest.mark.parametrize(
    ("through_blocks", "in_block", "message"),
    [
        (skipping, lambda number, states, earlier: states, "takes more from its blocks"),
        (sharing, lambda number, states, earlier: earlier.append(states) or states, "Block 0 leaves states"),
        (rescaling, lambda number, states, earlier: states, "changes the weights of its blocks"),
        (sharing, lambda number, states, earlier: states + number * states[:, -1:], "Block 1 looks at later"),
    ],
)
def test_a_variant_that_the_sweep_never_saw_fails_and_gives_no_wrong_vector(
    llama, read, monkeypatch, through_blocks, in_block, message
):
    def network(self, input_ids, **_):
        states = through_blocks(self, self.embed_tokens(input_ids), {"earlier": None})
        return transformers.modeling_outputs.BaseModelOutput(states)

    def block(self, states, earlier):
        return self.mlp(in_block(self.self_attn.layer_idx, states, earlier))

    monkeypatch.setattr(LlamaModel, "forward", network)
    monkeypatch.setattr(LlamaDecoderLayer, "forward", block)
    with pytest.raises(AlignEvalError, match=f"{message}.*loaded whole"):
        opened(llama, max_memory=LITTLE).encode(STIMULI, [3])
