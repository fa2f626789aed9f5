import json

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import karush as kr


def conflict_of(objective=0, **named):
    return kr.conflict(kr.Model(cp.Minimize(objective), named))


def highs_feasible(A, l, u):
    upper, lower = np.isfinite(u), np.isfinite(l)
    rows, limits = np.vstack([A[upper], -A[lower]]), np.concatenate([u[upper], -l[lower]])
    return not len(rows) or linprog(np.zeros(A.shape[1]), rows, limits, bounds=(None, None)).status == 0


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("margin", [1.0, 1e-5])
def test_innocent_constraints_are_not_blamed(unit, margin):
    x = cp.Variable(4)
    found = conflict_of(
        x[3],
        cap=x[:3] <= unit,
        loose=x[0] - x[2] <= 5 * unit,
        need=2 * x[0] + 2 * x[1] >= (4 + 2 * margin) * unit,
    )
    assert not found.ok
    assert found.proof.ok
    assert found.irreducible
    assert found.least
    assert found.rows == {"cap": [0, 1], "need": [0]}
    assert found.proof.multipliers["cap"] == pytest.approx([1, 1, 0])
    assert list(found.repair) == ["cap"]
    assert found.repair["cap"].sum() == pytest.approx(margin * unit, rel=1e-6)
    assert json.loads(found.to_json())["names"] == ["cap", "need"]
    assert "cap" in repr(found)


def test_feasible_problems_have_no_conflict():
    x = cp.Variable(2)
    for found in (
        conflict_of(x[0]),
        conflict_of(x[0], a=x[1] >= 1, b=x[1] <= 1),
        kr.conflict(kr.QP(None, [1.0])),
    ):
        assert found.ok
        assert found.names == []
        assert found.repair == {}


def test_members_are_irreducible_as_whole_constraints():
    x = cp.Variable(2)
    found = conflict_of(a=cp.hstack([x[0], -x[0], x[1]]) <= [0, -1e-3, 0], b=x[1] >= 50)
    assert found.rows == {"a": [0, 1]}
    assert sum(map(np.sum, found.repair.values())) == pytest.approx(50.001)


def models():
    x, p = cp.Variable(3, name="x"), cp.Variable(3, name="p", nonneg=True)
    w, z = cp.Variable(2, name="w", bounds=[0, np.array([np.inf, 1])]), cp.Variable(name="z", complex=True)
    X = cp.Variable((2, 2), name="X", PSD=True)
    yield 0, {"a": cp.sum(p) == -1}, {"a": [0], "p.nonneg": [0, 1, 2]}, 1
    yield 0, {"a": w >= 3}, {"a": [1], "w.upper_bound": [1]}, 2
    yield 0, {"a": cp.diag(X) <= 1, "b": X[0, 1] == 2}, {"a": [0, 1], "b": [0], "X.PSD": [0]}, 1
    yield 0, {"a": np.array([[1, 9], [9, -1]]) >= X}, {"a": [(1, 1)], "X.PSD": [0]}, 1
    yield -cp.sum(cp.log(x)), {"a": x[1] <= -1}, {"a": [0], "domain of log(x)": [1]}, 1
    yield 0, {"a": cp.sqrt(x) >= -1, "b": x[2] <= -1}, {"a": [2], "b": [0]}, 1
    yield 0, {"a": cp.norm(x) <= 1, "b": x >= [2, -5, -5], "c": cp.exp(x) <= 99}, {"a": [0], "b": [0]}, 1
    yield 0, {"a": cp.SOC(cp.Constant(1), x), "b": x[0] >= 1 + 1e-5}, {"a": [0], "b": [0]}, 1e-5
    yield 0, {"a": cp.exp(x) <= 1, "b": x[1] >= 1}, {"a": [1], "b": [0]}, 1
    yield 0, {"a": cp.ExpCone(x[0], cp.Constant(1), x[1]), "b": x[1] <= -1}, {"a": [0], "b": [0]}, None
    yield 0, {"a": cp.PowCone3D(x[0], x[1], x[2], 0.3), "b": x[0] <= -1}, {"a": [0], "b": [0]}, 1
    yield 0, {"a": cp.square(cp.abs(x[0]) + p[0]) <= 1, "b": p[0] >= 2}, {"a": [0], "b": [0]}, 1
    yield 0, {"a": z == 3j, "b": cp.abs(z) <= 1}, {"a": [1], "b": [0]}, 2
    yield x[0], {"a": cp.Constant(1) <= 0}, {"a": [0]}, 1


@pytest.mark.parametrize(("objective", "named", "rows", "total"), list(models()))
def test_attributes_domains_and_cones(objective, named, rows, total):
    found = conflict_of(objective, **named)
    assert found.rows == rows
    assert found.irreducible
    assert found.repair
    assert total is None or sum(map(np.sum, found.repair.values())) == pytest.approx(total, rel=1e-4)


def test_values_and_duals_are_left_alone():
    x = cp.Variable(2, nonneg=True)
    cap = x <= 1
    cp.Problem(cp.Maximize(cp.sum(x)), [cap]).solve()
    value, dual = x.value.copy(), cap.dual_value.copy()
    assert kr.conflict(cp.Problem(cp.Minimize(0), [cap, x[0] >= 2])).names == [
        "constraints[0]",
        "constraints[1]",
    ]
    assert np.array_equal(x.value, value)
    assert np.array_equal(cap.dual_value, dual)


def test_a_variant_relaxes_only_what_was_added():
    base = kr.QP(np.eye(2), [0.0, 0.0], np.eye(2), None, [1.0, 1.0])
    found = kr.conflict(kr.constrain(base, need=lambda v: [10 * v.x[0] >= 30, v.x[1] >= 0]))
    assert found.rows["need"] == [0]
    assert len(found.names) == 2
    assert list(found.repair) == ["need"]
    assert found.repair["need"] == pytest.approx([20, 0])


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_random_rows_in_any_units_agree_with_highs(seed):
    rng = np.random.default_rng(seed)
    A, u = rng.integers(-2, 3, (12, 4)).astype(float), rng.integers(-2, 5, 12).astype(float)
    l = u - rng.choice([0, 3, np.inf, np.inf, np.inf], 12)
    e, d = 10.0 ** rng.integers(-6, 7, 12), 10.0 ** rng.integers(-6, 7, 4)
    found = kr.conflict(kr.QP(None, np.ones(4), e[:, None] * A * d, e * l, e * u))
    assert found.status == ("feasible" if highs_feasible(A, l, u) else "infeasible")
    if not found.ok:
        rows = [int(name.split()[1]) for name in found.names]
        assert found.irreducible
        assert not highs_feasible(A[rows], l[rows], u[rows])
        for rest in ([row for row in rows if row != gone] for gone in rows):
            assert highs_feasible(A[rest], l[rest], u[rest])
        by = np.array([found.repair.get(f"row {row}", 0.0) for row in range(12)]) / e
        assert highs_feasible(A, l - by, u + by)


def test_a_cycle_of_a_thousand_rows():
    x = cp.Variable(1000)
    found = conflict_of(rising=cp.diff(x) >= 1, span=x[-1] - x[0] <= 998)
    assert found.irreducible
    assert found.rows == {"rising": list(range(999)), "span": [0]}


def test_netlib(public_data):
    path = min((public_data / "netlib" / "infeasible").iterdir(), key=lambda path: path.stat().st_size)
    problem = kr.read(path)
    found = kr.conflict(problem)
    rows = [problem.row_names.index(name) for name in found.names]
    assert found.irreducible
    assert not highs_feasible(problem.A.toarray()[rows], problem.l[rows], problem.u[rows])


def test_what_is_left_unproved_is_said():
    x = cp.Variable(3)
    found = kr.conflict(cp.Problem(cp.Minimize(0), [cp.norm(x) <= 1, x >= 1]), time_limit=1e-9)
    assert not found.ok
    assert not found.irreducible
    assert "undecided" in repr(found) or "Not shown" in repr(found)
    with pytest.raises(kr.InputError, match="problem must be"):
        kr.conflict("model.mps")
