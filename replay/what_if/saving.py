"""Writing a what-if run as a log of its own. Saving it again adds only what is new."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path

from attrs import asdict

from saol_es.history import History, StreamHistory, Tip
from saol_es.history.alignment import joined, under, union
from saol_es.history.catalog import record_names
from saol_es.ledger import Ledger
from saol_es.ledger import open as open_log
from saol_es.model.errors import ConflictError, InputError
from saol_es.model.events import FOREIGN, ISSUED, KIND, KNOWN, OUTCOME, ROUND, TIME, Events, Layout
from saol_es.replay.copying.event_files import require_equal
from saol_es.replay.ranges import events_through
from saol_es.replay.what_if.variants import Variant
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
    # A ledger that was open is left open.
    with (
        nullcontext(target)
        if isinstance(target, Ledger)
        else open_log(target, **asdict(variant.settings)) as ledger
    ):
        require_equal(ledger.settings, variant.settings)
        before, passed, total = ledger.history(), 0, sum(tip.events for tip in tips.values())
        conflict = ConflictError(f"{before.name} already holds other events. Save the run under a new name.")
        if before.tips().keys() - history.tips().keys():
            raise conflict
        mark_once = cache(partial(_mark_as_replayed, ledger, history, tips, variant))
        for name, tip in tips.items():
            held, start = before.stream_at(name), passed
            for events in variant.events(history.stream_at(name, tip)):
                shared = min(max(0, held.size - (passed - start)), len(events))
                if shared and not _holds(held, passed - start, events.slice(0, shared)):
                    raise conflict
                if shared < len(events):
                    mark_once()
                    ledger.append(events.slice(shared, len(events)), name)
                passed += len(events)
                if on_progress:
                    on_progress(passed / total)
        return ledger.history().head()


def _mark_as_replayed(ledger: Ledger, history: History, tips: dict[str, Tip], variant: Variant) -> None:
    """Call this before writing any event, so that no crash leaves a replayed decision that looks live.

    The names of series and categories go ahead of the events too, as does how later files are to be read.
    """
    saved, change = ledger.history(), Change()
    rounds, roles = dict(saved.replayed), read_note(history.store, ROLES)
    for name, tip in tips.items():
        stream, known = history.stream_at(name, tip), saved.names(name)
        record_names(change, name, {key: text for key, text in stream.texts.items() if key not in known})
        replayed = StreamHistory(stream.blocks, events_through(stream, variant.span)).round_count
        rounds[name] = max(rounds.get(name, 0), replayed)
    if roles and variant.left_out:
        kept = roles.get("columns") and [name for name in roles["columns"] if name not in variant.left_out]
        roles |= {"columns": kept, "ignore": sorted(variant.left_out.union(roles.get("ignore", ())))}
    notes = {
        REPLAYED: rounds,
        ROLES: not saved.roles and roles,
        TIMEZONE: not variant.settings.timezone and history.zone,
    }
    change.notes.update({name: pack_note(name, value) for name, value in notes.items() if value})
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
