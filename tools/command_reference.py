"""Writes docs/commands.md from the command line's own help."""

import copy
from collections.abc import Iterator
from pathlib import Path

import click

from align_eval._cli import main, run

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"
_HEAD = """# Commands

    align-eval compare --help

Every command prints its help in this way, and `tools/command_reference.py` makes this page from it. Spellings with
underscores, such as `--output_path`, work too.
"""


def _is_as_in_run(param: click.Parameter, context: click.Context) -> bool:
    return param.get_help_record(context) in [own.get_help_record(context) for own in run.command.params]


def _sections(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=110, **command.context_settings)
    shared = [
        param for param in command.params if command is not run.command and _is_as_in_run(param, context)
    ]
    shown = copy.copy(command)
    shown.params, shown.add_help_option = [param for param in command.params if param not in shared], False
    yield f"## {context.command_path}\n\n```text\n{shown.get_help(context)}\n```\n"
    if shared:
        yield f"Also, as for `run`: {', '.join(f'`{param.opts[0]}`' for param in shared)}.\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            if found := command.get_command(context, child):
                yield from _sections(found, child, context)


def page() -> str:
    return "\n".join([_HEAD, *_sections(main, "align-eval")])


if __name__ == "__main__":
    PAGE.write_text(page())
