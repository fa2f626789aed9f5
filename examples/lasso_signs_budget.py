"""A lasso on the diabetes data whose coefficients are nonnegative and add up to a budget."""

import cvxpy as cp
import numpy as np

import karush as kr

lasso = kr.Lasso(**kr.dataset("diabetes", standardised=True), lam=100)
variant = kr.constrain(lasso, sign=lambda v: v.coef >= 0, budget=lambda v: cp.sum(v.coef) == 40)

comparison = kr.compare(variant)
print(comparison, kr.changes(variant), sep="\n\n")

coef = kr.solve(variant)["coef"]
assert comparison.ok
assert coef.min() > -1e-9
assert np.isclose(coef.sum(), 40)
