"""The command line. Each family's options come from its record, and heavy imports wait until needed."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, get_args, get_type_hints

import typer

from karush.problems.errors import InputError

if TYPE_CHECKING:
    from karush.problems.result import Result

app = typer.Typer(
    help="Know whether an optimisation answer is right. Exit status: 0 passed, 1 a check failed, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# These commands leave what they do not know, and --help, for the family's own options.
_OPEN = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
_WRITTEN = {"out"}

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Tol = Annotated[float, typer.Option(help="The relative tolerance of the certificates.")]
TimeLimit = Annotated[float | None, typer.Option(help="Seconds for each method.")]


def check(problem: Any, *, json: Json = False, tol: Tol = 1e-6, time_limit: TimeLimit = None) -> None:
    from karush.comparisons.compare import compare

    _finish(compare(problem, tol=tol, time_limit=time_limit), json)


def solve(
    problem: Any,
    *,
    method: Annotated[
        str | None, typer.Option(help="A reference solver, clarabel, osqp or MODEL/SOLVER.")
    ] = None,
    json: Json = False,
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
    max_iter: Annotated[int | None, typer.Option(help="The solver's iteration limit.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the predictions to this CSV or TSV file.")] = None,
) -> None:
    from karush.comparisons.family import family_of
    from karush.comparisons.solve import solve
    from karush.writing import require_table_path, write_table

    output = family_of(problem).output
    if out is not None:
        require_table_path(out)
        if output is None:
            raise InputError("this family has no table for --out: use --json")
    solution = solve(problem, method, tol=tol, time_limit=time_limit, max_iter=max_iter)
    if out is not None and output is not None:
        if solution.status == "optimal":
            write_table(out, output(problem, solution.values))
        else:
            print(f"{out} was not written: the solution is {solution.status}", file=sys.stderr)
    _finish(solution, json)


def check_examples(family: Any, *, json: Json = False, tol: Tol = 1e-6, time_limit: TimeLimit = None) -> None:
    from karush.comparisons.catalogue import check_catalogue

    catalogue = check_catalogue(family and [family], tol=tol, time_limit=time_limit, track=_track)
    if family and not json:
        for _, title, comparison in catalogue.entries:
            _console().rule(title.replace("[", r"\["), align="left")
            _console().print(comparison, "")
        raise typer.Exit(0 if catalogue.ok else 1)
    _finish(catalogue, json)


@app.command("check", context_settings=_OPEN, options_metavar="[FAMILY] [FILE] [OPTIONS]")
def check_command(context: typer.Context) -> None:
    """Cross-check CVXPY models against hand-written solvers.

    With no arguments it checks the built-in catalogue, and with a FAMILY alone that family's examples.
    `karush check FAMILY --help` lists a family's options.

    Example: karush check lasso data.csv --target y --lam 10
    """
    _dispatch(context, check, check_examples)


@app.command("solve", context_settings=_OPEN, options_metavar="FAMILY FILE [OPTIONS]")
def solve_command(context: typer.Context) -> None:
    """Solve one problem and certify the answer.

    `karush solve FAMILY --help` lists a family's options.

    Example: karush solve lasso data.csv --target y --lam 10
    """
    _dispatch(context, solve, None)


@app.command("test")
def battery_command(
    solver: Annotated[
        str,
        typer.Argument(help="module:function or file.py:function; it takes a problem and gives an answer."),
    ],
    family: Annotated[str, typer.Option(help="The family that it solves, such as lasso.")],
    features: Annotated[str, typer.Option(help="Options to try, separated by commas, or all.")] = "",
    groups: Annotated[str, typer.Option(help="Only these groups, separated by commas.")] = "",
    instances: Annotated[int | None, typer.Option(help="Instances in each group.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other instances.")] = 0,
    tol: Tol = 1e-6,
    time_limit: Annotated[float, typer.Option(help="Seconds for each instance.")] = 10.0,
    failures: Annotated[
        Path | None, typer.Option(help="Keep failing cases in this file, and replay them first.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Compare with this file, or write it if it is absent.")
    ] = None,
    update_baseline: Annotated[bool, typer.Option("--update-baseline", help="Rewrite the baseline.")] = False,
    jobs: Annotated[int | None, typer.Option(help="Parallel jobs.")] = None,
    json: Json = False,
) -> None:
    """Regression-test a solver of your own on hundreds of small instances.

    Example: karush test my_lasso:solve --family lasso --features intercept
    """
    from karush.comparisons.battery.check import check_solver
    from karush.plugging import imported

    def listed(text: str) -> list[str]:
        return [word.strip() for word in text.split(",") if word.strip()]

    report = check_solver(
        imported(solver),
        family,
        "all" if features.lower() == "all" else listed(features),
        tol,
        seed=seed,
        groups=listed(groups) or None,
        instances=instances,
        time_limit=time_limit,
        failures=failures,
        baseline=baseline,
        update_baseline=update_baseline,
        n_jobs=jobs,
        track=lambda work: _track(work, "Testing"),
    )
    _finish(report, json)


@app.command("derivations")
def derivations_command(
    topics: Annotated[
        list[str] | None, typer.Argument(help="Such as svm, kriging or slips. By default, all.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other instances.")] = 0,
    json: Json = False,
) -> None:
    """Check every claim in the lecture notes, and refute their slips."""
    from karush.comparisons.notes.run import check_notes

    _finish(check_notes(topics or (), seed=seed, track=_track), json)


def _dispatch(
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

        inputs = [path for path in (file, *(given[option.name] for option in own)) if isinstance(path, Path)]
        for target in (given[option.name] for option in _options(on_problem) if option.name in _WRITTEN):
            if target and target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
                raise InputError(f"{target} is one of the input files: write to another")
        on_problem(load(DataFile(file), **{option.name: given.pop(option.name) for option in own}), **given)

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


def _console() -> Any:
    from rich.console import Console

    return Console(highlight=False, width=None if sys.stdout.isatty() else 200)


def _track(
    work: Sequence[Any], description: str = "Checking (the first run also compiles the solvers)"
) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(work, description, console=console, transient=True, disable=not console.is_terminal)


def _finish(result: "Result", json: bool) -> NoReturn:
    if json:
        print(result.to_json())
    else:
        _console().print(result, crop=False)
    raise typer.Exit(0 if result.ok else 1)


def main() -> None:
    try:
        sys.exit(app(prog_name="karush", standalone_mode=False))
    except (InputError, typer.TyperException) as error:
        message = error.format_message() if isinstance(error, typer.TyperException) else str(error)
        if "--json" in sys.argv:
            import json

            print(json.dumps({"ok": False, "error": message}))
        if message:
            print(f"error: {message}", file=sys.stderr)
        sys.exit(2)
