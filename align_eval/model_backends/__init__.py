"""The built-in backends: text in, hidden states out."""

from align_eval import hookimpl
from align_eval.core import Backend
from align_eval.model_backends._controls import BagOfWordsControl, RandomControl, SurfaceControl
from align_eval.model_backends._hf.backends import Clip, HuggingFace, UntrainedControl
from align_eval.model_backends._npz import Npz
from align_eval.model_backends._openai.backend import OpenAIEmbeddings
from align_eval.model_backends._st.backend import SentenceTransformers
from align_eval.model_backends._static.backend import StaticBackend
from align_eval.model_backends._vllm.backend import VLLM

__all__: list[str] = []


@hookimpl
def align_eval_backends() -> list[Backend]:
    return [
        HuggingFace(),
        SentenceTransformers(),
        OpenAIEmbeddings(),
        Clip(),
        Npz(),
        RandomControl(),
        BagOfWordsControl(),
        SurfaceControl(),
        UntrainedControl(),
        StaticBackend(),
        VLLM(),
    ]
