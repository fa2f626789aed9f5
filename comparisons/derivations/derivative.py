"""Check a gradient, a Jacobian or a Hessian against SciPy's numerical differentiation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.differentiate import derivative

from karush.comparisons.certify import checked_tol
from karush.comparisons.derivations.convex_domain import Extended, Function, checked_function, ordinary_size
from karush.comparisons.derivations.finding import Finding, Part
from karush.comparisons.derivations.search import Undecided, constant_factor, each_quietly, search
from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.rounding import EPS

_LADDER = 7.3 * 10.0 ** np.arange(-9, 1)  # steps, none of them round, so that no period divides them
_FIRST = np.array([7.3e-3])
_RESOLVED = 1e-3  # an estimate less accurate than this confirms nothing


def check_derivative(
    f: Function,
    gradient: Function,
    hessian: Function | None = None,
    dim: int = 3,
    *,
    domain: Any = None,
    tol: float = 1e-6,
    instances: int = 24,
    seed: int = 0,
) -> Finding:
    """Whether `gradient(x)` is the gradient of f, or its Jacobian, and `hessian(x)` its second derivative.

    `finding.entry` is a wrong entry, and `finding.factor` any constant by which it is off.
    """
    space, tol = Extended(f, dim, domain, seed), checked_tol(tol)
    points = space.points(arrays.count("instances", instances), (-2, 2))
    name = "gradient" if np.size(space.values(points[0])) == 1 else "jacobian"  # type: ignore[arg-type]
    first = _Claim(name, space, checked_function("gradient", gradient), points, tol)
    findings = [first.judged(seed)]
    if hessian is not None:
        checked_function("hessian", hessian)
        if findings[0].ok:
            slopes = Extended(lambda x: first.claimed(x) if space.holds(x) else np.nan, dim, domain, seed)
            points = [x for x in points if slopes.holds(x)]
            findings.append(_Claim("hessian", slopes, hessian, points, tol).judged(seed))
        else:
            note = f"The Hessian is judged by differentiating the {name}, so that must pass first."
            findings.append(Finding("", (Part("hessian", 0),), seed, (note,)))
    return Finding(
        "the derivatives are those of f",
        tuple(finding.parts[0] for finding in findings),
        seed,
        tuple(note for finding in findings for note in finding.notes),
        next((finding.details for finding in findings if finding.reason), {"factor": None, "entry": None}),
    )


@dataclass
class _Claim:
    """That `formula` is the derivative of `f`."""

    name: str
    f: Extended
    formula: Function
    points: list[Array]
    tol: float

    def __post_init__(self) -> None:
        values: Any = [self.f.values(x) for x in self.points]
        self.floor = EPS * ordinary_size(values).reshape(-1, 1)
        self.shape = (*(values[0].shape if values[0].size > 1 else ()), self.f.dim)
        if self.name == "hessian" and self.shape == (1,):
            self.shape = (1, 1)

    def claimed(self, x: Array) -> Array:
        found = arrays.as_floats(f"{self.name}(x)", self.formula(x.copy()))
        fits = found.squeeze().shape == tuple(size for size in self.shape if size != 1)
        return found.reshape(self.shape) if fits else found

    def compared(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """The claimed and the numerical derivative, which entries are wrong, and which are confirmed."""
        claimed = self.claimed(x).reshape(-1, self.f.dim)
        for steps in (_FIRST, _LADDER):
            estimates, errors = _estimates(self.f, x, steps, self.floor)
            matches = (np.abs(estimates - claimed) <= self.tol * np.abs(claimed)) & (estimates != 0)
            if np.all(matches | ((estimates == 0) & (claimed == 0))) and matches.any():
                break
        best, error = _best(estimates, errors)
        matched = matches.any(axis=0)  # chance does not give that many digits, whatever the error estimate
        wrong = (np.abs(claimed - best) > error + self.tol * np.abs(best)) & ~matched & np.isfinite(claimed)
        largest = np.abs(np.nan_to_num(best)).max()
        sharp = (error <= _RESOLVED * np.abs(best)) | (error <= 1e-9 * largest) | (claimed == 0)
        confirmed = matched | (sharp & (np.abs(claimed - best) <= error + self.tol * np.abs(best)))
        claimed, best, wrong, confirmed = (a.reshape(self.shape) for a in (claimed, best, wrong, confirmed))
        return claimed, best, wrong, confirmed

    def test(self, instance: dict[str, Array]) -> dict[str, str]:
        x = instance["x"]
        if x.shape != (self.f.dim,) or not self.f.holds(x):
            raise Undecided("the point is outside the domain")
        if (shape := self.claimed(x).shape) != self.shape:
            return {self.name: f"it has shape {shape}, and should have {self.shape}"}
        claimed, true, wrong, confirmed = self.compared(x)
        if wrong.any():
            entry = _first(wrong)
            found = f"entry {list(entry)} is {claimed[entry]:.8g}, and should be {true[entry]:.8g}"
            return {self.name: found + (f" ({wrong.sum()} entries are wrong)" if wrong.sum() > 1 else "")}
        if not confirmed.all():
            raise Undecided("the formula is not finite, or rounding or a kink hides the derivative")
        return {self.name: ""}

    def judged(self, seed: int) -> Finding:
        finding = search("", [self.name], self.test, ({"x": x} for x in self.points), seed, tries=30)
        entry, factor, notes = None, None, finding.notes
        if finding.reason and self.claimed(self.points[0]).shape == self.shape:
            at = [finding.counterexample["x"], *self.points[:16:2]]
            seen = list(each_quietly(self.compared, at))
            entry, what = _first(seen[0][2]), f"The {self.name}"
            # Entry by entry, so that a large one does not hide the rest.
            factors = {
                index: constant_factor((claimed[index], true[index]) for claimed, true, *_ in seen)
                for index in np.ndindex(self.shape)
                if any(wrong[index] or (ok[index] and claimed[index]) for claimed, _, wrong, ok in seen)
            }
            if (factor := factors[entry]) is not None:
                if len(set(factors.values())) > 1:
                    what = f"Entry {list(entry)} of the {self.name}"
                notes = (f"{what} is off by a constant factor: it is {factor:g} times the true one.", *notes)
        return Finding("", finding.parts, seed, notes, {"factor": factor, "entry": entry})


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(map(int, np.argwhere(mask)[0]))


def _estimates(f: Extended, x: Array, steps: Array, floor: Array) -> tuple[Array, Array]:
    """Derivatives and bounds on their errors, indexed by step, output and input."""
    outputs, centre = len(floor), np.ravel(f.values(x))  # type: ignore[arg-type]
    seen = []

    def change(point: Array) -> Array:
        found = f.values(point)
        return np.full(outputs, np.nan) if found is None else np.ravel(found) - centre

    @cache
    def along(j: int, offset: float) -> Array:
        point = x.copy()
        point[j] += offset
        seen.append(change(point))
        return seen[-1]

    sizes = steps[:, None] * np.maximum(np.abs(x), np.minimum(f.unit, 1.0))
    h, i, j = np.broadcast_arrays(sizes[:, None], np.arange(outputs)[:, None], np.arange(f.dim))
    moved: Callable[..., Array] = np.vectorize(lambda t, i, j: along(int(j), t)[int(i)], otypes=[float])
    exact = {"atol": 0.0, "rtol": 0.0}
    found = derivative(moved, np.zeros(h.shape), args=(i, j), initial_step=h, maxiter=2, tolerances=exact)
    # Central differences average over a kink. The jump in slope is what does not shrink with the step.
    wide, narrow = ((moved(t, i, j) + moved(-t, i, j)) / t for t in (h / 8, h / 16))
    moves = np.abs([change(near) for near in f.nudged(x, 4 * EPS * np.abs(x))])
    noise = np.nan_to_num(moves, posinf=0.0).max(axis=0) + EPS * np.abs(centre) + _grain(np.array(seen))
    rounding = 40 * (noise[:, None] + floor) / h + 1e3 * EPS * np.abs(found.df)
    errors = 10 * found.error + 2 * np.abs(2 * narrow - wide) + rounding
    return found.df, np.where(np.isfinite(errors), errors, np.inf)


def _grain(changes: Array) -> Array:
    """The power of two that divides most of an output's changes: single precision, or a cancelled term."""
    mantissa, exponent = np.frexp(np.where(np.isfinite(changes), changes, 0.0))
    bits = np.abs(np.ldexp(mantissa, 53)).astype(np.int64)
    grains = np.ldexp((bits & -bits).astype(float), exponent - 53)
    return np.array([np.median(grain[grain > 0]) if grain.any() else 0.0 for grain in grains.T])


def _best(estimates: Array, errors: Array) -> tuple[Array, Array]:
    """Lengthen the step while that helps. A longer one may jump a feature and still look accurate."""
    best, error = estimates[0], errors[0]
    going = np.ones(best.shape, bool)
    for estimate, bound in zip(estimates[1:], errors[1:], strict=True):
        going &= np.isinf(error) | ((bound <= error) & (np.abs(estimate - best) <= error + bound))
        best, error = np.where(going, estimate, best), np.where(going, bound, error)
    return best, error
