"""What a backtest's scores amount to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve

from saol_es.backtesting.contest import COMBINED, LOGGED, MLPOL, row_name
from saol_es.backtesting.scores import known_figure
from saol_es.display import Table, text_of
from saol_es.display.figures import compared, rounded, title_of
from saol_es.replay.audit import Audit
from saol_es.replay.scoring.rivals import AVERAGE, LAST_OUTCOME, RIVALS
from saol_es.replay.scoring.verdict import Pair, Verdict, is_lower, judge, unbeaten

Row = Mapping[str, Any]

_BEST = "the best expert"
_NOTHING_LEARNED = "Nothing has been learned yet, as no outcome was known before any scored decision"


def verdicts_on(audit: Audit, scores: Table, gains: Sequence[float]) -> Iterator[Verdict]:
    """On the point forecast, unless the experts gave none, and on any quantiles."""
    rows = {row["name"]: row for row in scores}
    if audit.has_points:
        figure = "scaled_loss" if audit.panel else known_figure(audit)
        best = next(row for row in rows.values() if row["mean_weight"] is not None)
        found = _judged(rows, figure, [name for name in RIVALS if name in rows], best)
        detail = found.detail + _of_panel(audit, rows, known_figure(audit))
        if found.kind != "nothing_learned" and gains[0] == gains[0]:
            weights, offset = (f"{'added' if gain <= -0.0005 else 'saved'} {abs(gain):.1%}" for gain in gains)
            detail += (
                f" Of the plain average's {'scaled ' * bool(audit.panel)}loss, the weights {weights} "
                f"and the offset {offset}."
            )
        if is_lower(rows[MLPOL][figure], rows[COMBINED][figure]):
            detail += f" MLpol did better, with {_shown(figure, rows[MLPOL])}."
        yield evolve(found, detail=detail, from_weights=gains[0], from_offset=gains[1])
    if audit.quantiles:
        found = _on_quantiles(audit.quantiles.experts, rows)
        detail = found.detail + ("" if audit.has_points else _of_panel(audit, rows, "wis"))
        for row in list(audit.quantiles.intervals)[:1]:
            detail += f" The {row['interval']} interval held {_shown('coverage', row)} of the outcomes."
        yield evolve(found, detail=detail)


def _on_quantiles(experts: Table, rows: Mapping[str, Row]) -> Verdict:
    """The best expert is the one furthest ahead of us, of those that gave quantiles often enough."""
    if not experts:
        detail = f"their weighted interval score is {_shown('wis', rows[COMBINED])}."
        return Verdict(kind="compared", of="quantiles", headline="The quantiles", detail=detail)
    figure = "scaled_wis" if "scaled_wis" in rows[COMBINED] else "wis"
    enough = min(rows[COMBINED]["rounds"] / 2, max(experts["rounds"]))
    contenders = [
        {**rows[row_name(name)], "rounds": rounds} for name, rounds, *_ in experts.rows if rounds >= enough
    ]
    best = min(contenders, key=lambda row: row["rounds"] * (row[figure] - _pair(figure, row)[0]))
    return _judged(rows, figure, [AVERAGE], best)


def _judged(rows: Mapping[str, Row], figure: str, rivals: list[str], best: Row) -> Verdict:
    """Combining helped only if it beat the best expert, and every rival by more than chance."""
    is_wis = figure.endswith("wis")
    pairs = {name: _pair(figure, rows[name]) for name in rivals} | {_BEST: _pair(figure, best)}
    p_values = [rows[name]["wis_p_value" if is_wis else "p_value"] for name in rivals]
    kind = (
        judge(pairs, None if None in p_values else max(p_values))
        if LAST_OUTCOME in rows
        else "nothing_learned"
    )
    rival = next(iter(unbeaten(pairs)), AVERAGE)
    words = {
        "helped": "helped",
        "unclear": "did not clearly help, as the gain could be chance",
        "not_helped": "did not help" + f" against {RIVALS.get(rival, rival)}" * (rival != AVERAGE),
    }
    subject = (
        "their " + "scaled " * (figure != "wis") + "weighted interval score"
        if is_wis
        else f"its {title_of(figure)}"
    )
    simple = ", ".join(f"{compared(*pairs[name])} that of {RIVALS[name]}" for name in rivals)
    own_rounds = f", on its {best['rounds']:,} rounds" * (best["rounds"] != rows[COMBINED]["rounds"])
    hindsight = f"{compared(*pairs[_BEST])} that of {_BEST} in hindsight ({best['name']}{own_rounds})"
    detail = f"{subject} is {_shown(figure, rows[COMBINED])}, {simple}, and {hindsight}."
    if (logged := rows.get(LOGGED)) and logged[figure] is not None:
        gap = f"{compared(*_pair(figure, logged))} its {_shown(figure, logged)}"
        detail += f" On the {logged['rounds']:,} rounds with a logged decision, ours is {gap}."
    return Verdict(
        kind=kind,
        of="quantiles" if is_wis else "points",
        headline=f"Combining {'the quantiles ' * is_wis}{words[kind]}" if kind in words else _NOTHING_LEARNED,
        detail=detail,
        unbeaten=unbeaten(pairs),
    )


def verdict_without_forecasts(audit: Audit, scores: Table, has_learned: bool) -> Verdict:
    """Beside the best fixed choice; and, where it is a rival, beside repeating the last outcome."""
    (ours, best, *rest), figure = scores, known_figure(audit)
    stated = f"{title_of(figure)} is {_shown(figure, ours)}"
    gaps = (
        f"{compared(ours[figure], best[figure])} that of the best fixed choice in hindsight ({best['name']})"
    )
    if not has_learned:
        return Verdict(
            kind="nothing_learned", of="points", headline=_NOTHING_LEARNED, detail=f"the {stated}."
        )
    if audit.comparator and rest and rest[-1]["name"] == LAST_OUTCOME:
        pair = rest[-1]["combined_loss"] ** (0.5 if figure == "rmse" else 1), rest[-1][figure]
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


def _of_panel(audit: Audit, rows: Mapping[str, Row], figure: str) -> str:
    if not audit.panel:
        return ""
    return (
        f" It beat the plain average in {audit.panel.won:.0%} of the {audit.panel.series:,} series. "
        f"In the data's units, where large series count most, the {title_of(figure)} is "
        f"{_shown(figure, rows[COMBINED])}, {compared(*_pair(figure, rows[AVERAGE]))} the plain average's."
    )


def _pair(figure: str, row: Row) -> Pair:
    """Our figure and that row's, on the rounds that they share."""
    return row["combined_loss" if figure in ("mae", "mean_loss") else f"combined_{figure}"], row[figure]


def _shown(figure: str, row: Row) -> str:
    return text_of(rounded(figure, row[figure]))
