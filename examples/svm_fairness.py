"""A linear SVM whose mean decision value is nearly the same in two groups (generated data)."""

import cvxpy as cp
import numpy as np

import karush as kr

rng = np.random.default_rng(0)
group = rng.random(200) < 0.5
X = rng.normal(size=(200, 3)) + np.outer(group, [1.5, 0.0, 0.0])
y = np.sign(X @ [1.0, 1.0, 0.5] - 0.75 + 0.5 * rng.normal(size=200))
svm = kr.SVM(X, y, C=1.0)


def fair(limit):
    return kr.constrain(
        svm, parity=lambda v: cp.abs(cp.mean(v.scores[group]) - cp.mean(v.scores[~group])) <= limit
    )


limits = [1.0, 0.5, 0.25, 0.1]
trade_off = kr.sweep(fair, limits)
print(trade_off)
print("accuracy:", [float(np.mean(solution.predict(X) == y)) for solution in trade_off.solutions])

disparities = trade_off["coef"] @ (X[group].mean(axis=0) - X[~group].mean(axis=0))
assert trade_off.ok
assert np.allclose(disparities, limits)
assert np.all(np.diff(trade_off.objectives) > 0)
