import logging
from pathlib import Path

import click

from align_eval._cli import _stimuli_generate
from align_eval._cli._options import keyed

_CONDITIONS = ("scrambled", "word_list", "jabberwocky", "nonword_list", "noun", "verb", "adjective")
_SHOWN = 10


@click.group("stimuli", commands=[_stimuli_generate.command])
def command() -> None:
    """Build stimulus sets."""


@command.command("derive")
@click.argument("path")
@click.option(
    "--output-path",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder.",
)
@click.option(
    "--conditions",
    metavar="A,B",
    default=",".join(_CONDITIONS),
    help=f"Default: all of {', '.join(_CONDITIONS)}.",
)
@click.option("--seed", metavar="N", default=0, help="For word orders and pseudowords. Default: 0.")
@click.option(
    "--task-arg", "task_args", metavar="KEY=VALUE", multiple=True, callback=keyed, help="How to read PATH."
)
def derive(
    path: str, output_path: Path, conditions: str, seed: int, task_args: dict[str, str] | None
) -> None:
    """Make scrambled and off-manifold forms of your English sentences.

    PATH is read as corpus:PATH reads it, with the same --task-arg options.
    """
    from align_eval._options import options_for
    from align_eval.core import Request, Sentences, UsageError
    from align_eval.registry import Registry

    names = list(dict.fromkeys(map(str.strip, conditions.split(","))))
    for name in names:
        if name not in _CONDITIONS:
            raise UsageError.unknown("condition", name, _CONDITIONS)
    # Files left by another run would look like further conditions of the same sentences.
    if output_path.exists() and any(output_path.iterdir()):
        raise UsageError(f"{output_path} is not empty. Name a new folder.")
    reader = Registry().tasks["corpus:"]
    options = {**reader.options, **options_for("corpus:", reader.options, {}, task_args or {})}
    corpus = reader.load(Request(path=path, options=options))
    assert isinstance(corpus, Sentences)
    try:
        from align_eval.tasks._build import derive as _derive
    except ModuleNotFoundError as error:
        raise UsageError(f"{error.name} is missing. Install it: pip install 'align-eval[stimuli]'") from error

    derived = _derive.derive(corpus, names, seed)
    log = logging.getLogger("align_eval")
    for row in derived.skipped[:_SHOWN]:
        log.warning(f"{path}, {row['origin']} is left out: {row['reason']}.")
    advice = "Fewer --conditions may keep more."
    if not derived.rows:
        raise UsageError(f"No sentence has a form in every condition. {advice}")
    derived.write(output_path, names)
    if derived.skipped:
        log.warning(f"{len(derived.skipped)} left out, as listed in {output_path / 'report.json'}. {advice}")
    click.echo(f"Derived {len(derived.rows)} of {len(corpus.origins)} sentences. Score a condition with:")
    for family, meaning in ("pairs", "only the model under test gets it"), ("corpus", "both models get it"):
        click.echo(f"  --tasks {family}:{output_path / family / names[0]}.csv  ({meaning})")
