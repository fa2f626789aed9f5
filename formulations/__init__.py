"""Each problem as a declarative CVXPY model, unsolved, with named variables and constraints."""
