"""The command line. Each public module here is one subcommand, and defines it as `command`."""

import atexit
import gc
import io
import logging
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from align_eval import __version__
from align_eval._text import printable_lines


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it lacks most of Unicode
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
        return sorted(names, key=lambda name: (name != "run", name))

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"{__name__}.{name}").command if name in self.list_commands(ctx) else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            from align_eval.core import UsageError

            ctx.fail(str(UsageError.unknown("command", args[0], names)))
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        implied = args and args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")
        return super().parse_args(ctx, ["run", *args] if implied else args)

    def invoke(self, ctx: click.Context) -> Any:
        """A mistake or a failure gets a message and an exit status, and no traceback."""
        log, handler = logging.getLogger("align_eval"), _ToStderr()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except Exception as error:
            from align_eval.core import AlignEvalError, UsageError

            if isinstance(error, click.ClickException):  # it may quote an argument
                error.message = printable_lines(error.message)  # type: ignore[misc]
            if isinstance(error, BrokenPipeError) or not isinstance(error, AlignEvalError | OSError):
                raise
            log.debug("The command failed", exc_info=error)
            click.echo(printable_lines(f"Error: {error}"), err=True)
            sys.exit(2 if isinstance(error, UsageError) else 1)
        finally:
            log.removeHandler(handler)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, because the progress bars replace it while they are shown.
        print(printable_lines(prefix + self.format(record)), file=sys.stderr)


@click.group(
    "align-eval",
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda token: token.replace("_", "-"),  # lm-eval's spellings
        "max_content_width": 110,
    },
)
@click.version_option(__version__)
def main() -> None:
    """Measure what language models represent: against people, brains and each other.

    \b
    With options and no command, `run` is implied:
      align-eval --model hf:gpt2 --tasks rosch75,nwrsa_web
    """
    atexit.register(gc.freeze)  # or Python spends its last second looking for cycles in torch's modules
