"""The choice of device and dtype, the memory that a job may use, and a hub that does not give files."""

import json
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import tiny
import torch
from huggingface_hub import constants
from opening import assert_close, opened
from running import Plugin, Spy, cli, corpus, sentences

import align_eval
from align_eval import _memory
from align_eval.core import AlignEvalError, Stimulus, UsageError
from align_eval.harness._evaluate import make_plan
from align_eval.harness._plan import resources
from align_eval.harness._plan.models import default_panel
from align_eval.model_backends._hf import architecture, fit

GB = 10**9
# The values of Qwen/Qwen2-7B's config.json.
QWEN2_7B = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 131072,
    "rope_theta": 1000000.0,
    "vocab_size": 152064,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}


class Handler(BaseHTTPRequestHandler):
    """The files of the folders `root/OWNER/NAME`, unless `status` is set."""

    def do_GET(self):
        _, owner, name, _, _, file = [*self.path.split("/", 5), *[""] * 5][:6]
        self.server.asked.append((self.command, file))
        if len(self.server.asked) in self.server.drops:
            return
        path = self.server.root / owner / name / file
        body = path.read_bytes() if path.is_file() else b""
        self.send_response(self.server.status or (200 if body else 404))
        headers = {
            "Content-Length": len(body),
            "X-Repo-Commit": self.server.commit,
            "ETag": f'"{abs(hash(body))}"',
        }
        for key, value in (headers | ({} if body else {"X-Error-Code": "EntryNotFound"})).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.asked, server.status, server.commit = tmp_path / "hub", [], None, "1" * 40
        server.drops = ()  # the numbers of the requests that get no answer
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub cache"))
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)  # it keeps an address
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def qwen(hub):
    tiny.tokenizer("qwen2").save_pretrained(folder := hub.root / "Qwen/Qwen2-7B")
    (folder / "config.json").write_text(json.dumps(QWEN2_7B))
    (folder / "model.safetensors").write_text("weights")
    return hub


def limit(monkeypatch, gigabytes):
    monkeypatch.setattr(_memory, "usable", lambda: gigabytes * GB)


def gpus(monkeypatch, *free):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(free))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (free[index] * GB, 80 * GB))


def fitted(**options):
    """The model's device and dtype, and whether it is read block by block."""
    (model,) = make_plan({"models": "hf:Qwen2-7B", "tasks": "starter_concepts", **options}).open().models
    resources.require_fit(model)
    stream = model.opened.stream({Stimulus("a"): [1]}, Path("unused"))
    return model.settings.device, model.settings.dtype, stream is not None


@pytest.mark.parametrize(
    ("gigabytes", "max_memory", "streamed"),
    [(64, None, False), (16, None, True), (64, 6, True), (16, 64, True)],
)
def test_a_7b_model_runs_in_float32_in_any_memory_with_no_weights_fetched(
    qwen, monkeypatch, gigabytes, max_memory, streamed
):
    limit(monkeypatch, gigabytes)
    assert fitted(device="cpu", max_memory=max_memory) == ("cpu", "float32", streamed)
    assert ("GET", "model.safetensors") not in qwen.asked


@pytest.mark.parametrize(
    ("gigabytes", "flags", "message"),
    [
        (4, [], "7.07 billion parameters need 5.0 GB in float32 block by block, and this job may use 4.0 GB"),
        (64, ["--max-memory", 4], "--max-memory allows 4.0 GB.\nWhat would help: --dtype bfloat16, a larger"),
        (
            24,
            ["--model-arg", "device_map=auto"],
            "30.7 GB in float32, and this job may use 24.0 GB. It cannot",
        ),
    ],
)
def test_one_that_cannot_fit_is_refused_before_the_download(
    qwen, monkeypatch, tmp_path, gigabytes, flags, message
):
    limit(monkeypatch, gigabytes)
    command = ["--model", "hf:Qwen2-7B", "--tasks", "starter_concepts", "--device", "cpu", *flags]
    refused = cli(*command, "--output-path", tmp_path / "results")
    assert refused.exit_code == 2 and message in refused.stderr
    assert ("GET", "model.safetensors") not in qwen.asked


def test_one_that_neither_fits_nor_streams_is_refused_by_name(qwen, monkeypatch):
    limit(monkeypatch, 24)
    monkeypatch.setattr(architecture, "kinds_noted", lambda note: set())
    with pytest.raises(
        UsageError, match=r"block by block, because .* architecture 'qwen2'.\n.*--dtype bfloat16"
    ):
        fitted(device="cpu")
    assert fitted(device="cpu", dtype="bfloat16") == ("cpu", "bfloat16", False)


def test_on_a_gpu_it_is_the_gpus_memory_that_counts(qwen, monkeypatch):
    limit(monkeypatch, 512)
    gpus(monkeypatch, 24, 4, 40)
    assert fitted() == ("cuda", "float32", True)
    assert fitted(dtype="bfloat16") == ("cuda", "bfloat16", False)
    assert fitted(device="cuda:2") == ("cuda:2", "float32", False)
    assert fitted(model_args={"device_map": "auto"}) == ("cuda", "float32", False)
    with pytest.raises(UsageError, match=r"(?s)cuda:1 has free 4\.0 GB.*device_map=auto"):
        fitted(device="cuda:1")


@pytest.mark.parametrize(
    ("options", "times"),
    [({}, 1), ({"dtype": "float32"}, 0), ({"device": "cpu"}, 0), ({"models": "bow:"}, 0)],
)
def test_on_a_gpu_a_run_says_once_what_bfloat16_would_gain(tmp_path, monkeypatch, caplog, options, times):
    gpus(monkeypatch, 24)
    models = [f"hf:{tiny.save(tmp_path / str(seed), seed=seed)}" for seed in (0, 1)]
    with caplog.at_level(logging.INFO, "align_eval"):
        make_plan({"models": models, "tasks": "starter_concepts", **options}).prepare()
    assert caplog.text.count("--dtype bfloat16 would") == times


def test_auto_is_cuda_then_mps_then_the_processor_and_no_backend_sees_it(monkeypatch):
    def settings(**options):
        chosen = make_plan({"models": "spy:a", **options}, [Plugin(backends=[Spy()])]).models[0].settings
        return chosen.device, chosen.dtype

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert settings() == ("cpu", "float32")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert settings() == ("mps", "float32")
    gpus(monkeypatch, 24)
    assert [settings()[0], settings(device="cpu")[0], settings(executor="ray")[0]] == ["cuda", "cpu", "cpu"]


def test_the_panel_stays_in_float32():
    plan = make_plan({"models": "bow:", "dtype": "bfloat16"})
    assert {member.settings.dtype for member in default_panel(plan.registry, plan.options)} == {"float32"}


@pytest.mark.slow
def test_the_dtype_is_recorded_and_a_smaller_machine_scores_from_the_cache(tmp_path, monkeypatch):
    def record(count):
        task = corpus(tmp_path / "texts.csv", sentences(count))
        how = {"reference": "bow:", "metrics": "rsa", "resamples": 0, "dtype": "bfloat16"}
        return align_eval.evaluate(spec, task, **how).records[0]

    spec = f"hf:{tiny.save(tmp_path / 'model')}"
    first = record(9)
    assert first["provenance"]["model"]["dtype"] == "bfloat16"
    monkeypatch.setattr(fit, "shortage", lambda *_, **__: "too large")
    assert record(9) == first
    assert "does not fit: too large" in record(10)["reason"]


@pytest.mark.parametrize(
    ("membership", "files", "variables", "expected"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job/memory.max": 3 * GB, "slurm/job/step/memory.max": "max"},
            {},
            3 * GB,
        ),
        ("0::/", {"memory.max": 2 * GB}, {}, 2 * GB),
        (
            "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/",
            {"memory/memory.limit_in_bytes": GB},
            {},
            GB,
        ),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, {}, None),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "2048"}, 2**31),
        ("0::/", {}, {"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "2"}, 2**30),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "0"}, None),
    ],
)
def test_the_budget_is_half_of_what_the_job_may_use(
    tmp_path, monkeypatch, membership, files, variables, expected
):
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(_memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.environ", variables)
    assert resources.memory_budget(None) == (expected or psutil.virtual_memory().total) / 2


@pytest.mark.parametrize(("max_memory", "gigabytes"), [(8, 7), (1, 0.5)])
def test_scoring_leaves_some_of_max_memory_to_the_libraries(max_memory, gigabytes):
    assert resources.memory_budget(max_memory) == gigabytes * GB


def test_a_rate_limit_is_called_one(hub, monkeypatch):
    tiny.save(hub.root / "lab/model")
    model = opened("hf:lab/model")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    hub.status = 429
    for attempt in (
        lambda: opened("hf:lab/other"),
        model.identify,
        lambda: opened("hf:lab/model").identify(),
    ):
        with pytest.raises(AlignEvalError, match="rate limit"):
            attempt()


@pytest.mark.parametrize("request_number", [1, 2, 3, 5, 8])
def test_one_dropped_connection_is_tried_again(hub, monkeypatch, request_number):
    folder = tiny.save(hub.root / "lab/model")
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    hub.drops = [request_number]
    assert opened("hf:lab/model").identify().weights == opened(f"hf:{folder}").identify().weights
    assert len(hub.asked) > request_number


def test_a_file_is_not_taken_to_be_absent_when_the_hub_fails(hub):
    tiny.save(hub.root / "lab/model")
    model, hub.status = opened("hf:lab/model"), 503
    with pytest.raises(AlignEvalError, match=r"Could not ask for modules\.json"):
        model.caveats()


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_hub(hub, tmp_path):
    tiny.save(hub.root / "lab/model")
    (tmp_path / "hub cache").write_text("A file, since permissions would not stop root.")
    with pytest.raises(UsageError, match=r"Could not store 'lab/model' in .*hub cache.*Set HF_HOME"):
        opened("hf:lab/model")


def test_a_text_that_is_too_long_is_refused_before_weights_are_fetched(hub, tmp_path):
    tiny.save(hub.root / "lab/model")
    task = corpus(tmp_path / "texts.csv", [*sentences(9), "The cat saw the bird. " * 30])
    with pytest.raises(UsageError, match="too long for hf:lab/model"):
        align_eval.evaluate("bow:", task, reference="hf:lab/model")
    assert ("GET", "model.safetensors") not in hub.asked


def test_offline_a_model_that_was_never_fetched_fails_without_a_wait(hub, monkeypatch):
    hub.shutdown()
    hub.server_close()
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    for spec in ("hf:lab/model", "st:lab/model"):
        with pytest.raises(UsageError, match="not on this machine, and the hub cannot be reached"):
            opened(spec)
    assert not waits


@pytest.mark.parametrize("with_config", [False, True])
def test_an_adapter_on_the_hub_finds_its_base_model(hub, with_config):
    peft = pytest.importorskip("peft")
    tiny.save(hub.root / "lab/base", "llama")
    settings = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(tiny.model("llama"), settings)
    adapted.save_pretrained(folder := hub.root / "lab/lora")
    tiny.edit(folder / "adapter_config.json", base_model_name_or_path="lab/base")
    if with_config:
        tiny.config("llama").save_pretrained(folder)
    with torch.no_grad():
        ids = tiny.tokenizer("llama")("The cat saw it.", return_tensors="pt")
        expected = adapted.eval()(**ids).last_hidden_state[:, 1:].mean(1)
    assert_close(opened("hf:lab/lora").encode([Stimulus("The cat saw it.")], [3])[3], expected)


def test_code_in_another_repository_is_in_the_cache_key(hub, own_code):
    (code := hub.root / "lab/code").mkdir(parents=True)
    (code / "own.py").write_text(
        "from transformers import GPT2Config, GPT2Model\nfrom .helper import SCALE\n"
        "class Config(GPT2Config):\n    model_type = 'borrowed'\n"
        "class Model(GPT2Model):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "lab/code--own.Config", "AutoModel": "lab/code--own.Model"}
    tiny.edit(tiny.save(hub.root / "lab/model") / "config.json", model_type="borrowed", auto_map=classes)
    keys = []
    for commit, scale in (("1", 1), ("2", 1), ("3", 2)):
        (code / "helper.py").write_text(f"SCALE = {scale}\n")
        hub.commit = commit * 40
        plan = make_plan({"models": "hf:lab/model", "model_args": {"trust_remote_code": True}})
        (subject,) = plan.open(with_references=False).identify().models
        keys.append(subject.fingerprint)
    assert keys[0] == keys[1] != keys[2]
