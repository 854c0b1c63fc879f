"""The page's wording, which depends on the log's problem and loss."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from saol_es.display import text_of
from saol_es.model.options import Phrase
from saol_es.model.settings import Settings
from saol_es.replay.audit.results import Audit
from saol_es.replay.scoring.rivals import RIVALS


class Wording(NamedTuple):
    introduction: str
    verdict_title: str
    when_title: str
    weights_title: str
    # What is judged, in a sentence and as a label; and what many of them are called.
    ours: str
    label: str
    decisions: str
    # What a weight is called, and what has one.
    weight: str
    holder: str


_FEATURES_NAMED = 30
_HELPED = "Did combining help?", "When did it help, and when not?", "Who carried the weight?"
_FARED = "How good were the predictions?", "When was it best, and worst?"
_WORDINGS = {
    "forecast": Wording(
        "Several experts' forecasts were combined into one. This page shows how that one fared.",
        *_HELPED,
        *("the combined forecast", "Combined forecast", "forecasts", "weight", "expert"),
    ),
    "experts": Wording(
        "In each round one expert was chosen. This page shows how those choices fared.",
        *_HELPED,
        *("our choices", "Our choices", "choices", "weight", "expert"),
    ),
    "bandit": Wording(
        "In each round one arm was played, and only its loss was seen. This page shows how that fared.",
        *("How good were the choices?", _FARED[1], "Which arms were favoured?"),
        *("our choices", "Our choices", "plays", "probability", "arm"),
    ),
    "regression": Wording(
        "A number was predicted from features. This page shows how those predictions fared.",
        *(*_FARED, "Which features counted?"),
        *("our predictions", "Our predictions", "predictions", "coefficient", "feature"),
    ),
    "classification": Wording(
        "A label was predicted from features. This page shows how those predictions fared.",
        *(*_FARED, "Which labels were expected?"),
        *("our predictions", "Our predictions", "predictions", "probability", "label"),
    ),
    "convex": Wording(
        "In each round a point was chosen. This page shows how those choices fared.",
        *("How good were the choices?", _FARED[1], "Where did the point lie?"),
        *("our choices", "Our choices", "choices", "value", "coordinate"),
    ),
}


def wording_of(settings: Settings) -> Wording:
    return _WORDINGS[settings.problem]


def measure_of(settings: Settings) -> dict[str, Any]:
    """The mean of the log's own loss, under the name that its readers know."""
    problem = settings.problem_type
    if problem.has_labels:
        return {"name": "error rate", "meaning": "the share of labels that were wrong", "isShare": True}
    if problem.is_numeric and settings.loss == "square":
        return {"name": "RMSE", "meaning": "the typical size of a miss, in the data's units", "isRoot": True}
    if problem.is_numeric and settings.loss == "absolute":
        return {"name": "MAE", "meaning": "the mean size of a miss, in the data's units", "isMae": True}
    return {"name": "mean loss", "meaning": f"the {settings.loss} loss of a round, on average"}


def for_script(settings: Settings, audit: Audit) -> dict[str, Any]:
    """The wording, and the traits of the problem by which the page's script chooses what to say."""
    problem = settings.problem_type
    traits = {
        "areShares": not problem.is_point and (problem.has_labels or not problem.has_features),
        "isNumeric": problem.is_numeric,
        "isEstimate": audit.is_estimate,
    }
    return {
        "words": wording_of(settings)._asdict() | traits,
        "measure": measure_of(settings),
        "rivals": RIVALS,
    }


def provenance(audit: Audit, settings: Settings, features: Collection[str]) -> Iterator[str | Phrase]:
    """How the rounds of the whole range came about, and what a reader should know of them."""

    def some(count: int) -> str:
        return "All" if count == audit.rounds else f"{count:,} of the"

    decisions = f"{audit.rounds:,} {wording_of(settings).decisions}"
    if audit.backtested:
        yield f"{some(audit.backtested)} {decisions} were backtested: worked out afterwards, from past data."
    if audit.live:
        yield f"{some(audit.live)} {decisions} were made live, before the log had their outcomes."
    if audit.foreign:
        yield (
            f"{some(audit.foreign)} {decisions} came from another system, and are scored as it issued them. "
            "The weights shown are this log's own."
        )
    if features:
        more = f", and {len(features) - _FEATURES_NAMED:,} more" * (len(features) > _FEATURES_NAMED)
        named = ", ".join(sorted(features)[:_FEATURES_NAMED])
        yield f"The arms were chosen by these features: {named}{more}."
    if audit.panel:
        yield "The charts, and any shorter period, are in the data's units, where large series count most."
    if audit.timing:
        yield f"Timing, {audit.timing}"
    if audit.pending:
        yield f"Still awaiting an outcome, and so left out: {audit.pending:,}."
    if audit.changes:
        yield "The settings changed on the way. Dotted lines mark where, and the full audit says how."
    if audit.as_known_at:
        yield f"Whatever the log was told after {text_of(audit.as_known_at)} is left out."
    yield from audit.cautions()


def glossary(settings: Settings, audit: Audit) -> dict[str, str]:
    problem, measure = settings.problem_type, measure_of(settings)
    rival = "best expert" if problem.has_experts else "best fixed choice"
    with_forecasts = {
        "Median": "The middle one of the experts' forecasts.",
        "Newest known outcome": "The latest outcome known at the time, simply repeated as the forecast.",
    }
    with_experts = {
        "Expert": "One of the sources that were combined, such as a model, a vendor or a person.",
        "Plain average": "Every expert counted equally. It takes no learning, so it is the first to beat.",
        **(with_forecasts if problem.is_numeric else {}),
        "Best expert": "The one that did best in the period shown, which nobody knew beforehand.",
        "Weight": "How much an expert counted in a round. It is learned from earlier rounds only.",
        "Skill": "The share of the plain average's loss that was saved. Above 0 is good."
        + " It counts squared misses, so it is larger than the gain in RMSE." * ("isRoot" in measure),
    }
    with_quantiles = {
        "Coverage": "The share of outcomes inside an interval. A 90% interval should hold about 90%.",
        "WIS": "The weighted interval score, which charges for width and for misses. Lower is better.",
    }
    with_series = {"Scaled loss": "The mean loss, with each series in units of its own experts' mean loss."}
    return {
        "Round": "One decision, and the outcome that followed it.",
        "Loss": f"What a round cost, here by the {settings.loss} loss. Lower is better.",
        **(
            {"RMSE": "The root of the mean squared miss. Large misses count most."}
            if "isRoot" in measure
            else {}
        ),
        **(with_experts if problem.has_experts else {}),
        **(with_series if audit.panel else {}),
        "Regret": f"Our total loss minus that of the {rival} in hindsight. Negative is good: we did better.",
        **(with_quantiles if settings.quantiles else {}),
    }
