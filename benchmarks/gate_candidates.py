"""Releases as a model builder makes them, each with a measure of its quality that owes nothing to align-eval.

A candidate is saved in a folder of its own, with its measure, and is made only if that folder lacks it.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peft
import torch
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoTokenizer

from align_eval.tasks._sources import fetch, read_rows

INTENTS, STEPS, BATCH, RATE = 10, 40, 16, 2e-4


class Embedder:
    """all-MiniLM-L6-v2. It is measured by Spearman's rho with the ratings of SICK's 4,927 test pairs."""

    name, backend, measure = "all-MiniLM-L6-v2", "st", "SICK"
    attention = ("query", "value")

    def __init__(self):
        self.model = SentenceTransformer(f"sentence-transformers/{self.name}", device="cpu")
        self.network, self.tokenizer = self.model[0].auto_model, self.model.tokenizer
        self.blocks = self.network.encoder.layer
        self.head = torch.nn.Linear(self.network.config.hidden_size, INTENTS)

    def loss(self, batch, intents):
        """Classification by a linear head on the mean state."""
        mask = batch["attention_mask"][..., None]
        pooled = (self.network(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        return cross_entropy(self.head(pooled), intents)

    def save(self, folder):
        self.model.save(str(folder), create_model_card=False)

    def quality(self):
        rows = read_rows(fetch("sick/SICK_test_annotated.txt"), "\t")
        texts, places = np.unique(
            [(row["sentence_A"], row["sentence_B"]) for row in rows], return_inverse=True
        )
        pairs = self.model.encode(texts.tolist(), normalize_embeddings=True)[places.reshape(-1, 2)]
        ratings = [float(row["relatedness_score"]) for row in rows]
        return spearmanr(pairs.prod(axis=1).sum(axis=1), ratings).statistic

    @staticmethod
    def is_damaged(before, after):
        """None for a loss between the two thresholds, on which the gate may say either."""
        return True if after < before - 0.01 else False if after > before - 0.005 else None


class Decoder:
    """pythia-70m. It is measured by its perplexity on 8,192 tokens of the English Web Treebank's test part."""

    name, backend, measure = "pythia-70m", "hf", "Perplexity"
    attention = ("query_key_value",)

    def __init__(self):
        self.network = AutoModelForCausalLM.from_pretrained(f"EleutherAI/{self.name}", dtype=torch.float32)
        self.tokenizer = AutoTokenizer.from_pretrained(f"EleutherAI/{self.name}")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.blocks, self.head = self.network.gpt_neox.layers, torch.nn.Identity()

    def loss(self, batch, intents):
        """Prediction of the next token."""
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        return self.network(**batch, labels=labels).loss

    def save(self, folder):
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def quality(self):
        lines = fetch("ud_ewt/en_ewt-ud-test.conllu").read_text(encoding="utf-8").splitlines()
        text = " ".join(line.removeprefix("# text = ") for line in lines if line.startswith("# text = "))
        windows = torch.tensor(self.tokenizer(text)["input_ids"][:8192]).reshape(-1, 1, 256)
        return np.exp(np.mean([self.network(window, labels=window).loss.item() for window in windows]))

    @staticmethod
    def is_damaged(before, after):
        return True if after > 1.1 * before else False if after < 1.05 * before else None


def block_weights(subject):
    """Quantisers and pruners change the blocks' linear maps, and leave the embeddings and norms alone."""
    return [part.weight.data for part in subject.blocks.modules() if isinstance(part, torch.nn.Linear)]


def quantise(subject, bits):
    """Round to the nearest of 2**bits even steps between the least and greatest of each 64 weights."""
    for weight in block_weights(subject):
        groups = weight.view(-1, 64)
        low, high = groups.aminmax(dim=1, keepdim=True)
        step = (high - low) / (2**bits - 1)
        groups.copy_(((groups - low) / step).round() * step + low)


def prune(subject, share):
    """Zero the smallest weights of each matrix."""
    for weight in block_weights(subject):
        weight[weight.abs() <= weight.abs().quantile(share)] = 0


def fine_tune(subject):
    """A few steps on the first ten intents of CLINC150."""
    rows = json.loads(fetch("clinc150/data_full.json").read_bytes())["train"]
    intents = list(dict.fromkeys(intent for _, intent in rows))[:INTENTS]
    examples = [(text, intents.index(intent)) for text, intent in rows if intent in intents]
    optimiser = torch.optim.AdamW([*subject.network.parameters(), *subject.head.parameters()], RATE)
    subject.network.train()
    for chosen in torch.randperm(len(examples))[: STEPS * BATCH].reshape(STEPS, BATCH):
        texts, labels = zip(*(examples[at] for at in chosen), strict=True)
        batch = subject.tokenizer(list(texts), padding=True, return_tensors="pt")
        subject.loss(batch, torch.tensor(labels)).backward()
        optimiser.step()
        optimiser.zero_grad()
    subject.network.eval()


def lora(subject):
    """The same steps, through adapters of rank 8 on the attention, which are then merged."""
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=list(subject.attention))
    adapted = peft.get_peft_model(subject.network, config)
    fine_tune(subject)
    adapted.merge_and_unload()


CHANGES: dict[str, Callable] = {
    "baseline": lambda subject: None,
    "8-bit": partial(quantise, bits=8),
    "4-bit": partial(quantise, bits=4),
    "pruned-30": partial(prune, share=0.3),
    "pruned-50": partial(prune, share=0.5),
    "fine-tune": fine_tune,
    "lora": lora,
}
KINDS = (Embedder, Decoder)


class Candidate(NamedTuple):
    name: str
    spec: str
    quality: float


def candidate(kind, name: str, work: Path) -> Candidate:
    folder = work / kind.name / name
    measured = folder.with_suffix(".txt")
    if not measured.exists():
        torch.manual_seed(0)
        CHANGES[name](subject := kind())
        subject.save(folder)
        measured.write_text(str(subject.quality()))
    return Candidate(name, f"{kind.backend}:{folder}", float(measured.read_text()))
