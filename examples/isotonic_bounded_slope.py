"""Isotonic regression that may not rise faster than a given slope (generated data)."""

import numpy as np

import karush as kr

rng = np.random.default_rng(0)
x = np.linspace(0, 1, 80)
y = (x > 0.5) + 0.1 * rng.normal(size=80)

variant = kr.constrain(kr.Isotonic(x, y), slope=lambda v: v.slopes <= 3)
changes = kr.changes(variant)
print(changes)

slopes = np.diff(changes.after["fitted"]) / np.diff(x)
assert changes.ok
assert changes.binding == ["slope"]
assert slopes.min() > -1e-6
assert np.isclose(slopes.max(), 3)
