"""vLLM installs mistral-common, after which transformers prefers a tokenizer that gives no offsets."""

import shutil
from pathlib import Path

import mistral_common
import tiny
from opening import assert_close, opened, plain_means
from transformers import AutoTokenizer

from align_eval.core import Stimulus


def test_a_mistral_checkpoint_keeps_working(tmp_path):
    tiny.save(tmp_path, "mistral")
    shutil.copy(max(Path(mistral_common.__file__).parent.glob("data/tekken*.json")), tmp_path / "tekken.json")
    assert not hasattr(AutoTokenizer.from_pretrained(tmp_path), "backend_tokenizer")
    vectors = opened(f"hf:{tmp_path}").encode([Stimulus("The cat saw it.")], [3])[3]
    assert_close(
        vectors, plain_means(tiny.model("mistral"), tiny.tokenizer("mistral"), ["The cat saw it."])[3]
    )
