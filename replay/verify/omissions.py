"""What a whole chain can still hide: rounds that were never logged, and outcomes that were never given."""

from operator import itemgetter
from typing import Any

import numpy as np

from saol_es.display import Table
from saol_es.history import History, StreamHistory
from saol_es.history.kept import read_kept
from saol_es.model.events import DECIDED, ISSUED, KIND, OBSERVED, ROUND, TIME, Floats, Ints, Layout
from saol_es.model.times import SECOND, to_datetime
from saol_es.model.timing import issue_moments
from saol_es.replay.verify.archives import parts_of

_MOST_ROWS = 1_000
# A step this much longer or shorter than the usual one is still regular, as months and changes of clock are.
_UNEVENNESS = 1 / 8
# However promptly outcomes come, those of the last few issues may still be on their way.
_ISSUES_OF_GRACE = 5
# The column in which `_rounds` puts each round's series.
_SERIES = ISSUED + 1


def omissions(history: History, archive: History | None) -> dict[str, Any]:
    """The widest gaps and the oldest of the rounds that are long pending, and how many there are in all."""
    gaps, pending, missing_times, overdue_rounds = list[dict[str, Any]](), list[dict[str, Any]](), 0, 0
    streams = {*history.stream_names(), *(archive.stream_names() if archive else ())} - history.erased.keys()
    for stream in map(history.stream_at, sorted(streams)):
        start = archive.stream_at(stream.name) if archive and stream.pruned.events else stream
        (rounds, overdue), cut = _rounds(stream, archive, start), start.pruned
        names = history.names(stream.name) if history.settings.series else {}
        for among, field, latest in (("time", TIME, cut.latest_time), ("issued", ISSUED, cut.latest_issue)):
            # Pruned rounds may have filled any gap before the latest of them.
            found = _gaps(*rounds[rounds[:, field] >= latest][:, [_SERIES, field]].T)
            missing_times += int(found[:, -1].sum())
            gaps += (
                {"stream": stream.name, "series": names.get(key), "among": among, "missing": int(missing)}
                | {"after": to_datetime(after), "before": to_datetime(before)}
                for key, after, before, missing in found[:_MOST_ROWS].tolist()
            )
        overdue_rounds += len(overdue)
        pending += (
            {"stream": stream.name, "series": names.get(key), "round": int(number)}
            | {"time": to_datetime(time) if time == time else None}
            for number, time, key in overdue[: _MOST_ROWS - len(pending), [ROUND, TIME, _SERIES]].tolist()
        )
        gaps = sorted(gaps, key=itemgetter("missing"), reverse=True)[:_MOST_ROWS]
    return {
        "gaps": Table.from_dicts(gaps),
        "missing_times": missing_times,
        "long_pending": Table.from_dicts(pending),
        "long_pending_rounds": overdue_rounds,
    }


def _rounds(stream: StreamHistory, archive: History | None, start: StreamHistory) -> tuple[Floats, Floats]:
    """The first fields and the series of the rounds from `start` on, and of those that are long pending.

    Those have waited over twice as long as nine in ten outcomes did. The stream's own issues are the clock,
    or its rounds if it has no times, so that the answer does not depend on the day of asking.
    """
    is_timed = stream.blocks.tip.latest_time > -np.inf
    clock, now = (TIME, start.pruned.latest_issue) if is_timed else (ROUND, start.pruned.rounds)

    def brief(records: Floats, layout: Layout = stream.settings.layout) -> Floats:
        return np.column_stack([records[:, :_SERIES], layout.series(records)])

    def issues(records: Floats) -> Floats:
        return issue_moments(records) if is_timed else records[:, ROUND]

    opened, settled, waits = [], [], []
    for _, block, first, stop in parts_of(stream, archive):
        records = stream.blocks.events_of(block).records[first:stop]
        nows, is_outcome = (
            np.fmax.accumulate(np.append(now, issues(records)))[1:],
            records[:, KIND] == OBSERVED,
        )
        opened.append(brief(records[records[:, KIND] <= DECIDED]))
        settled.append(records[is_outcome, ROUND])
        waits.append((nows - records[:, clock])[is_outcome])
        now = nows[-1]
    rounds, waited = np.concatenate(opened), np.concatenate(waits)
    awaited = (
        [brief(read_kept(start.blocks).awaited.records, start.settings.layout)] if start.pruned.events else []
    )
    pending = np.concatenate([*awaited, rounds[rounds[:, KIND] == DECIDED]])
    pending = pending[~np.isin(pending[:, ROUND], np.concatenate(settled))]
    usual = np.quantile(waited[np.isfinite(waited)], 0.9) if np.isfinite(waited).any() else 0.0
    moments = np.unique(issues(np.concatenate([pending, rounds])))
    later_issues = moments.searchsorted(np.inf) - moments.searchsorted(pending[:, clock], "right")
    return rounds, pending[(now - pending[:, clock] > 2 * usual) & (later_issues >= _ISSUES_OF_GRACE)]


def _gaps(series: Floats, times: Floats) -> Floats:
    """A row for each gap, the widest first: its series, the times around it, and how many are missing.

    A series is regular if at least half of the steps between its times are about as long as the median one.
    """
    order = np.lexsort((times, series))
    series, times, steps = series[order], times[order], np.diff(times[order])
    at: Ints = np.flatnonzero((series[1:] == series[:-1]) & (steps > 0))
    _, starts, groups, sizes = np.unique(
        series[at], return_index=True, return_inverse=True, return_counts=True
    )
    steps = steps[at]
    usual = steps[np.lexsort((steps, groups))[starts + (sizes - 1) // 2]][groups]
    even = np.bincount(groups, abs(steps - usual) <= _UNEVENNESS * usual)
    # Rounds that were stamped on arrival in one batch are microseconds apart, and keep no timetable.
    is_regular = (2 * even >= sizes)[groups] & (usual >= SECOND)
    missing = np.where(is_regular, np.round(steps / usual) - 1, 0)
    gaps = np.column_stack([series[at], times[at], times[at + 1], missing])[missing > 0]
    return gaps[np.lexsort((gaps[:, 1], -gaps[:, -1]))]
