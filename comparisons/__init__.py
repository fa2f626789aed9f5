"""The harness: family records, and the checks that set models and solvers side by side."""
