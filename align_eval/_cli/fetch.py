from typing import Any

import click

from align_eval._cli._options import models_and_tasks, references, stimuli


@click.command("fetch")
@models_and_tasks
@references
@stimuli
def command(**options: Any) -> None:
    """Download the models, the panel and the data now, to run offline later."""
    from align_eval.core import AlignEvalError
    from align_eval.harness._evaluate import make_plan

    plan = make_plan(options).open().identify()
    outcomes = [(part.name, part.failure) for part in plan.tasks] + [
        (s.name, s.failure) for s in plan.subjects
    ]
    for name in dict.fromkeys(name for name, failure in outcomes if not failure):
        click.echo(f"Ready: {name}")
    if failed := [name for name, failure in outcomes if failure]:
        raise AlignEvalError(f"Could not fetch {', '.join(failed)}.")
