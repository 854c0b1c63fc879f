"""Issued quantiles as a hubverse model's output: a row for each round and level."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path

import numpy as np
import pyarrow as pa

from saol_es.history import History, Span
from saol_es.inputs.values.keys import stream_parts
from saol_es.model.errors import InputError
from saol_es.model.events import ISSUED, ROUND, TIME, Floats
from saol_es.model.options import Option
from saol_es.model.times import to_local
from saol_es.model.timing import issue_moments
from saol_es.replay.export.arrow_columns import MOMENT
from saol_es.replay.export.hub_config import DATE, Hub, Key, Task, text_of
from saol_es.storage import Location

# What a hub calls the moments, for a log that has no name of its own for them.
_MOMENTS = {"issued": (ISSUED, "reference_date"), "time": (TIME, "target_end_date")}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,8}")
# A stream's name, and the key of one of its series.
Target = tuple[str, float]


class HubRows:
    """A file whose name starts with a date gets the rounds issued on that day, as in a hub.

    With a `config`, the hub decides the columns, their types and the levels. With none, the log does.
    """

    def __init__(
        self,
        history: History,
        span: Span,
        stream: str | None,
        zone: tzinfo,
        out: Location,
        config: Location | None,
    ) -> None:
        self._history, self._span, self._zone = history.as_issued(), span, zone
        self._layout, self._day = self._history.settings.layout, re.match(DATE, Path(out).name)
        if not self._layout.levels:
            raise InputError(
                "this log issues no quantiles. Give it some with `saol change`, and ",
                Option("quantiles"),
                ".",
            )
        roles = history.roles
        self._is_from_hub = roles.get("level") == "output_type_id"
        self._streams = history.stream_names(stream)
        self._targets: dict[Target, Key] = {}
        for name, key in _key_columns(roles.get("stream") or "target", self._streams).items():
            series = self._history.stream(name).texts or {0.0: ""}
            more = _key_columns(roles.get("series") or "series", list(series.values()))
            self._targets |= {(name, number): key | more[text] for number, text in series.items()}
        self._moments = {
            roles[role] if roles.get(role) and "," not in roles[role] else usual: field
            for role, (field, usual) in _MOMENTS.items()
            # A hub that gives horizons in place of target dates takes no column for those.
            if roles.get(role) or not (self._is_from_hub and role == "time")
        }
        if self._day and not next(self._rounds(), None):
            raise InputError(
                f"no forecast was issued on {self._day[0]}, the date in {out}. Use another date, or none."
            )
        self._hub = None if config is None else Hub(config, Path(out).name)
        self.schema, self._own_tasks = (self._hub.schema, {}) if self._hub else self._survey()

    def _rounds(self) -> Iterator[tuple[Target, Floats]]:
        for stream in map(self._history.stream, self._streams):
            stream.require_times(self._span)
            for rounds in stream.rounds(self._span):
                records = rounds.records[~np.isnan(self._layout.quantiles(rounds.records)).all(axis=1)]
                if self._day:
                    issues = (to_local(moment, self._zone) for moment in issue_moments(records).tolist())
                    records = records[[str(issue).startswith(self._day[0]) for issue in issues]]
                keys = self._layout.series(records)
                order = keys.argsort(kind="stable")
                for rows in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))) if len(keys) else ():
                    yield (stream.name, keys[rows[0]]), records[rows]

    def _survey(self) -> tuple[pa.Schema, dict[Target, Task]]:
        """Find the columns that the log was read from, and each stream's own levels."""
        levels, moments = np.array(self._layout.levels), defaultdict[str, set[float]](set)
        given = {name: np.zeros(len(levels), bool) for name in self._targets}
        for name, records in self._rounds():
            if self._is_from_hub and self._layout.has_expert_quantiles:
                given[name] |= ~np.isnan(self._layout.expert_quantiles(records)).all(axis=(0, 1))
            for column, field in self._moments.items():
                moments[column].update(records[~np.isnan(records[:, field]), field].tolist())
        # A level that no team gave for a target is not one that the hub asks of it.
        tasks = {name: Task(levels[own | ~own.any()].tolist()) for name, own in given.items()}
        types = {column: pa.string() for key in self._targets.values() for column in key}
        if "horizon" in types and all(
            _WHOLE_NUMBER.fullmatch(key.get("horizon") or "0") for key in self._targets.values()
        ):
            types["horizon"] = pa.int32()
        times = {
            column: MOMENT
            if any("T" in str(text_of(to_local(one, self._zone))) for one in found)
            else pa.date32()
            for column, found in moments.items()
            if found
        }
        outputs = {"output_type": pa.string(), "output_type_id": pa.string(), "value": pa.float64()}
        return pa.schema(types | (times or {"round": pa.int64()}) | outputs), tasks

    def _placed(self, target: Target, records: Floats) -> Iterator[tuple[Key, Task]]:
        for number, *both in records[:, [ROUND, ISSUED, TIME]].tolist():
            issued, time = (to_local(moment, self._zone) for moment in both)
            moments = {name: issued if field == ISSUED else time for name, field in self._moments.items()}
            known = self._targets[target] | {
                name: self._spelled(name, at) for name, at in moments.items() if at
            }
            if self._hub:
                yield self._hub.place(known, issued, time)
            else:
                yield {"round": f"{number:.0f}"} | known, self._own_tasks[target]

    def _spelled(self, column: str, moment: datetime) -> str | None:
        is_timestamp = column in self.schema.names and self.schema.field(column).type == MOMENT
        return moment.astimezone(UTC).isoformat() if is_timestamp else text_of(moment)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        written: defaultdict[Task, list[Key]] = defaultdict(list)
        for target, records in self._rounds():
            keys, tasks = zip(*self._placed(target, records), strict=True)
            for key, task in zip(keys, tasks, strict=True) if self._hub else ():
                written[task].append(key)
            yield self._table(target[0], keys, tasks, self._layout.quantiles(records))
        if self._hub:
            self._hub.require_complete(written)

    def _table(
        self, stream: str, keys: Sequence[Key], tasks: Sequence[Task], quantiles: Floats
    ) -> pa.RecordBatch:
        levels, values = np.array(self._layout.levels), np.full(quantiles.shape, np.nan)
        for task in set(tasks):
            cells = np.ix_(np.array([one is task for one in tasks]), np.isin(levels, task.levels))
            asked = quantiles[cells].round() if task.is_whole else quantiles[cells]
            values[cells] = asked.clip(task.least, task.most) + 0.0  # Rounding can give -0.0.
            issued = levels[~np.isnan(values[cells[0][:, 0]]).any(axis=0)]
            if lacking := np.setdiff1d(task.required_levels, issued).tolist():
                raise InputError(
                    f"the hub requires the levels {lacking}, which stream {stream!r} did not issue. "
                    "For later rounds, add them with `saol change`, and ",
                    Option("quantiles"),
                    ".",
                )
        rows, places = np.nonzero(~np.isnan(values))
        columns = [
            pa.array([key.get(column.name) for key in keys], pa.string()).cast(column.type).take(rows)
            for column in list(self.schema)[:-3]
        ]
        columns += [
            pa.repeat("quantile", len(rows)),
            pa.array(levels).cast(self.schema[-2].type).take(places),
        ]
        return pa.record_batch(
            [*columns, pa.array(values[rows, places]).cast(self.schema[-1].type)], schema=self.schema
        )


def _key_columns(role: str, names: Sequence[str]) -> dict[str, Key]:
    """The names of streams or of series, each taken apart into the columns that it was made from."""
    columns, has_names = role.split(","), any(names)
    parts = [stream_parts(name) if len(columns) > 1 else [name] for name in names]
    if any(len(texts) != len(columns) for name, texts in zip(names, parts, strict=True) if name):
        columns, parts = ["target"], [[name] for name in names]
    return {
        name: {column: text or None for column, text in zip(columns, texts, strict=False) if has_names}
        for name, texts in zip(names, parts, strict=True)
    }
