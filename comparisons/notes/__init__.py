"""The lecture notes, made executable: each topic is a module with a list of `CLAIMS`."""

TOPICS = (
    "convexity",
    "duality",
    "interior_points",
    "projected_gradients",
    "svm",
    "kriging",
    "isotonic",
    "lasso",
    "lars",
    "lasso_as_qp",
    "slips",
)
