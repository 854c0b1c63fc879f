"""The table of problems: what each may be given by name. Its class has its records, checks and scores."""

from saol_es.model.problems.base import BadValue, ProblemType, Scores, issued_decisions, shown
from saol_es.model.problems.paired import Bandit, Convex, Experts
from saol_es.model.problems.plain import Classification, Forecast, Regression

PROBLEMS: dict[str, ProblemType] = {
    "forecast": Forecast(
        learners=("default", "mlpol", "boa", "fixed-share", "mw", "ridge", "average"),
        losses=("square", "absolute", "pinball", "percentage", "log"),
        papers_learner="mw",
        figures=("rmse", "mae", "bias", "skill", "average_loss", "average_rmse", "average_mae"),
    ),
    "experts": Experts(
        learners=("default", "mw", "fixed-share", "mlpol", "boa", "average"),
        losses=("linear",),
        papers_learner="mw",
        figures=("expected_regret", "skill", "expected_loss", "average_loss"),
    ),
    "regression": Regression(
        learners=("default", "ridge"),
        losses=("square", "absolute"),
        papers_learner="ridge",
        figures=("rmse", "mae", "bias"),
    ),
    "classification": Classification(
        learners=("default", "ridge"), losses=("zero-one",), papers_learner="ridge", figures=("error_rate",)
    ),
    "convex": Convex(
        learners=("default", "ogd"), losses=("linear", "quadratic", "absolute"), papers_learner="ogd"
    ),
    "bandit": Bandit(learners=("default", "exp3s"), losses=("linear",), figures=("standard_error",)),
}

__all__ = ["PROBLEMS", "BadValue", "ProblemType", "Scores", "issued_decisions", "shown"]
