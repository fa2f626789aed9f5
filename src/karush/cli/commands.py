"""The commands. `check`, `solve` and `certify` act on a problem that `dispatch` has loaded."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from karush.cli.dispatch import OPEN, dispatch
from karush.cli.output import Outputs, tracked, watched
from karush.problems.errors import InputError

app = typer.Typer(
    help="Know whether an optimisation answer is right. Exit status: 0 passed, 1 a check failed, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Html = Annotated[Path | None, typer.Option(help="Also write a self-contained page to this file.")]
Plot = Annotated[Path | None, typer.Option(help="Also draw the result in this PNG, SVG or PDF file.")]
Tol = Annotated[float, typer.Option(help="The relative tolerance of the certificates.")]
TimeLimit = Annotated[float | None, typer.Option(help="Seconds for each method.")]


def check(
    problem: Any,
    *,
    json: Json = False,
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
    html: Html = None,
    plot: Plot = None,
) -> None:
    from karush.comparisons.compare import compare

    outputs = Outputs(json, html, plot)
    outputs.finish(
        watched(
            "Cross-checking", partial(compare, problem, tol=tol, time_limit=time_limit, history=outputs.draws)
        )
    )


def check_examples(
    family: Any,
    *,
    json: Json = False,
    tol: Tol = 1e-6,
    time_limit: TimeLimit = None,
    html: Html = None,
    plot: Plot = None,
) -> None:
    from karush.comparisons.catalogue import check_catalogue

    outputs = Outputs(json, html, plot)
    catalogue = check_catalogue(
        family and [family], tol=tol, time_limit=time_limit, track=tracked("Cross-checking")
    )
    evidence = [
        part for _, title, comparison in catalogue.entries for part in (f"── {title}", comparison, "")
    ]
    outputs.finish(catalogue, evidence if family else ())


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
    html: Html = None,
    plot: Plot = None,
) -> None:
    from karush.comparisons.family import family_of
    from karush.comparisons.solve import solve
    from karush.writing import require_table_path, write_table

    outputs, table = Outputs(json, html, plot), family_of(problem).output
    if out is not None:
        require_table_path(out)
        if table is None:
            raise InputError("this family has no table for --out: use --json")
    work = partial(
        solve, problem, method, tol=tol, time_limit=time_limit, max_iter=max_iter, history=outputs.draws
    )
    solution = watched("Solving", work)
    if out is not None and table is not None:
        if solution.status == "optimal":
            write_table(out, table(problem, solution.values))
        else:
            print(f"{out} was not written: the solution is {solution.status}", file=sys.stderr)
    outputs.finish(solution)


def certify(
    problem: Any,
    *,
    answer: Annotated[Path, typer.Option(help="The answer, as a table, JSON, .npy, .npz or .mat file.")],
    json: Json = False,
    tol: Tol = 1e-6,
    html: Html = None,
) -> None:
    from karush.answers import read_answer_file
    from karush.comparisons.certify import certify

    outputs = Outputs(json, html)
    outputs.finish(watched("Certifying", lambda: certify(problem, read_answer_file(answer, problem), tol)))


@app.command("check", context_settings=OPEN, options_metavar="[FAMILY] [FILE] [OPTIONS]")
def check_command(context: typer.Context) -> None:
    """Cross-check CVXPY models against hand-written solvers.

    With no arguments it checks the built-in catalogue, and with a FAMILY alone that family's examples.
    `karush check FAMILY --help` lists a family's options.

    Example: karush check lasso data.csv --target y --lam 10
    """
    dispatch(context, check, check_examples)


@app.command("solve", context_settings=OPEN, options_metavar="FAMILY FILE [OPTIONS]")
def solve_command(context: typer.Context) -> None:
    """Solve one problem and certify the answer.

    `karush solve FAMILY --help` lists a family's options.

    Example: karush solve lasso data.csv --target y --lam 10
    """
    dispatch(context, solve, None)


@app.command("certify", context_settings=OPEN, options_metavar="FAMILY FILE --answer FILE [OPTIONS]")
def certify_command(context: typer.Context) -> None:
    """Judge an answer that was computed elsewhere, such as in R, MATLAB or C.

    `karush certify FAMILY --help` lists a family's options.

    Example: karush certify lasso data.csv --target y --lam 10 --answer coef.csv
    """
    dispatch(context, certify, None)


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
    html: Html = None,
    plot: Plot = None,
) -> None:
    """Regression-test a solver of your own on hundreds of small instances.

    Example: karush test my_lasso:solve --family lasso --features intercept
    """
    from karush.cli.plugging import imported
    from karush.comparisons.battery.check import check_solver

    def listed(text: str) -> list[str]:
        return [word.strip() for word in text.split(",") if word.strip()]

    outputs = Outputs(json, html, plot)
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
        track=tracked("Testing"),
    )
    outputs.finish(report)


@app.command("derivations")
def derivations_command(
    topics: Annotated[
        list[str] | None, typer.Argument(help="Such as svm, kriging or slips. By default, all.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other instances.")] = 0,
    json: Json = False,
    html: Html = None,
    plot: Plot = None,
) -> None:
    """Check every claim in the lecture notes, and refute their slips."""
    from karush.comparisons.notes.run import check_notes

    outputs = Outputs(json, html, plot)
    outputs.finish(check_notes(topics or (), seed=seed, track=tracked("Checking")))
