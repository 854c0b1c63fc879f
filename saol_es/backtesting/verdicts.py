"""What a backtest's scores amount to."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from saol_es.backtesting.contest import COMBINED, LOGGED, MLPOL, Contest, row_name
from saol_es.backtesting.view import known_figure
from saol_es.display import Table, text_of
from saol_es.display.figures import compared, rounded, title_of
from saol_es.model.events import DECISION, OUTCOME, Floats
from saol_es.model.losses import scalar_loss
from saol_es.model.sum_tables import ratio
from saol_es.replay.audit import Audit
from saol_es.replay.scoring.rivals import AVERAGE, LAST_OUTCOME, RIVALS
from saol_es.replay.scoring.verdict import Pair, Verdict, is_lower, judge, unbeaten

Row = Mapping[str, Any]

_BEST = "the best expert"
NOTHING_LEARNED = "Nothing has been learned yet, as no outcome was known before any scored decision"


def verdicts_on(contest: Contest, scores: Table, offsets: Floats) -> Iterator[Verdict]:
    """On the point forecast, unless the experts gave none, and on any quantiles."""
    audit, rows = contest.audit, {row["name"]: row for row in scores}
    if audit.has_points:
        figure, gains = "scaled_loss" if audit.panel else known_figure(audit), _gains(contest, offsets)
        best = next(row for row in rows.values() if row["mean_weight"] is not None)
        more = _of_panel(audit, rows, known_figure(audit))
        if LAST_OUTCOME in rows and not np.isnan(gains[0]):
            weights, offset = (f"{'added' if gain <= -0.0005 else 'saved'} {abs(gain):.1%}" for gain in gains)
            more += (
                f" Of the plain average's {'scaled ' * bool(audit.panel)}loss, the weights {weights} "
                f"and the offset {offset}."
            )
        if is_lower(rows[MLPOL][figure], rows[COMBINED][figure]):
            more += f" MLpol did better, with {shown(figure, rows[MLPOL])}."
        yield _judged(rows, figure, RIVALS, best, more, from_weights=gains[0], from_offset=gains[1])
    if audit.quantiles:
        more, experts = "" if audit.has_points else _of_panel(audit, rows, "wis"), audit.quantiles.experts
        for row in list(audit.quantiles.intervals)[:1]:
            more += f" The {row['interval']} interval held {shown('coverage', row)} of the outcomes."
        if experts:
            figure = "scaled_wis" if audit.panel else "wis"
            yield _judged(rows, figure, [AVERAGE], _best_by_quantiles(rows, figure, experts), more)
        else:
            detail = f"their weighted interval score is {shown('wis', rows[COMBINED])}.{more}"
            yield Verdict(kind="compared", of="quantiles", headline="The quantiles", detail=detail)


@np.errstate(all="ignore")
def _gains(contest: Contest, offsets: Floats) -> list[float]:
    """The shares of the plain average's loss that the weights saved, and that the offset then saved."""
    (ours, average, *_), records = contest.values["loss"], contest.records
    weighted = scalar_loss(contest.settings)(records[:, DECISION] - offsets, records[:, OUTCOME])
    stages = np.array([average, weighted, ours]) * contest.scales.get("loss", 1.0)
    sums = stages.sum(axis=1, where=~np.isnan(stages.sum(axis=0)))
    return list(ratio(sums[:-1] - sums[1:], sums[0]).tolist())


def _best_by_quantiles(rows: Mapping[str, Row], figure: str, experts: Table) -> Row:
    """The expert furthest ahead of us, of those that gave quantiles often enough."""
    enough = min(rows[COMBINED]["rounds"] / 2, max(experts["rounds"]))
    contenders = [
        {**rows[row_name(name)], "rounds": rounds} for name, rounds, *_ in experts.rows if rounds >= enough
    ]
    return min(contenders, key=lambda row: row["rounds"] * (row[figure] - pair(figure, row)[0]))


def _judged(
    rows: Mapping[str, Row], figure: str, rivals: Iterable[str], best: Row, more: str, **gains: Any
) -> Verdict:
    """Combining helped only if it beat the best expert, and every rival by more than chance."""
    is_wis, rivals = figure.endswith("wis"), [name for name in rivals if name in rows]
    pairs = {name: pair(figure, rows[name]) for name in rivals} | {_BEST: pair(figure, best)}
    p_values = [rows[name]["wis_p_value" if is_wis else "p_value"] for name in rivals]
    kind = judge(pairs, None if None in p_values else max(p_values))
    rival = next(iter(unbeaten(pairs)), AVERAGE)
    words = {
        "helped": "helped",
        "unclear": "did not clearly help, as the gain could be chance",
        "not_helped": "did not help" + f" against {RIVALS.get(rival, rival)}" * (rival != AVERAGE),
    }[kind]
    subject = ("their " if is_wis else "its ") + title_of(figure).replace("WIS", "weighted interval score")
    simple = ", ".join(f"{compared(*pairs[name])} that of {RIVALS[name]}" for name in rivals)
    own_rounds = f", on its {best['rounds']:,} rounds" * (best["rounds"] != rows[COMBINED]["rounds"])
    hindsight = f"{compared(*pairs[_BEST])} that of {_BEST} in hindsight ({best['name']}{own_rounds})"
    if (logged := rows.get(LOGGED)) and logged[figure] is not None:
        gap = f"{compared(*pair(figure, logged))} its {shown(figure, logged)}"
        more = f" On the {logged['rounds']:,} rounds with a logged decision, ours is {gap}.{more}"
    return Verdict(
        kind=kind if LAST_OUTCOME in rows else "nothing_learned",
        of="quantiles" if is_wis else "points",
        headline=f"Combining {'the quantiles ' * is_wis}{words}" if LAST_OUTCOME in rows else NOTHING_LEARNED,
        detail=f"{subject} is {shown(figure, rows[COMBINED])}, {simple}, and {hindsight}.{more}",
        unbeaten=unbeaten(pairs),
        **gains,
    )


def _of_panel(audit: Audit, rows: Mapping[str, Row], figure: str) -> str:
    if not audit.panel:
        return ""
    return (
        f" It beat the plain average in {audit.panel.won:.0%} of the {audit.panel.series:,} series. "
        f"In the data's units, where large series count most, the {title_of(figure)} is "
        f"{shown(figure, rows[COMBINED])}, {compared(*pair(figure, rows[AVERAGE]))} the plain average's."
    )


def pair(figure: str, row: Row) -> Pair:
    """Our figure and that row's, on the rounds that they share. One with no column of ours is the loss."""
    return row.get(f"combined_{figure}", row["combined_loss"] ** (0.5 if figure == "rmse" else 1)), row[
        figure
    ]


def shown(figure: str, row: Row) -> str:
    return text_of(rounded(figure, row[figure]))
