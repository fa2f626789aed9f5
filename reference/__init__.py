"""Hand-written solvers, to be read beside the textbook. Never CVXPY or an external optimiser."""
