"""The default battery finds that GSTools' ordinary kriging goes wrong when the sill is large."""

import gstools

import karush as kr

MODELS = {
    "exponential": gstools.Exponential,
    "gaussian": gstools.Gaussian,
    "spherical": gstools.Spherical,
    "matern": gstools.Matern,
}


def gstools_ordinary(problem):
    c = problem.covariance
    # GSTools' Matérn has the argument √ν·h/length, where karush's has √(2ν)·h/range.
    shape = {"nu": c.smoothness, "rescale": 2**0.5} if c.model == "matern" else {"rescale": 1.0}
    dim = problem.points.shape[1]
    model = MODELS[c.model](dim=dim, var=c.sill, len_scale=c.range, nugget=c.nugget, **shape)
    kriging = gstools.krige.Ordinary(model, problem.points.T, problem.values, exact=True)
    estimate, variance = kriging(problem.targets.T)
    return {"estimate": estimate, "variance": variance}


report = kr.check_solver(gstools_ordinary, kr.Kriging)
print(report)

failed = {group.name for group in report.groups if group.failed}
assert "large_sill" in failed
assert "scattered" not in failed  # so the adapter itself is right
