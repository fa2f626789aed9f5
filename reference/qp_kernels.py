# mypy: disable-error-code="no-untyped-def, no-untyped-call"
"""The interior-point solver's loops over entries. Each writes into its last arguments.

A matrix is (starts, indices, entries), by rows. K is the part of [[P, Aᵀ], [A, 0]] below its diagonal, and the
vectors that go with it have an entry for each variable and then one for each row. A row with no gaps is read
without its indices, as if dense. Indices are unsigned, which spares a test for negative ones.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from karush.problems.rounding import EPS

kernel = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"}, no_cfunc_wrapper=True)
_ONE, _LONG = np.uint64(1), np.uint64(16)  # unsigned, or sums with indices would be floats


@kernel
def dot(a, b):
    """NumPy's would wake threads, which cost more than the sum."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def append_rows(M, rows, width, at, K):
    """Copy the entries of M's `rows` that are not zero and will be below the diagonal to K, from row `at`."""
    (starts, indices, entries), (new_starts, new_indices, new_entries) = M, K
    filled = new_starts[at]
    for i in range(len(rows)):
        first, last = starts[rows[i]], starts[rows[i] + 1]
        is_full = last - first == width
        for k in range(first, last):
            j = k - first if is_full else indices[k]
            if j >= at + i:
                break
            if entries[k] != 0:
                new_indices[filled], new_entries[filled] = j, entries[k]
                filled += _ONE
        new_starts[at + i + 1] = filled


@kernel
def largest(K, n, general, factors, most):
    """Raise `most` to the largest magnitude in each row of the scaled A, and in each column of its general rows."""
    starts, indices, entries = K
    for i in range(n, len(factors)):
        in_row, factor, counted = 0.0, factors[i], 1.0 if i < n + general else 0.0
        for k in range(starts[i], starts[i + 1]):
            j = indices[k]
            size = abs(entries[k]) * factor * factors[j]
            in_row, most[j] = max(in_row, size), max(most[j], size * counted)
        most[i] = in_row


@kernel
def rescale(K, left, right):
    starts, indices, entries = K
    for i in range(len(left)):
        for k in range(starts[i], starts[i + 1]):
            entries[k] *= left[i] * right[indices[k]]


@kernel
def multiply(K, diagonal, v, product):
    """By the symmetric matrix that has K below this diagonal."""
    starts, indices, entries = K
    for i in range(len(v)):
        first, last, weight = starts[i], starts[i + 1], v[i]
        total = diagonal[i] * weight
        if last - first > _LONG and indices[last - _ONE] == last - first - _ONE:
            for j in range(last - first):
                entry = entries[first + j]
                total += entry * v[j]
                product[j] += entry * weight
        else:
            for k in range(first, last):
                column, entry = indices[k], entries[k]
                total += entry * v[column]
                product[column] += entry * weight
        product[i] = total


@kernel
def multiply_with_terms(K, diagonal, v, begin, end, product, terms):
    """The same for K's rows from `begin` to `end`, with the summed magnitudes of the terms."""
    starts, indices, entries = K
    for i in range(begin, end):
        first, last, weight = starts[i], starts[i + 1], v[i]
        total = diagonal[i] * weight
        size = abs(total)
        if last - first > _LONG and indices[last - _ONE] == last - first - _ONE:
            for j in range(last - first):
                along, across = entries[first + j] * v[j], entries[first + j] * weight
                total, size = total + along, size + abs(along)
                product[j] += across
                terms[j] += abs(across)
        else:
            for k in range(first, last):
                column = indices[k]
                along, across = entries[k] * v[column], entries[k] * weight
                total, size = total + along, size + abs(along)
                product[column] += across
                terms[column] += abs(across)
        product[i], terms[i] = total, size


@kernel
def errors(K, q, l, u, floors, v, Px, curved, product, terms):
    """The relative residual, gap and complementarity. Adds q to the product, and q and a floor to the terms."""
    starts, indices, entries = K
    n = len(q)
    sum_x = sum_columns = quadratic = size = imbalance = slackness = residual = 0.0
    for j in range(n):
        product[j] += q[j]
        terms[j] += abs(q[j])
        sum_x += abs(v[j])
        sum_columns += terms[j]
        quadratic += v[j] * Px[j]
        imbalance += v[j] * product[j]
        size += abs(q[j] * v[j]) + 1e-4 * min(abs(v[j]), 1e3) * curved[j]  # xᵀPx may cancel
    # Rounding spreads from the large entries to the rest. The cap keeps runaway iterates from hiding in it.
    primal = max(floors[0], 1e-3 * min(sum_x / n, 10.0))
    dual = max(floors[1], 1e-3 * min(sum_columns / n, 10.0))
    for j in range(n):
        terms[j] += dual
        residual = max(residual, abs(product[j]) / terms[j])
    y, Ax, rows = v[n:], product[n:], terms[n:]
    # The worst row's relative slack or its multiplier's share in stationarity, whichever is less.
    worst = 0.0
    for i in range(len(y)):
        rows[i] += primal
        residual = max(residual, max(l[i] - Ax[i], Ax[i] - u[i]) / rows[i])
        if y[i] != 0:
            slack = (u[i] if y[i] > 0 else l[i]) - Ax[i]
            slackness += y[i] * slack
            if abs(slack) > max(worst, 100 * residual) * rows[i]:  # anything less would not count
                share = 0.0
                for k in range(starts[n + i], starts[n + i + 1]):
                    share += abs(entries[k]) / terms[indices[k]]
                worst = max(worst, min(abs(slack) / rows[i], abs(y[i]) * share))
    # Signed sums: rounding cancels in them, and iterates that run away along a ray do not.
    gap = (abs(slackness) + abs(imbalance)) / (abs(quadratic) + size + floors[0] * floors[1])
    return residual, gap, worst


@kernel
def linearise(sides, s, z, l, u, Ax, primal, equality, missed, theta):
    """The residuals of the sides and of the equalities, their summed sizes by row, and θ.

    Returns what the sides' residuals are worth at their multipliers.
    """
    row, sign, h = sides
    worth = 0.0
    for i in range(len(l)):
        equality[i] = Ax[i] - l[i] if l[i] == u[i] else 0.0
        missed[i], theta[i] = abs(equality[i]), 0.0
    for k in range(len(s)):
        primal[k] = sign[k] * Ax[row[k]] + s[k] - h[k]
        missed[row[k]] += abs(primal[k])
        theta[row[k]] += z[k] / s[k]
        worth += z[k] * abs(primal[k])
    for i in range(len(l)):
        theta[i] = 0.0 if l[i] == u[i] else 1 / theta[i]
    return worth


@kernel
def allowance(residual, terms, partner, floor, mu, share, allowed):
    """How far a step may miss each equation: a `share` of what it is about to remove, or of μ.

    Returns the summed sizes of the residual and of its partner in the gap, which is x or y.
    """
    total = missed = 0.0
    for i in range(len(terms)):
        total += abs(partner[i])
        missed += abs(residual[i])
    for i in range(len(terms)):
        harmless = mu / (abs(partner[i]) + total / len(terms) + floor)
        allowed[i] = share * max(abs(residual[i]), min(harmless, terms[i])) + 4 * EPS * terms[i]
    return missed, total


@kernel
def eliminate_sides(sides, s, z, primal, excess, theta, stationarity, equality, right):
    """The right side of the system in dx and dy."""
    row, sign, _ = sides
    for j in range(len(stationarity)):
        right[j] = -stationarity[j]
    ry = right[len(stationarity) :]
    for i in range(len(ry)):
        ry[i] = -equality[i]
    for k in range(len(s)):
        ry[row[k]] -= theta[row[k]] * sign[k] * (z[k] * primal[k] - excess[k]) / s[k]


@kernel
def recover_sides(sides, s, z, primal, excess, theta, ry, dy, ds, dz):
    """Returns the steps at which the first slack and the first multiplier fall to zero."""
    row, sign, _ = sides
    slack = multiplier = 1e-300
    for k in range(len(s)):
        # Taking A·dx from dy keeps the tiny slacks of active rows accurate.
        ds[k] = -primal[k] - sign[k] * (theta[row[k]] * dy[row[k]] + ry[row[k]])
        dz[k] = -(excess[k] + z[k] * ds[k]) / s[k]
        slack, multiplier = max(slack, -ds[k] / s[k]), max(multiplier, -dz[k] / z[k])
    return 1 / slack, 1 / multiplier


@kernel
def eliminate_bounds(bounds, weights, right, reduced):
    """The right side without the last rows, which bound one variable each."""
    variable, entry = bounds
    for i in range(len(reduced)):
        reduced[i] = right[i]
    rest = right[len(reduced) :]
    for k in range(len(rest)):
        reduced[variable[k]] += weights[k] * entry[k] * rest[k]


@kernel
def recover_bounds(bounds, weights, right, reduced, step):
    variable, entry = bounds
    for i in range(len(reduced)):
        step[i] = reduced[i]
    rest, dy = right[len(reduced) :], step[len(reduced) :]
    for k in range(len(rest)):
        dy[k] = weights[k] * (entry[k] * reduced[variable[k]] - rest[k])


@kernel
def unpack(K, diagonal, matrix):
    """Fill the lower triangle of a dense matrix from K's first rows."""
    starts, indices, entries = K
    for i in range(len(diagonal)):
        first, last, row = starts[i], starts[i + 1], matrix[i]
        if last - first == i:
            for j in range(last - first):
                row[j] = entries[first + j]
        else:
            for column in range(i):
                row[column] = 0.0
            for k in range(first, last):
                row[indices[k]] = entries[k]
        row[i] = diagonal[i]


@kernel
def cancellation(K, n, pivots):
    """Move the rows' pivots away from zero by the rounding that eliminating the variables will bring them."""
    starts, indices, entries = K
    for i in range(n, len(pivots)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += entries[k] * entries[k] / pivots[indices[k]]
        pivots[i] -= 30 * EPS * total


@kernel
def excess(residual):
    """The sum of squares, or zero if no entry is above one."""
    square, above = 0.0, 0
    for i in range(len(residual)):
        square += residual[i] * residual[i]
        above += abs(residual[i]) > 1
    return square if above else 0.0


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
