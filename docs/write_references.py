"""Makes the site's references of the commands and of the Python names from the code."""

import argparse
from collections.abc import Iterator
from functools import partial
from importlib import import_module

import idiomgrid
from idiomgrid import cli, text

# Otherwise the help would be wrapped to the terminal in which the site is built.
_FORMATTER = partial(argparse.HelpFormatter, width=88)
_FOR_RUNNING = ("run", "results", "items", "score", "InputError", "StepError")


def _sections(parser: argparse.ArgumentParser, level: int) -> Iterator[str]:
    """A section for each command under this parser, followed by those of its own commands."""
    for action in parser._actions:
        if not isinstance(action, argparse._SubParsersAction):
            continue
        for listed in action._choices_actions:
            command = action.choices[listed.dest]
            command.formatter_class = _FORMATTER
            summary = listed.help[0].upper() + listed.help[1:]
            yield f"{'#' * level} {command.prog}\n\n{summary}.\n\n```text\n{command.format_help()}```\n"
            yield from _sections(command, level + 1)


def commands() -> str:
    """Every command's own help, as Markdown."""
    parser = argparse.ArgumentParser(prog="idiomgrid")
    subparsers = parser.add_subparsers()
    for name in cli.COMMANDS:
        import_module(f"idiomgrid.cli.{name}").register(subparsers)
    return "\n".join(_sections(parser, level=2))


def python_names() -> str:
    """A line for each public name, which mkdocstrings replaces by its signature and docstring."""
    groups = {
        "Running and reading results": [*_FOR_RUNNING, "models.export.load"],
        "Writing a plug-in": [name for name in idiomgrid.__all__ if name not in _FOR_RUNNING],
        "Text in any script": [f"text.{name}" for name in text.__all__],
    }
    paragraphs = []
    for title, names in groups.items():
        paragraphs.append(f"## {title}")
        paragraphs += [f"::: idiomgrid.{name}" for name in names]
    return "\n\n".join(paragraphs)
