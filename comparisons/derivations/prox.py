"""Check a claimed proximal map or projection, by searching for a better point."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.comparisons.certify import certify
from karush.comparisons.derivations.convex_domain import Extended, Function, checked_function
from karush.comparisons.derivations.finding import Finding, written
from karush.comparisons.derivations.search import Undecided, each_quietly, search
from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.convex_set import ConvexSet, checked_set
from karush.problems.errors import InputError
from karush.problems.projection import Projection
from karush.problems.rounding import EPS, ROUNDING
from karush.reference.sets import project

_ACCURACY = 1e-8  # of a right answer that an iteration found
_SLACK = 3e-5  # that an indicator may allow around its set, as one written with np.isclose does


def check_prox(
    prox: Function, f: Function | ConvexSet, dim: int = 3, *, instances: int = 40, seed: int = 0
) -> Finding:
    """Whether `prox(v)`, or `prox(v, step)`, minimises step f(x) + ½‖x − v‖².

    f has extended values, or is one of `karush.sets`, for which `prox` is the claimed projection.
    """
    stepped, count = _takes_step(checked_function("prox", prox)), arrays.count("instances", instances)
    dim, rng = arrays.count("dim", dim), np.random.default_rng(arrays.count("seed", seed, minimum=0))

    def answer(v: Array, step: float = 1.0) -> Array:
        found = arrays.as_floats("prox(v)", prox(v.copy(), step) if stepped else prox(v.copy()))
        if found.size != v.size:
            raise InputError(f"prox must return {v.size} entries, like v, but returned shape {found.shape}")
        return found.ravel()

    if isinstance(f, ConvexSet | type):
        onto = checked_set("f", f, getattr(f, "dimension", None) or dim, "dim")
        dim = onto.dimension or dim
    decades = [rng.uniform(-3, 3) if k % 2 else rng.uniform(-0.5, 0.7) for k in range(count)]
    points = [10**decade * rng.normal(size=dim) for decade in decades]
    if isinstance(f, ConvexSet):
        inside = [project(v, f) for v in points]
    else:
        space = Extended(f, dim, None, seed)
        inside = [x for x in (*each_quietly(answer, points), *points) if math.isfinite(space(x))]
        if not inside and space.error:
            raise space.error
    for k in range(2, count if inside else 0, 4):  # already inside, or near the set wherever that lies
        a, b = (inside[index] for index in rng.integers(len(inside), size=2))
        points[k] = a + rng.uniform() * (b - a) + (k % 8 == 6) * norm(b - a) * rng.normal(size=dim)

    def test(instance: dict[str, Any]) -> dict[str, str]:
        v, step = instance["v"], instance.get("step", 1.0)
        if v.shape != (dim,) or step <= 0:
            raise Undecided("the instance is not valid")
        if not np.isfinite(x := answer(v, step)).all():
            return {"prox": f"it returns {written(x)}"}
        if not isinstance(f, ConvexSet):
            return {"prox": _improved(space, lambda u: answer(u, step), v, step, x, inside)}
        certificate = certify(Projection(v, f), x)
        if certificate.verdict == "inconclusive":
            raise Undecided(certificate.reason)
        return {"prox": "" if certificate.ok else certificate.reason}

    cases = [{"v": v} | ({"step": 10 ** rng.uniform(-1.5, 1)} if stepped else {}) for v in points]
    claim = "it is the projection on the set" if isinstance(f, ConvexSet) else "it is the proximal map of f"
    return search(claim, ["prox"], test, cases, seed, tries=40)


def _takes_step(prox: Function) -> bool:
    if isinstance(prox, np.ufunc):
        return prox.nin == 2
    try:
        parameters = inspect.signature(prox).parameters.values()
    except ValueError:  # a builtin
        return False
    second = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:2]
    return any(p.default is p.empty or p.name == "step" for p in second)


def _improved(f: Extended, prox: Function, v: Array, step: float, claimed: Array, inside: list[Array]) -> str:
    """Why `claimed` is not the minimiser, or "" if no better point shows."""
    rng, size = np.random.default_rng(0), float(max(norm(v), norm(claimed)))
    x = next((x for x in _beside(f, claimed, size, inside) if f(x) != math.inf), None)
    if x is None:
        return f"it returns {written(claimed)}, where f is infinite"
    if math.isnan(value := f(x)):
        raise Undecided("f overflows")
    pull = float(norm(v - x))
    allowed = (4 * _ACCURACY * size + 4 * norm(x - claimed)) * (pull + _ACCURACY * size)
    allowed += step * ROUNDING * abs(value)
    slack = _SLACK * max(float(norm(x)), min(1.0, max(map(norm, inside), default=0.0)))

    def gain(u: Array) -> float:
        return float(step * (value - f(u)) + (x - u) @ ((x + u) / 2 - v))

    def refutes(u: Array, gained: float, own: bool) -> bool:
        if not gained > allowed or gained <= allowed + step * sum(f.noise(p, np.abs(p)) for p in (x, u)):
            return False
        at_edge = any(f(u + sign * slack * (v - x) / (pull or 1.0)) == math.inf for sign in (2, -2))
        return own or gained > slack * pull or not at_edge

    def candidates() -> Iterator[tuple[Array, bool]]:
        """Each with whether the map itself returned it. Its own answers follow the edge of a set."""
        axes = np.eye(f.dim)[rng.permutation(f.dim)[:8]]
        others = [inside[k] for k in rng.permutation(len(inside))[:4]]
        for target in (v, 0 * x, 2 * x - v, *others, *(x + axes * (v - x)), *(x - axes * x)):
            yield from ((x + t * (target - x), False) for t in (1.0, 0.1, 1e-2, 1e-3, 2e-4))
        near = [v + size * 10 ** rng.uniform(-4, 0.5) * rng.normal(size=f.dim) for _ in range(24)]
        yield from (
            (u, True) for u in each_quietly(prox, [*near, *(x + t * (v - x) for t in (0.5, 1.01, 2))])
        )
        spread = 0.3 * (pull or size)
        for turn in range(100):  # a (1+1) evolution strategy: along axes, pairs of axes, and anywhere
            a, b = axes[rng.integers(len(axes), size=2)]
            move = (a * rng.normal(), (a - b) * rng.normal(), rng.normal(size=f.dim))[turn % 3]
            before = most
            yield best + spread * move, False
            spread *= 2.0 if most > before else 0.92

    best, most = x, 0.0
    for u, own in candidates():
        if refutes(u, gained := gain(u), own):
            return f"it returns {_shown(claimed)}, but the objective is {gained:.3g} lower at {_shown(u)}"
        if gained > most:
            best, most = u, gained
    return ""


def _beside(f: Extended, x: Array, size: float, inside: list[Array]) -> Iterator[Array]:
    """x, then points within its accuracy, since a projection may miss its set by rounding."""
    yield x
    centre = np.mean(inside, axis=0) if inside else 0 * x
    for reach in (EPS, 4 * EPS, 1e-14, 1e-12, 1e-10, _ACCURACY):
        for target in (centre, 0 * x, *inside[:8]):
            yield x + (target - x) * min(1.0, reach * size / (norm(target - x) or 1.0))
        yield np.where(np.abs(x) <= reach * size, 0.0, x)
        yield from f.nudged(x, reach * np.abs(x))
        yield from f.nudged(x, reach * size)


def _shown(x: Array) -> str:
    return f"[{', '.join(f'{entry:.7g}' for entry in x)}]"
