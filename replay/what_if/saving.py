"""Writing a what-if run as a log of its own. Saving it again adds only what is new."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from attrs import asdict

from saol_es.history import History, StreamHistory, Tip
from saol_es.history.alignment import joined, under, union
from saol_es.history.catalog import record_names
from saol_es.ledger import Ledger
from saol_es.ledger import open as open_log
from saol_es.model.errors import ConflictError, InputError
from saol_es.model.events import FOREIGN, ISSUED, KIND, KNOWN, OUTCOME, ROUND, TIME, Events, Layout
from saol_es.model.settings import Settings
from saol_es.replay.copying.event_files import require_equal
from saol_es.replay.what_if.variants import Variant, events_through
from saol_es.storage import Location
from saol_es.storage.sealed import REPLAYED, ROLES, TIMEZONE, pack_note, read_note
from saol_es.storage.store import Change


def save_variant(
    history: History,
    tips: dict[str, Tip],
    variant: Variant,
    target: Location | Ledger,
    on_progress: Callable[[float], object] | None,
) -> str:
    """Return the saved log's head."""
    if _is_same_log(history, target):
        raise InputError(f"{history.name} is the log being replayed. Save the run under a new name.")
    if history.pruned.keys() & tips.keys():
        raise InputError(
            f"{history.name} was pruned, and a saved run needs every round from the first. Use `saol change`."
        )
    with _ledger_with(target, variant.settings) as ledger:
        before, passed, total = ledger.history(), 0, sum(tip.events for tip in tips.values())
        other_history = ConflictError(
            f"{before.name} already holds other events. Save the run under a new name."
        )
        if before.tips().keys() - history.tips().keys():
            raise other_history
        marked = False
        for name, tip in tips.items():
            held, position = before.stream_at(name, before.tips().get(name, Tip())), 0
            for events in variant.events(history.stream_at(name, tip)):
                shared = min(max(0, held.size - position), len(events))
                if shared and not _holds(held, position, events.slice(0, shared)):
                    raise other_history
                if shared < len(events):
                    if not marked:
                        _mark_as_replayed(ledger, history, tips, variant)
                        marked = True
                    ledger.append(events.slice(shared, len(events)), name)
                position, passed = position + len(events), passed + len(events)
                if on_progress:
                    on_progress(passed / total)
        _adopt_roles(ledger, variant.roles(read_note(history.store, ROLES)))
        return ledger.history().head()


@contextmanager
def _ledger_with(log: Location | Ledger, settings: Settings) -> Iterator[Ledger]:
    """Open or make a log that has exactly these settings. A ledger that was open is left open."""
    opened: AbstractContextManager[Ledger] = (
        nullcontext(log) if isinstance(log, Ledger) else open_log(log, **asdict(settings))
    )
    with opened as ledger:
        require_equal(ledger.settings, settings)
        yield ledger


def _adopt_roles(ledger: Ledger, roles: Mapping[str, Any] | None) -> None:
    """Let later files be read as they were by the log that the events came from."""
    store = ledger.history().store
    if roles and store.note(*ROLES) is None:
        store.commit(Change(notes={ROLES: pack_note(ROLES, roles)}))


def _mark_as_replayed(ledger: Ledger, history: History, tips: dict[str, Tip], variant: Variant) -> None:
    """Call this before writing any event, so that no crash leaves a replayed decision that looks live.

    The names of series and categories go ahead of the events too.
    """
    rounds, change, saved = (
        dict(read_note(ledger.history().store, REPLAYED) or {}),
        Change(),
        ledger.history(),
    )
    for name, tip in tips.items():
        stream, known = history.stream_at(name, tip), saved.names(name)
        record_names(change, name, {key: text for key, text in stream.texts.items() if key not in known})
        rounds[name] = max(
            rounds.get(name, 0),
            StreamHistory(stream.blocks, events_through(stream, variant.span)).round_count,
        )
    change.notes[REPLAYED] = pack_note(REPLAYED, rounds)
    if history.zone and not variant.settings.timezone:
        change.notes[TIMEZONE] = pack_note(TIMEZONE, history.zone)
    with ledger.exclusive() as store:
        store.commit(change)


def _is_same_log(history: History, target: Location | Ledger) -> bool:
    if isinstance(target, Ledger):
        return target.history().store is history.store
    source = history.store.location
    return os.fspath(target) == source or (
        Path(target).exists() and Path(source).exists() and Path(target).samefile(source)
    )


def _holds(held: StreamHistory, after: int, offered: Events) -> bool:
    layout, parts = held.settings.layout, list(held.events(after, after + len(offered)))
    columns = union(part.columns for part in (*parts, offered))
    stored = joined(layout, parts, columns, parts[-1].labels)
    return _given(layout, stored) == _given(layout, under(layout, offered, columns))


def _given(layout: Layout, events: Events) -> tuple[object, ...]:
    """The parts of the events that came from the user, and not from a rule."""
    fields = events.records[:, [KIND, ROUND, TIME, ISSUED, KNOWN, FOREIGN, OUTCOME]]
    values = layout.by_column(events.records)[..., int(layout.is_paired) :]
    return (
        events.labels,
        events.id_bytes(),
        fields.tobytes(),
        values.tobytes(),
        layout.series(events.records).tobytes(),
    )
