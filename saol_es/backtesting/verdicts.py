"""What a backtest's scores amount to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from saol_es.backtesting.contest import COMBINED, LOGGED, MLPOL, row_name
from saol_es.display import Table, text_of
from saol_es.display.figures import compared, rounded, title_of
from saol_es.replay.audit import Audit
from saol_es.replay.audit.findings import Panel, QuantileAudit
from saol_es.replay.scoring.rivals import AVERAGE, LAST_OUTCOME, RIVALS
from saol_es.replay.scoring.verdict import Kind, Pair, Verdict, is_lower, judge, unbeaten

Rows = Mapping[str, Mapping[str, Any]]

# The figure that people know each loss by.
FIGURES = {"square": "rmse", "absolute": "mae", "zero-one": "error_rate"}
_BEST = "the best expert"
_NOTHING_LEARNED = "Nothing has been learned yet, as no outcome was known before any scored decision"


def verdicts_on(audit: Audit, scores: Table, gains: Sequence[float]) -> Iterator[Verdict]:
    """On the point forecast, unless the experts gave none, and on any quantiles."""
    rows = {row["name"]: row for row in scores}
    if audit.has_points:
        yield _on_points(FIGURES.get(audit.loss_function, "mean_loss"), rows, audit.panel, *gains)
    if audit.quantiles:
        yield _on_quantiles(audit.quantiles, rows, None if audit.has_points else audit.panel)


def verdict_without_forecasts(audit: Audit, scores: Table, has_learned: bool) -> Verdict:
    """Beside the best fixed choice; and, where there are features, beside repeating the last outcome."""
    (ours, best, *_), figure = scores, FIGURES.get(audit.loss_function, "mean_loss")
    stated = f"{title_of(figure)} is {_shown(figure, ours[figure])}"
    gaps = (
        f"{compared(ours[figure], best[figure])} that of the best fixed choice in hindsight ({best['name']})"
    )
    *_, last = scores
    if not has_learned:
        return Verdict(
            kind="nothing_learned", of="points", headline=_NOTHING_LEARNED, detail=f"the {stated}."
        )
    if last["name"] == LAST_OUTCOME and audit.comparator:
        power = 0.5 if figure == "rmse" else 1
        pair = last["combined_loss"] ** power, last["mean_loss"] ** power
        gaps += f", and {compared(*pair)} that of {RIVALS[LAST_OUTCOME]}"
        if not is_lower(*pair):
            headline, detail = (
                f"Learning did not help against {RIVALS[LAST_OUTCOME]}",
                f"its {stated}, {gaps}.",
            )
            return Verdict(
                kind="not_helped", of="points", headline=headline, detail=detail, unbeaten=(LAST_OUTCOME,)
            )
    return Verdict(kind="compared", of="points", headline=f"The {stated}", detail=f"that is {gaps}.")


def _on_points(
    in_units: str, rows: Rows, panel: Panel | None, from_weights: float, from_offset: float
) -> Verdict:
    figure = "scaled_loss" if panel else in_units
    ours, beside = rows[COMBINED][figure], _beside(figure)
    best = next(row for row in rows.values() if row["mean_weight"] is not None)
    rivals = {name: rows[name] for name in RIVALS if name in rows}
    pairs = {name: (row[beside], row[figure]) for name, row in (rivals | {_BEST: best}).items()}
    kind, headline = _judged("Combining", rows, pairs, [row["p_value"] for row in rivals.values()])
    detail = f"its {title_of(figure)} is {_shown(figure, ours)}, {_comparisons(pairs, best, rows)}."
    detail += _of_panel(panel, rows, in_units)
    if kind != "nothing_learned" and from_weights == from_weights:
        shares = f"the weights {_saved(from_weights)} and the offset {_saved(from_offset)}"
        detail += f" Of the plain average's {'scaled ' * bool(panel)}loss, {shares}."
    if is_lower(rows[MLPOL][figure], ours):
        detail += f" MLpol did better, with {_shown(figure, rows[MLPOL][figure])}."
    return Verdict(
        kind=kind,
        of="points",
        headline=headline,
        detail=detail + _beside_logged(rows, beside, figure),
        unbeaten=unbeaten(pairs),
        from_weights=from_weights,
        from_offset=from_offset,
    )


def _on_quantiles(quantiles: QuantileAudit, rows: Rows, panel: Panel | None) -> Verdict:
    figure = "scaled_wis" if "scaled_wis" in rows[COMBINED] and quantiles.experts else "wis"
    stated = (
        f"{'scaled ' * (figure != 'wis')}weighted interval score is {_shown(figure, rows[COMBINED][figure])}"
    )
    more, beside = "", _beside(figure)
    for row in list(quantiles.intervals)[:1]:
        more = f" The {row['interval']} interval held {_shown('coverage', row['coverage'])} of the outcomes."
    if not quantiles.experts:
        return Verdict(
            kind="compared", of="quantiles", headline="The quantiles", detail=f"their {stated}.{more}"
        )
    best, average = _best_by_quantiles(quantiles, rows, figure), rows[AVERAGE]
    pairs = {name: (row[beside], row[figure]) for name, row in ((AVERAGE, average), (_BEST, best))}
    kind, headline = _judged("Combining the quantiles", rows, pairs, [average["wis_p_value"]])
    detail = f"their {stated}, {_comparisons(pairs, best, rows)}."
    detail += _of_panel(panel, rows, "wis") + _beside_logged(rows, beside, figure) + more
    return Verdict(kind=kind, of="quantiles", headline=headline, detail=detail, unbeaten=unbeaten(pairs))


def _best_by_quantiles(quantiles: QuantileAudit, rows: Rows, figure: str) -> Mapping[str, Any]:
    """The expert that was furthest ahead of us, of those that gave quantiles often enough."""
    counts = dict(zip(quantiles.experts["expert"], quantiles.experts["rounds"], strict=True))
    enough = min(rows[COMBINED]["rounds"] / 2, max(counts.values()))
    experts = [{**rows[row_name(name)], "rounds": count} for name, count in counts.items() if count >= enough]
    return min(experts, key=lambda row: row["rounds"] * (row[figure] - row[_beside(figure)]))


def _beside(figure: str) -> str:
    """The column that has our own such figure, on each row's rounds."""
    return "combined_loss" if figure in ("mae", "mean_loss") else f"combined_{figure}"


def _of_panel(panel: Panel | None, rows: Rows, figure: str) -> str:
    if not panel:
        return ""
    ours, average = rows[COMBINED][figure], rows[AVERAGE]
    return (
        f" It beat the plain average in {average['won']:.0%} of the {panel.series:,} series. "
        f"In the data's units, where large series count most, the {title_of(figure)} is "
        f"{_shown(figure, ours)}, {compared(average[_beside(figure)], average[figure])} the plain average's."
    )


def _judged(subject: str, rows: Rows, pairs: Mapping[str, Pair], p_values: list[Any]) -> tuple[Kind, str]:
    """Every rival that has a test must pass it."""
    if LAST_OUTCOME not in rows:
        return "nothing_learned", _NOTHING_LEARNED
    kind, rival = (
        judge(pairs, None if None in p_values else max(p_values)),
        next(iter(unbeaten(pairs)), AVERAGE),
    )
    words = {
        "helped": "helped",
        "unclear": "did not clearly help, as the gain could be chance",
        "not_helped": "did not help" + f" against {RIVALS.get(rival, rival)}" * (rival != AVERAGE),
    }
    return kind, f"{subject} {words[kind]}"


def _comparisons(pairs: Mapping[str, Pair], best: Mapping[str, Any], rows: Rows) -> str:
    own_rounds = f", on its {best['rounds']:,} rounds" * (best["rounds"] != rows[COMBINED]["rounds"])
    simple = (f"{compared(*pairs[name])} that of {words}" for name, words in RIVALS.items() if name in pairs)
    hindsight = f"{compared(*pairs[_BEST])} that of {_BEST} in hindsight ({best['name']}{own_rounds})"
    return f"{', '.join(simple)}, and {hindsight}"


def _beside_logged(rows: Rows, ours: str, theirs: str) -> str:
    if (row := rows.get(LOGGED)) is None or row[theirs] is None:
        return ""
    gap, figure = compared(row[ours], row[theirs]), _shown(theirs, row[theirs])
    return f" On the {row['rounds']:,} rounds with a logged decision, ours is {gap} its {figure}."


def _saved(share: float) -> str:
    return f"{'added' if share <= -0.0005 else 'saved'} {abs(share):.1%}"


def _shown(figure: str, value: object) -> str:
    return text_of(rounded(figure, value))
