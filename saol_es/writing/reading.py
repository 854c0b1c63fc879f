"""How a source is to be read: the user's options, with the roles and the zone that the log remembers."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from functools import cache
from typing import Any, TypedDict

import numpy as np
from attrs import asdict, evolve, fields_dict

from saol_es.inputs import Dialect, Request, Roles, Rows
from saol_es.inputs.names import folded
from saol_es.inputs.request import LogFacts
from saol_es.model.errors import InputError
from saol_es.model.events import OUTCOME, Floats
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.zones import Zone, parse_zone
from saol_es.storage.sealed import ROLES, TIMEZONE, pack_note, read_note
from saol_es.writing.commit.creation import pin_if_asked
from saol_es.writing.commit.writer import Writer
from saol_es.writing.matching.incoming import Batch
from saol_es.writing.matching.policy import Policy

_RECENT_EVENTS = 64


class ReadingOptions(TypedDict, total=False):
    """The keywords that say which column is which, and how a source is written. None means not given."""

    outcome: str | None
    time: str | Iterable[str] | None
    id: str | None
    stream: str | Iterable[str] | None
    series: str | Iterable[str] | None
    issued: str | None
    known: str | None
    lead: str | None
    lead_unit: str | None
    fold: str | None
    decision: str | None
    propensity: str | None
    model: str | None
    value: str | None
    level: str | None
    columns: str | Iterable[str] | None
    features: str | Iterable[str] | None
    ignore: str | Iterable[str] | None
    missing: object
    format: str | None
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    skip_rows: int | None
    date_order: str | None
    date_format: str | None
    time_unit: str | None
    timezone: Zone
    repeated_hour: str | None
    first_hour: int | None
    sheet: str | None


def _zone_name(zone: Any) -> str:
    """A log remembers its zone by name."""
    if isinstance(zone, timezone):
        return f"{datetime.now(zone):%z}" if zone.utcoffset(None) else "UTC"
    return str(zone)


class Reading:
    def __init__(self, writer: Writer, options: Mapping[str, Any]) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        if "timezone" in given:
            given["timezone"] = _zone_name(given["timezone"])
        if "decisions" in given:
            raise InputError(
                "`decisions` is an option of the command. In Python, `saol_es.export(ledger, path, first)` "
                "writes the decisions from a time on, and `saol_es.export_table` returns them."
            )
        roles, dialect = (
            {name: given.pop(name) for name in fields_dict(kind) if name in given}
            for kind in (Roles, Dialect)
        )
        with writer.in_step():
            # Settings belong to `open`, but one that agrees with the log does no harm here.
            writer.log.settings.require(**given)
            if pin_if_asked(writer.log, given):
                writer.reload()
            stored, self._stored_zone = read_note(writer.store, ROLES), writer.log.zone
            settings, is_new = writer.log.settings, not writer.store.streams()
        self._writer, self._stored = writer, Roles(**stored) if stored else None
        self._zone_name, columns = dialect.setdefault("timezone", self._stored_zone), self._columns()
        self.zone, old_zone = parse_zone(self._zone_name), parse_zone(self._stored_zone)
        self.zones = None if self.zone == old_zone else (old_zone, self.zone)
        experts = frozenset(folded(name) for name in columns if not is_feature(name))
        # A source that lacks the stored outcome falls back on a column called y, which must not be a feature.
        if stored and folded(stored["outcome"] or "y") != "y" and "y" in experts:
            roles.setdefault("outcome", stored["outcome"])
        self.request = Request(
            problem=settings.problem,
            roles=Roles(**roles),
            stored=self._stored or Roles(),
            dialect=Dialect(**dialect),
            experts=experts,
            features=[name.removeprefix(FEATURE_MARK) for name in columns if is_feature(name)],
            levels=settings.quantiles,
            # A count of rounds would run across the series.
            pools=settings.series or (is_new and settings.together + settings.delay == 1),
        )
        self._first_stored = self._stored

    def of_the_log(self, policy: Policy) -> LogFacts:
        return LogFacts(
            settings=self._writer.log.settings,
            keeps_order=policy.arrival_order,
            streams=self._writer.store.streams,
            series_of=self._series,
            columns_of=self._columns,
            recent=cache(self._recent),
        )

    def _recent(self) -> Floats:
        with self._writer.in_step() as writer:
            parts = [np.empty((0, OUTCOME))]
            for name, tip in writer.log.read_tips(writer.store.streams()[:1]).items():
                history = writer.log.stream_at(name, tip)
                start = max(history.size - _RECENT_EVENTS, history.pruned.events)
                parts += (events.records[:, :OUTCOME] for events in history.events(start))
            return np.concatenate(parts)

    def _series(self, stream: str) -> list[str]:
        with self._writer.in_step() as writer:
            return list(writer.current(stream).texts.values()) if writer.log.settings.series else []

    def _columns(self, stream: str | None = None) -> tuple[str, ...]:
        """The columns of that stream, or of the first."""
        with self._writer.in_step() as writer:
            names = writer.store.streams()[:1] if stream is None else [stream]
            if names and (opened := writer.cache.streams.get(names[0])):
                return opened.columns
            tips = writer.log.read_tips(names)
            return writer.log.stream_at(*min(tips.items())).columns if tips else ()

    def notes_for(self, batch: Batch) -> dict[tuple[str, str], bytes | None]:
        """The roles that are new or that the user reassigned, and the zone, for the log to remember."""
        notes: dict[tuple[str, str], bytes | None] = {}
        if not batch.streams:
            return notes
        if not self._zone_name and (stated := batch.rows.zone):
            self._zone_name, self.zone = stated, parse_zone(stated)
        if self._zone_name != self._stored_zone:
            notes[TIMEZONE] = pack_note(TIMEZONE, self._zone_name)
        kept, found = self._stored or Roles(), asdict(batch.rows.roles, recurse=False).items()
        new = {
            role: name
            for role, name in found
            if name
            and (
                getattr(self.request.roles, role)
                or not getattr(kept, role)
                or role in ("lag_seconds", "assumed")
            )
        }
        self._stored = evolve(kept, **new)
        if self._stored != self._first_stored:
            notes[ROLES] = pack_note(
                ROLES,
                {role: name for role, name in asdict(self._stored).items() if name or role == "outcome"},
            )
        return notes

    def require_subjects(self, rows: Rows) -> None:
        """Refuse a table whose streams or series would be merged."""
        stored = self._stored or Roles()
        if rows.named is not None:
            return
        if stored.series and rows.series is None and (rows.names or rows.ids is None):
            raise InputError(
                f'{rows.source} does not name its series by "{stored.series}", as this log does.'
            )
        if stored.stream and rows.streams is None and not self._columns(""):
            name = stored.stream
            raise InputError(f'{rows.source} has no column "{name}", which names the streams of this log.')
