"""One stream's rows beside the stored events that they may be about, and the events that they make."""

from functools import cached_property, lru_cache

import numpy as np

from saol_es.history.alignment import joined as one_after_another
from saol_es.history.alignment import union
from saol_es.history.ids import id_hashes
from saol_es.inputs.faults import quoted
from saol_es.model.events import (
    ABSENT,
    CORRECTED,
    DECIDED,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    OUTCOME,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Ints,
    Layout,
    id_starts,
)
from saol_es.model.names import Names, is_feature
from saol_es.model.times import to_text
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.incoming import Batch, Part
from saol_es.writing.matching.join import ANSWERED, BY_ID, BY_NUMBER, BY_TIME, join, nothing_joined
from saol_es.writing.matching.keys import keys_of, stored_events, were_pruned
from saol_es.writing.matching.parking import parked_events, parked_in
from saol_es.writing.matching.policy import Policy, Progress
from saol_es.writing.matching.verdicts import (
    NO_ROUND,
    NONE,
    OPENS,
    PRUNED,
    SETTLES,
    SUPERSEDED,
    VERDICT,
    WAITS,
    Table,
)
from saol_es.writing.series_index import joint_hashes


@lru_cache(16)
def fields_of(layout: Layout, columns: Names) -> tuple[Ints, Ints, Ints]:
    """The fields that hold a round's forecasts, its experts' quantiles, and its outcome."""
    fields = np.arange(layout.width(len(columns)), dtype=np.float64)
    given, quantiles = (np.array(view(fields), np.int64) for view in (layout.given, layout.expert_quantiles))
    # Who is present among experts or arms is known from their losses, so only features are left to compare.
    is_context = np.array([is_feature(name) or not layout.is_paired for name in columns], bool)
    return given[is_context], quantiles.ravel(), np.append(OUTCOME, given[~is_context])


def _has_any(is_given: Bools, fields: Ints) -> Bools:
    # A product of truth values stops at each row's first hit, where `any` would go through them all.
    return np.asarray(is_given @ np.bincount(fields, minlength=is_given.shape[1]).astype(bool))


class Pairing:
    """The table has the stored events, then any parked outcomes, and from row `start` on the rows sent.

    Attributes:
        source_rows: The row of the source at each row of the table.
        opened, numbers: The rows that open rounds, and by its opening row, the number of each round.
        made, givers, openers: The new events; and for each, the row with its outcome and its round's row.
    """

    def __init__(self, stream: OpenStream, batch: Batch, part: Part, progress: Progress, policy: Policy):
        self.stream, self.batch, self.policy, self.was_parked = stream, batch, policy, parked_in(stream)
        layout, sent, keys = stream.settings.layout, part.events, keys_of(stream, part, progress, policy)
        stored, parked = stored_events(stream, part, keys), parked_events(layout, self.was_parked, sent)
        first, self.start = len(stored), len(stored) + len(parked)
        columns = union([sent.columns, stored.columns])
        self.events = one_after_another(layout, [stored, parked, sent], columns, parked.labels)
        records, size = np.require(self.events.records, requirements="W"), len(self.events)
        forecasts, quantiles, outcome = fields_of(layout, columns)
        is_given, kinds, series = ~np.isnan(records), records[:, KIND], layout.series(records)
        has_forecasts = _has_any(is_given, forecasts)
        goes_by_time = np.concatenate(
            [np.zeros(first, bool), is_given[first : self.start, TIME], keys.goes_by_time]
        )
        hashes = np.empty((BY_TIME + 1, size), np.int64)
        hashes[BY_NUMBER] = np.fmax(np.append(records[: self.start, ROUND], keys.numbers), 0)
        hashes[BY_ID] = id_hashes(self.events)
        hashes[BY_TIME] = joint_hashes(series, records[:, TIME].copy()) if goes_by_time.any() else 0
        is_alone = (kinds == OBSERVED) | ((kinds == CORRECTED) & (layout.is_paired | ~has_forecasts))
        may_wait = policy.parks & ((hashes[BY_ID] != 0) | goes_by_time) & is_given[:, OUTCOME]
        self.table = Table(
            records=records,
            first=first,
            series=series,
            ids=np.frombuffer(self.events.packed_ids, np.uint8),
            id_starts=id_starts(self.events.packed_ids),
            hashes=hashes,
            goes_by_time=goes_by_time,
            has_forecasts=has_forecasts,
            has_outcome=_has_any(is_given, outcome),
            is_outcome_alone=is_alone,
            if_unknown=np.where(
                is_alone | batch.rows.only_settles, np.where(may_wait, WAITS, NO_ROUND), OPENS
            ),
            forecast_fields=forecasts,
            quantile_fields=quantiles,
            outcome_fields=outcome,
            is_live=policy.live,
            corrections=policy.corrections,
            ties_are_in_order=not first or stream.history().blocks.log.eras[0].settings.format > 2,
        )
        self.source_rows = np.concatenate([np.full(self.start, NONE), part.rows])
        if stream.pruned.rounds:
            self.table.if_unknown[self.start :][were_pruned(stream, part, keys)] = PRUNED
        numbers = records[:first, ROUND]
        self.claims = ANSWERED * progress.claimed.holds(numbers) - progress.awaited.holds(numbers)
        self.join(np.arange(first, size))

    def join(self, rows: Ints) -> None:
        """Take only those rows, and work out the events that they make."""
        table, self.rows = self.table, rows
        self.joined = joined = nothing_joined(table, self.claims, self._most_events())
        joined.verdicts[rows[rows < self.start]] = WAITS
        join(table, joined, rows)
        [self.opened], self.numbers = (joined.verdicts == OPENS).nonzero(), table.records[:, ROUND].copy()
        self.numbers[self.opened] = self.stream.state.rounds + 1 + np.arange(len(self.opened))
        noted = joined.events[table.first : joined.event_count[0]]
        self.givers, self.openers, verdicts, _ = noted[noted[:, VERDICT] > SUPERSEDED].T
        self.made = self.events.take(self.openers) if len(self.openers) else None
        if self.made:
            opening_kinds = np.where(table.has_outcome[self.givers], WHOLE_ROUND, DECIDED)
            kinds = np.where(
                verdicts == OPENS, opening_kinds, np.where(verdicts == SETTLES, OBSERVED, CORRECTED)
            )
            records = self.made.records
            records[:, KIND], records[:, ROUND] = kinds, self.numbers[self.openers]
            records[:, KNOWN] = np.where(kinds == DECIDED, ABSENT, table.records[self.givers, KNOWN])
            records[:, table.outcome_fields] = table.records[self.givers[:, None], table.outcome_fields]

    def _most_events(self) -> int:
        """A row makes one event, and a round is settled once; but a correction is for every horizon."""
        table = self.table
        is_wide = table.goes_by_time & ((table.records[:, KIND] == CORRECTED) | table.corrections)
        hashes, wide = table.hashes[BY_TIME], table.hashes[BY_TIME, is_wide]
        times, counts = np.unique(hashes[np.isin(hashes, wide)], return_counts=True)
        horizons = np.minimum(counts[times.searchsorted(wide)], len(np.unique(table.records[:, ISSUED])))
        return int(2 * len(is_wide) + horizons.sum())

    @cached_property
    def ids(self) -> list[str]:
        return self.events.ids()

    def name(self, row: int) -> str:
        """How a message names the round that a row opens, or is for."""
        number, time, issued = (
            self.numbers[row],
            self.table.records[row, TIME],
            self.table.records[row, ISSUED],
        )
        known_as = repr(self.ids[row]) if self.ids[row] else ""
        if not known_as and time == time:
            known_as = f"at {to_text(time)}" + (f", issued {to_text(issued)}" if issued == issued else "")
        if key := self.table.series[row]:
            name = self.batch.series.by_key.get(key) or self.stream.texts.get(key, "?")
            known_as = f"{known_as} of the series {quoted(name)}".strip()
        if np.isnan(number):
            return f"round {known_as or 'at that position'}"
        return f"round {number:.0f} ({known_as})" if known_as else f"round {number:.0f}"
