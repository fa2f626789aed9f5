"""The first-order methods, for a user's own function."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.convex_set import ConvexSet, checked_set
from karush.problems.errors import InputError
from karush.problems.result import Grid, Result, View
from karush.reference.first_order import Composite, proximal_descent, subgradient_descent
from karush.reference.run import Run
from karush.reference.sets import projector

Function = Callable[[Array], Any]


class Options(TypedDict, total=False):
    step: Any  # a fixed step; by default it is found from the function
    tol: float
    max_iter: int
    time_limit: float
    history: bool
    iterates: bool  # also keep each x in the history
    gap: Function  # a bound on the objective's excess at x, for the history


@dataclass(frozen=True, repr=False, eq=False)
class Descent(Result):
    """`ok` says that the method met its own stopping rule, which is not a certificate."""

    x: Array
    objective: float
    iterations: int
    message: str  # why it stopped short
    history: Mapping[str, Array]

    @property
    def ok(self) -> bool:
        return not self.message

    def fields(self) -> dict[str, Any]:
        return dict(vars(self))

    def view(self) -> View:
        outcome = self.message or f"converged in {self.iterations} iterations"
        grid = Grid(("index", "x"), list(enumerate(self.x.flat)))
        return View(outcome, [grid], [f"objective {self.objective:.12g}"])


def gradient_descent(
    f: Function, gradient: Function, x0: Any, *, accelerated: bool = False, **options: Unpack[Options]
) -> Descent:
    """Minimise a smooth convex f."""
    return proximal_gradient(f, gradient, None, x0, accelerated=accelerated, **options)


def projected_gradient(
    f: Function,
    gradient: Function,
    onto: ConvexSet | Function,
    x0: Any,
    *,
    accelerated: bool = False,
    **options: Unpack[Options],
) -> Descent:
    """Minimise a smooth convex f over a set, which may be given by its projection."""
    return proximal_gradient(f, gradient, _indicator_prox(onto), x0, accelerated=accelerated, **options)


def proximal_gradient(
    f: Function,
    gradient: Function,
    prox: ConvexSet | Callable[[Array, float], Any] | None,
    x0: Any,
    *,
    penalty: Function | None = None,
    accelerated: bool = False,
    **options: Unpack[Options],
) -> Descent:
    """Minimise f + h, where prox(v, t) minimises t·h(x) + ½‖x − v‖². Pass h as `penalty` to have it reported."""
    method = partial(proximal_descent, accelerated=arrays.flag("accelerated", accelerated))
    if callable(options.get("step")):
        raise InputError("step must be a number: only the subgradient method takes a schedule")
    return _minimise(method, f, gradient, prox, penalty, x0, options)


def subgradient_method(
    f: Function,
    subgradient: Function,
    x0: Any,
    *,
    onto: ConvexSet | Function | None = None,
    **options: Unpack[Options],
) -> Descent:
    """Minimise a convex f that need not be smooth. `step` may be a function of the count, from 1."""
    return _minimise(subgradient_descent, f, subgradient, _indicator_prox(onto), None, x0, options)


def _indicator_prox(onto: Any) -> Any:
    if onto is None or isinstance(onto, ConvexSet):
        return onto
    if isinstance(onto, type) or not callable(onto):
        raise InputError(f"onto must be a set such as karush.sets.Ball(), or a projection; not {onto!r}")
    return lambda point, step: onto(point)


def _minimise(
    method: Callable[..., Array], f: Any, gradient: Any, prox: Any, penalty: Any, x0: Any, options: Options
) -> Descent:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise InputError(
            f"there is no option {min(unknown)!r}: choose from {', '.join(Options.__annotations__)}"
        )
    x = arrays.as_floats("x0", x0)
    arrays.vector("x0", x.ravel())
    if isinstance(prox, ConvexSet):
        nearest = projector(checked_set("the set", prox, x.size, "x0"))

        def prox(point: Array, step: float) -> Array:
            return nearest(point.ravel()).reshape(point.shape)

        x = prox(x, 1.0)
    parts = {"smooth": _checked("f", f, ()), "gradient": _checked("the gradient", gradient, x.shape)}
    for name, function, shape in (
        ("prox", prox, x.shape),
        ("penalty", penalty, ()),
        ("gap", options.get("gap"), ()),
    ):
        if function is not None:
            parts[name] = _checked(name, function, shape)
    problem = Composite(**parts)
    if not (math.isfinite(problem.smooth(x)) and np.isfinite(problem.gradient(x)).all()):
        raise InputError("f or its gradient is not finite at x0: start inside the domain")
    step, keep = options.get("step"), arrays.flag("iterates", options.get("iterates", False))
    max_iter, time_limit = options.get("max_iter"), options.get("time_limit")
    run = Run(
        None if max_iter is None else arrays.count("max_iter", max_iter, minimum=0),
        None if time_limit is None else arrays.number("time_limit", time_limit, minimum=0, infinite=True),
        keep or arrays.flag("history", options.get("history", False)),
    )
    if step is not None and not callable(step):
        step = arrays.number("step", step, minimum=0, above=True)
    tol = arrays.number("tol", options.get("tol", 1e-10), minimum=0)
    x = method(problem, x, run, step=step, tol=tol, limit=10_000, keep=keep)
    return Descent(np.asarray(x), problem.objective(x), run.iterations, run.stopped_by, run.recorded())


def _checked(name: str, function: Any, shape: tuple[int, ...]) -> Any:
    """The function, with its results copied: it may reuse its output, or write on its argument."""
    if isinstance(function, type) or not callable(function):
        raise InputError(f"{name} must be a function, not {function!r}")

    def call(x: Array, *rest: float) -> Any:
        result = arrays.as_floats(f"the result of {name}", function(x.copy(), *rest))
        if result.shape != shape and not result.size == math.prod(shape) == 1:
            raise InputError(f"{name} returned shape {result.shape}, but must return {shape or 'one number'}")
        return result.reshape(shape) if shape else result.item()

    return call
