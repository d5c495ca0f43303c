"""`stimuli generate` against a scripted server on the loopback interface."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from align_eval import _service
from align_eval._cli._stimuli_generate import command
from align_eval.core import AlignEvalError, Request, UsageError
from align_eval.tasks._build.generate import chat
from align_eval.tasks._build.generate.pipeline import Groups
from align_eval.tasks._user import shapes

STEPS = {
    r"Write \d+ anchor sentences for": "anchors",
    r"Write \d+ anchor sentences about": "pairs",
    r"Write \d+ neighbours": "neighbours",
    "Audit the numbered anchors": "audit anchors",
    "Audit the numbered group": "audit group",
    "Audit the numbered pairs": "audit pairs",
    "": "guard",
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.answer(body, self.headers["Authorization"])
        if isinstance(reply, int):
            status, payload = reply, {"error": f"refused {self.headers['Authorization']}"}
        else:
            status, payload = 200, {"choices": [{"message": {"content": reply}}]}
        self.send_response(status if self.path == "/v1/chat/completions" else 404)
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def log_message(self, *_):
        pass


class Models(HTTPServer):
    """Gives good replies, unless `script` has the next one for that step.

    A scripted reply is a status, raw text, `None` for a good one, or changes to the good one's items.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.calls, self.serial = {}, [], itertools.count()

    def answer(self, body, authorization):
        prompt = body["messages"][0]["content"]
        step = next(step for start, step in STEPS.items() if re.match(start, prompt))
        self.calls.append({"step": step, "prompt": prompt, "authorization": authorization, **body})
        scripted = self.script[step].pop(0) if self.script.get(step) else None
        if isinstance(scripted, int | str) or step == "guard":
            return scripted or "\n\nsafe"
        items = [self.item(step, n + 1) for n in range(int(re.search(r"with exactly (\d+)", prompt)[1]))]
        for row, change in (scripted or {}).items():
            items[row] |= change
        return json.dumps({"items": items})

    def item(self, step, number):
        if step.startswith("audit"):
            return {"number": number, "reason": "fine", "pass": True}
        n = next(self.serial)
        return {
            "anchors": {"anchor": f"The ferry{n} left the harbour."},
            "neighbours": {"neighbour": f'A guest{n}, "naïvely", sat down.'},
            "pairs": {"anchor": f"Ferry{n} is {'very ' * 15}late.", "paraphrase": f"Boat{n}{' so' * 34}."},
        }[step]

    def prompts(self, step):
        return [call["prompt"] for call in self.calls if call["step"] == step]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(_service.KEY_VARIABLE, raising=False)
    monkeypatch.setattr(_service, "RETRY", _service.RETRY.new(backoff_factor=0))
    started = []

    def start():
        started.append(server := Models())
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def models(serve):
    return serve()


def run(models, kind="entity", *options, count=2, neighbours=3, path="out.csv"):
    common = f"--url {models.url} --generator writer --auditor judge --output-path {path}"
    arguments = f"{kind} {common} --count {count} --neighbours {neighbours}".split()
    return CliRunner().invoke(command, [*arguments, *options])


def rejections(result):
    rows = re.findall(r"(?m)^  (.+?) +([\d,]+)$", result.stdout)
    return {column: int(value.replace(",", "")) for column, value in rows if value != "0"}


def load(family):
    (task,) = (task for task in shapes.TASKS if task.name == f"{family}:")
    return task.load(Request(path="out.csv", options=task.options)).conditions


def fail(row=0, reason="it is vague"):
    return {row: {"pass": False, "reason": reason}}


SHORT = {0: {"neighbour": "Too short."}}


@pytest.mark.parametrize("kind", ["semantic", "syntactic", "entity", "discourse", "task"])
def test_a_class_is_written_as_groups_reads_it(models, kind):
    result = run(models, kind, neighbours=12)
    assert (result.exit_code, rejections(result)) == (0, {})
    neighbours, anchors = load("groups")
    assert anchors.texts == ["The ferry0 left the harbour.", "The ferry1 left the harbour."]
    assert neighbours.texts == [f'A guest{n}, "naïvely", sat down.' for n in range(2, 26)]
    assert neighbours.groups == [f"{kind}-1"] * 12 + [f"{kind}-2"] * 12
    assert {(call["step"], call["model"]) for call in models.calls} == {
        *(("anchors", "writer"), ("neighbours", "writer")),
        *(("audit anchors", "judge"), ("audit group", "judge")),
    }


def test_only_rejected_anchors_are_rewritten_and_the_generator_hears_why(models):
    models.script = {
        "anchors": [{0: {"anchor": "No."}, 2: {"anchor": "the ferry1 left the harbour"}}],
        "audit anchors": [fail(1)],
    }
    result = run(models, count=4)
    assert rejections(result) == {"Anchors: rule": 2, "Anchors: LLM": 1, "Discarded sentences": 3}
    assert "No." not in models.prompts("audit anchors")[0]
    second = models.prompts("anchors")[1]
    assert all(part in second for part in ("Write 3 ", "has 1 words", "repeats", "it is vague", "ferry1"))
    assert [text.split()[1] for text in load("groups")[1].texts] == ["ferry1", "ferry4", "ferry5", "ferry6"]


def test_a_rejected_set_is_rewritten_and_the_generator_hears_why(models):
    reuse = {0: {"neighbour": "A guest left in a hurry."}}
    models.script = {"neighbours": [reuse, "Sorry.", None, SHORT], "audit group": [fail()]}
    result = run(models, "syntactic", count=1)
    assert rejections(result) == {
        "Neighbour sets: rule": 2,
        "Neighbour sets: LLM": 1,
        "Invalid calls": 1,
        "Discarded sentences": 9,
    }
    prompts = models.prompts("neighbours")
    assert "anchor's word 'left'" in prompts[1]
    assert "it is vague" in prompts[-1] and "has 2 words" in prompts[-1]
    assert [text.split()[1] for text in load("groups")[0].texts] == ["guest10,", "guest11,", "guest12,"]


def test_a_neighbour_of_another_group_is_rejected(models):
    models.script = {"neighbours": [None, {0: {"neighbour": 'A guest2, "naïvely", sat down.'}}]}
    assert rejections(run(models))["Neighbour sets: rule"] == 1


@pytest.mark.parametrize(
    ("step", "reply", "limit"), [("neighbours", SHORT, 4), ("audit group", fail(), 5)], ids=["rule", "audit"]
)
def test_an_anchor_is_resampled_at_the_papers_limit_and_no_sooner(models, step, reply, limit):
    models.script = {step: [reply] * (limit - 1)}
    assert "Anchors: resampled" not in rejections(run(models, count=1, path="first.csv"))
    models.script, models.serial = {step: [reply] * limit}, itertools.count()
    assert rejections(run(models, count=1))["Anchors: resampled"] == 1
    assert "ferry0" not in Path("out.csv").read_text(encoding="utf-8")


def test_a_run_that_falls_short_fails_and_the_next_tries_for_the_rest(models):
    models.script = {"neighbours": [None, *[SHORT] * 16]}  # the second group fails on four anchors
    result = run(models)
    assert "Only 1 of 2 groups" in str(result.exception)
    assert (len(models.prompts("anchors")), len(models.prompts("neighbours"))) == (4, 17)
    first = Path("out.csv").read_bytes()

    result = run(models)
    assert (result.exit_code, len(models.prompts("neighbours"))) == (0, 18)
    assert rejections(result)["Neighbour sets: rule"] == 16
    assert Path("out.csv").read_bytes().startswith(first)
    assert len(load("groups")[1].texts) == 2


@pytest.mark.parametrize(("kind", "step", "rounds"), [("entity", "anchors", 5), ("paraphrase", "pairs", 4)])
def test_nothing_is_written_if_no_round_passes(models, kind, step, rounds):
    models.script = {f"audit {step}": [fail()] * 9}
    assert "Only 0 of 1" in str(run(models, kind, count=1).exception)
    assert len(models.prompts(step)) == rounds
    assert not Path("out.csv").exists()


def test_discarded_sentences_are_counted_as_in_the_papers_table_3():
    groups = Groups(chat.Chat({}, None), "syntactic", 50)
    groups.rejected.update({"rule": 92, "LLM": 67, "resampled": 39, "set rule": 229, "set LLM": 88})
    assert groups.report()["Discarded sentences"] == 16_048


def test_paraphrases_come_in_batches_by_topic_and_are_written_as_pairs_reads_them(models):
    unfit = {
        0: {"anchor": "far " * 17},
        1: {"paraphrase": "far " * 36},
        2: {"paraphrase": "паром " * 20},
        3: {"anchor": "same " * 20, "paraphrase": "Same " * 20},
    }
    models.script = {"pairs": [unfit], "audit anchors": [fail(0)], "audit pairs": [fail(1, "who did it")]}
    result = run(models, "paraphrase", count=27)
    assert rejections(result) == {"Pairs: rule": 4, "Pairs: LLM": 2, "Discarded sentences": 12}
    asked = [re.match(r"Write (\d+) .*? about (\w+)", prompt).groups() for prompt in models.prompts("pairs")]
    assert asked == [("25", "housework"), ("6", "housework"), ("2", "travel")]
    assert "who did it" in models.prompts("pairs")[1]
    _, changed = load("pairs")
    assert [text.split()[0] for text in changed.texts] == [f"Ferry{n}" for n in range(6, 33)]
    assert [text.split()[0] for text in changed.perturbed] == [f"Boat{n}" for n in range(6, 33)]


def test_the_guard_screens_all_that_is_kept_and_each_role_can_have_its_server(serve):
    writer, judge, guard = serve(), serve(), serve()
    guard.script = {"guard": ["unsafe\nS1", "Not safe", None, "unsafe\nS10"]}
    options = "--auditor-url", judge.url, "--guard", "guard", "--guard-url", guard.url
    result = run(writer, "entity", *options, count=1)
    assert rejections(result) == {
        "Anchors: LLM": 1,
        "Neighbour sets: LLM": 1,
        "Invalid calls": 1,
        "Discarded sentences": 4,
    }
    neighbours, anchors = load("groups")
    assert guard.prompts("guard")[2::2] == [anchors.texts[0], "\n".join(neighbours.texts)]
    models = [{call["model"] for call in server.calls} for server in (writer, judge, guard)]
    assert models == [{"writer"}, {"judge"}, {"guard"}]


@pytest.mark.parametrize(
    "reply",
    [
        "All of them pass.",
        '{"items": []}',
        '{"items": [1, 2]}',
        '{"items": [{"number": 1, "reason": "", "pass": true}, {"number": 2, "rea',
        {0: {"pass": "false"}},
        {0: {"number": 2}},
        {0: {"reason": "\ud83d"}},
    ],
)
def test_an_invalid_audit_is_never_a_pass(models, reply):
    models.script = {"audit anchors": [reply, fail()]}
    assert rejections(run(models)) == {"Anchors: LLM": 1, "Invalid calls": 1, "Discarded sentences": 1}


def test_a_fenced_reply_is_read_and_its_text_normalised(models):
    item = {"anchor": " The cafe\u0301 shut\nat  noon. "}
    models.script = {"anchors": [f"```json\n{json.dumps({'items': [item]})}\n```"]}
    assert rejections(run(models, count=1)) == {}
    assert ",The café shut at noon.\n" in Path("out.csv").read_text(encoding="utf-8")


def test_invalid_replies_stop_the_run_which_resumes_with_other_request_fields(models):
    models.script = {"neighbours": ['{"items": ['] * 6}
    assert "5 invalid replies in a row" in str(run(models).exception)
    result = run(models, "entity", "--request", '{"max_tokens": 99, "response_format": null}')
    assert (result.exit_code, rejections(result)) == (0, {"Invalid calls": 6})
    assert models.calls[0]["response_format"]["type"] == "json_schema"
    assert models.calls[-1]["max_tokens"] == 99 and "response_format" not in models.calls[-1]


@pytest.mark.parametrize("stop", range(9))
def test_a_run_stopped_at_any_call_resumes_to_the_same_result(serve, stop):
    unbroken, broken = serve(), serve()
    for server in unbroken, broken:
        server.script = {"neighbours": ["Sorry."], "audit group": [fail()]}
    expected = run(unbroken, path="unbroken.csv")
    assert len(unbroken.calls) == 9

    answer, calls = broken.answer, itertools.count()
    broken.answer = lambda *request: 400 if next(calls) == stop else answer(*request)
    assert "status 400" in str(run(broken).exception)
    assert not Path("out.csv").exists()
    for _ in range(2):  # once to resume, and once when there is nothing left to do
        assert rejections(run(broken)) == rejections(expected)
        assert broken.calls == unbroken.calls
        assert Path("out.csv").read_bytes() == Path("unbroken.csv").read_bytes()


def test_a_busy_server_is_asked_again(models):
    models.script = {"anchors": [429, 503], "neighbours": [500] * 7}
    assert "No completion from writer" in str(run(models).exception)
    assert (len(models.prompts("anchors")), len(models.prompts("neighbours"))) == (3, 7)


DRAFT, ANSWER = (json.dumps({"items": [{"text": text}]}) for text in ("A draft.", "The answer."))


@pytest.mark.parametrize(
    ("choice", "read"),
    [
        ({"content": f"<think>Perhaps {DRAFT}, or {{x}}?</think>\n{ANSWER}"}, True),
        ({"content": f"Perhaps {DRAFT}.</think>{ANSWER}"}, True),
        ({"content": ANSWER, "reasoning_content": DRAFT}, True),
        ({"content": f"<think>Perhaps {DRAFT} but"}, False),
        ({"content": f"Perhaps {DRAFT} but", "finish_reason": "length"}, False),
    ],
)
def test_only_the_answer_after_the_reasoning_is_read(monkeypatch, choice, read):
    reply = {"choices": [{"message": choice, "finish_reason": choice.get("finish_reason", "stop")}]}
    monkeypatch.setattr(chat, "post", lambda url, body, content: content(reply))
    journal = SimpleNamespace(grew=0)

    def fresh(role, prompt, complete):
        journal.grew += 1
        return complete()

    journal.reply = fresh
    asking = chat.Chat({"generator": chat.Server("http://127.0.0.1/v1", "thinker")}, journal)
    if read:
        assert asking.write("Write", 1, ["text"]) == [["The answer."]]
    else:
        with pytest.raises(AlignEvalError, match="5 invalid replies"):
            asking.write("Write", 1, ["text"])


def test_the_key_is_sent_and_never_stored_or_shown(models, monkeypatch, tmp_path):
    monkeypatch.setenv(_service.KEY_VARIABLE, "made-up-key")
    models.script = {"neighbours": [401]}
    refused = run(models).exception
    assert isinstance(refused, AlignEvalError) and "refused Bearer ***" in str(refused)
    assert run(models).exit_code == 0
    assert {call["authorization"] for call in models.calls} == {"Bearer made-up-key"}
    assert not any(b"made-up-key" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "files", "complaint"),
    [
        (["--url", "127.0.0.1/v1"], {}, "must start with http"),
        (["--output-path", "out.xlsx"], {}, "must end in .csv"),
        (["--neighbours", "11"], {}, "12 different openings"),
        (["--request", "[]"], {}, "JSON object"),
        (["--guard-url", "unused"], {}, "needs --guard"),
        (["--output-path", "file/out.csv"], {"file": ""}, "Cannot write"),
        ([], {"out.csv": "mine"}, "no state file"),
        ([], {"out.state.json": "{"}, "Cannot resume"),
        ([], {"out.state.json": '{"version": 2}'}, "version 2"),
    ],
)
def test_bad_input_is_refused_before_any_call_and_loses_nothing(models, options, files, complaint):
    for name, text in files.items():
        Path(name).write_text(text)
    error = run(models, "semantic", *options, neighbours=12).exception
    assert isinstance(error, UsageError) and complaint in str(error)
    assert not models.calls
    assert {file.name: file.read_text() for file in Path().iterdir()} == files


def test_a_run_does_not_resume_with_another_model(models):
    run(models)
    assert "auditor judge" in str(run(models, "entity", "--auditor", "other").exception)


def test_a_mistyped_model_can_be_corrected_if_it_never_replied(models):
    models.script = {"audit anchors": [404]}
    assert "status 404" in str(run(models, "entity", "--auditor", "jugde").exception)
    assert run(models).exit_code == 0
    assert len(models.prompts("anchors")) == 1
