"""The compiled parts of a LARS step. The notation is that of `lars_path`, and `basis` is Qᵀ."""

from __future__ import annotations

import math

from numba import njit

from karush.problems.arrays import Array

_TIED = 1 - 1e-12
_compiled = njit(cache=True, error_model="numpy")
_vectorised = njit(cache=True, forceinline=True, fastmath={"reassoc", "contract"})


@_compiled
def next_event(
    lam: float,
    triangle: Array,
    projections: Array,
    members: Array,
    signs: Array,
    at_zero: Array,
    slope: Array,
    lengths: Array,
    roundings: Array,
    noise: float,
    drops: bool,
    positive: bool,
    solved: Array,
    events: Array,
) -> tuple[float, int, float]:
    """The next event's lam, column and sign; the sign is zero for a drop. The last two arrays are workspace."""
    size = len(members)
    at_end, direction = solved[0], solved[1]  # coef(lam) = at_end − lam·direction
    for k in range(size - 1, -1, -1):
        known, known_rate = _two_dots(
            triangle[k, k + 1 : size], at_end[k + 1 : size], direction[k + 1 : size]
        )
        at_end[k] = (projections[0, k] - known) / triangle[k, k]
        direction[k] = (projections[1, k] - known_rate) / triangle[k, k]
        noise += roundings[members[k]] * abs(at_end[k])
    has_room = size < len(triangle)
    for j in range(len(signs)):
        reach = at_zero[j] if positive else abs(at_zero[j])
        closing = 1 - math.copysign(1.0, at_zero[j]) * slope[j]
        event = reach / closing if closing > 0 else lam
        enters = has_room & (signs[j] == 0) & (lengths[j] > 0) & (reach > noise * lengths[j])
        events[j] = event if enters else 0.0
    for k in range(size if drops else 0):
        j = members[k]
        if signs[j] * at_end[k] * lengths[j] < -noise:
            events[j] = at_end[k] / direction[k] if at_end[k] * direction[k] > 0 else lam
    first, column = 0.0, 0
    for j in range(len(events)):
        if events[j] > first:
            first = events[j]
    if first >= _TIED * lam:
        first = lam
    while events[column] < _TIED * first:
        column += 1
    return first, column, 0.0 if signs[column] != 0 or first == 0 else math.copysign(1.0, at_zero[column])


@_compiled
def fill_coef(
    coef: Array,
    lam: float,
    triangle: Array,
    projections: Array,
    members: Array,
    signs: Array,
    keep_signs: bool,
    solved: Array,
) -> None:
    """Solved afresh, since the segment's far end may be so large that going back from it would cancel."""
    size = len(members)
    for k in range(size - 1, -1, -1):
        known = _dot(triangle[k, k + 1 : size], solved[k + 1 : size])
        solved[k] = (projections[0, k] - lam * projections[1, k] - known) / triangle[k, k]
        if not keep_signs or signs[members[k]] * solved[k] > 0:
            coef[members[k]] = solved[k]


@_compiled
def append(
    basis: Array,
    triangle: Array,
    projections: Array,
    size: int,
    target: Array,
    sign: float,
    whole: float,
    rounding: float,
) -> bool:
    """Extend the factors by the column in basis[size], whose length is `whole`, unless it is dependent."""
    fresh, length = basis[size], 0.0
    for repeat in range(2):  # Gram-Schmidt, repeated if the first pass cancelled digits
        for k in range(size):
            along = _dot(basis[k], fresh)
            add_multiple(fresh, -along, basis[k])
            triangle[k, size] = triangle[k, size] + along if repeat else along
        length = math.sqrt(_dot(fresh, fresh))
        if length > 0.3 * whole:
            break
    if length <= 4 * rounding:
        return False
    for i in range(len(fresh)):
        fresh[i] /= length
    for k in range(size):
        sign -= triangle[k, size] * projections[1, k]
    triangle[size, size], projections[0, size], projections[1, size] = (
        length,
        _dot(fresh, target),
        sign / length,
    )
    return True


@_compiled
def rotate_out(basis: Array, triangle: Array, projections: Array, position: int, size: int) -> None:
    """Delete a column of R. Givens rotations restore the triangle and leave the freed direction last."""
    for i in range(size):
        row = triangle[i, (position if position >= i else i - 1) : size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for k in range(position, size - 1):
        pivot = math.hypot(triangle[k, k], triangle[k + 1, k])
        cosine, sine = triangle[k, k] / pivot, triangle[k + 1, k] / pivot
        _rotate(triangle[k, k : size - 1], triangle[k + 1, k : size - 1], cosine, sine)
        _rotate(basis[k], basis[k + 1], cosine, sine)
        for row in (projections[0], projections[1]):
            _rotate(row[k : k + 1], row[k + 1 : k + 2], cosine, sine)


@_vectorised
def _two_dots(shared: Array, first: Array, second: Array) -> tuple[float, float]:
    one = other = 0.0
    for i in range(len(shared)):
        one += shared[i] * first[i]
        other += shared[i] * second[i]
    return one, other


@_vectorised
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_vectorised
def add_multiple(vector: Array, factor: float, other: Array) -> None:
    for i in range(len(vector)):
        vector[i] += factor * other[i]


@_compiled
def _rotate(upper: Array, lower: Array, cosine: float, sine: float) -> None:
    for i in range(len(upper)):
        upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]
