"""Correct solvers for the plain families, written from the textbook. They read only a problem's arguments."""

import itertools

import clarabel
import numpy as np
import scipy.sparse as sp
from numpy.linalg import lstsq, norm
from scipy import optimize, special
from scipy.spatial.distance import cdist

import karush as kr


def _descend(gram, linear, lam, coef):
    """Cyclic coordinate descent on ½bᵀGb − linear·b + lam‖b‖₁."""
    coef, lengths = coef.copy(), np.sqrt(gram.diagonal())
    for _ in range(100_000):
        before = coef.copy()
        for j in np.flatnonzero(lengths):
            pull = linear[j] - gram[j] @ coef + gram[j, j] * coef[j]
            coef[j] = np.sign(pull) * max(abs(pull) - lam, 0) / gram[j, j]
        if norm(lengths * (coef - before)) <= 1e-13 * norm(lengths * coef):
            break
    return coef


def lasso_by_descent(p):
    return _descend(p.X.T @ p.X, p.X.T @ p.y, p.lam, np.zeros(p.X.shape[1]))


def lasso_by_nnls(p):
    """The residual is y's projection on the dual's polytope, which is a least-distance problem."""
    if not p.lam:  # the polytope has no interior
        return lstsq(p.X, p.y)[0]
    size, lengths = norm(p.y), norm(p.X, axis=0)
    lengths[lengths == 0] = 1
    rows = np.hstack([p.X / lengths, -p.X / lengths])
    system = np.vstack([rows, p.y @ rows / size - np.tile(p.lam / lengths / size, 2)])
    last = np.eye(len(system))[-1]
    u = optimize.lsq_linear(system, last, (0, np.inf), "bvls", tol=1e-14).x
    plus, minus = np.split(u / (1 - system[-1] @ u), 2)
    return size * (plus - minus) / lengths


def ridge_by_stacking(p):
    size = p.X.shape[1]
    return lstsq(np.vstack([p.X, np.sqrt(p.lam) * np.eye(size)]), np.append(p.y, np.zeros(size)))[0]


def ridge_by_normal_equations(p):
    return np.linalg.solve(p.X.T @ p.X + p.lam * np.eye(p.X.shape[1]), p.X.T @ p.y)


def logistic_by_newton(p):
    def cost(coef):
        return np.logaddexp(0, -p.y * (p.X @ coef)).sum() + p.lam * np.abs(coef).sum()

    coef = np.zeros(p.X.shape[1])
    for _ in range(100):
        wrong = special.expit(-p.y * (p.X @ coef))
        hessian = p.X.T * (wrong * (1 - wrong)) @ p.X
        step = _descend(hessian, hessian @ coef + p.X.T @ (p.y * wrong), p.lam, coef) - coef
        while cost(coef + step) > cost(coef) * (1 + 1e-13):
            step /= 2
        coef += step
        if norm(p.X @ step) < 1e-9:
            break
    return coef


def path_by_homotopy(p):
    """Each direction is a small nonnegative least-squares problem, which settles ties."""
    X = np.hstack([p.X, -p.X])
    coef, top = np.zeros(X.shape[1]), np.abs(p.y @ X).max()
    lam, knots = top, [(top, coef)]
    while lam > 0:
        residual = p.y - X @ coef
        tied = np.flatnonzero(residual @ X >= lam - 1e-13 * top)
        lower, lengths = np.where(coef[tied] > 0, -np.inf, 0), norm(X[:, tied], axis=0)
        fit = optimize.lsq_linear(
            X[:, tied] / lengths, residual / norm(residual), (lower, np.inf), "bvls", 1e-13
        )
        direction = np.zeros(len(coef))
        direction[tied] = np.where(np.abs(fit.x) > 1e-13, fit.x, 0) / lengths * norm(residual) / lam
        with np.errstate(all="ignore"):
            enter = (lam - residual @ X) / (1 - X @ direction @ X)
            leave = np.where(direction < 0, -coef / direction, np.inf)
        enter[tied] = np.inf
        step = min(enter[enter > 0].min(initial=lam), leave[leave > 0].min(initial=lam))
        step = lam if lam - step < 1e-13 * top else step
        coef, lam = np.where(leave <= step * (1 + 1e-12), 0, coef + step * direction), lam - step
        knots.append((lam, coef))
    plus, minus = np.hsplit(np.array([coef for _, coef in knots]), 2)
    return {"lams": [lam for lam, _ in knots], "coefs": plus - minus}


def textbook_pava(p):
    _, place, counts = np.unique(np.ravel(p.x), return_inverse=True, return_counts=True)
    blocks = []
    for total, count in zip(np.bincount(place, p.y), counts, strict=True):
        blocks.append(np.array([total, count, 1]))
        while len(blocks) > 1 and blocks[-2][0] / blocks[-2][1] > blocks[-1][0] / blocks[-1][1]:
            blocks.append(blocks.pop() + blocks.pop())
    return np.concatenate([np.full(int(width), total / count) for total, count, width in blocks])[place]


def bordered_kriging(p):
    model = p.covariance

    def covariance(h):
        r, nu = h / model.range, model.smoothness
        s = np.sqrt(2 * nu) * np.maximum(r, 1e-30)
        shapes = {
            "exponential": np.exp(-r),
            "gaussian": np.exp(-(r**2)),
            "spherical": np.where(r < 1, 1 - 1.5 * r + 0.5 * r**3, 0),
            "matern": 2 ** (1 - nu) / special.gamma(nu) * s**nu * special.kv(nu, s),
        }
        return np.where(h == 0, model.sill + model.nugget, model.sill * shapes[model.model])

    points, place, counts = np.unique(p.points, axis=0, return_inverse=True, return_counts=True)
    system = np.pad(covariance(cdist(points, points)), (0, 1), constant_values=1)
    system[-1, -1] = 0
    sides = np.vstack([covariance(cdist(points, p.targets)), np.ones(len(p.targets))])
    weights = np.linalg.solve(system, sides)
    return {
        "estimate": np.bincount(place, p.values) / counts @ weights[:-1],
        "variance": model.sill + model.nugget - (weights * sides).sum(axis=0),
    }


def _clarabel(P, q, G, h):
    """Minimise ½xᵀPx + q·x with Gx ≤ h. No entry is an exact zero."""
    cones = [clarabel.NonnegativeConeT(len(h))]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = 1e-15
    settings.tol_feas = 1e-12
    solver = clarabel.DefaultSolver(sp.csc_matrix(np.triu(P)), q, sp.csc_matrix(G), h, cones, settings)
    return np.array(solver.solve().x)


def lasso_by_clarabel(p):
    size, lengths = norm(p.y), np.where(p.X.any(axis=0), norm(p.X, axis=0), 1)
    X, eye = p.X / lengths, np.eye(len(lengths))
    P, q = np.pad(X.T @ X, (0, len(eye))), np.append(-p.y @ X, p.lam / lengths) / size
    found = _clarabel(P, q, np.block([[eye, -eye], [-eye, -eye]]), np.zeros(len(q)))
    return size * found[: len(eye)] / lengths


def svm_by_clarabel(p):
    (n, width), unit = p.X.shape, np.abs(p.X).max()
    P = np.diag(np.append(np.ones(width), np.zeros(n + 1)))
    q = np.append(np.zeros(width + 1), np.full(n, p.C * unit**2))
    margins = p.y[:, None] * np.column_stack([p.X / unit, np.ones(n)])
    G = -np.block([[margins, np.eye(n)], [0 * margins, np.eye(n)]])
    x = _clarabel(P, q, G, np.repeat([-1.0, 0.0], n))
    return {"coef": x[:width] / unit, "intercept": x[width]}


def svm_by_smo(p):
    gram, signed = p.X @ p.X.T, np.zeros(len(p.y))
    low, high = np.minimum(0, p.C * p.y), np.maximum(0, p.C * p.y)
    for _ in range(1_000_000):
        slope = p.y - gram @ signed
        i = np.argmax(np.where(signed < high, slope, -np.inf))
        gains = np.where(signed > low, slope[i] - slope, 0).clip(0)
        if gains.max() < 1e-10:
            break
        curves = np.maximum(gram[i, i] + gram.diagonal() - 2 * gram[i], 1e-14 * gram.max())
        j = np.argmax(gains**2 / curves)
        step = min(gains[j] / curves[j], high[i] - signed[i], signed[j] - low[j])
        signed[i], signed[j] = min(signed[i] + step, high[i]), max(signed[j] - step, low[j])
    return p.y * signed


def _enumerate(P, q, G, h):
    """Try each set of active rows of Gx ≤ h, fewest first, until one meets the KKT conditions."""
    n, lengths = len(q), norm(G, axis=1)
    G, h = G[lengths > 0] / lengths[lengths > 0, None], h[lengths > 0] / lengths[lengths > 0]
    for count in range(n + 1):
        for active in map(list, itertools.combinations(range(len(h)), count)):
            system = np.block([[P, G[active].T], [G[active], np.zeros((count, count))]])
            side = np.append(-q, h[active])
            if np.linalg.cond(system) > 1e12:
                continue
            x, y = np.split(np.linalg.solve(system, side), [n])
            slack = 1e-11 * max(norm(q), norm(x))
            if np.all(G @ x - h <= slack) and np.all(y >= -slack):
                return {"x": x}
    return {
        "status": "unbounded" if optimize.linprog(0 * q, G, h, bounds=(None, None)).success else "infeasible"
    }


def qp_by_enumeration(p):
    P = np.zeros((len(p.q),) * 2) if p.P is None else sp.csr_array(p.P).toarray()
    A, units = sp.csr_array(p.A).toarray(), 1 / np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1))
    G, h = np.vstack([A, -A]) * units, np.append(p.u, -p.l)
    found = _enumerate(P * np.outer(units, units), p.q * units, G[h < np.inf], h[h < np.inf])
    return units * found["x"] if "x" in found else found


def _onto_simplex(v, total):
    ordered = np.sort(v)[::-1]
    return np.maximum(v - ((ordered.cumsum() - total) / np.arange(1, len(v) + 1)).max(), 0)


def _project(v, onto):
    match onto:
        case kr.sets.Ball():
            centre = 0 if onto.center is None else onto.center
            return centre + (v - centre) * onto.radius / max(norm(v - centre), onto.radius)
        case kr.sets.Box():
            return np.clip(v, onto.lower, onto.upper)
        case kr.sets.Simplex():
            return _onto_simplex(v, onto.total)
        case kr.sets.L1Ball():
            return v if norm(v, 1) <= onto.radius else np.sign(v) * _onto_simplex(np.abs(v), onto.radius)
        case kr.sets.MonotoneCone():
            return optimize.isotonic_regression(v).x
        case kr.sets.SecondOrderCone():
            if (length := norm(v[1:])) <= abs(v[0]):
                return v * (v[0] > 0)
            return (v[0] + length) / 2 * np.append(1, v[1:] / length)
        case kr.sets.Affine():
            return v - lstsq(onto.A, onto.A @ v - onto.b)[0]
    limits = np.atleast_1d(onto.b) - onto.A @ v
    if (size := -limits.min()) <= 0:
        return v
    system = -np.vstack([onto.A.T, limits / size])  # Lawson and Hanson's least-distance problem
    last = np.eye(len(system))[-1]
    residual = system @ optimize.lsq_linear(system, last, (0, np.inf), "bvls", tol=1e-14).x - last
    return v - size * residual[:-1] / residual[-1] if norm(residual) > 1e-9 else None


def closed_form_projection(p):
    x = _project(p.point, p.onto)
    return {"status": "infeasible"} if x is None else x


def least_squares_by_admm(p):
    size = p.A.shape[1]
    x, dual = _project(np.zeros(size), p.within), np.zeros(size)
    if x is None:
        return {"status": "infeasible"}
    weight = 0.1 * norm(p.A, 2) ** 2
    inverse = np.linalg.inv(p.A.T @ p.A + weight * np.eye(size))
    for _ in range(50_000):
        free, before = inverse @ (p.A.T @ p.b + weight * (x - dual)), x
        x = _project(free + dual, p.within)
        dual += free - x
        if norm(free - x) + norm(x - before) <= 1e-13 * (norm(x) + norm(p.b) / np.sqrt(weight)):
            break
    return x


def qcqp_by_slsqp(p):
    units = 1 / np.sqrt(p.constraints[0][0].diagonal())

    def function(P, q, r):
        P, q = 0 * np.diag(q) if P is None else P * np.outer(units, units), q * units
        return (lambda x: x @ P @ x / 2 + q @ x + r), (lambda x: P @ x + q)

    A = None if p.A is None else p.A * units
    found = _slsqp(function(p.P, p.q, 0), [function(*each) for each in p.constraints], A, p.b, 0 * p.q)
    return units * found["x"] if "x" in found else found


def _slsqp(objective, constraints, A, b, start):
    rows = [
        {"type": "ineq", "fun": lambda x, f=f: -f(x), "jac": lambda x, g=g: -g(x)} for f, g in constraints
    ]
    if A is not None:
        basis = np.linalg.svd(A)[2][: np.linalg.matrix_rank(A)]
        level = basis @ lstsq(A, b)[0]
        rows.append({"type": "eq", "fun": lambda x: basis @ x - level, "jac": lambda x: basis})
    x = optimize.minimize(
        objective[0], start, jac=objective[1], constraints=rows, method="SLSQP", options={"ftol": 1e-16}
    ).x
    return {"x": x} if all(f(x) < 1e-4 for f, _ in constraints) else {"status": "infeasible"}


def primal_dual_newton(p):
    """An infeasible-start interior-point method."""
    f0, fs = p.f0, p.constraints
    x = np.zeros(f0.dim)
    if f0.domain is not None:  # start at the centre of a ball inside it
        G, h = f0.domain
        rows, limits = np.column_stack([G, norm(G, axis=1)]), [(None, None)] * len(x) + [(0, 1)]
        x = optimize.linprog(np.append(x, -1), rows, h, bounds=limits).x[:-1]
    A, b = (np.zeros((0, len(x))), np.zeros(0)) if p.A is None else (p.A, p.b)
    basis = np.linalg.svd(A)[2][: np.linalg.matrix_rank(A) if len(A) else 0]
    level, n, m, k = basis @ lstsq(A, b)[0], len(x), len(fs), len(basis)

    def residual(z, mu):
        x, slack, lam, nu = np.split(z, [n, n + m, n + 2 * m])
        if not np.isfinite(f0.value(x)) or np.any(z[n : n + 2 * m] <= 0):
            return np.inf, None
        J = np.reshape([f.gradient(x) for f in fs], (m, n))
        parts = f0.gradient(x) + lam @ J + nu @ basis, [f.value(x) for f in fs] + slack, lam * slack - mu
        return np.concatenate([*parts, basis @ x - level]), J

    z = np.concatenate([x, np.ones(2 * m), np.zeros(k)])
    for mu in 0.1 ** np.arange(15):
        for _ in range(60):
            (r, J), (x, slack, lam, _) = residual(z, mu), np.split(z, [n, n + m, n + 2 * m])
            if norm(r) < (mu if m else 1e-13):
                break
            system = np.zeros((len(z), len(z)))
            system[:n, :n] = f0.hessian(x) + sum(w * f.hessian(x) for w, f in zip(lam, fs, strict=True))
            system[:n, n + m :] = np.vstack([J, basis]).T
            system[n : n + m, : n + m] = np.hstack([J, np.eye(m)])
            system[n + m : n + 2 * m, n : n + 2 * m] = np.hstack([np.diag(lam), np.diag(slack)])
            system[n + 2 * m :, :n] = basis
            step = lstsq(system, -r, rcond=1e-18)[0]
            sizes = (t for t in 0.5 ** np.arange(25) if norm(residual(z + t * step, mu)[0]) < norm(r))
            if not (size := next(sizes, 0)):
                break
            z = z + size * step
        if norm(r[n:]) > max(10 * mu, 1e-6):
            return {"status": "infeasible"}
    return z[:n]


SOLVERS = {
    lasso_by_descent: "lasso",
    lasso_by_nnls: "lasso",
    lasso_by_clarabel: "lasso",
    ridge_by_stacking: "ridge",
    ridge_by_normal_equations: "ridge",
    logistic_by_newton: "logistic_lasso",
    path_by_homotopy: "lars_path",
    textbook_pava: "isotonic",
    bordered_kriging: "kriging",
    svm_by_clarabel: "svm",
    svm_by_smo: "svm",
    qp_by_enumeration: "qp",
    closed_form_projection: "projection",
    least_squares_by_admm: "constrained_least_squares",
    qcqp_by_slsqp: "qcqp",
    primal_dual_newton: "smooth_program",
}
