"""`align-eval stimuli generate`"""

import json
from pathlib import Path
from typing import Any

import click

_KINDS = ("semantic", "syntactic", "entity", "discourse", "task", "paraphrase")


@click.command("generate")
@click.argument("kind", type=click.Choice(_KINDS))
@click.option("--url", required=True, help="Base URL of an OpenAI-compatible server, usually ending in /v1.")
@click.option("--generator", required=True, metavar="MODEL", help="The model that writes.")
@click.option("--auditor", required=True, metavar="MODEL", help="The model that judges.")
@click.option("--auditor-url", metavar="URL", help="The auditor's server, if it is not --url.")
@click.option("--guard", metavar="MODEL", help="Screen for safety with this Llama Guard model.")
@click.option("--guard-url", metavar="URL", help="The guard's server, if it is not --url.")
@click.option("--count", type=click.IntRange(1), help="Groups or pairs.  [default: 150 groups, 750 pairs]")
@click.option("--neighbours", type=click.IntRange(1), default=50, show_default=True, help="In each group.")
@click.option("--request", type=json.loads, default="{}", metavar="JSON", help="Extra fields for requests.")
@click.option(
    "--output-path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .csv file to write. Progress is kept beside it, so the same command resumes.",
)
def command(
    kind: str,
    url: str,
    generator: str,
    auditor: str,
    auditor_url: str | None,
    guard: str | None,
    guard_url: str | None,
    count: int | None,
    neighbours: int,
    request: Any,
    output_path: Path,
) -> None:
    """Have language models write and audit an equivalence class, or paraphrases.

    If the servers need a key, put it in ALIGN_EVAL_API_KEY.
    """
    from align_eval.core import AlignEvalError, UsageError
    from align_eval.tasks._build.generate import generate
    from align_eval.tasks._build.generate.chat import Server

    if not isinstance(request, dict):
        raise UsageError("""--request takes a JSON object, such as '{"max_tokens": 4000}'.""")
    if guard_url and not guard:
        raise UsageError("--guard-url needs --guard, or nothing would be screened.")
    servers = {
        "generator": Server(url, generator, request),
        "auditor": Server(auditor_url or url, auditor, request),
    }
    if guard:
        servers["guard"] = Server(guard_url or url, guard)
    family, usual = ("pairs", 750) if kind == "paraphrase" else ("groups", 150)
    count = count or usual

    pipeline = generate(kind, count, neighbours, servers, output_path)

    click.echo(f"Rejections ({kind})")
    for column, value in pipeline.report().items():
        click.echo(f"  {column:<22}{value:>7,}")
    done = len(pipeline.accepted)
    if done:
        click.echo(f"Wrote {done} {family}. Score them with --tasks {family}:{output_path}")
    if done < count:
        raise AlignEvalError(f"Only {done} of {count} {family} passed. Run again to try for the rest.")
