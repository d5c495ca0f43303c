from typing import Any

import click

from align_eval._cli._options import models_and_tasks, references, stimuli


@click.command("fetch")
@models_and_tasks()
@references
@stimuli
def command(**options: Any) -> None:
    """Download the models, the panel and the data now, to run offline later."""
    from align_eval.core import AlignEvalError
    from align_eval.harness._evaluate import make_plan

    plan = make_plan(options).open().identify()
    outcomes = [(planned.name, planned.failure) for planned in plan.tasks]
    outcomes += [(model.name, model.failure) for model in plan.all_models]
    for name in dict.fromkeys(name for name, failure in outcomes if not failure):
        click.echo(f"Ready: {name}")
    if failed := [name for name, failure in outcomes if failure]:
        raise AlignEvalError(f"Could not fetch {', '.join(failed)}.")
