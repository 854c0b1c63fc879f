"""The streams, series and categories that a source brings to a log.

A name that only respells a known one is refused, since merging two series would be worse than stopping.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import filterfalse

import numpy as np

from saol_es.inputs.names import folded
from saol_es.model.events import SERIES, Events, Floats
from saol_es.model.names import is_feature, series_key
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.incoming import Batch
from saol_es.writing.matching.policy import Policy
from saol_es.writing.matching.spelling import plain_spelling
from saol_es.writing.names import Names
from saol_es.writing.receipt import Receipt


class _Lookalikes:
    """The names of one kind that a source brings, beside those that the log had before it added any."""

    def __init__(self, kind: str, kinds: str, known: Callable[[], Iterable[str]]) -> None:
        self._kind, self._kinds, self._known = kind, kinds, known
        # Those that the source began, by their names without case or spacing.
        self.begun: dict[str, str] = {}

    @cached_property
    def earlier(self) -> dict[str, str]:
        return {plain_spelling(name): name for name in self._known()}

    def refusals(self, newcomers: Iterable[str], is_sent: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
        """Each new name that is another spelling of a known one which was not sent too, with the cause."""
        for name in newcomers if self.earlier else ():
            if (known := self.earlier.get(plain_spelling(name), name)) != name and not is_sent(known):
                cause = (
                    f'the {self._kind} "{name}" looks like another spelling of the log\'s "{known}". Spell '
                    f"it as the log does. If they are two {self._kinds}, send rows of both in one file."
                )
                yield name, cause

    def begin(self, names: Iterable[str]) -> Iterator[str]:
        """Note new names, and remark on any two that differ only in case or spacing."""
        for name in names:
            if (alike := self.begun.setdefault(folded(name), name)) != name:
                yield (
                    f'The {self._kinds} "{alike}" and "{name}" differ only in case or spacing, and were '
                    "kept apart. If they are one, spell them alike and make the log again."
                )


class Newcomers:
    """Of one source. A caller's own arguments are taken exactly as they are spelled."""

    def __init__(self, known_streams: Callable[[], Iterable[str]], policy: Policy) -> None:
        self._policy, self._streams = policy, _Lookalikes("stream", "streams", known_streams)
        self._series: dict[str, _Lookalikes] = {}

    def misspelled_stream(self, stream: OpenStream, batch: Batch) -> list[Fault]:
        if stream.state.rounds or self._policy.direct or batch.rows.only_settles:
            return []
        return [
            Fault(row, cause, batch.rows.roles.stream)
            for _, cause in self._streams.refusals([stream.name], batch.streams.__contains__)
            for row in batch.order[batch.spans[stream.name]].tolist()
        ]

    def misspelled_series(self, stream: OpenStream, batch: Batch) -> list[Fault]:
        if not batch.series or self._policy.direct or batch.rows.only_settles:
            return []
        keys, rows = batch.streams[stream.name].records[:, SERIES], batch.order[batch.spans[stream.name]]
        if not (newcomers := _unknown(stream, keys, batch.series).values()):
            return []
        refusals = self._series_of(stream).refusals(newcomers, lambda name: series_key(name) in batch.series)
        return [
            Fault(row, cause, batch.rows.roles.series)
            for name, cause in refusals
            for row in rows[keys == series_key(name)].tolist()
        ]

    def _series_of(self, stream: OpenStream) -> _Lookalikes:
        if stream.name not in self._series:
            earlier = list(stream.texts.values())
            self._series[stream.name] = _Lookalikes("series", "series", lambda: earlier)
        return self._series[stream.name]

    def introduce(self, stream: OpenStream, events: Events, batch: Batch, receipt: Receipt) -> None:
        """Give the stream the texts that these events are the first to use."""
        if categories := batch.rows.categories:
            stream.introduce(_unknown(stream, stream.settings.layout.feedback(events.records), categories))
        if batch.series and (newcomers := _unknown(stream, events.records[:, SERIES], batch.series)):
            if not self._policy.direct:
                names = self._series_of(stream)
                receipt.remarks += tuple(names.begin(newcomers.values()))
                receipt.new_series += tuple(newcomers.values()) if names.earlier else ()
            stream.introduce(newcomers)

    def announce(self, stream: str, is_new: bool, columns: Names, receipt: Receipt) -> None:
        """Tell of a stream that joined a log which had others, or of the columns that joined a stream."""
        if is_new:
            receipt.remarks += tuple(self._streams.begin([stream]))
            receipt.new_streams += (stream,) if self._streams.earlier else ()
        elif columns and (self._policy.live or folded(stream) not in self._streams.begun):
            joined = [*receipt.new_columns, *filterfalse(is_feature, columns)]
            receipt.new_columns = tuple(dict.fromkeys(joined))


def _unknown(stream: OpenStream, numbers: Floats, texts: Mapping[float, str]) -> dict[float, str]:
    """Those of the texts that are among the numbers, and that the stream lacks."""
    lacking = filterfalse(stream.texts.__contains__, np.unique(numbers).tolist())
    return {key: texts[key] for key in lacking if key in texts}
