"""What a log says of itself, with no event read: its settings, its notes and where its streams end."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgpack

from saol_es.history.eras import Era, chained
from saol_es.model.errors import DamagedLogError, InputError, StaleWriteError
from saol_es.model.events import Counts
from saol_es.model.settings import Settings
from saol_es.storage.block import Tip
from saol_es.storage.codec import damaged, open_envelope
from saol_es.storage.sealed import (
    BEGUN,
    COUNTS,
    ERAS,
    ERASED,
    LEAST_SIZE,
    PRUNED,
    REPLAYED,
    ROLES,
    SETTINGS,
    TIMEZONE,
    names_kind,
    pack_note,
    read_note,
    unpack_note,
)
from saol_es.storage.store import Change, Store


class Catalog:
    """Each stream is seen as it was when first asked for, whatever a writer adds meanwhile."""

    def __init__(self, store: Store, era: int | None = None) -> None:
        """Given an `era`, later changes of settings are ignored."""
        self.store, self.name = store, store.name
        self._notes: dict[tuple[str, str], bytes | None] = {}
        if self.note(SETTINGS) is None:
            if store.streams():
                raise DamagedLogError(f"{store.name} has lost its settings. Restore it from a backup.")
            raise InputError(f"{store.name} holds no log yet.")
        self.eras = chained(self.note(SETTINGS), (self.note(ERAS) or ())[:era])
        self.era, self.origin = self.eras[-1], self.eras[0].hash
        self.settings = self.era.settings
        self.layouts = [one.settings.layout for one in self.eras]
        self._tips: dict[str, Tip] = {}
        self._has_all_tips = False

    def packed_note(self, name: tuple[str, str]) -> bytes | None:
        """A note as it was when first asked for."""
        if name not in self._notes:
            self._notes[name] = self.store.note(*name)
        return self._notes[name]

    def note(self, name: tuple[str, str]) -> Any:
        return unpack_note(name, self.packed_note(name))

    @cached_property
    def pruned(self) -> dict[str, Tip]:
        """The streams whose first events were pruned or erased, each with its tip as of the last of those.

        After a cut inside a block, the tip's position is the last of the block before.
        """
        return {name: Tip(*tip) for name, tip in self.note(PRUNED) or ()}

    def cut_of(self, stream: str) -> Tip:
        """The stream's entry in `pruned`, or a blank tip if it has lost nothing."""
        return self.pruned.get(stream) or Tip()

    @cached_property
    def erased(self) -> dict[str, int]:
        """When each erased stream was erased."""
        return {name[1]: unpack_note(name, packed) for name, packed in self.store.notes(ERASED).items()}

    @cached_property
    def replayed(self) -> dict[str, int]:
        return dict(self.note(REPLAYED) or ())

    @property
    def zone(self) -> str | None:
        """The name of the log's time zone, if it was given one. Before format 3 it is outside the chain."""
        return self.settings.timezone or None if self.settings.format > 2 else read_note(self.store, TIMEZONE)

    @property
    def was_shared(self) -> bool:
        """Whether several writers could commit at once, to this log or to the one that it is a copy of."""
        return self.store.shared or self.store.note(*BEGUN) is not None

    @property
    def roles(self) -> dict[str, Any]:
        """By role, the columns that the log's sources were read from."""
        return {role: name for role, name in (read_note(self.store, ROLES) or {}).items() if name}

    @property
    def assumed(self) -> str | None:
        """What was assumed, if issue or known times had to be filled in."""
        return self.roles.get("assumed")

    def names(self, stream: str) -> dict[float, str]:
        """The texts that the stream's records hold as numbers: the names of its series, or its categories."""
        found: dict[float, str] = {}
        for name, packed in self.store.notes(names_kind(stream)).items():
            found.update(zip(*unpack_note(name, packed), strict=True))
        return found

    def counts(self) -> Counts:
        """Of all streams, as far as they are in format 3."""
        each = (unpack_note(name, packed) for name, packed in self.store.notes(COUNTS).items())
        return Counts(*map(sum, zip(*each, strict=True)))

    def is_current(self, names: Iterable[tuple[str, str]] = (SETTINGS, ERAS, PRUNED)) -> bool:
        """Whether the log has had no change of settings, and no pruning, since it was opened."""
        return all(self.packed_note(name) == self.store.note(*name) for name in names)

    def require_current(self, note: tuple[str, str]) -> None:
        """What looks like damage may only be a change that another process has just made."""
        if not self.is_current([note]):
            cause = "was pruned" if note == PRUNED else "had its settings changed"
            raise StaleWriteError(f"{self.name} {cause} while it was being read. Try again.")

    def read_tips(self, names: Sequence[str] | None = None) -> dict[str, Tip]:
        """The ends of those streams, or of all, as they are now."""
        tips = {name: open_envelope(name, *row).tip for name, row in self.store.tips(names).items()}
        for name in self._tips.keys() & (names or ()):
            if tips.get(name, Tip()).events < self._tips[name].events:
                raise damaged(name, self._tips[name].block, "it cannot be found again")
        for name, tip in tips.items():
            if not 0 <= tip.era < len(self.eras):
                self.require_current(ERAS)
                raise damaged(name, tip.block, "it names settings that the log does not hold")
        return tips

    def tips(self) -> dict[str, Tip]:
        """The end of every stream, in order of name."""
        if not self._has_all_tips:
            (least, _), found = self._marked_size(), self.read_tips()
            if (events := sum(tip.events for tip in found.values())) < least:
                raise DamagedLogError(
                    f"{self.name} held {least:,} events when a writer last closed it, and now holds "
                    f"{events:,}: "
                    "the end of a stream was cut off. Restore it from a backup."
                )
            self._tips, self._has_all_tips = dict(sorted((found | self._tips).items())), True
        return self._tips

    def _marked_size(self) -> tuple[int, int]:
        """The events and streams that the log had when a writer last closed it."""
        return read_note(self.store, LEAST_SIZE) or (0, 0)

    def head(self) -> str:
        """The hash of the whole history."""
        return self.era.combined({name: tip.head for name, tip in self.tips().items()})


def record_names(change: Change, stream: str, texts: Mapping[float, str]) -> None:
    """Add to a change the texts behind some numbers. Its content names the note, so none is lost."""
    if texts:
        body = list(texts), list(texts.values())
        name = names_kind(stream), hashlib.sha256(msgpack.packb(body)).hexdigest()[:32]
        change.notes[name] = pack_note(name, body)


def record_creation(change: Change, settings: Settings) -> None:
    """Add to a change what makes a new log."""
    change.expected_notes[SETTINGS] = None
    change.notes[SETTINGS] = pack_note(SETTINGS, settings.to_bytes())
    change.format = max(change.format, settings.format)


def record_change(log: Catalog, change: Change, settings: Settings) -> None:
    """Add to a change what gives the log these settings. Once that is committed, open the log anew."""
    tips = log.read_tips()
    if settings.format > 2 and not settings.timezone:
        settings = settings.changed(timezone=log.zone)
    if len(log.eras) == 1 and not tips:
        record_creation(change, settings)
        change.expected_notes[BEGUN] = None
    else:
        starts = {name: (tip.events, tip.rounds) for name, tip in log.pruned.items()}
        # Commit times order a change among the events, even after the clock was set back.
        earlier = (log.era.committed, *(tip.committed for tip in tips.values()))
        now = max(time.time_ns() // 1000, max(earlier) + 1)
        era = Era(len(log.eras), settings, b"", settings.timezone or log.zone or "UTC", starts, now)
        change.notes[ERAS] = pack_note(ERAS, [one.as_stored() for one in (*log.eras[1:], era)])
        change.format = max(change.format, settings.format, 2)
    change.expected_notes |= {name: log.packed_note(name) for name in (SETTINGS, ERAS, PRUNED)}
