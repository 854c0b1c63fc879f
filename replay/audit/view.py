"""An audit, as people read it: accuracy in the data's units, then what was scored, then sums and regret."""

from saol_es.display.figures import readable, rounded, title_of
from saol_es.display.table import Table, text_of
from saol_es.display.view import View
from saol_es.replay.audit.findings import Comparator, Findings, Mix

_LEADING = (
    "expert",
    "stream",
    "series",
    "period",
    "horizon",
    "rounds",
    "rmse",
    "mae",
    "bias",
    "skill",
    "error_rate",
)
_EXPERTS, _STREAMS, _QUANTILES = (
    "Experts, best first",
    "Streams, worst first",
    "Experts' quantiles, best first",
)
SERIES_TITLE = "Series, worst first"


def audit_view(audit: Findings) -> View:
    # Where the experts gave only quantiles, the point forecast is a by-product that nobody asked for.
    facts = _panel(audit) | _accuracy(audit) | _scope(audit) | (_sums(audit) if audit.has_points else {})
    return View(
        "Audit",
        facts,
        _tables(audit),
        notes=list(audit.cautions()),
        ranked=(_EXPERTS, _STREAMS, SERIES_TITLE, _QUANTILES),
    )


def _panel(audit: Findings) -> dict[str, object]:
    if not (panel := audit.panel):
        return {}
    name = "scaled_loss" if audit.has_points else "scaled_wis"
    ours, theirs = (text_of(rounded(name, one)) for one in (panel.scaled_loss, panel.average_scaled_loss))
    dm, p_value = text_of(rounded("dm", panel.dm)), text_of(rounded("p_value", panel.p_value))
    return {
        title_of(name): f"{ours} (plain average: {theirs}; the experts' mean is 1 in each series)",
        "its test": "none: there are too few times" if panel.dm is None else f"DM {dm}, p {p_value}",
        "won": f"{panel.won:.1%} of {panel.series:,} series, against the plain average",
    }


def _accuracy(audit: Findings) -> dict[str, object]:
    def beside_average(name: str, ours: float | None, average: float | None) -> object:
        shown = rounded(name, ours)
        return (
            shown
            if average is None
            else f"{text_of(shown)} (plain average: {text_of(rounded(name, average))})"
        )

    facts = {
        "RMSE": beside_average("rmse", audit.rmse, audit.average_rmse),
        "MAE": beside_average("mae", audit.mae, audit.average_mae),
        "bias": rounded("bias", audit.bias),
        "skill": None
        if audit.skill is None
        else f"{text_of(rounded('skill', audit.skill))} of the plain average's loss saved",
        "error rate": rounded("error_rate", audit.error_rate),
    }
    if audit.quantiles:
        wis = {title_of("wis"): beside_average("wis", audit.quantiles.wis, audit.quantiles.average_wis)}
        facts = facts | wis if audit.has_points else wis
        for row in list(audit.quantiles.intervals)[:1]:
            held = text_of(rounded("coverage", row["coverage"]))
            some = f", in the {row['rounds']:,} rounds that issued it" if "rounds" in row else ""
            facts["coverage"] = f"{held} of outcomes in the {row['interval']} interval{some}"
    return facts


def _scope(audit: Findings) -> dict[str, object]:
    kinds = {"live": audit.live, "backtested": audit.backtested, "foreign": audit.foreign}
    applied = "applied" if audit.is_corrected else "left out"
    return {
        "problem": f"{audit.problem}, {audit.loss_function} loss",
        "stream": audit.stream or None,
        "series": audit.only_series,
        "streams": audit.streams and len(audit.streams),
        "range": audit.first and f"rounds {audit.first:,} to {audit.last:,}",
        "times": audit.earliest
        and f"{text_of(audit.earliest)} to {text_of(audit.latest)} ({audit.timezone})",
        "as known at": audit.as_known_at,
        "as of": audit.as_of and f"the checkpoint made at {text_of(audit.as_of)}",
        "scored": f"{audit.rounds:,} ({', '.join(f'{count:,} {kind}' for kind, count in kinds.items())})",
        "not witnessed": None if audit.unwitnessed is None else f"{audit.unwitnessed:,} (left out)",
        "pending": audit.pending,
        "unscored": f"{audit.unscored:,} (no decision to score)" if audit.unscored else None,
        "corrections": f"{audit.corrections:,} ({applied})" if audit.corrections else None,
        "timing": audit.timing,
        "lag of outcomes": None if audit.mean_lag is None else f"{audit.mean_lag:,.1f} rounds on average",
        "outcomes known": audit.mean_known_lag
        and f"{text_of(audit.mean_known_lag)} after their time, on average",
    }


def _sums(audit: Findings) -> dict[str, object]:
    is_partial = audit.shared_rounds not in (None, audit.rounds)
    facts: dict[str, object] = {
        "issued loss" if audit.foreign else "loss": audit.loss if audit.rounds else None,
        "shadow loss": _with_error(audit.shadow_loss, audit.shadow_standard_error),
        "expected loss": audit.expected_loss,
        "plain average": audit.average_loss,
        "best expert": audit.best_expert,
        "shared rounds": audit.shared_rounds if is_partial else None,
        "our loss on those": audit.shared_loss if is_partial else None,
        "best loss": _with_error(audit.best_loss, audit.standard_error),
        "regret": _with_error(audit.regret, audit.standard_error),
        "summed regret": audit.summed_regret,
        "expected regret": audit.expected_regret,
        "regret bound": _bound(audit),
        "comparator": audit.comparator and _method(audit.comparator),
    }
    if mix := audit.mix:
        facts |= {"best mix": _method(mix), "mix loss": mix.loss, "mix regret": mix.regret}
    if tracking := audit.tracking:
        facts |= {
            "best sequence": f"at most {tracking.switches:,} switches",
            "sequence loss": tracking.loss,
            "tracking regret": tracking.regret,
            "expected tracking regret": tracking.expected_regret,
            "tracking bound": tracking.bound,
        }
    return facts


def _bound(audit: Findings) -> object:
    if audit.is_bound_trivial:
        return f"{text_of(audit.trivial_bound)} (trivial: our own loss. The theorem gives nothing lower)"
    return f"none: {audit.no_bound_because}" if audit.no_bound_because else audit.bound


def _tables(audit: Findings) -> dict[str, Table | None]:
    weights, quantiles = audit.mix.weights if audit.mix else {}, audit.quantiles
    is_fitted = audit.comparator and not audit.is_estimate
    same_loss = ["our_loss"] * (set(audit.experts["rounds"]) == {audit.rounds})
    return {
        _EXPERTS: None if is_fitted or not audit.has_points else readable(audit.experts, _LEADING, same_loss),
        "Comparator": audit.comparator.coefficients if audit.comparator else None,
        "Intervals": readable(quantiles.intervals, hidden=["nominal"]) if quantiles else None,
        "Quantiles": readable(quantiles.levels) if quantiles else None,
        _QUANTILES: readable(quantiles.experts) if quantiles else None,
        "Worst coverage": readable(quantiles.worst) if quantiles else None,
        "Changes of settings": audit.changes,
        "Best mix": Table({"expert": weights.keys(), "weight": weights.values()}),
        _STREAMS: _parts(audit.streams),
        SERIES_TITLE: readable(audit.series, _LEADING, ["greatest_regret"]),
        "Periods": _parts(audit.periods),
        "Horizons": _parts(audit.horizons),
        "Best sequence": audit.tracking.segments if audit.tracking else None,
        "Worst intervals": audit.intervals,
    }


def _parts(table: Table | None) -> Table | None:
    if not table:
        return None
    says_nothing = {
        "pending": not any(table["pending"]),
        "greatest_regret": table["greatest_regret"] == table["regret"],
        "best_loss": True,
    }
    return readable(table, _LEADING, [name for name, is_hidden in says_nothing.items() if is_hidden])


def _with_error(value: float | None, error: float | None) -> object:
    if value is None or error is None:
        return value
    return f"{text_of(value)} (an estimate, with standard error {text_of(error)})"


def _method(found: Comparator | Mix) -> str:
    return f"{'exact' if found.is_exact else 'approximate'}: {found.method}"
