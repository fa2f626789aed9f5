"""The factorisations that only larger QPs take, against planted optima and dense linear algebra."""

import numpy as np
import pytest
import scipy.sparse as sp

import karush as kr
from karush.problems.saddle import saddle_solver
from karush.reference import qp_kkt


def planted(curvature):
    rng, n, m = np.random.default_rng(0), 1300, 700
    A = sp.random_array((m, n), density=0.012, rng=rng, data_sampler=rng.standard_normal)
    root = sp.random_array((n, n), density=0.002 * (curvature == "coupled"), rng=rng)
    P, x, y = root @ root.T + sp.eye_array(n), rng.normal(size=n), rng.random(m) * (rng.random(m) < 0.5)
    return kr.QP(P, -P @ x - A.T @ y, A, u=A @ x + (y == 0)), x


@pytest.mark.parametrize("curvature", ["coupled", "diagonal"])
def test_a_sparse_factor_that_fills_in_gives_way_to_a_dense_one(monkeypatch, curvature):
    switches, go_dense = [], qp_kkt.KKT._go_dense
    monkeypatch.setattr(qp_kkt.KKT, "_go_dense", lambda kkt: switches.append(kkt.n) or go_dense(kkt))
    problem, x = planted(curvature)
    solution = kr.solve(problem)
    assert switches == [len(x)]
    assert solution.status == "optimal"
    assert solution["x"] == pytest.approx(x, abs=1e-9)


@pytest.mark.parametrize(("bounds", "general"), [(200, 50), (300, 0), (120, 0), (5, 150)])
def test_taking_bounds_out_of_a_saddle_system_keeps_its_solution(bounds, general):
    rng, n = np.random.default_rng(0), 300
    root, rows = rng.normal(size=(n, n)), np.diag(rng.uniform(0.5, 2, n))[rng.permutation(n)[:bounds]]
    H, B = root @ root.T / n + np.eye(n), rng.permutation(np.vstack([rows, rng.normal(size=(general, n))]))
    right = rng.normal(size=n + len(B))
    exact = np.linalg.solve(np.block([[H, B.T], [B, np.zeros((len(B),) * 2)]]), right)
    assert saddle_solver(H, B, 1e-13, 1e-13)(right) == pytest.approx(exact, abs=1e-9)


def test_a_large_box_with_repeated_bounds_passes_its_clipped_point_alone():
    point = np.random.default_rng(0).normal(size=400) * 2
    problem = kr.QP(np.eye(400), -point, np.vstack([np.eye(400), np.eye(400)[:100]]), -1, 1)
    assert kr.certify(problem, point.clip(-1, 1)).ok
    assert kr.certify(problem, point.clip(-1, 1 - 1e-4)).verdict == "refuted"


def test_the_sparse_factor_comes_back_where_refinement_cannot_mend_the_dense_one(monkeypatch):
    go_dense, switched = qp_kkt.KKT._go_dense, []

    def too_regularised(kkt):
        go_dense(kkt)
        kkt._regularisation = 1e3, 1e3
        switched.append(kkt)

    monkeypatch.setattr(qp_kkt.KKT, "_go_dense", too_regularised)
    problem, x = planted("coupled")
    assert kr.solve(problem, check=False, max_iter=30)["x"] == pytest.approx(x, abs=1e-9)
    assert isinstance(switched[0]._factor, qp_kkt._Sparse)
