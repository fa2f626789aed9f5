"""Hand-written solvers, to be read beside the textbook. Never CVXPY or an external optimiser."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

# Numba refuses to load a cached kernel unless it can write beside the code or in the user's cache.
_places = [Path(__file__).parent, Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))]
_existing = [
    next(folder for folder in (place, *place.parents) if os.path.exists(folder)) for place in _places
]
if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(folder, os.W_OK) for folder in _existing):
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="karush-")
    atexit.register(shutil.rmtree, os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
