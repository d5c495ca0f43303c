"""Opening a built-in backend's model without the harness, and plain transformers as its oracle."""

import numpy as np
import torch

from align_eval.core import Settings, Stimulus
from align_eval.model_backends import align_eval_backends

BACKENDS = {backend.name: backend for backend in align_eval_backends()}


def opened(
    spec, *, device="cpu", dtype="float32", batch_size=None, truncate=False, max_memory=None, **options
):
    name, _, target = spec.partition(":")
    backend = BACKENDS[name]
    options = {**backend.options, **options}
    return backend.open(
        target,
        Settings(
            device=device,
            dtype=dtype,
            batch_size=batch_size,
            truncate=truncate,
            max_memory=max_memory,
            options=options,
        ),
    )


def slot(word, template="This is a {word}. ", pooling="mean"):
    start = template.index("{word}")
    return Stimulus(template.replace("{word}", word), (start, start + len(word)), pooling)


def plain_states(network, tokenizer, text):
    """One text run alone: its states (layers x tokens x width), and which tokens are its own."""
    inputs = tokenizer(text, return_tensors="pt", return_special_tokens_mask=True)
    own = ~inputs.pop("special_tokens_mask")[0].bool().numpy()
    with torch.no_grad():
        states = network(**inputs, output_hidden_states=True).hidden_states
    return [state[0].float().numpy() for state in states], own


def plain_means(network, tokenizer, texts):
    """For each layer, texts x width."""
    runs = [plain_states(network, tokenizer, text) for text in texts]
    return [np.stack([states[i][own].mean(0) for states, own in runs]) for i in range(len(runs[0][0]))]


def assert_close(found, expected, tolerance=1e-5):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    assert (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max() < tolerance
