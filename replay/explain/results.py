"""What `explain` returns."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from attrs import frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.display.table import text_of

_RUNS_SHOWN = 6
_MEMBERS_SHOWN = 4
_WHY_IGNORED: dict[str | None, str] = {
    "wild": "a value is far outside recent ones, so the round is audited but taught nothing",
    "expired": "the outcome came after the round had expired, so it is audited but taught nothing",
}


@frozen
class Drawn:
    """A random choice. `uniform` depends on the seed, the stream and the round alone."""

    uniform: float
    chosen: str
    probability: float


@frozen(kw_only=True)
class Explanation(Displayed):
    """One decision: what it was made from, what was known then, and whether it comes out the same again.

    Attributes:
        decision: As issued: a number, a label, an expert's or arm's name, or a point by name; or None.
        origin: "live", "backtested" or "foreign". For a foreign one, the rest explains this log's shadow.
        recorded, rebuilt, matches: This log's own decision, as stored and as made again, and whether all
            their bits agree.
        columns, offset: Each expert or feature that was present, with its weight and contribution. The
            contributions and the offset add up to a forecast.
        features: What a router was told of the round, by name. Its `columns` are the arms, each with its
            probability as its `weight`, and the `expected_loss` that the rule gave it.
        quantiles: Each level, the quantile issued and its pinball loss.
        intervals, quantile_intervals: Each learner that took part, with its interval, weight and proposal.
        timing: When outcomes were learned, in words.
        outcomes_known: How many earlier rounds had an outcome in the log. `held_back` are those that the
            timing still kept from the rule, and `newest_learned` is the newest that it had learned.
        awaited, expired: The earlier rounds with no outcome yet, and how many more were no longer awaited.
        ignored: "wild" or "expired", if this round's outcome taught nothing.
        events: This round's events, each with the time of its commit.

    >>> ledger = saol_es.open(":memory:")
    >>> why = saol_es.explain(ledger, ledger.decide({"a": 10, "b": 20}))
    >>> why.decision, why.columns["weight"], why.matches
    (15.0, (0.5, 0.5), True)
    """

    stream: str
    series: str
    round: int
    id: str | None
    time: datetime | None
    issued: datetime | None
    decision: Any
    origin: str
    # The rule that made it, which a change of settings may since have replaced.
    rule: str
    recorded: Any
    rebuilt: Any
    matches: bool
    offset: float | None
    draw: Drawn | None
    outcome: Any
    loss: float | None
    ignored: str | None
    timing: str
    outcomes_known: int
    newest_learned: int | None
    newest_learned_time: datetime | None
    held_back: tuple[int, ...]
    awaited: tuple[int, ...]
    expired: int
    absent: tuple[str, ...]
    columns: Table
    features: dict[str, float | str]
    labels: Table
    quantiles: Table
    intervals: Table
    quantile_intervals: Table
    events: Table

    def view(self) -> View:
        draw, own = self.draw, "none" if self.recorded is None else _brief(self.recorded)
        when = f", for {text_of(self.newest_learned_time)}" if self.newest_learned_time else ""
        facts = fields_of(self, "recorded", "rebuilt", "matches", "newest_learned_time", "features") | {
            "stream": self.stream or None,
            "series": self.series or None,
            "decision": "none: there was nothing to decide from"
            if self.decision is None
            else _brief(self.decision),
            "outcome": _brief(self.outcome),
            "origin": self.origin + f"; this log's own decision was {own}" * (self.origin == "foreign"),
            "draw": draw
            and f"{draw.chosen}, with probability {draw.probability:.6g} (u = {draw.uniform:.6f})",
            "ignored": _WHY_IGNORED.get(self.ignored),
            "newest_learned": self.newest_learned and f"the outcome of round {self.newest_learned:,}{when}",
            "held_back": _runs(self.held_back),
            "awaited": _runs(self.awaited),
            "expired": self.expired or None,
            "absent": ", ".join(self.absent) or None,
            "rebuilt": "the same as recorded, to the bit"
            if self.matches
            else f"DIFFERS: {self.rebuilt!r}, but the log records {self.recorded!r}",
        }
        tables = {
            "Features": Table({"feature": self.features, "value": map(text_of, self.features.values())}),
            "What it was made from": self.columns,
            "Labels": self.labels,
            "Quantiles": self.quantiles,
            "Learners": _brief_table(self.intervals),
            "Learners of the quantiles": _brief_table(self.quantile_intervals),
            "Events": _brief_table(self.events),
        }
        return View(f"Round {self.round:,}", facts, tables)


def _brief_table(table: Table) -> Table:
    return Table({name: map(_brief, table[name]) for name in table.names})


def _brief(value: object) -> object:
    """A point or a distribution by its largest members. JSON has them all."""
    if not isinstance(value, Mapping):
        return value
    largest = set(sorted(value, key=lambda name: -abs(value[name]))[:_MEMBERS_SHOWN])
    members = [f"{name}={text_of(member)}" for name, member in value.items() if name in largest]
    return " ".join(members + ["..."] * (len(value) > len(members)))


def _runs(rounds: tuple[int, ...]) -> str | None:
    """Rounds in order, as in "rounds 3, 7 to 9"."""
    if not rounds:
        return None
    runs = np.split(np.array(rounds), 1 + np.flatnonzero(np.diff(rounds) > 1))
    shown = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[-_RUNS_SHOWN:]]
    earlier = sum(map(len, runs[:-_RUNS_SHOWN]))
    return f"round{'s' * (len(rounds) > 1)} {', '.join(shown)}" + f", and {earlier:,} earlier" * (earlier > 0)
