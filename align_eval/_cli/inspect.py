from typing import Any

import click

from align_eval._cli._options import models_and_tasks, stimuli


@click.command("inspect")
@models_and_tasks()
@stimuli
@click.option(
    "--show", metavar="N", type=click.IntRange(0), default=10, help="Examples in each list. Default: 10."
)
def command(show: int, **options: Any) -> None:
    """Show what each model would be fed. Loads no weights."""
    from align_eval.harness._evaluate import make_plan
    from align_eval.harness._plan.tokens import describe

    plan = make_plan(options).open(with_references=False)
    for model in plan.working:
        for planned in plan.tasks:
            if planned.data:
                click.echo(f"{model.name} on {planned.name}\n{describe(model, planned.data, show)}\n")
    if len(plan.working) < len(plan.models) or not all(planned.data for planned in plan.tasks):
        raise SystemExit(1)
