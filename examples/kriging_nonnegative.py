"""Kriging with nonnegative weights, which keep each estimate within the samples' range (generated data)."""

import numpy as np

import karush as kr

rng = np.random.default_rng(0)
points, targets = rng.uniform(size=(25, 2)), rng.uniform(size=(6, 2))
grades = np.where(points[:, 0] > 0.6, rng.lognormal(size=25), 0.0)

kriging = kr.Kriging(points, grades, targets, kr.Covariance("matern", sill=1.0, range=0.3))
variant = kr.constrain(kriging, nonnegative=lambda v: v.weights >= 0)

changes = kr.changes(variant)
print(changes)

assert changes.ok
assert changes.before["estimate"].min() < -1e-3, "plain kriging estimates a negative grade"
assert changes.after["estimate"].min() > -1e-9
