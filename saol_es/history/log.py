"""A log, opened for reading."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from copy import copy
from typing import NamedTuple, Protocol, runtime_checkable

from saol_es.history.blocks import Blocks
from saol_es.history.catalog import Catalog
from saol_es.history.eras import with_levels
from saol_es.history.stream import StreamHistory
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.storage import Location, open_store
from saol_es.storage.block import Tip
from saol_es.storage.sealed import (
    PARKED,
    REJECTED,
    unpack_note,
)

_MOST_STREAMS_CHECKED = 1_000


class RejectNote(NamedTuple):
    """A record that was set aside, as it is stored."""

    set_aside: int
    line: int
    reason: str
    text: str
    # The record's own, where they could be read. Releases 1.0 and 2.0 noted neither.
    stream: str | None = None
    time: float | None = None

    def may_be_of(self, stream: str) -> bool:
        """With no stream noted: whether it has the name as a word, or each part of a joined name."""
        if self.stream is not None:
            return self.stream == stream

        def mentions(part: str) -> bool:
            spellings = "|".join(map(re.escape, {part, json.dumps(part)[1:-1], part.replace('"', '""')}))
            return bool(re.search(rf"(?<![\w.-])({spellings})(?![\w.-])", self.text or self.reason))

        return not stream or all(map(mentions, stream.split("/")))


class History(Catalog):
    """A log and its streams."""

    # Set by a writer: the hash of a stream's state at a tip if that is in memory, or else nothing.
    digest_at_hand: Callable[[str, Tip], bytes] | None = None

    def as_issued(self) -> "History":
        """A view for scoring and showing, whose records have the quantile levels of every era."""
        levels = tuple(sorted({level for layout in self.layouts for level in layout.levels}))
        of_experts = any(layout.has_expert_quantiles for layout in self.layouts)
        if (levels, of_experts) == (self.settings.quantiles, self.settings.expert_quantiles):
            return self
        view = copy(self)
        view.settings = with_levels(self.settings, levels, of_experts)
        return view

    def check_length(self) -> None:
        """Find a cut-off end before using just one stream, unless there are too many to do so quickly."""
        if not self._has_all_tips and 0 < self._marked_size()[1] <= _MOST_STREAMS_CHECKED:
            self.tips()

    def stream(self, name: str | None = None) -> StreamHistory:
        """The named stream, or the only one."""
        if name is None:
            name = next(iter(self.tips()), "")
            if len(self.tips()) > 1:
                raise InputError(
                    f"{self.name} has {len(self.tips()):,} streams. Name one, as in ",
                    Option("stream", name),
                    ".",
                )
        self.check_length()
        if name not in self._tips and not self._has_all_tips:
            self._tips |= self.read_tips([name])
        if name not in self._tips and (name or self.tips()):
            known = ", ".join(map(repr, list(self.tips())[:5])) or "none"
            raise InputError(f"{self.name} has no stream {name!r}. Its first streams are: {known}.")
        return self.stream_at(name, self._tips.get(name, Tip()))

    def stream_names(self, name: str | None = None) -> list[str]:
        """Those of all the streams that still have events, or else just this one."""
        if name is None:
            return [
                one for one, tip in self.tips().items() if tip.events > self.pruned.get(one, Tip()).events
            ]
        stream = self.stream(name)
        if stream.size and stream.size == stream.pruned.events:
            raise stream.blocks.pruned_error()
        return [name] if stream.size else []

    def stream_at(self, name: str, tip: Tip | None = None) -> StreamHistory:
        """The stream as far as that tip, or as far as it goes. One that the log lacks is empty."""
        return StreamHistory(Blocks(self, name, self.tips().get(name, Tip()) if tip is None else tip))

    def state(self) -> str:
        """The hash of every stream's reducer state."""
        return self.era.combined(
            {name: tip.state or self._digest(name, tip) for name, tip in self.tips().items()}
        )

    def _digest(self, name: str, tip: Tip) -> bytes:
        if self.digest_at_hand and (digest := self.digest_at_hand(name, tip)):
            return digest
        from saol_es.history.cursor import Cursor  # Loads numba, which most reads never need.

        return Cursor(self.stream(name)).seek(tip.events).digest()

    def parked_count(self) -> int:
        return sum(len(unpack_note(name, packed)) for name, packed in self.store.notes(PARKED).items())

    def rejected(self) -> list[RejectNote]:
        return sorted(self.reject_notes().values(), key=lambda note: note[:4])

    def reject_notes(self) -> dict[tuple[str, str], RejectNote]:
        notes = self.store.notes(REJECTED).items()
        return {name: RejectNote(*unpack_note(name, packed)) for name, packed in notes}


@runtime_checkable
class HasHistory(Protocol):
    def history(self) -> History: ...


# What every reading function takes: a path or URL, or a ledger that is open.
Log = Location | HasHistory | History


@contextmanager
def reading(log: Log) -> Iterator[History]:
    if isinstance(log, History | HasHistory):
        yield log if isinstance(log, History) else log.history()
    else:
        with closing(open_store(log)) as store:
            yield History(store)
