"""Making a log, choosing the revision of its rule, and unmaking a log whose first write failed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from saol_es.history import History, record_creation
from saol_es.model.errors import SaolError, StaleWriteError
from saol_es.model.setting_values import FORMATS
from saol_es.model.settings import Settings
from saol_es.reducer import init
from saol_es.storage.sealed import PINNED, SETTINGS, pack_note, read_note
from saol_es.storage.sqlite import SQLiteStore
from saol_es.storage.store import Change, Store


def establish(store: Store, options: Mapping[str, Any], is_blank: bool) -> History:
    """The store's log, made with these options or checked against them."""
    if is_blank and not store.streams():
        settings, change = Settings(**options), Change()
        init(settings)  # A missing plugin is refused before the log exists.
        record_creation(change, settings)
        with suppress(StaleWriteError):
            store.commit(change)
    log = History(store)
    log.settings.require(**options)
    log.check_length()
    init(log.settings)
    # A copy of a log is made with all of its settings, which is no choice of revision.
    if options.get("format") is None:
        pin_if_asked(log, options)
    return log


def is_due_a_revision(log: History) -> bool:
    """Whether the log is to move to the newest form of its rule.

    One from an earlier release is, unless it was pinned or its maker chose an older revision than there was.
    """
    settings, first_format = log.settings, log.eras[0].settings.format
    if first_format == FORMATS[-1] or settings.revision < settings.newest_revision(first_format):
        return False
    is_behind = settings.revision < settings.newest_revision()
    return is_behind and read_note(log.store, PINNED) != settings.revision


def pin(change: Change, revision: int) -> None:
    change.notes[PINNED] = pack_note(PINNED, revision)


def asks_for_rule(options: Mapping[str, Any]) -> bool:
    return options.get("revision") is not None or options.get("learner") == "exp3s"


def pin_if_asked(log: History, options: Mapping[str, Any]) -> bool:
    if not asks_for_rule(options) or not is_due_a_revision(log):
        return False
    pin(change := Change(), log.settings.revision)
    log.store.commit(change)
    return True


def close_store(store: Store, removes_if_empty: bool) -> None:
    """A file that a failed first write left empty is removed, so that its settings bind no one."""
    with suppress(SaolError):
        if (
            removes_if_empty
            and isinstance(store, SQLiteStore)
            and not store.streams()
            and store.notes().keys() <= {SETTINGS}
        ):
            store.remove_on_close()
    store.close()
