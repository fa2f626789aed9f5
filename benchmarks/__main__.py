"""Run the named benchmarks, or all of them. Each is a module here with a `main()`."""

import pkgutil
import sys
import warnings
from importlib import import_module
from pathlib import Path

names = [
    m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name not in ("__main__", "race")
]
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"no benchmark {min(unknown)!r}: choose from {', '.join(names)}")
warnings.simplefilter("ignore")  # the peers warn at loose tolerances; the certificate is the judge
for name in sys.argv[1:] or names:
    import_module(f"benchmarks.{name}").main()
