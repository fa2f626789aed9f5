"""The verdict on an answer, and the one rule that derives it from measured conditions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from karush.problems.result import Grid, Result, View
from karush.problems.rounding import ratio

Verdict = Literal["certified", "refuted", "inconclusive"]
TOL = 1e-6
_NEGLIGIBLE = 1e-10  # below this, the largest entry is named rather than the one furthest beyond rounding
KKT = ("primal", "dual", "stationarity", "complementarity")


@dataclass(frozen=True)
class Condition:
    """One requirement of optimality, measured in units of its own scale.

    It holds if `value` is within tol. `proven` is the part of `value` that rounding and a loose bound
    cannot explain: only that part can refute.
    """

    name: str  # one of KKT, "gap", or "distance": the estimated error in the unique quantities
    value: float
    proven: float
    finding: str  # what it means if this is broken, with its row or column
    doubt: str = ""  # why it may be neither held nor broken, with the remedy


def measure(
    name: str,
    residual: Any,
    scale: Any,
    finding: str | Callable[[int], str],
    *,
    rounding: Any = 0.0,
    doubt: str = "",
) -> Condition:
    """The worst entry of `residual / scale`. Negative residuals count as zero; arguments broadcast.

    `finding` gets that entry's flat index. An entry within its `rounding`, or one with no scale to
    judge it by, cannot refute.
    """
    with np.errstate(all="ignore"):
        values = np.divide(residual, scale).ravel()
        if values.size == 0:
            return Condition(name, 0.0, 0.0, "")
        if math.isnan(values[worst := int(values.argmax())]):  # perhaps only nothing over nothing
            values = ratio(np.maximum(residual, 0.0), scale).ravel()
            worst = int(values.argmax())
        value, proven = max(float(values[worst]), 0.0), 0.0
        if value:
            beyond = np.divide(residual - rounding, scale)
            if not value <= _NEGLIGIBLE:
                is_scaled = np.broadcast_to(np.not_equal(scale, 0), beyond.shape)
                beyond = np.where(is_scaled & (beyond > 0), beyond, 0.0)
                worst = int(beyond.argmax()) if beyond.max() > _NEGLIGIBLE else worst
                doubt = doubt if is_scaled.flat[worst] else "the data give it no scale"
            proven = max(0.0, float(beyond.flat[worst]))
    text = finding if isinstance(finding, str) else finding(worst)
    return Condition(name, math.inf if math.isnan(value) else value, proven, text, doubt)


def duality_gap(gap: float, scale: float, *, improvement: float = 0.0, doubt: str = "") -> Condition:
    """A wide gap may be the bound's fault, so only `improvement` refutes: how much lower, beyond
    rounding, the objective is at a feasible point that the caller has checked."""
    value = float(ratio(max(gap, 0.0), scale)) if math.isfinite(gap) else math.inf
    proven = improvement / scale if improvement > 0 and scale > 0 else 0.0
    finding = f"a feasible point has an objective lower by {improvement:.3g}" if proven else "the gap is open"
    doubt = doubt or "no dual bound closes it, and no better point shows beyond rounding"
    return Condition("gap", max(value, proven), proven, finding, doubt)


@dataclass(frozen=True, repr=False)
class Certificate(Result):
    """`gap` and `residuals` are relative, so they compare with `tol`. `objective` and `bound` (a
    numerical dual bound on the optimum) are in the problem's units."""

    verdict: Verdict
    reason: str
    tol: float
    objective: float = math.nan
    bound: float = math.nan
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def judge(
        cls,
        conditions: Sequence[Condition],
        tol: float,
        objective: float = math.nan,
        bound: float = math.nan,
        *,
        success: str = "",
    ) -> Certificate:
        """List the most telling conditions first: the first one broken is the reason."""
        verdict: Verdict
        if broken := next((c for c in conditions if c.proven > tol), None):
            verdict, reason = "refuted", f"{broken.finding} ({broken.name} {broken.value:.1e}, tol {tol:g})"
        elif unsure := next((c for c in conditions if not c.value <= tol), None):
            doubt = unsure.doubt or "rounding alone could explain that"
            verdict = "inconclusive"
            reason = f"{unsure.finding} ({unsure.name} {unsure.value:.1e}, tol {tol:g}), but {doubt}"
        else:
            verdict = "certified"
            reason = success or f"feasibility, the KKT residuals and the duality gap are within {tol:g}"
        return cls(verdict, reason, tol, float(objective), float(bound), tuple(conditions))

    @property
    def ok(self) -> bool:
        return self.verdict == "certified"

    @property
    def gap(self) -> float:
        return self._worst("gap", math.nan)

    @property
    def residuals(self) -> dict[str, float]:
        """The four KKT residuals. One that the problem does not have is zero."""
        return {name: self._worst(name, 0.0 if self.conditions else math.nan) for name in KKT}

    @property
    def distance(self) -> float:
        """The estimated relative error in the unique quantities; NaN where there is no estimate."""
        return self._worst("distance", math.nan)

    @property
    def error(self) -> float:
        """The largest of all the measures, by which uncertified answers are ranked."""
        return max((condition.value for condition in self.conditions), default=math.inf)

    def _worst(self, name: str, default: float) -> float:
        return max((c.value for c in self.conditions if c.name == name), default=default)

    def fields(self) -> dict[str, Any]:
        names = ("verdict", "reason", "tol", "objective", "bound", "gap", "residuals", "distance")
        return {name: getattr(self, name) for name in names}

    def view(self) -> View:
        measures = {"gap": self.gap, **self.residuals, "distance": self.distance}
        rows = [(name, value) for name, value in measures.items() if not math.isnan(value)]
        grids = [Grid(("measure", "relative size"), rows, {"relative size": ".1e"})] if rows else []
        values = {"objective": self.objective, "dual bound": self.bound}
        note = ", ".join(f"{name} {value:.12g}" for name, value in values.items() if not math.isnan(value))
        return View(f"{self.verdict}: {self.reason}", grids, [note] if note else [])
