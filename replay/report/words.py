"""The page's wording, which depends on the log's problem and loss."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from saol_es.display import text_of
from saol_es.display.figures import compared, rounded
from saol_es.model.options import Phrase
from saol_es.model.settings import Settings
from saol_es.replay.audit.results import Audit
from saol_es.replay.scoring.rivals import AVERAGE, RIVALS
from saol_es.replay.scoring.verdict import TOLERANCE, Verdict, judge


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
_MEASURES = {
    "square": ("RMSE", "the typical size of a miss, in the data's units"),
    "absolute": ("MAE", "the mean size of a miss, in the data's units"),
}
_PANEL_HEADLINES = {
    "helped": "It beat the plain average",
    "unclear": "It came out ahead of the plain average, which could be chance",
    "not_helped": "No",
}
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


def measure_of(settings: Settings) -> tuple[str, str]:
    """The mean of the log's own loss, under the name that its readers know; and what that means."""
    problem = settings.problem_type
    if problem.has_labels:
        return "error rate", "the share of labels that were wrong"
    usual = "mean loss", f"the {settings.loss} loss of a round, on average"
    return _MEASURES.get(settings.loss, usual) if problem.is_numeric else usual


def for_page(settings: Settings) -> dict[str, str]:
    """The words that page.html takes. Each is also there with a capital, as $Weight is beside $weight."""
    measure, meaning = measure_of(settings)
    words = _WORDINGS[settings.problem]._asdict() | {"measure": measure, "meaning": meaning}
    words |= {name.capitalize(): text[0].upper() + text[1:] for name, text in words.items()}
    gain = words["Measure"] + " saved" * settings.problem_type.has_experts
    return words | {"gain": gain, "loss": settings.loss}


def for_script(settings: Settings, audit: Audit) -> dict[str, Any]:
    """The traits of the problem by which the page chooses what to show, and some words for its charts."""
    problem, (measure, _) = settings.problem_type, measure_of(settings)
    best = "best arm, by estimate," if audit.is_estimate else "best expert," * problem.has_experts
    return {
        "hasExperts": problem.has_experts,
        "isNumeric": problem.is_numeric,
        "areShares": not problem.is_point and (problem.has_labels or not problem.has_features),
        "isEstimate": audit.is_estimate,
        "isByQuantiles": not audit.has_points,
        "isRoot": measure == "RMSE",
        "isRate": problem.has_labels,
        "showsMae": problem.is_numeric and measure != "MAE",
        "label": _WORDINGS[settings.problem].label,
        "bestIs": f"the {best}".strip(),
        "rivals": RIVALS | {"": RIVALS[AVERAGE]},  # The average of quantiles has no name in its table.
        "tolerance": TOLERANCE,
    }


def panel_verdict(audit: Audit) -> Verdict | None:
    if not (panel := audit.panel):
        return None
    pair = panel.scaled_loss, panel.average_scaled_loss
    kind, p_value = judge({AVERAGE: pair}, panel.p_value), text_of(rounded("p_value", panel.p_value))
    test = "too few times to test" if panel.p_value is None else f"p = {p_value}".replace("= <", "< ")
    return Verdict(
        kind=kind,
        of="points" if audit.has_points else "quantiles",
        headline=_PANEL_HEADLINES[kind],
        detail=f"the scaled {'loss' if audit.has_points else 'WIS'} of the combined forecast was "
        f"{compared(*pair)} that of the plain average ({test}).",
    )


def provenance(audit: Audit, settings: Settings, features: Collection[str]) -> Iterator[str | Phrase]:
    """How the rounds of the whole range came about, and what a reader should know of them."""

    def some(count: int) -> str:
        return "All" if count == audit.rounds else f"{count:,} of the"

    decisions = f"{audit.rounds:,} {_WORDINGS[settings.problem].decisions}"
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
