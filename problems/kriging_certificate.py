"""Judge whichever of the estimates, variances and weights an answer has, at every target."""

from __future__ import annotations

import math
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.kriging_evidence import Equations, Evidence, gather
from karush.problems.kriging_samples import Samples
from karush.problems.problem import Values
from karush.problems.rounding import EPS, ROUNDING, ratio
from karush.problems.threads import threads_in

ILL_CONDITIONED = "the system is too ill-conditioned for double precision: add a nugget"
_FLOOR, _SUM_FLOOR = 1e-2, 1e-6  # of the variogram's level, under one variance and under their mean
_MOST_TIES = 1000


class Check(NamedTuple):
    """One condition at each target of a block. The true error is within `doubt` of `error`."""

    name: str
    finding: str
    error: Array
    scale: Array | float
    doubt: Array | float = 0.0


def estimate_scale(samples: Samples, centred: Array) -> Array:
    return np.maximum(samples.spread, np.abs(centred))


def variance_scale(samples: Samples, variance: Array) -> Array:
    """In units of C(0), as `variance` is."""
    return np.maximum(variance, _FLOOR * samples.level)


@threads_in("slices")
def certify(samples: Samples, targets: Array, values: Values, tol: float) -> Certificate:
    total, base = samples.covariance.total, samples.base(targets)
    remedy = ILL_CONDITIONED + (", or more neighbors" if samples.local and samples.terms > 1 else "")
    worst: dict[str, list[Condition]] = {}
    sums, refuted = np.zeros(3), False
    for block, found in gather(samples, targets, values.keys(), tol / 20):
        given = {name: part[block] for name, part in values.items()} | {"base": base[block]}
        if samples.local:
            _follow_ties(samples, targets[block], given, found, tol)
        for check in _checks(samples, targets[block], given, found):
            condition = _condition(check, block.start, remedy, tol)
            worst.setdefault(check.finding, []).append(condition)
            refuted |= condition.proven > tol
        if refuted:
            break
        if "variance" in values:
            variances, doubts = found["variance"], found["variance_doubt"]
            on_a_sample = samples.tree.query(targets[block][variances <= doubts])[0] == 0
            floor = samples.level * (_SUM_FLOOR * len(variances) + _FLOOR * on_a_sample.sum())
            sums += variances.sum(), doubts.sum(), floor
    conditions = [
        max(found, key=lambda c: (c.proven if c.proven > tol else 0.0, c.value)) for found in worst.values()
    ]
    objective, bound = values["variance"].sum() if "variance" in values else math.nan, math.nan
    if "variance" in values and not refuted:
        least, doubt, floor = sums.tolist()
        gap = abs(objective / total - least)
        finding = "the variances " + (
            "do not sum to the least possible" if gap > doubt else "cannot be confirmed"
        )
        scale = max(least, 0.0) + floor
        conditions.append(measure("gap", gap + doubt, scale, finding, rounding=2 * doubt, doubt=remedy))
        bound = total * max(least - doubt, 0.0)
    success = f"the {', '.join(values)} at every target satisfy the kriging equations within {tol:g}"
    if len(values) == 1:
        success = success.replace("satisfy", "satisfies")
    return Certificate.judge(conditions, tol, objective, bound, success=success)


def _condition(check: Check, first: int, remedy: str, tol: float) -> Condition:
    name, finding, error, scale, doubt = check
    proven = np.broadcast_to(error - doubt > tol * scale, error.shape)

    def say(row: int) -> str:
        text = finding if proven[row] or not np.any(doubt) else "the answer cannot be confirmed"
        return f"{text} at target {first + row}"

    return measure(name, error + doubt, scale, say, rounding=2 * doubt, doubt=remedy)


def _checks(samples: Samples, targets: Array, given: Values, found: Evidence) -> list[Check]:
    checks = []
    scale = estimate_scale(samples, found["estimate"])
    if "weights" in given:
        checks += _weight_checks(samples, targets, given["weights"], found)
        # This also sees weight shared unevenly between coincident samples whose values differ.
        error = np.abs(given["weights"] @ samples.row_residuals - found["estimate"])
        checks.append(Check("distance", "the weights misestimate", error, scale, found["estimate_doubt"]))
    error = np.abs(given["estimate"] - given["base"] - found["estimate"])
    error = np.maximum(error - 4 * EPS * np.abs(given["base"]), 0.0)  # what a double cannot hold
    checks.append(Check("distance", "the estimate is wrong", error, scale, found["estimate_doubt"]))
    if "variance" in given:
        variance = given["variance"] / samples.covariance.total
        error, scale = np.abs(variance - found["variance"]), variance_scale(samples, found["variance"])
        checks.append(Check("distance", "the variance is wrong", error, scale, found["variance_doubt"]))
        if "weights" not in given:  # a witness that holds however ill-conditioned the system is
            checks.append(Check("primal", "the variance is negative", -variance, 1.0))
    return checks


def _weight_checks(samples: Samples, targets: Array, weights: Array, found: Evidence) -> list[Check]:
    near, best = found["near"], found["weights"]
    outside = samples.merged(weights)
    w = np.take_along_axis(outside, near, axis=1)
    np.put_along_axis(outside, near, 0.0, axis=1)
    if samples.local:
        sites, places = samples.sites[near], targets[:, None]
    else:
        sites, places = samples.sites[None], targets[None]
    F, f = samples.drift(sites, sites), samples.drift(sites, places)
    stacked = w.reshape(*places.shape[:2], -1)
    terms = np.abs(stacked) @ np.abs(F) + np.maximum(np.abs(f), 1.0)  # 1 is the size of each column of F
    bias = (np.abs(stacked @ F - f) / terms).max(axis=-1, initial=0.0).ravel()
    size = np.maximum(np.abs(best).max(axis=1), np.abs(1 - best.sum(axis=1)))  # the mean has a weight too
    stray, doubt = np.abs(outside).max(axis=1), found["weights_doubt"]
    return [
        Check("primal", "the weights are biased", bias, 1.0, samples.noise),
        Check("primal", "a sample beyond the nearest has weight", stray, size, np.where(stray, doubt, 0.0)),
        Check("distance", "the weights are wrong", np.abs(w - best).max(axis=1), size, doubt),
    ]


def _misfit(checks: list[Check]) -> Array:
    return np.max([ratio(check.error + check.doubt, check.scale) for check in checks], axis=0)


def _follow_ties(samples: Samples, targets: Array, given: Values, found: Evidence, tol: float) -> None:
    """Where samples tie for last place, any choice among them is right: put the answer's own in `found`."""
    k = samples.size
    rows = np.flatnonzero(~(_misfit(_checks(samples, targets, given, found)) <= tol))
    last, beyond = samples.tree.query(targets[rows], [k, k + 1])[0].T
    blurs = ROUNDING * (last + np.abs(targets[rows]).max(axis=1))
    tied = beyond <= last + blurs
    found["near"] = found["near"].copy()
    for row, radius, blur in zip(rows[tied], last[tied], blurs[tied], strict=True):
        reached = np.array(samples.tree.query_ball_point(targets[row], radius + 2 * blur))
        inside = np.linalg.norm(samples.sites[reached] - targets[row], axis=1) < radius - blur
        choices = list(islice(combinations(reached[~inside], k - inside.sum()), _MOST_TIES + 1))
        near = np.array([[*reached[inside], *choice] for choice in choices])
        again = np.full(len(near), row)
        others = Equations(samples, near).careful(targets[again, None])
        checks = _checks(samples, targets[again], {name: part[again] for name, part in given.items()}, others)
        misfit = _misfit(checks)
        broken = np.any([check.error - check.doubt > tol * check.scale for check in checks], axis=0)
        for name, part in found.items():
            part[row] = others[name][np.lexsort((misfit, broken))[0]]
        if len(choices) > _MOST_TIES:
            if not misfit.min() <= tol:  # a choice that was not tried may be the one
                _leave_unjudged(found, slice(row, row + 1))
        elif broken.all():  # one witness is enough
            _leave_unjudged(found, slice(row + 1, None))
            return


def _leave_unjudged(found: Evidence, rows: slice) -> None:
    for name in ("estimate", "variance", "weights"):
        found[f"{name}_doubt"][rows] = np.inf
