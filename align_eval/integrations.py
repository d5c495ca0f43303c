"""Hooks that score a model while it trains, for the trainers of transformers and sentence-transformers."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator
from transformers import DefaultFlowCallback, TrainerCallback

from align_eval.core import AlignEvalError, Options, UsageError
from align_eval.harness._jobs import Failure
from align_eval.harness._training import TrainingRun

__all__ = ["AlignEvalCallback", "AlignEvalEvaluator"]

_T = TypeVar("_T")
_PREFIX = "align/"


class AlignEvalCallback(TrainerCallback):
    """Scores a transformers `Trainer`'s model at each evaluation, and logs `eval_align/KEY`.

        trainer.add_callback(AlignEvalCallback(trainer))

    The keys are those of `Results.scores()`, and `metric_for_best_model` may name any of them. A trainer that
    never evaluates is scored at each checkpoint and at its last step. `name` is what records call the run, by
    default the trainer's `run_name` or its output folder's name. The other options are those of `evaluate`.
    """

    def __init__(
        self,
        trainer: Any,
        tasks: str | Sequence[Any] = "quick",
        *,
        name: str | None = None,
        plugins: Sequence[object] = (),
        **options: Any,
    ) -> None:
        self._trainer = trainer
        self._name = name or trainer.args.run_name or _last_part(trainer.args.output_dir)
        self._run = TrainingRun(tasks, plugins, options)
        self._scored_step: int | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Early stopping must find the scores among the metrics, so this callback runs before it.
        handler = self._trainer.callback_handler
        handler.callbacks = sorted(
            handler.callbacks, key=lambda each: not isinstance(each, DefaultFlowCallback | AlignEvalCallback)
        )
        self._scored_step = None
        self._run.continue_from(state.global_step)
        self._on_main_process(lambda: self._run.prepare(self._model()))

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        # With several evaluation sets, this is called for each.
        datasets = self._trainer.eval_dataset
        later = list(datasets)[1:] if isinstance(datasets, dict) else []
        if not any(f"eval_{name}_runtime" in metrics for name in later):
            metrics.update(self._log_scores(state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_due = args.eval_strategy == "no" and (control.should_save or control.should_training_stop)
        if is_due and state.global_step != self._scored_step:
            should_log = control.should_log  # Logging clears it, and the loss is yet to be logged.
            self._log_scores(state.global_step)
            control.should_log = should_log

    on_epoch_end = on_step_end

    def _log_scores(self, step: int) -> dict[str, float]:
        self._scored_step = step
        # After training the model may be the best checkpoint, and not that of the last step.
        at = step if self._trainer.is_in_train or step == 0 else None
        scores = self._on_main_process(lambda: self._run.score(self._model(), at))
        metrics = {f"eval_{_PREFIX}{key}": value for key, value in scores.items()}
        self._trainer.log(dict(metrics))
        return metrics

    def _model(self) -> Options:
        trainer = self._trainer
        entry = {"model": trainer.model, "name": self._name}
        if any(isinstance(module, SentenceTransformer) for module in trainer.model.modules()):
            return entry
        given = trainer.processing_class  # A multimodal processor holds its tokenizer.
        tokenizer = getattr(given, "tokenizer", given) or getattr(trainer.data_collator, "tokenizer", None)
        if tokenizer is None:
            raise UsageError("The trainer has no tokenizer. Give it one, as processing_class=tokenizer.")
        return entry | {"tokenizer": tokenizer}

    def _on_main_process(self, work: Callable[[], _T]) -> _T:
        """Every process gets the result. If the work fails they all raise, so that none is left waiting."""
        outcome: Any = None
        if self._trainer.is_world_process_zero():
            try:
                with _random_streams_kept():
                    outcome = work()
            except Exception as error:
                broadcast_object_list([Failure.of(error)])
                raise
        (outcome,) = broadcast_object_list([outcome])
        if isinstance(outcome, Failure):
            raise AlignEvalError(outcome.reason)
        return outcome


class AlignEvalEvaluator(BaseEvaluator):
    """A sentence-transformers evaluator. It returns `align/KEY`, which a trainer logs as `eval_align/KEY`.

        SentenceTransformerTrainer(model, args, train_dataset, loss=loss, evaluator=AlignEvalEvaluator())

    The keys are those of `Results.scores()`. `primary_metric` is that of the first suite or task named. `name`
    is what records call the run, by default the name of the trainer's output folder. The other options are
    those of `evaluate`.
    """

    def __init__(
        self,
        tasks: str | Sequence[Any] = "quick",
        *,
        name: str | None = None,
        plugins: Sequence[object] = (),
        **options: Any,
    ) -> None:
        super().__init__()
        self._name = name
        self._run = TrainingRun(tasks, plugins, options)
        self._scored_step = 0
        self.primary_metric: str | None = _PREFIX + self._run.first_key

    def __call__(
        self, model: Any, output_path: str | None = None, epoch: float | None = -1, steps: int = -1
    ) -> dict[str, float]:
        # A trainer passes the folder `eval` within its own. It calls this on the main process alone.
        name = self._name or (_last_part(Path(output_path).parent) if output_path else type(model).__name__)
        # A step comes again when the trainer evaluates after training, perhaps with the best checkpoint loaded.
        step = None if steps < 0 or 0 < steps == self._scored_step else steps
        if step is not None:
            if step > 0 and not 0 < self._scored_step < step:
                self._run.continue_from(step)
            self._scored_step = step
        with _random_streams_kept():
            scores = self._run.score({"model": model, "name": name}, step, keep=_is_main_process())
        metrics = {_PREFIX + key: value for key, value in scores.items()}
        if self.primary_metric not in metrics:  # as when `metrics` leaves a suite without its overall score
            self.primary_metric = next(iter(metrics), None)
        return metrics


def _is_main_process() -> bool:
    distributed = torch.distributed
    return not (distributed.is_available() and distributed.is_initialized() and distributed.get_rank())


def _last_part(folder: str | Path) -> str:
    """Records get published, so they hold no path."""
    return Path(folder).resolve().name


@contextmanager
def _random_streams_kept() -> Iterator[None]:
    """A plugin, or the loading of a reference model, may draw from the generators that training uses."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
