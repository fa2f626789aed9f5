"""The proof that no hard margin exists: a point in the convex hulls of both classes."""

from __future__ import annotations

import math
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.certificate import Certificate
from karush.problems.problem import Values
from karush.problems.saddle import NULL, nullified, stacked
from karush.problems.svm_faces import LARGEST_FACE, Face

if TYPE_CHECKING:
    from karush.problems.svm import SVM

_MOST_MONOMIALS = 2000


def certify_inseparable(problem: SVM, values: Values, tol: float) -> Certificate:
    """alpha must mix each class's rows to one and the same point of the feature space."""
    if "witness" in values:
        found = Face(problem, values["witness"])
        found.descend(range(10))
        margins = problem.signs * (found.scores + problem.best_levels(found.scores)[0])
        if np.all((margins > problem.score_rounding(found.values()))[problem.counted]):
            return Certificate("refuted", "called infeasible, but a hyperplane separates the classes", tol)
    alpha = values.get("alpha", np.zeros(len(problem.y))) * (problem.upper > 0)
    support = np.flatnonzero(alpha > 1e-9 * max(alpha.max(), 0.0))
    if 0 < len(support) <= LARGEST_FACE:
        features = _features(problem, support)
        system = stacked(features, np.ones((1, len(support)))) * problem.signs[support]
        system = sp.csr_array(system) if sp.issparse(system) else system
        ray = nullified(system, alpha[support])
        if ray.any() and np.all(np.abs(system @ ray) <= NULL * (abs(system) @ ray)):
            shown = ", ".join(map(str, support[ray > 0][:10])) + (", …" if np.sum(ray > 0) > 10 else "")
            return Certificate("certified", f"the classes' convex hulls meet, through rows {shown}", tol)
    return Certificate("inconclusive", "alpha gives no point that lies in both classes' convex hulls", tol)


def _features(problem: SVM, support: Array) -> Matrix:
    """One column for each row, dependent exactly as their φ are. The Gram matrix has half the digits."""
    if problem.is_linear:
        rows = problem.space.rows[support]
        return rows.T if sp.issparse(rows) else (rows - rows[0]).T
    if problem.kernel == "rbf":  # distinct points are independent, however close
        groups = np.unique(dense(problem.X[support]), axis=0, return_inverse=True)[1]
        return sp.csr_array((np.ones(len(support)), (groups, np.arange(len(support)))))
    is_few = math.comb(problem.X.shape[1] + problem.degree, problem.degree) <= _MOST_MONOMIALS
    if problem.kernel == "poly" and problem.coef0 >= 0 and is_few:
        rows = dense(problem.X[support])
        if problem.coef0:  # every lower degree is there too, so the origin is free
            rows = np.column_stack([rows - rows[0], np.ones(len(rows))])
        rows = rows / np.where(rows.any(axis=0), np.abs(rows).max(axis=0), 1.0)
        monomials = combinations_with_replacement(range(rows.shape[1]), problem.degree)
        return np.array([rows[:, monomial].prod(axis=1) for monomial in monomials])
    return problem.space.gram(support)
