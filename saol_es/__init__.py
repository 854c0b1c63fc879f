"""Strongly adaptive online learning as an event-sourced, checkpointable state machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saol_es.errors import (
    ConflictError,
    DamagedCacheWarning,
    DamagedLogError,
    InputError,
    SaolError,
    StoreError,
)

if TYPE_CHECKING:
    from saol_es.events import Events
    from saol_es.ledger import Ledger, open
    from saol_es.plugins import register
    from saol_es.reducer import check_learner, init, reduce
    from saol_es.settings import Settings
    from saol_es.writing.decision import Decision
    from saol_es.writing.receipt import Receipt

# Each name is imported when first used, since numba takes longer to load than an audit takes to run.
_HOMES = {
    "Decision": "writing.decision",
    "Events": "events",
    "Ledger": "ledger",
    "Receipt": "writing.receipt",
    "Settings": "settings",
    "check_learner": "reducer",
    "init": "reducer",
    "open": "ledger",
    "reduce": "reducer",
    "register": "plugins",
    "audit": "replay.audit",
    "backup": "replay.backup",
    "explain": "replay.explain",
    "export": "replay.export",
    "export_table": "replay.export",
    "import_events": "replay.event_files",
    "report": "replay.report",
    "state_at": "replay.past_state",
    "status": "replay.status",
    "verify": "replay.verify",
    "what_if": "replay.what_if",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
