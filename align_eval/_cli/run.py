import shlex
from typing import Any

import click

from align_eval._cli._options import encoding, joined, models_and_tasks, references, stimuli


@click.command("run")
@models_and_tasks()
@references
@stimuli
@encoding
@click.option(
    "--metrics",
    metavar="A,B",
    multiple=True,
    callback=joined,
    help="Metrics to run in place of each task's own.",
)
@click.option(
    "--layers",
    metavar="all|last|static|N,N|grid",
    help="Default: all, but the penultimate on tasks between models. -1 is the last. "
    "grid scores every pair of two models' layers.",
)
@click.option(
    "--resamples",
    metavar="N",
    help="Random splits for the intervals; 0 gives none. Default: 16, or 4 on some large tasks.",
)
@click.option("--seed", metavar="N", help="For k-means and resampling. Default: 0.")
@click.option("--executor", metavar="local|ray", help="Where jobs run. Default: local.")
@click.option("--log-samples", is_flag=True, default=None, help="Write per-item results too.")
@click.option("--output-path", metavar="DIR", help="Default: results.")
@click.pass_context
def command(ctx: click.Context, /, **options: Any) -> None:
    """Score models on tasks, print a table and write result records."""
    from align_eval._results import Record, ResultSet
    from align_eval._text import printable_lines
    from align_eval.harness._evaluate import execute, make_plan
    from align_eval.leaderboard._published import standings

    plan = make_plan(options, defaults={"output_path": "results"})
    results = execute(plan, ctx.meta["arguments"])
    click.echo(results)
    click.echo(f"Wrote {len(results.records)} records to {plan.options.output_path}", err=True)
    failures = dict.fromkeys(
        f"  {row['model']} on {row['task']}: {row['reason']}" for row in results.failures
    )
    if failures:
        click.echo(printable_lines("\n".join(["Failed:", *failures])), err=True)
        ctx.exit(1)
    elif options["tasks"] or options["config"]:
        ranks = list(standings(ResultSet(Record.read_all(results.records))))
        board = ["leaderboard", str(plan.options.output_path), *(["--published"] if ranks else [])]
        board += ["--format", "html", "--output-path", "site"]
        click.echo(f"Next, for ranks and figures: align-eval {shlex.join(board)}", err=True)
        for line in ranks:
            click.echo(line)
    else:
        named = [word for entry in plan.options.models for word in ("--model", entry.spec)]
        click.echo(f"\nNext, against people and brains: align-eval {shlex.join(named)} --tasks human")
