"""The rows that the join finds at fault, or whose events the log cannot take, each with its way out."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from saol_es.inputs.faults import quoted
from saol_es.model.events import DECIDED, FOREIGN, ISSUED, KIND, OUTCOME, ROUND, TIME, Events, Floats, Ints
from saol_es.model.names import LEAST_CATEGORY
from saol_es.model.options import Option, Phrase
from saol_es.model.problems import shown
from saol_es.model.times import to_text
from saol_es.model.timing import issue_moments
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.identity import BY_ID, BY_TIME, BY_TIME_AND_ISSUE, NONE
from saol_es.writing.matching.incoming import Batch
from saol_es.writing.matching.policy import Policy
from saol_es.writing.matching.precision import fields_of
from saol_es.writing.matching.series import are_unsettled_since
from saol_es.writing.matching.table import GIVER, Joined, Table
from saol_es.writing.matching.verdicts import AMBIGUOUS, OPENS, OTHER_OUTCOME

_APPEND, _AS_SENT = Option("append", True), Option("arrival_order", True)
_LATE_SERIES = (
    "when a round before it was issued. Series learn together, so this one would be decided with knowledge "
    "of its future. Leave out its past, or make the log again from all the rows. To take it as it comes, "
    "with scores that may flatter, pass ",
    _AS_SENT,
    ".",
)


class Refusals:
    """Faults by row of the table. `numbers` has the number of each round, by its opening row."""

    def __init__(
        self,
        stream: OpenStream,
        policy: Policy,
        events: Events,
        table: Table,
        joined: Joined,
        numbers: Floats,
        batch: Batch,
    ) -> None:
        self._stream, self._policy, self._events, self._batch = stream, policy, events, batch
        self._table, self._joined, self._numbers = table, joined, numbers
        self._records, self._opened = table.records, np.flatnonzero(joined.verdicts == OPENS)
        self._rounds = np.append(np.flatnonzero(table.records[: table.first, KIND] <= DECIDED), self._opened)

    @cached_property
    def _ids(self) -> list[str]:
        return self._events.ids()

    def name(self, row: int) -> str:
        """How a message names the round that a row opens, or is for."""
        number, time, issued = self._numbers[row], *self._records[row, [TIME, ISSUED]]
        at = (
            f"at {to_text(time)}" + ("" if np.isnan(issued) else f", issued {to_text(issued)}")
            if time == time
            else ""
        )
        known_as = repr(self._ids[row]) if self._ids[row] else at
        if key := self._table.series[row]:
            name = self._batch.series.get(key) or self._stream.texts.get(key, "?")
            known_as = f"{known_as} of the series {quoted(name)}".strip()
        if np.isnan(number):
            return f"round {known_as or 'at that position'}"
        return f"round {number:.0f} ({known_as})" if known_as else f"round {number:.0f}"

    def value(self, row: int, field: int = OUTCOME) -> str:
        value, labels = self._records[row, field], self._events.labels
        if value >= LEAST_CATEGORY and (
            text := self._batch.rows.categories.get(value) or self._stream.texts.get(value)
        ):
            return quoted(text)
        return repr(labels[int(value)]) if labels and field == OUTCOME else shown(value)

    def conflict(self, row: int) -> Fault:
        """Of a row that contradicts its round, or could be any of several."""
        table, joined, opener = self._table, self._joined, int(self._joined.rounds[row])
        if joined.verdicts[row] == AMBIGUOUS:
            count = np.count_nonzero(table.codes[BY_TIME, self._rounds] == table.codes[BY_TIME, row])
            cause = f"{count} rounds have the time {to_text(self._records[row, TIME])}."
            return Fault(row, f"{cause} To settle one, give its forecasts too, or use ids.")
        is_named = (
            not np.isnan(self._records[row, ROUND])
            or table.codes[BY_ID, row] == table.codes[BY_ID, opener] != NONE
        )
        if 0 != table.series[row] != table.series[opener]:
            cause = (
                f"{self.name(opener)} has this row's {'id' if is_named else 'position'}, but not its series."
            )
            return Fault(row, f"{cause} Give each round an id that no other series uses.", is_conflict=True)
        is_by_time = not is_named and self._records[row, TIME] == self._records[opener, TIME]
        advice: Phrase = (" What a decision was made from cannot change.",)
        held, fields = opener, np.array([FOREIGN, *table.forecast_fields, *table.quantile_fields])
        if joined.verdicts[row] == OTHER_OUTCOME:
            held, fields = joined.events[joined.newest[opener], GIVER], table.outcome_fields
            advice = (
                " To revise it, send it as a correction (",
                Option("corrections", True),
                ", or a call to `correct`).",
            )
        elif is_by_time and np.isnan(self._records[row, ISSUED]):
            advice += (
                " If it is a later forecast of that time, say when it was made with ",
                Option("issued"),
                ".",
            )
        if joined.verdicts[row] != OTHER_OUTCOME and not self._policy.live:
            advice += (" If these are the same values rounded, save them with six digits or more.",)
        if is_by_time and not table.is_outcome_alone[row]:
            advice += (
                " If it is another round of that time, ",
                *(
                    ("give it an id.",)
                    if self._policy.live
                    else ("pass ", _APPEND, ", or send it with all the rounds that the log has of that time.")
                ),
            )
        elif not (is_named or is_by_time):
            advice += (
                " Rows with no id or time in the log are matched by position. If they are all new, pass ",
                _APPEND,
                ".",
            )
        cause, column = self._difference(row, held, fields)
        # A source that disagrees by position is not wrong in one row only.
        return Fault(
            row, (f"{self.name(opener)} {cause}", *advice), column, True, not (is_named or is_by_time)
        )

    def _difference(self, row: int, held: int, fields: Ints) -> tuple[str, str | int]:
        """The widest gap, as the other values may differ only by having been saved again."""
        layout, new, old = (
            self._stream.settings.layout,
            self._records[row, fields],
            self._records[held, fields],
        )
        may_lack = np.isin(fields, self._table.quantile_fields) | ((fields == FOREIGN) & np.isnan(new))
        gaps = np.where((np.isnan(new) != np.isnan(old)) & ~may_lack, np.inf, np.nan_to_num(abs(new - old)))
        field = int(fields[gaps.argmax()])
        values = self.value(held, field), self.value(row, field)
        if field < layout.header:
            own = "already has the outcome {}, not {}.".format(*values)
            return own if field == OUTCOME else "is in the log with another decision.", field
        column, is_quantile = divmod(field - layout.header, layout.stride)
        what = "other quantiles here: {}," if is_quantile and not layout.is_paired else "{} here,"
        return f"is in the log with {what} not {{}}.".format(*values), self._events.columns[column]

    def no_round(self, row: int) -> Fault:
        """Of an outcome alone."""
        has_time, round_id, policy = not np.isnan(self._records[row, TIME]), self._ids[row], self._policy
        if not (round_id or has_time) and np.isnan(self._numbers[row]):
            return Fault(row, "this outcome has no id or time, so its round is not known.")
        return Fault(
            row,
            f"there is no {self.name(row)} to take this outcome. Its decision must come first."
            + " Give its series too."
            * bool(self._stream.settings.series and not (round_id or self._table.series[row]))
            + " Text is taken as an id, not as a time." * (policy.direct and round_id[4:8:3] == "--")
            + " To pass over times that nobody forecast, give this file beside the forecasts."
            * (has_time and not round_id and not policy.live),
        )

    def misplaced(self) -> Iterator[Fault]:
        """New rounds that cannot be the stream's next."""
        opened, records, stream = self._opened, self._records, self._stream
        numbered = opened[~np.isnan(records[opened, ROUND])]
        holders = self._joined.heads[BY_ID, self._table.codes[BY_ID, numbered]]
        is_wrong = (records[numbered, ROUND] != self._numbers[numbered]) | (
            (holders != NONE) & (holders != numbered)
        )
        for row in numbered[is_wrong][:1].tolist():
            cause = f"round {records[row, ROUND]:.0f} does not follow round {self._numbers[row] - 1:.0f}"
            yield Fault(row, f"{cause}, or repeats an id.")
        for row in opened[np.isnan(records[opened, TIME]) & self._policy.needs_times].tolist():
            yield Fault(row, "this round has no time, which a log that waits for a span of time needs.")
        moments = issue_moments(records[opened, : ISSUED + 1])
        latest = np.fmax.accumulate(np.append(stream.latest_issue, moments))[1:]
        is_late = (moments < latest) & (not self._policy.arrival_order)
        # A series that lags behind the others can still be forecast, since that hides nothing from anyone.
        if (asks := is_late & (self._table.series[opened] != 0) & ~self._table.has_outcome[opened]).any():
            before = records[self._table.first : opened[asks][-1]]
            is_late[asks] = ~are_unsettled_since(stream, records[opened[asks]], before)
        for at in np.flatnonzero(is_late).tolist():
            has_issue = not np.isnan(records[opened[at], ISSUED])
            cause = (
                f"{to_text(moments[at])} is earlier than {to_text(latest[at])}, "
                f"{'when a round before it was issued' if has_issue else 'a round before it'}. Rows that run "
                "newest first would be decided with knowledge of their future. Sort them oldest first, or "
                "mend the time that is wrong."
            )
            advice: Phrase = () if has_issue else (" If they really came in this order, pass ", _AS_SENT, ".")
            if self._table.series[opened[at]]:
                cause, advice = (
                    f"{to_text(moments[at])} is earlier than {to_text(latest[at])}, ",
                    _LATE_SERIES,
                )
            # A later round, once stored, would bar this one even after the source is put right.
            later = int(opened[latest.searchsorted(moments[at], "right")])
            keeps_on = bool(at and is_late[at - 1] and opened[at - 1] == opened[at] - 1)
            yield Fault(
                int(opened[at]),
                (cause, *advice),
                ISSUED if has_issue else TIME,
                stops=keeps_on,
                held_from=later,
            )
            if keeps_on or not self._policy.rejects:
                return

    def twins(self, place: Callable[[int], str]) -> tuple[list[Fault], bool]:
        """Rows that stand twice where no other rounds share a time; and whether others do."""
        table, layout, rounds = self._table, self._stream.settings.layout, self._rounds
        firsts = self._joined.heads[BY_TIME_AND_ISSUE, table.codes[BY_TIME_AND_ISSUE, rounds]]
        rounds, firsts = (rows[(firsts != NONE) & (firsts != rounds)] for rows in (rounds, firsts))
        if (rounds < table.first).any() or (table.codes[BY_ID, rounds] != NONE).any() or not len(rounds):
            return [], bool(len(rounds))
        fields = np.append(FOREIGN, fields_of(layout.given, self._records.shape[1]))
        new, old = self._records[rounds][:, fields], self._records[firsts][:, fields]
        if not np.array_equal(new, old, equal_nan=True) or np.isnan(new[:, 1:]).all():
            return [], True
        advice = (
            "Remove one of the two. To keep both, pass ",
            _APPEND,
            ", or give each row an id and name that column with ",
            Option("id"),
            ". If the clocks went back then, make the log again with ",
            Option("timezone"),
            ".",
        )
        return [
            Fault(
                row,
                (
                    "this row has the time and the values of ",
                    place(first) if first >= table.first else self.name(first),
                    ", where each other time has one round. ",
                    *advice,
                ),
                held_from=first if first >= table.first else None,
            )
            for row, first in zip(rounds.tolist(), firsts.tolist(), strict=True)
        ], False
