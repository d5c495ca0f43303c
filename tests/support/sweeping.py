"""A tiny model of any architecture in transformers, and whether `hf:` reads it as a plain forward pass does."""

import contextlib
import inspect
import re
import tempfile
from collections import Counter
from unittest import mock

import numpy as np
import tiny
import torch
import transformers
from opening import opened
from shrinking import shrunk
from transformers.models.auto import modeling_auto

from align_eval.core import AlignEvalError, Stimulus
from align_eval.model_backends._hf.architecture import SHARES, STREAMS

TOLERANCE, PATH_TOLERANCE = 1e-4, 1e-5
_LONG = "The cat saw the bird, and it was not on that table with an apple in the red chair. " * 3
# Two texts of each length, so that they share a batch. The long ones outrun every window and chunk.
TEXTS = ["The cat saw the bird.", "The bird saw the cat.", _LONG + "The dog.", _LONG + "The cat."]
# Texts that part at their second token, in their middle and at their end, and words in one of them. In one row
# they outrun the model's positions.
_BRANCHING = [
    *(Stimulus(text) for text in TEXTS),
    *(Stimulus(f"{opening}{n} {_LONG}") for opening in ("", _LONG[:40]) for n in range(10)),
    *(Stimulus(_LONG[:end], (end - 3, end)) for end in (7, 11, 96)),
]
# The class that such checkpoints are published in is the first of these that the architecture has.
_PUBLISHED = ("FOR_IMAGE_TEXT_TO_TEXT_", "FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_MASKED_LM_", "FOR_CAUSAL_LM_", "")
# transformers renames some of their weights wrongly when it saves them in the publisher's format.
_MISNAMED = ("shieldgemma2",)


def kinds():
    """Every model type with a class that takes token ids."""
    mappings = [getattr(modeling_auto, f"MODEL_{task}MAPPING_NAMES") for task in _PUBLISHED]
    for kind in sorted({kind for mapping in mappings for kind in mapping}):
        with contextlib.suppress(ImportError, AttributeError):  # it needs a library that is not installed
            if "input_ids" not in inspect.signature(published_class(kind).forward).parameters:
                continue
        yield kind
    yield "paligemma+gemma2"  # PaliGemma 2


def published_class(kind):
    kind = kind.partition("+")[0]
    mappings = (getattr(modeling_auto, f"MODEL_{task}MAPPING_NAMES") for task in _PUBLISHED)
    name = next(mapping[kind] for mapping in mappings if kind in mapping)
    return getattr(transformers, name if isinstance(name, str) else name[0])


@mock.patch.object(transformers.AutoModel, "from_config", wraps=transformers.AutoModel.from_config)
def build(kind, tower):
    """Norms and biases are random too, so that one applied in the wrong place changes the states."""
    # Gemma 3n's vision tower needs timm, and no text passes through it.
    tower.side_effect = lambda config, **_: (
        torch.nn.Identity() if "gemma3n_vis" in config.model_type else mock.DEFAULT
    )
    with torch.device("meta"):
        count = published_class(kind)(shrunk(kind)).num_parameters()
    if count > 120e6:
        raise ValueError(f"{count:,} parameters are left after shrinking")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = published_class(kind)._from_config(
            shrunk(kind), attn_implementation="eager", dtype=torch.float32
        )
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter), alpha=0.05)
    return model.eval()


class _Done(BaseException):
    pass


def plain_pass(model, ids):
    """The whole published model on one text: the inputs of its first stack of blocks, what transformers
    calls that stack's hidden states, and its output. Each state is tokens x width."""
    entered, found = [], {}

    def flat(state):
        fits = isinstance(state, torch.Tensor) and state.is_floating_point() and state.dim() > 2
        if fits and getattr(model.config, "attention_type", "") == "block_sparse":
            state = state[:, : len(ids)]  # without the padding that it adds
        if fits and state.shape[:2] == (1, len(ids)):
            return state[0].flatten(1).numpy().copy()
        if fits and state.shape[1:3] == (1, len(ids)):  # several streams, side by side
            return torch.cat(list(state[:, 0]), dim=-1).numpy()
        return None

    def enter(stack):
        def hook(block, args, kwargs):
            entered.append((stack, flat(args[0] if args else kwargs.get("hidden_states"))))

        return hook

    def leave(module, args, output):
        last = flat(getattr(output, "last_hidden_state", None))
        if last is not None and (entered or module is model.base_model):
            found.update(
                last=last, named=[flat(state) for state in getattr(output, "hidden_states", None) or ()]
            )
            if found["named"]:
                raise _Done

    with contextlib.ExitStack() as hooks, torch.no_grad(), contextlib.suppress(_Done):
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.ModuleList) and not re.search(r"\.\d+\.|embed", name):
                for block in filter(lambda block: block is not None, module):
                    hooks.enter_context(block.register_forward_pre_hook(enter(name), with_kwargs=True))
            elif isinstance(module, transformers.PreTrainedModel):
                hooks.enter_context(module.register_forward_hook(leave))
        tensor = torch.tensor([ids])
        given = {"input_ids": tensor, "attention_mask": torch.ones_like(tensor), "output_hidden_states": True}
        call = getattr(model, "get_text_features", model)  # a model of two towers wants an image too
        takes = inspect.signature(model.forward if call is model else call).parameters
        if "pixel_values" in takes and takes["pixel_values"].default is inspect.Parameter.empty:
            call = model.language_model  # the whole cannot run without an image
            takes = inspect.signature(call.forward).parameters
        if "token_type_ids" in takes and model.config.model_type == "paligemma":
            given["token_type_ids"] = torch.zeros_like(tensor)  # as its processor marks a prompt
        if "decoder_input_ids" in takes:
            given["decoder_input_ids"] = tensor
        output = call(**given, **{"use_cache": False} if "use_cache" in takes else {})
        leave(model, (), output)
    calls = Counter(stack for stack, _ in entered)
    longest = max(calls, key=calls.get, default=None)
    inputs = [state for stack, state in entered if stack == longest]
    return inputs, found["named"], found["last"]


def expected_states(model, ids):
    inputs, named, last = plain_pass(model, ids)
    if not inputs or any(state is None for state in inputs):  # its blocks take padded or transposed states
        return [*named[:-1], last]
    return [*inputs, last]


def _ids(kind, text):
    """SigLIP was trained on text in lower case, padded to all its positions."""
    if "siglip" in kind:
        return tiny.tokenizer("llama")(text.lower(), padding="max_length", max_length=128)["input_ids"]
    return tiny.tokenizer("llama")(text)["input_ids"]


def verdict(kind):
    """`right`, `refused`, `wrong` or `unbuilt`, and why. For one that is right: whether it streams and shares."""
    tokenizer = tiny.tokenizer("llama")
    with tempfile.TemporaryDirectory() as folder:
        try:
            model = build(kind)
            model.save_pretrained(folder, save_original_format=kind not in _MISNAMED)
            tokenizer.save_pretrained(folder)
        except Exception as error:
            return "unbuilt", _line(error)
        try:
            read = _opened(folder)
            read.encode([Stimulus(TEXTS[0])], [0])
        except AlignEvalError as error:
            return "refused", _line(error).replace(folder, kind)
        try:
            # The long texts get a model that has met no short one, which might have changed it.
            pairs = zip([model, model, *[build(kind)] * 2], TEXTS, strict=True)
            runs = [expected_states(plain, _ids(kind, text)) for plain, text in pairs]
            if not all(np.isfinite(state).all() for states in runs for state in states):
                raise ValueError("its states are not finite")
        except Exception as error:
            return "unbuilt", f"no plain pass: {_line(error)}"
        if fault := _fault(kind, read, runs):
            return "wrong", fault
        return "right", *_notes(folder, read)


def _opened(folder, *, streamed=False, sharing=False, **settings):
    model = opened(f"hf:{folder}", tokenizer="tokenizer.json", **settings)
    model._is_streamed, model._may_share = streamed, sharing
    model._is_verified |= streamed or sharing
    return model


def _notes(folder, plain):
    """`streams` and `shares` if those paths give what the plain path gives, or else what is amiss.

    A model that shares is streamed with sharing, as it will be.
    """
    sharing = []
    if plain._encoder._forward.causal:
        model = _opened(folder, sharing=True, batch_size=len(_BRANCHING))
        if model._encoder._forward.shares:
            fault = _difference(model, plain, _BRANCHING)
        else:
            fault = "it does not read a small tree"
        sharing = [f"side by side only: {fault}" if fault else SHARES]
    model = _opened(folder, streamed=True, sharing=SHARES in sharing)
    fault = _difference(model, plain, [*_BRANCHING[: len(TEXTS)], _BRANCHING[-1]])
    notes = [f"whole only: {fault}" if fault else STREAMS, *sharing]
    return [note.replace(folder, "FOLDER") for note in notes]


def _difference(model, plain, stimuli):
    try:
        found = model.encode(stimuli, model.layers)
    except Exception as error:
        return _line(error)
    for layer, wanted in plain.encode(stimuli, model.layers).items():
        if np.shape(found[layer]) != wanted.shape:
            return f"layer {layer} has another shape"
        errors = np.linalg.norm(found[layer] - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
        if not errors.max() < PATH_TOLERANCE:
            return f"layer {layer} is off by {errors.max():.1e}"
    return ""


def _fault(kind, model, runs):
    hidden = [layer for layer in model.layers if layer != "static"]
    stimuli = [Stimulus(text) for text in TEXTS]
    words = [Stimulus(text, (4, 7)) for text in TEXTS[::2]]  # alone, so that a causal model is cut short
    if len(hidden) != len(runs[0]):
        return f"{len(hidden)} layers, not {len(runs[0])}"
    reads_its_end = kind in ("clip", "clip_text_model", "siglip", "siglip2")
    pooled, word = slice(-1 if reads_its_end else 1, None), _ids(kind, TEXTS[0]).index(_ids(kind, " cat")[1])
    sentences = {layer: [states[layer][pooled].mean(0) for states in runs] for layer in hidden}
    cases = [
        ("in a batch", stimuli, hidden, sentences),
        ("alone", stimuli[::2], hidden, {at: rows[::2] for at, rows in sentences.items()}),
        ("after a short text", stimuli[2:3], hidden, {at: rows[2:3] for at, rows in sentences.items()}),
        ("after a long text", stimuli[:1], hidden, {at: rows[:1] for at, rows in sentences.items()}),
        ("on a word", words, hidden, {at: [states[at][word] for states in runs[::2]] for at in hidden}),
        ("stopping early", stimuli, hidden[-2:-1], sentences),
    ]
    for case, shown, layers, expected in cases:
        for layer, vectors in model.encode(shown, layers).items():
            wanted = np.array(expected[layer])
            if vectors.shape != wanted.shape:
                return f"layer {layer} has the shape {vectors.shape}, not {wanted.shape}"
            errors = np.linalg.norm(vectors - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
            if not errors.max() < TOLERANCE:
                return f"layer {layer} is off by {errors.max():.1e} {case}, on text {errors.argmax()}"
    return "" if model.encode(words, ["static"])["static"].any() else "the static layer is zero"


def _line(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
