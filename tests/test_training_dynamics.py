"""A tiny model is really trained on sentences that name each word's category, then its checkpoints swept."""

import json
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from running import cli, one, read_folder, table

CATEGORIES = {"bird": "BCDFGH", "chair": "JKLMNP", "apple": "QRSVWX"}
STEPS = (0, 20, 150)


def train(folder):
    model, tokenizer = tiny.model("llama", auto=transformers.AutoModelForCausalLM), tiny.tokenizer("llama")
    texts = [f"This is a {word} {name}" for name, words in CATEGORIES.items() for word in words]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    for step in range(STEPS[-1] + 1):
        if step in STEPS:
            model.save_pretrained(folder / f"step-{step}")
            tokenizer.save_pretrained(folder / f"step-{step}")
        optimiser.zero_grad()
        model(
            input_ids=batch["input_ids"], attention_mask=batch["attention_mask"], labels=labels
        ).loss.backward()
        optimiser.step()


@pytest.mark.slow
def test_categories_emerge_over_checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(Path("run"))
    rows = [(word, name) for name, words in CATEGORIES.items() for word in words]
    norms = table("n.csv", item=[word for word, _ in rows], category=[name for _, name in rows])
    metrics = ["ami", "l_objective", "effective_rank", "gini", "hoyer"]
    sweep = {
        "models": [{"glob": "hf:run/step-*", "name": "{name}"}],
        "tasks": [f"concepts:{norms}"],
        "task_args": {"keep_case": True},  # It was trained on capital letters.
        "metrics": metrics,
    }
    Path("sweep.json").write_text(json.dumps(sweep))
    assert cli("--config", "sweep.json", "--resamples", 0).exit_code == 0

    records = read_folder("results")
    first, last = (
        {
            "ami": one(records, model=model, metric="ami", layer="peak")["value"],
            "rank": one(records, model=model, metric="effective_rank", layer=tiny.DEPTH)["value"],
        }
        for model in ("step-0", "step-150")
    )
    assert first["ami"] < 0.4 < 0.9 < last["ami"]
    assert last["rank"] < first["rank"]
    assert {record["metric"] for record in records if record["layer"] == 1} == set(metrics)
    assert cli("leaderboard", "results", "--format", "figures", "--output-path", "figures").exit_code == 0
    assert any("dynamics" in path.name for path in Path("figures").iterdir())
