"""Small QPs whose status and optimum are known by construction, in integers, so exactly."""

import numpy as np

from karush.problems.qp import QP


def solvable(rng):
    """(P, q, A, l, u) and a solution x. Many rows are active with no multiplier, repeated or free."""
    n, m = rng.integers(1, 9), rng.integers(0, 12)
    root = rng.integers(-3, 4, (rng.choice([0, rng.integers(n + 1), n + 2]), n))
    A = rng.integers(-3, 4, (m, n)) * (rng.random((m, n)) < rng.uniform(0.3, 1))
    A = np.vstack([A, 2 * A[: rng.integers(3)], np.eye(n)[rng.random(n) < rng.random()]])
    x = rng.integers(-3, 4, n) * (rng.random(n) < 0.7)
    l = A @ x - rng.choice([0, 0, 1, 5, np.inf, np.inf], len(A))
    u = A @ x + rng.choice([0, 0, 1, 5, np.inf, np.inf], len(A))
    y = rng.integers(0, 3, len(A)) * (u == A @ x) - rng.integers(0, 3, len(A)) * (l == A @ x)
    P = (root.T @ root).astype(float)
    return (P, -P @ x - A.T @ y, A, l, u), x


def infeasible(data, x, rng, margin):
    """Add three rows, of which the last contradicts the sum of the others by a relative margin."""
    P, q, A, l, u = data
    a, b = rng.integers(1, 4, (2, len(q)))
    beyond = (a + b) @ x + margin * ((a + b) @ np.abs(x) + 1)
    l, u = np.append(l, [-np.inf, -np.inf, beyond]), np.append(u, [a @ x, b @ x, np.inf])
    return P, q, np.vstack([A, a, b, a + b]), l, u


def unbounded(data, x, rng):
    """Add a variable that opens a ray, along which x moves too."""
    P, q, A, l, u = data
    d = rng.integers(-2, 3, len(q))
    lift = np.column_stack([np.eye(len(q)), -d])
    drift = rng.integers(0, 2, len(A)) * (1.0 * np.isinf(u) - np.isinf(l))
    A = np.column_stack([A, drift - A @ d])
    return (lift.T @ P @ lift, np.append(q, -q @ d - 1), A, l, u), np.append(x, 0)


def in_other_units(data, rng, decades):
    """The QP with random units, and the factors that take x and the objective back."""
    P, q, A, l, u = data
    d, e, k = (
        2.0 ** np.round(3.32 * rng.uniform(-decades, decades, size)) for size in (len(q), len(l), None)
    )
    return QP(k * d[:, None] * P * d, k * d * q, e[:, None] * A * d, e * l, e * u), d, 1 / k


def loosely_bounded(data):
    """The same optimum, with 1e9 written for infinity, on the variables too."""
    P, q, A, l, u = data
    far = np.full(len(q), 1e9)
    l, u = np.append(np.maximum(l, -1e9), -far), np.append(np.minimum(u, 1e9), far)
    return P, q, np.vstack([A, np.eye(len(q))]), l, u
