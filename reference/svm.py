"""Sequential minimal optimisation with shrinking, finished exactly on the free rows."""

from __future__ import annotations

import numpy as np

from karush.problems.arrays import Array, dense
from karush.problems.kernels import Kernel
from karush.problems.saddle import NULL
from karush.problems.solution import Solution
from karush.problems.svm import SVM
from karush.problems.svm_faces import LARGEST_FACE, Face
from karush.reference.kernel_exp import fast_exp
from karush.reference.run import Run
from karush.reference.svm_newton import newton_multipliers
from karush.reference.svm_pairs import Pairs

_FINAL = 1e-11  # a violation of the margins that needs no exact finish
_CHEAP_FACE = 150  # up to this many free rows, exact steps are faster than SMO's last digits
_CANCELLING = 1e3  # the scores' terms over their range
_RUNAWAY = (
    1e17  # terms whose rounding swamps the margin, so that the pairs only feed on it until they overflow
)
_ROUGH = 0.5  # above this violation, most steps take a row straight to a bound
_SAMPLE = 192  # rows from each side in a rough round
_TINY = 100  # rows, which exact steps finish from anywhere
_PAIRS = 500  # in one iteration of the run
_LEAST_ROUND = 128  # pairs that a round is charged for, however few it moves


def smo(problem: SVM, run: Run) -> Solution:
    """Each round shrinks the problem to the rows that may still move, and tightens the tolerance."""
    if (ray := _contradiction(problem)) is not None:
        return run.finish(problem, {"alpha": ray}, "infeasible")
    signs, space = problem.signs, problem.space.using(fast_exp)
    start = _start(problem, run, space)
    signed, scores, low, high = start.signed, start.scores, start.low, start.high
    budget = _budget(problem)
    violation, is_near, work = np.inf, False, 0
    while not run.stopped_by:
        pulls = signs - scores
        up, down = np.where(signed < high, pulls, -np.inf), np.where(signed > low, pulls, np.inf)
        is_free, top, bottom = (low < signed) & (signed < high), up.max(), down.min()
        last, violation, free = violation, top - bottom, np.count_nonzero(is_free)
        unit = min(np.ptp(scores), 1.0) or 1.0  # a small C keeps all the scores far inside the margin
        # The bounds are settled and a round gains under two digits, so exact steps will be sooner.
        is_crawling = last / 100 < violation <= 1e-5 * unit and free <= LARGEST_FACE // 2
        is_crawling |= _is_overdue(problem, violation, work, int(free))
        is_near = violation <= max(1e-3 * unit, _FINAL)
        if violation <= _FINAL or budget <= 0 or is_crawling or (is_near and free <= _CHEAP_FACE):
            break
        # Where the scores are tiny because the kernel is flat, SMO crawls.
        if violation <= 1e-3 and free <= _CHEAP_FACE:
            budget = min(budget, 10 * len(signs))
        reserve = violation / 4
        active = np.flatnonzero((up > bottom - reserve) | (down < top + reserve))
        is_last = violation <= 1e-2 * unit and free > _CHEAP_FACE
        target = _FINAL / 2 if is_last else max(5e-4 * unit, _FINAL / 2)
        allowance = 10 * len(active) + 10_000
        has_few_free = free < 2 * _SAMPLE
        if not space.fits_whole(len(active)) and (violation > _ROUGH or (problem.is_linear and has_few_free)):
            middle = (top + bottom) / 2
            chosen = _sample(up - middle) | _sample(middle - down)
            if has_few_free:  # without the free rows, the rounds undo each other
                chosen |= is_free
            active = np.flatnonzero(chosen)
            target, allowance = violation / 3, 2 * _PAIRS
        pairs = Pairs(space, active, signed, pulls, low, high)
        for _ in run.steps(10**9):
            pairs.advance(_PAIRS, target)
            if run.history:
                _record(problem, run, _merged(signed, pairs), pairs.violation)
            is_overdue = _is_overdue(problem, pairs.violation, work + pairs.clock * len(active), pairs.free)
            if pairs.violation <= target or pairs.clock >= min(allowance, budget) or is_overdue:
                break
        budget, work = budget - max(pairs.clock, _LEAST_ROUND), work + pairs.clock * len(active)
        if problem.is_hard and not np.abs(pairs.signed) @ pairs.diagonal < _RUNAWAY:
            break
        before, signed = signed, _merged(signed, pairs)
        if problem.is_linear:
            scores = scores + space.rows @ ((signed - before)[active] @ space.rows[active])
        elif len(active) == len(signs):
            scores = signs - pairs.pulls
        else:
            scores = scores + space.times(signed - before, space.lifted)
        del pairs  # its cache must go before the next one is made
    alpha = np.abs(signed)
    if run.stopped_by or (violation <= _FINAL and free > _CHEAP_FACE and np.ptp(scores) > 0.1):
        return run.finish(problem, problem.complete({"alpha": alpha}, scores))
    if budget <= 0 and not is_near and problem.is_linear and len(signs) > _TINY:
        alpha = newton_multipliers(Face(problem, alpha), run)
        if problem.is_hard and _cancels(problem, alpha):
            if np.count_nonzero(alpha) <= LARGEST_FACE:
                return run.finish(problem, {"alpha": alpha / alpha.sum()}, "infeasible")
            alpha = np.zeros(len(signs))  # from which exact steps find a ray on few rows
    # The running scores spare a product with the kernel, unless they may have gathered too much rounding.
    terms = space.terms(np.maximum(alpha, np.abs(start.signed))).max()
    is_sound = not problem.is_linear and np.ptp(scores) > max(0.1, terms / _CANCELLING)
    return _finish(problem, run, Face(problem, alpha, space, (signed, scores) if is_sound else None))


def _budget(problem: SVM) -> int:
    """In pairs. Newton's method then takes over a linear problem, at a cost that grows with the features."""
    rows, features = problem.X.shape
    return 2000 + (min(40 * rows, 4000 + features**2 // 8) if problem.is_linear else 200 * rows)


def _is_overdue(problem: SVM, violation: float, work: int, free: int) -> bool:
    """Whether the pairs, which have updated `work` pulls, have cost more than a few exact steps would."""
    step = free**3 / 60 + 2 * free * len(problem.y) + 2e5
    has_more_to_gain = problem.is_linear or problem.is_hard  # from Newton's method, or a clearer ray
    return not has_more_to_gain and violation <= 0.1 and free <= LARGEST_FACE and work > 4 * step


def _sample(excess: Array) -> Array:
    """A mask of the worst row, and of others in proportion to their excess. The worst alone lie together,
    and moving them all at once overshoots."""
    chosen, total = np.zeros(len(excess), bool), np.cumsum(np.maximum(excess, 0.0))
    chosen[total.searchsorted(total[-1] / _SAMPLE * np.arange(0.5, _SAMPLE))] = True
    chosen[excess.argmax()] = True
    return chosen


def active_set(problem: SVM, run: Run) -> Solution:
    """Exact steps alone, which free and bind rows until none is out of place."""
    return _finish(problem, run, _start(problem, run, problem.space))


def _start(problem: SVM, run: Run, space: Kernel) -> Face:
    return Face(problem, (run.start or {}).get("alpha", np.zeros(len(problem.y))), space)


def _finish(problem: SVM, run: Run, face: Face) -> Solution:
    steps, began = run.steps(1000 + 30 * len(problem.y)), run.iterations
    ended = face.descend(steps)
    if ended and face.ray is None and run.iterations - began >= 5:  # shed the rounding of a long way
        face = Face(problem, np.abs(face.signed), face.space)
        ended = face.descend(steps)
    if face.ray is not None:
        return run.finish(problem, {"alpha": face.ray / face.ray.sum()}, "infeasible")
    if run.history:
        _record(problem, run, face.signed, face.violations().max())
    values = problem.complete(face.values(), face.scores)
    if ended:
        return run.finish(problem, values)
    return run.finish(problem, values, "inaccurate", "too many rows are free for an exact finish")


def _cancels(problem: SVM, alpha: Array) -> bool:
    """Whether these multipliers mix both classes' rows to one point, up to rounding."""
    rows, signed = problem.space.rows, problem.signs * alpha
    sums, terms = np.append(signed @ rows, signed.sum()), np.append(alpha @ abs(rows), alpha.sum())
    return bool(alpha.any() and np.all(np.abs(sums) <= NULL * terms))


def _contradiction(problem: SVM) -> Array | None:
    """One point with both labels: the only way for an RBF kernel to fail to separate."""
    if not problem.is_hard or problem.kernel != "rbf" or problem.space.is_sparse:
        return None
    counted = problem.counted
    _, first, groups = np.unique(dense(problem.X[counted]), axis=0, return_index=True, return_inverse=True)
    twins = counted[first[groups]]
    clashes = np.flatnonzero(problem.signs[counted] != problem.signs[twins])
    if not len(clashes):
        return None
    ray = np.zeros(len(problem.y))
    ray[[counted[clashes[0]], twins[clashes[0]]]] = 0.5
    return ray


def _merged(signed: Array, pairs: Pairs) -> Array:
    merged = signed.copy()
    merged[pairs.active] = pairs.signed
    return merged


def _record(problem: SVM, run: Run, signed: Array, violation: float) -> None:
    objective = problem.objective({"alpha": np.abs(signed)})
    bound = np.abs(signed).sum() - signed @ problem.space.times(signed) / 2
    run.record(objective=objective, residual=violation, gap=objective - bound)
