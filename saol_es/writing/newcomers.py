"""The streams, series and categories that a source brings to a log.

A name that only respells a known one is refused, since merging two series would be worse than stopping.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import filterfalse

import numpy as np

from saol_es.inputs.names import folded
from saol_es.model.events import SERIES, Events, Floats
from saol_es.model.names import is_feature, series_key
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.incoming import Batch, Part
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

    def refusals(self, newcomers: Iterable[str], sent: Container[str]) -> Iterator[tuple[str, str]]:
        """Each new name that is another spelling of a known one which was not sent too, with the cause."""
        for name in newcomers:
            if (known := self.earlier.get(plain_spelling(name), name)) != name and known not in sent:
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

    def misspelled(self, stream: OpenStream, batch: Batch, part: Part) -> list[Fault]:
        if self._policy.direct or batch.rows.only_settles:
            return []
        roles, names = batch.rows.roles, batch.series.by_key
        for _, cause in self._streams.refusals([stream.name] * (not stream.state.rounds), batch.streams):
            return [Fault(row, cause, roles.stream) for row in part.rows.tolist()]
        if not (names and stream.texts):
            return []
        keys = part.events.records[:, SERIES]
        newcomers = _unknown(stream, keys, names).values()
        return [
            Fault(row, cause, roles.series)
            for name, cause in self._series_of(stream).refusals(newcomers, batch.series.by_name)
            for row in part.rows[keys == series_key(name)].tolist()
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
        if batch.series.by_key and (
            newcomers := _unknown(stream, events.records[:, SERIES], batch.series.by_key)
        ):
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
    numbers = numbers.ravel()
    starts_of_runs = numbers[np.diff(numbers, prepend=np.nan) != 0]
    lacking = filterfalse(stream.texts.__contains__, np.unique(starts_of_runs).tolist())
    return {key: texts[key] for key in lacking if key in texts}
