"""An architecture's default config, made tiny while it keeps each kind of block that it has."""

import re
from pathlib import Path

import transformers
from transformers.models.auto.configuration_auto import model_type_to_module_name

DEPTH, VOCABULARY = 4, 400
_DEPTHS = r"(num_|n_)?(hidden_|encoder_|decoder_|text_)?layers?|depth|n_blocks|num_blocks"
# The first pattern that matches a whole name gives the most that its value may be.
_MOST = {
    _DEPTHS: DEPTH,
    r".*vocab_size(_per_layer_input)?": VOCABULARY,
    r"qk_(rope|nope)_head_dim|rotary_dim|hidden_size_per_layer_input|laurel_rank": 8,
    r".*head_dim|head_size|d_kv|d_head|kv_channels|.*_lora_rank|.*_rank|query_pre_attn_scalar": 16,
    r".*num_key_value_heads|.*kv_heads|kv_n_heads|linear_num_key_heads": 2,
    r".*heads?": 4,
    r".*(intermediate|ffn|inner|mlp|d_ff|ff_dim|dff|feed_forward)(_hidden)?(_size|_dim)?(_mlp)?": 64,
    r".*(hidden_size|hidden_dim|embed_dim|embedding_size|embedding_dim|projection_dim)": 64,
    r".*(proj_dim|_width|codebook_dim|condition_dim)": 64,
    r"d_model|n_embd|dim|emb_dim|d_embed|output_dim|out_channels": 64,
    r"num_experts_per_tok|top_k_experts|moe_top_?k|moe_k": 2,
    r"(num|n|moe_num)_(local_|routed_)?experts|zero_expert_num": 4,
    r".*n_groups?|topk_group|first_k_dense_replace|num_dense_layers": 1,
    r".*(sliding_window(_size)?|window_size|attention_chunk_size|chunk_size|local_attention|state_size|d_state)": 8,
    r"index_topk": 16,
    r"n_positions|max_seq_len|context_length": 4096,
}
_SET = {"vocab_size": VOCABULARY, "max_position_embeddings": 1024}
_UNSET = {"num_experts_per_tok": 2, "n_routed_experts": 4, "n_shared_experts": 1, "num_key_value_heads": 2}
_DERIVED = ("qk_head_dim", "per_layer_config", "kv_source_layers")
_INDEXER = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 16, "indexer_compress_ratio": 2}
_PARTICULAR = {
    "bailing_hybrid": {"num_group": 1},
    "bamba|falcon_h1|granitemoehybrid": {"mamba_d_head": 32, "mamba_d_ssm": 128},
    "big_bird|bigbird_pegasus": {"block_size": 4, "num_random_blocks": 1},
    "chameleon|emu3": {"vocabulary_map": dict.fromkeys(("<image>", "<|extra_200|>"), 399)},
    "deepseek_ocr2_(text|encoder)|deepseek_ocr2_vision.*": {"mlp_layer_types": ["dense", *["sparse"] * 3]},
    "diffusion_gemma_text": {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 16},
    "ernie4_5_vl_moe_text": {"rope_parameters": {"rope_theta": 1e4, "mrope_section": [3, 3, 2]}},
    "gemma3n_text|gemma4_text": {"num_kv_shared_layers": 2, "intermediate_size": 64},
    "hunyuan_v.*|minimax|ministral|mixtral": {"head_dim": 16},
    "hunyuan_v1_moe": {"moe_topk": 2},
    "kimi_linear": {"num_experts_per_token": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 8},
    "mllama_text_model": {"cross_attention_layers": [1]},
    "mobilebert": {"true_hidden_size": 64, "intra_bottleneck_size": 64},
    "qwen2_5_omni_thinker|qwen3_omni_moe_thinker": {"vision_start_token_id": 398},
    "qwen4_exp_text": {
        **_INDEXER,
        "indexer_budget": 16,
        "ngram_vocab_size_base": 128,
        "split_ngram_parts": 2,
    },
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"] * DEPTH, "local_attn_chunk_length": 8},
    "siglip2?_text_model": {"max_position_embeddings": 128},
    "step3p7.*": {"sliding_window": 8},
    "t5gemma2_text": {"dropout_rate": 0.0},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"layers_block_type": ["mamba", "hybrid"] * 2},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"] * 2, "mamba_headdim": 32, "hybrid_layer_ids": [1, 3]},
}


def shrunk(kind):
    """`OUTER+INNER` is a multimodal architecture around another text model than its default."""
    kind, _, inner = kind.partition("+")
    settings = _defaults(kind) | ({"text_config": _defaults(inner)} if inner else {})
    return transformers.CONFIG_MAPPING[kind](**_shrink(settings))


def _defaults(kind):
    return transformers.CONFIG_MAPPING[kind]().to_dict()


def _shrink(settings):
    small = {name: value for name, value in settings.items() if name not in _DERIVED}
    depths = {value for name, value in settings.items() if re.fullmatch(_DEPTHS, name) and type(value) is int}
    for name, value in small.items():
        if isinstance(value, dict) and name.endswith(("_config", "encoder", "decoder")):
            small[name] = _shrink(value)
        elif isinstance(value, list) and len(value) in depths and len(value) > DEPTH:
            small[name] = _each_kind(value)
        elif re.search(r"token_(id|index)$|padding_idx", name) and isinstance(value, int | list):
            small[name] = next(
                (n for n, role in enumerate(("bos", "pad", "eos")) if role in name), VOCABULARY - 1
            )
        elif name in _SET:
            small[name] = _SET[name]
        elif name == "vision_feature_layer" and isinstance(value, list):
            small[name] = [layer % DEPTH for layer in value]
        elif type(value) is int:
            most = next((most for like, most in _MOST.items() if re.fullmatch(like, name)), value)
            small[name] = min(value, most)
        elif value is None:
            small[name] = _UNSET.get(name)
    if "qk_rope_head_dim" in small and settings["qk_rope_head_dim"] == settings.get("head_dim"):
        small["head_dim"] = small["qk_rope_head_dim"]
    if settings.get("num_key_value_heads", 0) == settings.get("num_attention_heads"):
        small["num_key_value_heads"] = small["num_attention_heads"]
    if "rope_theta" in (small.get("rope_parameters") or {}) and _has_sections(settings.get("model_type")):
        small["rope_parameters"] = small["rope_parameters"] | {"mrope_section": _sections(small)}
    if "mrope_section" in small:
        small["mrope_section"] = _sections(small)
    for like, changes in _PARTICULAR.items():
        if re.fullmatch(like, settings.get("model_type", "")):
            small |= changes
    return small


def _each_kind(blocks):
    """As many blocks as fit, with each kind among them, and the same at each end."""
    others = [kind for number, kind in enumerate(blocks) if kind not in blocks[:number]]
    return [*(others * DEPTH)[: DEPTH - 1], blocks[-1]]


def _has_sections(kind):
    """Whether positions have three axes, whose default shares of a head fit only its full width."""
    folder = Path(transformers.__file__).parent / "models" / model_type_to_module_name(kind or "none")
    return any("mrope_section" in path.read_text(encoding="utf-8") for path in folder.glob("modeling_*.py"))


def _sections(settings):
    rotated = (settings.get("rope_parameters") or {}).get("partial_rotary_factor", 1)
    pairs = int(settings.get("qk_rope_head_dim", 16) * rotated) // 2
    return [pairs - 2 * (pairs // 3), pairs // 3, pairs // 3]
