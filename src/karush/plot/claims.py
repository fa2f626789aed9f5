"""A dual function under the optimum, its Lagrangians, and a chord that refutes convexity."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from karush.comparisons.derivations.finding import Finding
from karush.plot import canvas
from karush.plot.canvas import BLACK, BLUE, GREEN, GREY, ORANGE, PALE, PURPLE, RED, axis, legend
from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError


def dual_function(
    g: Callable[[float], float] | None = None,
    ax: Axes | None = None,
    *,
    lams: Any = None,
    optimum: float | None = None,
) -> Axes:
    """g at `lams`, by default from 0 to 4, under p* = `optimum`. Without g, the notes' nonconvex example."""
    if g is None:
        from karush.comparisons.notes import duality

        g, optimum = duality.dual_function, duality.P_STAR
    if not callable(g):
        raise InputError(f"g must be a function of one multiplier, not {type(g).__name__}")
    lams = np.linspace(0, 4, 81) if lams is None else np.sort(arrays.vector("lams", lams))
    bounds = np.array([float(g(lam)) for lam in lams])
    if not (finite := np.isfinite(bounds)).any():
        raise InputError("there is nothing to draw: g is not finite at any of lams")
    bounds[~finite] = np.nan
    best = int(np.nanargmax(bounds))
    ax = axis(ax, "Dual function", "multiplier λ", "bound on the optimum")
    items: list[tuple[Any, str]] = [(ax.plot(lams, bounds, color=BLUE, linewidth=2)[0], "g(λ)")]
    top = canvas.dots(ax, lams[[best]], bounds[[best]], color=BLACK, s=35, zorder=3)
    items.append((top, f"greatest: {bounds[best]:.4g}"))
    if optimum is not None:
        optimum = arrays.number("optimum", optimum)
        items.append((ax.axhline(optimum, color=RED, linestyle="--"), f"p* = {optimum:.4g}"))
        gap = ax.vlines(lams[best], bounds[best], optimum, color=GREY, linestyle=":")
        items.append((gap, f"gap: {optimum - bounds[best]:.3g}"))
    if not finite.all():
        floor = ax.plot(
            lams[~finite], np.full((~finite).sum(), 0.02), "v", transform=ax.get_xaxis_transform()
        )[0]
        floor.set(color=GREY, markersize=3)
        items.append((floor, "g is not finite"))
    legend(ax, items)
    return ax


def lagrangians(ax: Axes | None = None) -> Axes:
    """The notes' nonconvex example: on the feasible set, every Lagrangian lies under the objective."""
    from karush.comparisons.notes import duality

    x = np.linspace(-2, 2, 401)
    edge = float(duality.constraint.roots()[0])
    ax = axis(ax, "Lagrangians of a nonconvex problem", "x", "value")
    items: list[tuple[Any, str]] = [(ax.axvspan(edge, x[-1], color=PALE), "feasible set")]
    items.append((ax.plot(x, duality.objective(x), color=BLACK, linewidth=2)[0], "objective"))
    for lam, colour in ((0.5, ORANGE), (1, GREEN), (2, PURPLE)):
        items.append((ax.plot(x, duality.lagrangian(x, lam), color=colour, linewidth=1)[0], f"λ = {lam:g}"))
    items.append((ax.axhline(duality.P_STAR, color=RED, linestyle="--"), f"p* = {duality.P_STAR:.4g}"))
    items.append((ax.axhline(duality.D_STAR, color=BLUE, linestyle=":"), f"d* = {duality.D_STAR:.4g}"))
    ax.set(xlim=(x[0], x[-1]), ylim=(-6, 3))
    legend(ax, items)
    return ax


def counterexample(
    finding: Finding, ax: Axes | None = None, *, f: Callable[[Array], Any], domain: Any = None
) -> Axes:
    """f along the chord that `check_convex(f, domain=domain)` found, against that chord."""
    from karush.comparisons.derivations.convex_domain import Extended

    found = finding.counterexample if isinstance(finding, Finding) else finding
    if found is None:
        raise InputError("there is nothing to draw: the finding has no counterexample")
    if not isinstance(found, dict) or not found.keys() >= {"x", "y", "share"}:
        raise InputError("finding must come from check_convex, whose counterexample has x, y and share")
    x, y, share = arrays.vector("x", found["x"]), arrays.vector("y", found["y"]), found["share"]
    extended, shares = Extended(f, len(x), domain, 0), np.union1d(np.linspace(0, 1, 201), share)
    heights = np.array([extended(each * x + (1 - each) * y) for each in shares])
    heights[~np.isfinite(heights)] = np.nan
    chord, k = shares * heights[-1] + (1 - shares) * heights[0], np.searchsorted(shares, share)
    ax = axis(ax, "Counterexample to convexity", "share of x in the point, from y (0) to x (1)", "value")
    items: list[tuple[Any, str]] = [
        (ax.plot(shares, heights, color=BLUE, linewidth=2)[0], "f"),
        (ax.plot(shares, chord, "o--", color=BLACK, markevery=[0, -1])[0], "chord"),
        (ax.axvline(share, color=GREY, linestyle=":"), f"share = {share:.3g}"),
    ]
    if (above := heights > chord).any():
        excess = ax.fill_between(shares, chord, heights, where=above, color=RED, alpha=0.3, linewidth=0)
        items.append((excess, "f above its chord"))
    if (outside := np.isnan(heights)).any():
        hole = ax.fill_between(shares, 0, 1, where=outside, color=PALE, transform=ax.get_xaxis_transform())
        items.append((hole, "outside the domain"))
    canvas.dots(ax, shares[[k]], heights[[k]], color=RED, s=40, zorder=3)
    legend(ax, items)
    return ax
