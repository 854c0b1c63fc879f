"""The page's wording, which depends on the log's problem and loss."""

from typing import Any

from saol_es.display import text_of
from saol_es.display.figures import compared, rounded
from saol_es.model.settings import Settings
from saol_es.replay.audit.results import Audit
from saol_es.replay.scoring.rivals import AVERAGE, RIVALS
from saol_es.replay.scoring.verdict import TOLERANCE, Verdict, judge

# `ours` and `label` are what is judged, in a sentence and alone, and `decisions` are many of them.
# `weight` is what a weight is called, and `holder` is what has one.
_CHOICES = {
    "verdict_title": "How good were the choices?",
    "when_title": "When was it best, and worst?",
    "ours": "our choices",
    "label": "Our choices",
    "decisions": "choices",
}
_PREDICTIONS = _CHOICES | {
    "verdict_title": "How good were the predictions?",
    "ours": "our predictions",
    "label": "Our predictions",
    "decisions": "predictions",
}
_COMBINING = _CHOICES | {
    "verdict_title": "Did combining help?",
    "when_title": "When did it help, and when not?",
    "weights_title": "Who carried the weight?",
    "weight": "weight",
    "holder": "expert",
}
_WORDINGS = {
    "forecast": _COMBINING
    | {
        "introduction": "Several experts' forecasts were combined into one. This page shows how it fared.",
        "ours": "the combined forecast",
        "label": "Combined forecast",
        "decisions": "forecasts",
    },
    "experts": _COMBINING
    | {"introduction": "In each round one expert was chosen. This page shows how those choices fared."},
    "bandit": _CHOICES
    | {
        "introduction": "In each round one arm was played, and only its loss was seen. This is how it went.",
        "weights_title": "Which arms were favoured?",
        "decisions": "plays",
        "weight": "probability",
        "holder": "arm",
    },
    "regression": _PREDICTIONS
    | {
        "introduction": "A number was predicted from features. This page shows how those predictions fared.",
        "weights_title": "Which features counted?",
        "weight": "coefficient",
        "holder": "feature",
    },
    "classification": _PREDICTIONS
    | {
        "introduction": "A label was predicted from features. This page shows how those predictions fared.",
        "weights_title": "Which labels were expected?",
        "weight": "probability",
        "holder": "label",
    },
    "convex": _CHOICES
    | {
        "introduction": "In each round a point was chosen. This page shows how those choices fared.",
        "weights_title": "Where did the point lie?",
        "weight": "value",
        "holder": "coordinate",
    },
}
# The mean of a loss, under the name that its readers know, and what that means.
_MEASURES = {
    "square": ("RMSE", "the typical size of a miss, in the data's units"),
    "absolute": ("MAE", "the mean size of a miss, in the data's units"),
}
_PANEL_HEADLINES = {
    "helped": "It beat the plain average",
    "unclear": "It came out ahead of the plain average, which could be chance",
    "not_helped": "No",
}


def for_page(settings: Settings) -> dict[str, str]:
    """The words that page.html takes. Each is also there with a capital, as $Weight is beside $weight."""
    problem = settings.problem_type
    measure, meaning = "mean loss", f"the {settings.loss} loss of a round, on average"
    if problem.has_labels:
        measure, meaning = "error rate", "the share of labels that were wrong"
    elif problem.is_numeric and settings.loss in _MEASURES:
        measure, meaning = _MEASURES[settings.loss]
    words = _WORDINGS[settings.problem] | {"measure": measure, "meaning": meaning}
    words |= {name.capitalize(): text[0].upper() + text[1:] for name, text in words.items()}
    return words | {"gain": words["Measure"] + " saved" * problem.has_experts, "loss": settings.loss}


def for_script(settings: Settings, audit: Audit) -> dict[str, Any]:
    """The traits of the problem by which the page chooses what to show, and some words for its charts."""
    problem, words = settings.problem_type, for_page(settings)
    best = "best arm, by estimate," if audit.is_estimate else "best expert," * problem.has_experts
    return {
        "hasExperts": problem.has_experts,
        "isNumeric": problem.is_numeric,
        "areShares": not problem.is_point and (problem.has_labels or not problem.has_features),
        "isEstimate": audit.is_estimate,
        "isByQuantiles": not audit.has_points,
        "isRoot": words["measure"] == "RMSE",
        "isRate": problem.has_labels,
        "showsMae": problem.is_numeric and words["measure"] != "MAE",
        "label": words["label"],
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
