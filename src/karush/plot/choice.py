"""Which pictures fit a result, and writing them to a file. Nothing here needs pyplot or a display."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial, singledispatch
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from karush.comparisons.battery.report import Report
from karush.comparisons.catalogue import Catalogue
from karush.comparisons.comparison import Comparison
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.notes.run import Derivations
from karush.comparisons.storage import replacing
from karush.comparisons.sweep import Sweep
from karush.comparisons.variogram import variogram
from karush.plot import answers, canvas, claims, classes, progress, regions, spatial
from karush.problems.errors import InputError, NotApplicable
from karush.problems.isotonic import Isotonic
from karush.problems.kriging import Kriging
from karush.problems.lars_path import LarsPath
from karush.problems.lasso import Lasso
from karush.problems.problem import Problem
from karush.problems.projection import Projection
from karush.problems.qp import QP
from karush.problems.regression import Regression
from karush.problems.smooth_program import ConvexProgram
from karush.problems.solution import Solution
from karush.problems.svm import SVM

Panels = list[Callable[..., Any]]  # each is called with ax=
_SUFFIXES = (".png", ".svg", ".pdf")
# A picture that needs more solves or every pair of samples is offered only where those are quick.
_MOST_PATH_CELLS, _MOST_VARIOGRAM_SAMPLES = 200_000, 5000


def figures(result: Any) -> list[Figure]:
    """The pictures that fit this result, which may be none."""
    return [_sheet([panel]) for panel in _panels(result)]


def require_picture_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    return Path(path)


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write the pictures that fit this result, as one file."""
    target = require_picture_path(path)
    if not (panels := _panels(result)):
        solution = result.solution if isinstance(result, Comparison) else result
        why = f"no picture fits this {type(result).__name__}"
        if isinstance(solution, Solution):
            why = f"the solution is {solution.status}, and has no point"
        raise InputError(f"{target}: there is nothing to draw: {why}")
    sheet = _sheet(panels)
    with replacing(target) as file, matplotlib.rc_context({"svg.fonttype": "none"}):
        sheet.savefig(file, format=target.suffix[1:].lower(), dpi=130)


def _sheet(panels: Panels) -> Figure:
    width, height = canvas.SIZE
    figure = Figure((width, height * len(panels)), layout="constrained")
    for panel, part in zip(panels, figure.subfigures(len(panels), squeeze=False).flat, strict=True):
        panel(ax=part.subplots())
    return figure


@singledispatch
def _panels(result: Any) -> Panels:
    return []


@_panels.register
def _solution(result: Solution) -> Panels:
    return _answer_panels(result) + _convergence(result)


@_panels.register
def _comparison(result: Comparison) -> Panels:
    return ([] if result.solution is None else _answer_panels(result.solution)) + _convergence(result)


def _answer_panels(solution: Solution) -> Panels:
    return _answer(solution.problem, solution) if canvas.has_point(solution) else []


def _convergence(result: Solution | Comparison) -> Panels:
    lengths = [len(sizes) for measures in progress.histories(result).values() for sizes in measures.values()]
    return [partial(progress.convergence, result)] if max(lengths, default=0) > 1 else []


@_panels.register
def _catalogue(result: Catalogue) -> Panels:
    counts = [(family, row.verdict, 1) for family, _, comparison in result.entries for row in comparison.rows]
    return _tally(counts, "Verdicts by family", "runs of a method on an example", "family")


@_panels.register
def _report(result: Report) -> Panels:
    counts = [(group.name, "passed", group.tried - group.failed) for group in result.groups]
    counts += [(group.name, "failed", group.failed) for group in result.groups]
    return _tally(counts, f"Battery: {canvas.shortened(result.solver)}", "instances", "group")


@_panels.register
def _derivations(result: Derivations) -> Panels:
    counts = [(each.topic, "as expected" if each.ok else "failed", 1) for each in result.outcomes]
    panels = _tally(counts, "Claims by topic", "claims", "topic")
    has_duality = any(each.topic == "duality" for each in result.outcomes)
    return [*panels, claims.lagrangians, claims.dual_function] if has_duality else panels


@_panels.register
def _finding(result: Finding) -> Panels:
    # A search stops at its first counterexample.
    counts = [(part.name, "passed", max(part.tried - bool(part.reason), 0)) for part in result.parts]
    counts += [(part.name, "undecided", part.undecided) for part in result.parts]
    counts += [(part.name, "refuted", int(bool(part.reason))) for part in result.parts]
    return _tally(counts, f"The claim: {result.verdict}", "instances", "part")


def _tally(counts: list[tuple[str, str, int]], title: str, across: str, up: str) -> Panels:
    has_bars = any(count for *_, count in counts)
    return [partial(progress.tally, counts, title=title, across=across, up=up)] if has_bars else []


@_panels.register
def _sweep(result: Sweep) -> Panels:
    if not (solved := list(filter(canvas.has_point, result.solutions))):
        return []
    panels: Panels = [partial(progress.sweep, result)]
    name = answers.main_part(solved[0]) or ""
    if name and len({np.shape(each[name]) if name in each.values else None for each in solved}) == 1:
        panels.append(partial(progress.sweep, result, show=name))
    return panels


@singledispatch
def _answer(problem: Problem, solution: Solution) -> Panels:
    return [partial(answers.entries, solution)] if answers.main_part(solution) else []


@_answer.register
def _regression(problem: Regression, solution: Solution) -> Panels:
    return [partial(answers.coefficients, solution)]


@_answer.register
def _lasso(problem: Lasso, solution: Solution) -> Panels:
    is_small = problem.X.shape[0] * problem.X.shape[1] <= _MOST_PATH_CELLS
    return ([partial(answers.path, solution)] if is_small else []) + _regression(problem, solution)


@_answer.register
def _lars_path(problem: LarsPath, solution: Solution) -> Panels:
    return [partial(answers.path, solution)]


@_answer.register
def _svm(problem: SVM, solution: Solution) -> Panels:
    return [partial(classes.svm, solution)]


@_answer.register
def _isotonic(problem: Isotonic, solution: Solution) -> Panels:
    return [partial(answers.isotonic, solution)]


@_answer.register
def _kriging(problem: Kriging, solution: Solution) -> Panels:
    parts = [name for name in ("estimate", "variance") if np.size(solution.values.get(name, ()))]
    if problem.points.shape[1] <= 2:
        panels: Panels = [partial(spatial.kriging, solution, show=name) for name in parts]
    else:
        panels = [partial(answers.entries, solution, name=name) for name in parts]
    if len(problem.points) <= _MOST_VARIOGRAM_SAMPLES:
        with suppress(InputError):  # no pair of samples is near enough
            sample = variogram(problem.points, problem.values)
            panels.append(partial(spatial.variogram, sample, covariance=problem.covariance))
    return panels


@_answer.register
def _projection(problem: Projection, solution: Solution) -> Panels:
    return [partial(regions.projection if problem.size == 2 else answers.entries, solution)]


@_answer.register
def _program(problem: QP | ConvexProgram, solution: Solution) -> Panels:
    if solution["x"].size == 2:
        with suppress(NotApplicable):  # the feasible set has no interior, or the barrier no centre
            regions.centres_of(problem)
            return [partial(regions.central_path, solution)]
    return [partial(answers.entries, solution)]
