"""Trains a tiny language model, keeps the checkpoint that best separates three categories, and draws the curve.

    python examples/train_with_callback.py

It downloads nothing, and writes to the folder `toy`.
"""

import subprocess
import sys
from pathlib import Path

import tokenizers
import transformers

from align_eval.integrations import AlignEvalCallback

# A toy language, in which a word's category shows only in the verb that follows it.
WORDS = {
    "flies": "robin sparrow eagle crow owl hawk",
    "swims": "trout salmon shark cod eel carp",
    "grows": "oak pine birch elm maple willow",
}
rows = [(word, verb) for verb, words in WORDS.items() for word in words.split()]
texts = [f"This is a {word} {verb}" for word, verb in rows]
Path("toy").mkdir(exist_ok=True)
Path("toy/norms.csv").write_text("item,category\n" + "".join(f"{word},{verb}\n" for word, verb in rows))

pieces = tokenizers.ByteLevelBPETokenizer()
pieces.train_from_iterator(texts, min_frequency=1, special_tokens=["<pad>"], show_progress=False)
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()), pad_token="<pad>"
)
transformers.set_seed(0)
config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=2, n_head=2)

trainer = transformers.Trainer(
    transformers.GPT2LMHeadModel(config),
    transformers.TrainingArguments(
        "toy",
        max_steps=60,
        learning_rate=3e-3,
        eval_on_start=True,
        eval_strategy="steps",
        eval_steps=15,
        save_steps=15,
        load_best_model_at_end=True,
        metric_for_best_model="align/norms/ami",  # With the default tasks, this is "align/quick".
    ),
    train_dataset=[tokenizer(text) for text in texts],
    eval_dataset=[],  # The trainer wants one, but it may be empty.
    data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
    processing_class=tokenizer,
)
# For a real model, leave the tasks out: AlignEvalCallback(trainer, output_path="results")
norms = {"spec": "concepts:toy/norms.csv", "name": "norms"}
trainer.add_callback(AlignEvalCallback(trainer, [norms], metrics="ami", output_path="toy/results"))
trainer.train()
print(f"Loaded {trainer.state.best_model_checkpoint}, whose AMI is {trainer.state.best_metric:.2f}.")

draw = "leaderboard toy/results --format figures --output-path toy/figures"
subprocess.run([sys.executable, "-m", "align_eval", *draw.split()], check=True)
print("The curve is toy/figures/scores_by_step_fair.svg.")
