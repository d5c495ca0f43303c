"""Short names for the models of both papers, and for small ones that suit a laptop."""

_OWNERS = {
    "albert": "albert-base-v2",
    "allenai": "OLMo-7B-hf",
    "answerdotai": "ModernBERT-base",
    "deepseek-ai": """DeepSeek-R1-Distill-Llama-8B DeepSeek-R1-Distill-Qwen-1.5B DeepSeek-R1-Distill-Qwen-7B
        DeepSeek-R1-Distill-Qwen-14B DeepSeek-R1-Distill-Qwen-32B""",
    "distilbert": "distilbert-base-uncased distilgpt2",
    "EleutherAI": "pythia-70m",
    "FacebookAI": "roberta-base roberta-large xlm-roberta-base",
    "google": """electra-base-discriminator flan-t5-small gemma-2b gemma-7b gemma-2-2b gemma-2-9b gemma-2-27b
        siglip-base-patch16-224""",
    "google-bert": "bert-base-cased bert-base-multilingual-cased bert-base-uncased bert-large-uncased",
    "google-t5": "t5-small t5-base t5-large",
    "HuggingFaceTB": "SmolLM2-135M-Instruct SmolLM2-360M",
    "intfloat": "e5-small-v2",
    "meta-llama": """Llama-2-7b-hf Meta-Llama-3-8B Meta-Llama-3-70B Llama-3.1-8B Llama-3.1-70B Llama-3.2-1B
        Llama-3.2-3B""",
    "microsoft": "deberta-large deberta-v3-base phi-1 phi-1_5 phi-2 phi-4",
    "mistralai": "Mistral-7B-v0.1 Mistral-7B-v0.3",
    "openai": "clip-vit-base-patch16 clip-vit-base-patch32",
    "openai-community": "gpt2 gpt2-medium gpt2-large gpt2-xl",
    "Qwen": """Qwen1.5-0.5B Qwen1.5-1.8B Qwen1.5-4B Qwen1.5-14B Qwen1.5-32B Qwen1.5-72B Qwen2-0.5B Qwen2-1.5B
        Qwen2-7B Qwen2.5-0.5B Qwen2.5-1.5B Qwen2.5-3B Qwen2.5-7B Qwen2.5-32B Qwen2.5-72B""",
    "sentence-transformers": "all-MiniLM-L6-v2 all-MiniLM-L12-v2 all-mpnet-base-v2",
}
# As the papers spell them.
_ALIASES = {
    "ALBERT-base": "albert-base-v2",
    "BERT-base": "bert-base-uncased",
    "BERT-large": "bert-large-uncased",
    "DeBERTaV3": "deberta-v3-base",
    "distilbert": "distilbert-base-uncased",
    "ELECTRA": "electra-base-discriminator",
    "GPT-2": "gpt2",
    "GPT-2-medium": "gpt2-medium",
    "Llama-2-7B": "Llama-2-7b-hf",
    "Llama-3-8B": "Meta-Llama-3-8B",
    "Llama-3-70B": "Meta-Llama-3-70B",
    "mBERT": "bert-base-multilingual-cased",
    "MiniLM-L12": "all-MiniLM-L12-v2",
    "Mistral-7B": "Mistral-7B-v0.1",
    "OLMo-7B": "OLMo-7B-hf",
    "phi-1.5": "phi-1_5",
    "Qwen-2.5-0.5B": "Qwen2.5-0.5B",
    "Qwen-2.5-3B": "Qwen2.5-3B",
    "ViT-B/16": "clip-vit-base-patch16",
    "ViT-B/32": "clip-vit-base-patch32",
}

SHORT_NAMES = {name: f"{owner}/{name}" for owner, names in _OWNERS.items() for name in names.split()}
SHORT_NAMES |= {alias: SHORT_NAMES[name] for alias, name in _ALIASES.items()}
_FOLDED = {spelling.lower(): repo for name, repo in SHORT_NAMES.items() for spelling in (name, repo)}


def repo_id(name: str) -> str:
    """The hub id that a short name stands for, in any case. Any other name is returned as it is."""
    return _FOLDED.get(name.lower(), name)
