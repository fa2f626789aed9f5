"""Parse a command whose options depend on the family that it names."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn, get_args, get_type_hints

import typer

from karush.cli.output import watched
from karush.problems.errors import InputError

# Such a command leaves what it does not know, and --help, for the family's own options.
OPEN = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
_WRITTEN = {"out", "html", "plot"}


def dispatch(
    context: typer.Context, on_problem: Callable[..., None], on_examples: Callable[..., None] | None
) -> None:
    from karush.comparisons.family import family_for_file, family_names, family_of

    words = list(context.args)
    first = next((k for k, word in enumerate(words) if word != "--json"), None)
    name = words.pop(first) if first is not None and not words[first].startswith("-") else None
    if name is None:
        usage = f"{context.command.help}\n\nFamilies: {', '.join(family_names())}."
        if on_examples is None and "--help" not in words:
            raise InputError(f"name a family and a file. Families: {', '.join(family_names())}")
        action = on_examples or on_problem
        _run(context.command_path, words, usage, _options(action), lambda **given: action(None, **given))
    if Path(name).suffix:  # a file, whose ending names the family
        words.insert(0, name)
        name = family_for_file(Path(name)).name
    family = family_of(name)
    command = f"{context.command_path} {name}"
    if on_examples and _only_options_of(on_examples, words):
        _run(command, words, "", _options(on_examples), lambda **given: on_examples(family, **given))
    if (load := family.load) is None:
        raise InputError(f"{family.name} problems cannot be read from a file: build one in Python")
    own = _family_options(load)

    def run(file: Path, **given: Any) -> None:
        from karush.data_file import DataFile

        paths = {
            name: path
            for name, path in {"file": file, **given}.items()
            if isinstance(path, Path) and path.exists()
        }
        for name in paths.keys() & _WRITTEN:
            if any(paths[name].samefile(paths[other]) for other in paths.keys() - _WRITTEN):
                raise InputError(f"{paths[name]} is one of the input files: write to another")
        arguments = {option.name: given.pop(option.name) for option in own}
        on_problem(watched("Reading", partial(load, DataFile(file), **arguments)), **given)

    file = inspect.Parameter(
        "file", inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[Path, typer.Argument(help="The data.")]
    )
    _run(command, words, load.__doc__, [file, *own, *_options(on_problem)], run)


def _options(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]


def _family_options(load: Callable[..., Any]) -> list[inspect.Parameter]:
    hints = get_type_hints(load, include_extras=True)
    options = []
    for option in _options(load):
        hint = hints[option.name]
        kind, text = get_args(hint) if hasattr(hint, "__metadata__") else (hint, "")
        options.append(option.replace(annotation=Annotated[kind, typer.Option(help=text)]))
    return options


def _only_options_of(function: Callable[..., Any], words: Sequence[str]) -> bool:
    """Whether the words name no file and none of a family's options."""
    flags = {f"--{option.name.replace('_', '-')}": option.default is False for option in _options(function)}
    rest = iter(words)
    for word in rest:
        flag, equals, _ = word.partition("=")
        if flag not in flags:
            return False
        if not (flags[flag] or equals):
            next(rest, None)
    return True


def _run(
    name: str, words: list[str], text: str | None, options: list[inspect.Parameter], action: Any
) -> NoReturn:
    """Parse the words as a command with these options, and exit with its status."""
    action.__signature__ = inspect.Signature(options)
    action.__annotations__ = {option.name: option.annotation for option in options}
    command = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    command.command(help=text, context_settings={"token_normalize_func": str.lower})(action)
    raise typer.Exit(command(words, prog_name=name, standalone_mode=False) or 0)
