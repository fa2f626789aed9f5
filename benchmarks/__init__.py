"""Side-by-side timings. Run `python -m benchmarks [NAME ...]`."""

import os

# Importing adelie would otherwise pin this process, and so every other contestant, to one core.
os.environ["OMP_PROC_BIND"] = "false"
