# mypy: disable-error-code="no-untyped-def, no-untyped-call"
"""The interior-point solver's loops over entries. Each writes into its last arguments.

A matrix is (starts, indices, entries), by rows. A full row is read without its indices, as if dense.
"""

from __future__ import annotations

from numba import njit

from karush.problems.rounding import EPS

kernel = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"}, no_cfunc_wrapper=True)


@kernel
def dot(a, b):
    """NumPy's would wake threads, which cost more than the sum."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def multiply(M, x, y, Mx, Mty):
    """Mx, and Mᵀy added to what is there, in one pass."""
    starts, indices, entries = M
    for i in range(len(Mx)):
        first, total, weight = starts[i], 0.0, y[i]
        if starts[i + 1] - first == len(x):
            for j in range(starts[i + 1] - first):
                total += entries[first + j] * x[j]
                Mty[j] += entries[first + j] * weight
        else:
            for k in range(first, starts[i + 1]):
                total += entries[k] * x[indices[k]]
                Mty[indices[k]] += entries[k] * weight
        Mx[i] = total


@kernel
def largest(M, left, right, by_row, by_column):
    """The largest magnitude in each row of M·diag(right), and in each column of diag(left)·M."""
    starts, indices, entries = M
    for i in range(len(left)):
        most = 0.0
        for k in range(starts[i], starts[i + 1]):
            j, size = indices[k], abs(entries[k])
            most, by_column[j] = max(most, size * right[j]), max(by_column[j], size * left[i])
        by_row[i] = most


@kernel
def rescale(M, left, right):
    starts, indices, entries = M
    for i in range(len(left)):
        for k in range(starts[i], starts[i + 1]):
            entries[k] *= left[i] * right[indices[k]]


@kernel
def errors(q, l, u, floors, x, y, Px, Ax, stationarity, curved, columns, rows):
    """The relative residual and gap. Completes Aᵀy to stationarity, and |Aᵀ||y| and |A||x| to the terms."""
    sum_x = sum_columns = quadratic = size = imbalance = slackness = residual = 0.0
    for j in range(len(x)):
        stationarity[j] += Px[j] + q[j]
        columns[j] += curved[j] + abs(q[j])
        sum_x += abs(x[j])
        sum_columns += columns[j]
        quadratic += x[j] * Px[j]
        imbalance += x[j] * stationarity[j]
        size += abs(q[j] * x[j]) + 1e-4 * min(abs(x[j]), 1e3) * curved[j]  # xᵀPx may cancel
    # Rounding spreads from the large entries to the rest. The cap keeps runaway iterates from hiding in it.
    primal = max(floors[0], 1e-3 * min(sum_x / len(x), 10.0))
    dual = max(floors[1], 1e-3 * min(sum_columns / len(x), 10.0))
    for j in range(len(x)):
        columns[j] += dual
        residual = max(residual, abs(stationarity[j]) / columns[j])
    for i in range(len(y)):
        rows[i] += primal
        residual = max(residual, max(l[i] - Ax[i], Ax[i] - u[i]) / rows[i])
        if y[i] != 0:
            slackness += y[i] * ((u[i] if y[i] > 0 else l[i]) - Ax[i])
    # Signed sums: rounding cancels in them, and iterates that run away along a ray do not.
    return residual, (abs(slackness) + abs(imbalance)) / (abs(quadratic) + size + floors[0] * floors[1])


@kernel
def complementarity(A, l, u, y, Ax, columns, rows):
    """The worst row's relative slack or its multiplier's share in stationarity, whichever is less."""
    starts, indices, entries = A
    worst = 0.0
    for i in range(len(y)):
        slack = abs((u[i] if y[i] > 0 else l[i]) - Ax[i]) / rows[i]
        if y[i] != 0 and slack > worst:
            share = 0.0
            for k in range(starts[i], starts[i + 1]):
                share += abs(entries[k]) / columns[indices[k]]
            worst = max(worst, min(slack, abs(y[i]) * share))
    return worst


@kernel
def linearise(sides, s, z, l, u, Ax, primal, equality, missed, theta):
    """The residuals of the sides and of the equalities, their summed sizes by row, and θ."""
    row, sign, h = sides
    for k in range(len(s)):
        primal[k] = sign[k] * Ax[row[k]] + s[k] - h[k]
        missed[row[k]] += abs(primal[k])
        theta[row[k]] += z[k] / s[k]
    for i in range(len(l)):
        if l[i] == u[i]:
            equality[i] = Ax[i] - l[i]
            missed[i] = abs(equality[i])
        else:
            theta[i] = 1 / theta[i]


@kernel
def allowance(residual, terms, partner, floor, mu, allowed):
    """How far a step may miss each equation: little beside what it is about to remove, or beside μ.

    Returns the summed sizes of the residual and of its partner in the gap, which is x or y.
    """
    total = missed = 0.0
    for i in range(len(terms)):
        total += abs(partner[i])
        missed += abs(residual[i])
    for i in range(len(terms)):
        harmless = mu / (abs(partner[i]) + total / len(terms) + floor)
        allowed[i] = 1e-3 * max(abs(residual[i]), min(harmless, terms[i])) + 4 * EPS * terms[i]
    return missed, total


@kernel
def eliminate_sides(sides, s, z, primal, excess, pull):
    """What each row's dy would be if A·dx were zero."""
    row, sign, _ = sides
    for k in range(len(s)):
        pull[row[k]] += sign[k] * (z[k] * primal[k] - excess[k]) / s[k]


@kernel
def recover_sides(sides, s, z, primal, excess, pull, theta, dy, ds, dz):
    """Returns the step at which the first slack or multiplier falls to zero."""
    row, sign, _ = sides
    fastest = 1e-300
    for k in range(len(s)):
        # Taking A·dx from dy keeps the tiny slacks of active rows accurate.
        ds[k] = -primal[k] - sign[k] * theta[row[k]] * (dy[row[k]] - pull[row[k]])
        dz[k] = -(excess[k] + z[k] * ds[k]) / s[k]
        fastest = max(fastest, max(-ds[k] / s[k], -dz[k] / z[k]))
    return 1 / fastest


@kernel
def eliminate_bounds(layout, weights, right, reduced):
    """The right side without the rows that bound one variable."""
    kept, bounds, variable, entry = layout
    for k in range(len(kept)):
        reduced[k] = right[kept[k]]
    for k in range(len(bounds)):
        reduced[variable[k]] += weights[k] * entry[k] * right[bounds[k]]


@kernel
def recover_bounds(layout, weights, right, reduced, step):
    kept, bounds, variable, entry = layout
    for k in range(len(kept)):
        step[kept[k]] = reduced[k]
    for k in range(len(bounds)):
        step[bounds[k]] = weights[k] * (entry[k] * reduced[variable[k]] - right[bounds[k]])


@kernel
def conjugate(images, directions, k, step, residual):
    """Make image k orthonormal to the earlier ones and step along it. False if it adds nothing to them."""
    image, direction = images[k], directions[k]
    before = dot(image, image)
    for earlier in range(k):
        overlap = dot(images[earlier], image)
        for i in range(len(step)):
            image[i] -= overlap * images[earlier, i]
            direction[i] -= overlap * directions[earlier, i]
    square = dot(image, image)
    if not square > 1e-20 * before:
        return False
    scale = square**-0.5
    amount = scale * dot(image, residual)
    for i in range(len(step)):
        image[i] *= scale
        direction[i] *= scale
        step[i] += amount * direction[i]
        residual[i] -= amount * image[i]
    return True
