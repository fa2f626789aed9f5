"""The default battery finds that scikit-learn's lars_path goes wrong where correlations tie."""

import warnings

from sklearn.linear_model import lars_path

import karush as kr


def sklearn_lars(problem):
    rows = len(problem.y)
    with warnings.catch_warnings(action="ignore"):
        # scikit-learn averages the loss over the rows, where karush sums it.
        *_, coefs = lars_path(problem.X, problem.y, method="lasso", alpha_min=problem.lam / rows)
    return coefs[:, -1]


report = kr.check_solver(sklearn_lars, kr.Lasso)
print(report)

failed = {group.name for group in report.groups if group.failed}
assert "ties" in failed
assert "gaussian" not in failed  # so the adapter itself is right
