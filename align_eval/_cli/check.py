from typing import Any

import click

from align_eval._cli._options import encoding, model_args


@click.command("check")
@click.argument("spec")
@click.option(
    "--text",
    "texts",
    metavar="TEXT",
    multiple=True,
    help="A text to try besides the built-in ones. Repeatable.",
)
@model_args
@encoding
def command(spec: str, **options: Any) -> None:
    """Verify that a backend's vectors can be trusted."""
    from align_eval.harness._check.backend import check
    from align_eval.harness._check.outcomes import CheckFailed

    try:
        outcomes, status = check(spec, **options), 0
    except CheckFailed as failure:
        outcomes, status = failure.outcomes, 1
    for name, outcome in outcomes.items():
        click.echo(f"{name:24}{outcome.status:9}{outcome.reason}".rstrip())
    raise SystemExit(status)
