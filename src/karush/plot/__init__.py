"""Pictures of results. Each function draws on the axis it is given, or on a new one, and returns it."""

from karush.plot.answers import coefficients, entries, isotonic, path
from karush.plot.choice import figures, require_picture_path, save
from karush.plot.claims import counterexample, dual_function, lagrangians
from karush.plot.classes import svm
from karush.plot.progress import convergence, sweep
from karush.plot.regions import central_path, projection, steps
from karush.plot.spatial import kriging, variogram

__all__ = [
    "central_path",
    "coefficients",
    "convergence",
    "counterexample",
    "dual_function",
    "entries",
    "figures",
    "isotonic",
    "kriging",
    "lagrangians",
    "path",
    "projection",
    "require_picture_path",
    "save",
    "steps",
    "svm",
    "sweep",
    "variogram",
]
