"""The convex sets that `project`, `Projection` and `ConstrainedLeastSquares` take."""

from karush.problems.cones import MonotoneCone, SecondOrderCone
from karush.problems.convex_set import ConvexSet
from karush.problems.polyhedra import Affine, Halfspace, Polyhedron
from karush.problems.sets import Ball, Box, L1Ball, Orthant, Simplex

__all__ = [
    "Affine",
    "Ball",
    "Box",
    "ConvexSet",
    "Halfspace",
    "L1Ball",
    "MonotoneCone",
    "Orthant",
    "Polyhedron",
    "SecondOrderCone",
    "Simplex",
]
