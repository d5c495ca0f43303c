"""Tiny models from transformers' real config classes, with random weights. They need no network.

    spec = f"hf:{tiny.save(tmp_path / 'a', 'gpt2')}"
    live = tiny.model("bert", seed=1), tiny.tokenizer("bert")

A kind is any `model_type` of transformers. Every model has 3 blocks of width 32 and 128 positions.
"""

import functools
import json

import tokenizers
import torch
import transformers

DEPTH, WIDTH, POSITIONS = 3, 32, 128
_SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_NO_START = {"gpt2", "gpt_neox", "olmo", "phi", "qwen2", "t5"}
_NO_END = _NO_START - {"t5"} | {"gemma", "gemma2", "gemma3", "llama", "llava", "mamba", "mistral", "opt"}
_WORDS = "This is a dog. The cat saw the bird, and it was not on that table with an apple in the red chair."

_COMMON = {
    "hidden_size": WIDTH,
    "num_hidden_layers": DEPTH,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": POSITIONS,
    "vocab_size": 400,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
_PARTICULAR = {
    **dict.fromkeys(("gemma", "gemma2", "gemma3", "llama", "llava", "mistral", "qwen2"), _GROUPED),
    "albert": {"embedding_size": 8},
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 4, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48},
    "electra": {"embedding_size": 8},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": WIDTH},
    "t5": {"d_kv": 8, "d_ff": 48, "num_layers": DEPTH, "num_decoder_layers": 1},
}
_VISION = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "image_size": 32,
    "patch_size": 2,
}
_TWO_TOWERS = {"clip": {"projection_dim": 12}, "gemma3": {}, "llava": {}, "siglip": {}}


def config(kind="gpt2", **changes):
    text = _COMMON | _PARTICULAR.get(kind, {}) | changes
    if kind in _TWO_TOWERS:
        towers = {"text_config": text, "vision_config": dict(_VISION)}
        return transformers.AutoConfig.for_model(kind, **towers, **_TWO_TOWERS[kind])
    return transformers.AutoConfig.for_model(kind, **text)


def model(kind="gpt2", *, seed=0, auto=transformers.AutoModel, **changes):
    """Norms and biases are random too, so that one applied in the wrong place changes the states."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        built = auto.from_config(config(kind, **changes))
        for parameter in built.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    return built.eval()


def tokenizer(kind="gpt2"):
    """Byte-level BPE, so any text has tokens. It adds the start and end tokens that the kind expects."""
    backend = tokenizers.Tokenizer.from_str(_trained())
    start, end = [] if kind in _NO_START else ["<s>"], [] if kind in _NO_END else ["</s>"]
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single=[*start, "$A", *end], special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **_SPECIAL)


def save(folder, kind="gpt2", **arguments):
    """Write a checkpoint with its tokenizer, and return the folder. Takes the arguments of `model`."""
    model(kind, **arguments).save_pretrained(folder)
    tokenizer(kind).save_pretrained(folder)
    return folder


def edit(path, **changes):
    """Change keys of a JSON file, such as a checkpoint's config."""
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@functools.cache
def _trained():
    backend = tokenizers.ByteLevelBPETokenizer()
    special = list(_SPECIAL.values())
    texts = [_WORDS, "The"]
    backend.train_from_iterator(texts, 380, min_frequency=1, show_progress=False, special_tokens=special)
    return backend.to_str()
