"""The streams, series and categories that a source brings to a log.

A name that only respells a known one is refused, since merging two series would be worse than stopping.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from itertools import filterfalse

import numpy as np

from saol_es.inputs.names import folded
from saol_es.model.events import SERIES, Events, Floats
from saol_es.model.names import Names, is_feature
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.faults import Fault
from saol_es.writing.matching.incoming import Batch, Part
from saol_es.writing.matching.policy import Policy
from saol_es.writing.matching.spelling import plain_spelling
from saol_es.writing.receipt import Receipt


class Newcomers:
    """Of one source. A caller's own arguments are taken exactly as they are spelled.

    Names are `among` a stream's series, or where that is None, among the log's streams.
    """

    def __init__(self, known_streams: Callable[[], Iterable[str]], policy: Policy) -> None:
        self._policy, self._known_streams = policy, known_streams
        self._spellings: dict[str | None, dict[str, str]] = {}
        # Those that the source began, by their names without case or spacing.
        self._begun: dict[str | None, dict[str, str]] = defaultdict(dict)

    def _earlier(self, among: OpenStream | None) -> dict[str, str]:
        """The names that the log had before the source added any, by their plain spellings."""
        if (key := among.name if among else None) not in self._spellings:
            names = among.texts.values() if among else self._known_streams()
            self._spellings[key] = {plain_spelling(name): name for name in names}
        return self._spellings[key]

    def _respelling(self, among: OpenStream | None, name: str, sent: Container[str]) -> str | None:
        """Why a new name is refused, if it is another spelling of a known one which was not sent too."""
        known = self._earlier(among).get(plain_spelling(name), name)
        cause = (
            f'"{name}" looks like another spelling of the log\'s "{known}". Spell it as the log does. If '
            f"they are two {'series' if among else 'streams'}, send rows of both in one file."
        )
        return None if known == name or known in sent else cause

    def misspelled(self, stream: OpenStream, batch: Batch, part: Part) -> list[Fault]:
        if self._policy.direct or batch.rows.only_settles:
            return []
        if not stream.state.rounds and (cause := self._respelling(None, stream.name, batch.streams)):
            return [Fault(row, cause, batch.rows.roles.stream) for row in part.rows.tolist()]
        if not (batch.series.by_key and stream.texts):
            return []
        keys = part.events.records[:, SERIES]
        return [
            Fault(row, cause, batch.rows.roles.series)
            for key, name in _unknown(stream, keys, batch.series.by_key).items()
            if (cause := self._respelling(stream, name, batch.series.by_name))
            for row in part.rows[keys == key].tolist()
        ]

    def _begin(self, among: OpenStream | None, names: Names, receipt: Receipt) -> Names:
        """Remark on any two that differ only in case or spacing. Return them, if they join earlier ones."""
        begun = self._begun[among.name if among else None]
        for name in names:
            if (alike := begun.setdefault(folded(name), name)) != name:
                receipt.remarks += (
                    f'The {"series" if among else "streams"} "{alike}" and "{name}" differ only in case or '
                    "spacing, and were kept apart. If they are one, spell them alike and make the log again.",
                )
        return names if self._earlier(among) else ()

    def introduce(self, stream: OpenStream, events: Events, batch: Batch, receipt: Receipt) -> None:
        """Give the stream the texts that these events are the first to use, and tell of what is new."""
        if not (stream.state.rounds or self._policy.direct):
            receipt.new_streams += self._begin(None, (stream.name,), receipt)
        if categories := batch.rows.categories:
            stream.introduce(_unknown(stream, stream.settings.layout.feedback(events.records), categories))
        if batch.series.by_key and (
            series := _unknown(stream, events.records[:, SERIES], batch.series.by_key)
        ):
            if not self._policy.direct:
                receipt.new_series += self._begin(stream, tuple(series.values()), receipt)
            stream.introduce(series)

    def announce(self, stream: str, columns: Names, receipt: Receipt) -> None:
        """Tell of the columns that joined a stream which had rounds, unless this table began it."""
        if (
            columns
            and not self._policy.direct
            and (self._policy.live or folded(stream) not in self._begun[None])
        ):
            joined = [*receipt.new_columns, *filterfalse(is_feature, columns)]
            receipt.new_columns = tuple(dict.fromkeys(joined))


def _unknown(stream: OpenStream, numbers: Floats, texts: Mapping[float, str]) -> dict[float, str]:
    """Those of the texts that are among the numbers, and that the stream lacks."""
    numbers = numbers.ravel()
    starts_of_runs = numbers[np.diff(numbers, prepend=np.nan) != 0]
    lacking = filterfalse(stream.texts.__contains__, np.unique(starts_of_runs).tolist())
    return {key: texts[key] for key in lacking if key in texts}
