from pathlib import Path
from typing import Any

import click

from align_eval._cli._options import encoding, models_and_tasks, stimuli


@click.command("export")
@models_and_tasks()
@stimuli
@encoding
@click.option("--layers", metavar="all|static|last|N,N", help="Default: all.")
@click.option("--output-path", metavar="DIR", help="Default: vectors.")
def command(**options: Any) -> None:
    """Write each model's vectors for each task to an .npz file, which npz: reads back."""
    from align_eval.core import AlignEvalError
    from align_eval.harness._evaluate import make_plan
    from align_eval.harness._export import export

    plan = make_plan(options, defaults={"output_path": "vectors"})
    failed = []
    for name, outcome in export(plan, Path(str(plan.options.output_path))):
        if isinstance(outcome, Path):
            click.echo(outcome)
        else:
            failed.append(f"  {name}: {outcome.reason}")
    if failed:
        raise AlignEvalError("\n".join(["Could not export:", *failed]))
