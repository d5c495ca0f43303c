"""The options that several commands share. Each gives `None` when unset, so a config file can fill it in."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import click

_F = TypeVar("_F", bound=Callable[..., Any])


def listed(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


def joined(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


def keyed(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"'{value}' is not of the form KEY=VALUE.")
    return {key: rest for key, _, rest in (value.partition("=") for value in values)} or None


def _together(*options: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def decorate(function: _F) -> _F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _repeatable(*names: str, metavar: str, callback: Any, help: str) -> Callable[[Any], Any]:
    return click.option(*names, metavar=metavar, multiple=True, callback=callback, help=help)


def _show_tracebacks(ctx: click.Context, param: click.Parameter, wanted: bool) -> None:
    if wanted:
        logging.getLogger("align_eval").setLevel(logging.DEBUG)


debug = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=_show_tracebacks,
    help="Print the traceback of each failure.",
)
model_args = _repeatable(
    "--model-arg", "model_args", metavar="KEY=VALUE", callback=keyed, help="A backend's option. Repeatable."
)


def models_and_tasks(default_tasks: str = "starter") -> Callable[[_F], _F]:
    tasks_help = f"Tasks, suites or files. Default: {default_tasks}."
    return _together(
        _repeatable(
            "--model", "models", metavar="SPEC", callback=listed, help="Such as hf:gpt2. Repeatable."
        ),
        _repeatable("--tasks", metavar="A,B", callback=joined, help=tasks_help),
        model_args,
        _repeatable(
            "--task-arg",
            "task_args",
            metavar="KEY=VALUE",
            callback=keyed,
            help="A task's option. Repeatable.",
        ),
        click.option("--config", metavar="FILE", help="A YAML file of a run's options. Flags override it."),
        debug,
    )


references = _repeatable(
    "--reference",
    metavar="SPEC|peers",
    callback=listed,
    help="The model to compare with, on tasks between models; peers for each other. Repeatable. "
    "Default: a panel of four small models.",
)

stimuli = _together(
    click.option(
        "--protocol",
        metavar="fair|paper",
        help="Default: fair. paper replicates the two papers, and handicaps decoders.",
    ),
    click.option("--limit", metavar="N", help="Use only N items of each task."),
)

encoding = _together(
    click.option(
        "--device", metavar="D", help="auto (default: CUDA, MPS or the processor), cpu, cuda:1, ..."
    ),
    click.option(
        "--dtype", metavar="T", help="auto (default, which is float32), float32, bfloat16, float16."
    ),
    click.option(
        "--max-memory",
        metavar="GB",
        help="Memory for the whole command. Default: the machine's, or the job's limit.",
    ),
    click.option("--batch-size", metavar="N", help="Texts in a batch. Default: by a token budget."),
    click.option(
        "--truncate",
        is_flag=True,
        default=None,
        help="Cut texts that are too long, which are otherwise refused.",
    ),
)
