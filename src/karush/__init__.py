"""Know whether an optimisation answer is right. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import Any

_HOMES = {
    "problems.certificate": ["Certificate"],
    "problems.errors": ["InputError", "NotApplicable"],
    "problems.problem": ["Problem"],
    "problems.solution": ["Solution"],
    "problems.lasso": ["Lasso"],
    "problems.ridge": ["Ridge"],
    "problems.logistic_lasso": ["LogisticLasso"],
    "problems.lars_path": ["LarsPath"],
    "problems.svm": ["SVM"],
    "problems.qp": ["QP"],
    "problems.kriging": ["Kriging"],
    "problems.covariance": ["Covariance"],
    "reference.kriging_baselines": ["equal_weights", "inverse_distance", "leave_one_out"],
    "comparisons.variogram": ["variogram", "fit_variogram"],
    "problems.qcqp": ["QCQP"],
    "problems.smooth_program": ["SmoothProgram"],
    "problems.smooth": ["Smooth", "Linear", "Quadratic", "NegativeEntropy", "LogSumExp", "NegativeLogSum"],
    "comparisons.smooth_program": ["maximum_entropy", "analytic_centre"],
    "reference.barrier": ["central_path"],
    "mps": ["read"],
    "problems.projection": ["Projection"],
    "problems.constrained_least_squares": ["ConstrainedLeastSquares"],
    "reference.sets": ["project"],
    "reference.descent": [
        "gradient_descent",
        "projected_gradient",
        "proximal_gradient",
        "subgradient_method",
    ],
    "problems.isotonic": ["Isotonic"],
    "comparisons.isotonic_knots": ["choose_knots"],
    "comparisons.variant": ["constrain"],
    "comparisons.variant_changes": ["changes"],
    "comparisons.sweep": ["Sweep", "sweep"],
    "comparisons.methods": ["model"],
    "comparisons.battery.check": ["check_solver"],
    "comparisons.battery.instances": ["instance", "instances"],
    "comparisons.battery.testing": ["assert_optimal", "assert_solves", "solver_tests"],
    "comparisons.derivations.algebra": ["check_claim", "check_identity"],
    "comparisons.derivations.models": ["check_dual", "check_equivalent"],
    "comparisons.derivations.optimality": ["check_optimality"],
    "comparisons.derivations.derivative": ["check_derivative"],
    "comparisons.derivations.convex": ["check_convex"],
    "comparisons.derivations.prox": ["check_prox"],
    "comparisons.derivations.dualize": ["dualize"],
    "comparisons.derivations.lagrangian": ["lagrangian", "dual_function"],
    "comparisons.notes.run": ["check_notes"],
    "page": ["write_html"],
    "formulations.model": ["Model"],
    "reference.run": ["Run"],
    "comparisons.certify": ["certify"],
    "comparisons.solve": ["solve"],
    "comparisons.prices": ["prices"],
    "comparisons.compare": ["compare"],
    "comparisons.conflict": ["conflict", "Conflict"],
    "comparisons.comparison": ["Comparison"],
    "comparisons.datasets": ["dataset"],
    "comparisons.family": ["Family", "Unique", "families", "family_of", "register"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
_SUBMODULES = ("plot", "sets")
__all__ = sorted([*_HOME_OF, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("karush")
    if name in _SUBMODULES:
        return import_module(f"karush.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'karush' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"karush.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
