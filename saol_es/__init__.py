"""Strongly adaptive online learning as an event-sourced, checkpointable state machine.

Start with `backtest` to score a table of forecasts, or with `open` to keep a log of live decisions. `audit`,
`explain`, `report`, `export` and `verify` read a log.

>>> with saol_es.open("load.saol") as ledger:
...     decision = ledger.decide({"gam": 61.0, "gbm": 63.0}, id="a17")
...     ledger.observe("a17", 62.5)
>>> decision.value, saol_es.audit("load.saol").rmse
(62.0, 0.5)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saol_es.model.errors import ConflictError as ConflictError
from saol_es.model.errors import DamagedCacheWarning as DamagedCacheWarning
from saol_es.model.errors import DamagedLogError as DamagedLogError
from saol_es.model.errors import InputError as InputError
from saol_es.model.errors import SaolError as SaolError
from saol_es.model.errors import StoreError as StoreError

if TYPE_CHECKING:
    from saol_es.backtesting import Backtest as Backtest
    from saol_es.backtesting import backtest as backtest
    from saol_es.combining import combine as combine
    from saol_es.display import Table as Table
    from saol_es.ledger import Ledger as Ledger
    from saol_es.ledger import change as change
    from saol_es.ledger import open as open
    from saol_es.model.events import Events as Events
    from saol_es.model.plugins import register as register
    from saol_es.model.settings import Settings as Settings
    from saol_es.reducer import State as State
    from saol_es.reducer import check_learner as check_learner
    from saol_es.reducer import init as init
    from saol_es.reducer import reduce as reduce
    from saol_es.replay.audit import audit as audit
    from saol_es.replay.audit.findings import Comparator as Comparator
    from saol_es.replay.audit.findings import Interval as Interval
    from saol_es.replay.audit.findings import Mix as Mix
    from saol_es.replay.audit.findings import QuantileAudit as QuantileAudit
    from saol_es.replay.audit.findings import Tracking as Tracking
    from saol_es.replay.audit.results import Audit as Audit
    from saol_es.replay.checkpoint import Checkpoint as Checkpoint
    from saol_es.replay.checkpoint import checkpoint as checkpoint
    from saol_es.replay.copying.backup import backup as backup
    from saol_es.replay.copying.erase import Erasure as Erasure
    from saol_es.replay.copying.erase import erase as erase
    from saol_es.replay.copying.event_files import Import as Import
    from saol_es.replay.copying.event_files import import_events as import_events
    from saol_es.replay.copying.prune import Pruning as Pruning
    from saol_es.replay.copying.prune import prune as prune
    from saol_es.replay.explain import explain as explain
    from saol_es.replay.explain.results import Explanation as Explanation
    from saol_es.replay.export import Export as Export
    from saol_es.replay.export import export as export
    from saol_es.replay.export import export_table as export_table
    from saol_es.replay.past_state import PastState as PastState
    from saol_es.replay.past_state import state_at as state_at
    from saol_es.replay.report import report as report
    from saol_es.replay.status import Status as Status
    from saol_es.replay.status import status as status
    from saol_es.replay.verify import Verification as Verification
    from saol_es.replay.verify import verify as verify
    from saol_es.replay.what_if import WhatIf as WhatIf
    from saol_es.replay.what_if import what_if as what_if
    from saol_es.service import serve as serve
    from saol_es.writing.changes import SettingsChange as SettingsChange
    from saol_es.writing.live.decision import Decision as Decision
    from saol_es.writing.receipt import Receipt as Receipt

__version__ = "3.0.0"

# Each name is imported when first used, since numba takes longer to load than an audit takes to run.
_HOMES = {
    "Audit": "replay.audit.results",
    "Backtest": "backtesting",
    "Checkpoint": "replay.checkpoint",
    "Comparator": "replay.audit.findings",
    "Decision": "writing.live.decision",
    "Erasure": "replay.copying.erase",
    "Events": "model.events",
    "Explanation": "replay.explain.results",
    "Export": "replay.export",
    "Import": "replay.copying.event_files",
    "Interval": "replay.audit.findings",
    "Ledger": "ledger",
    "Mix": "replay.audit.findings",
    "PastState": "replay.past_state",
    "Pruning": "replay.copying.prune",
    "QuantileAudit": "replay.audit.findings",
    "Receipt": "writing.receipt",
    "Settings": "model.settings",
    "SettingsChange": "writing.changes",
    "State": "reducer",
    "Status": "replay.status",
    "Table": "display",
    "Tracking": "replay.audit.findings",
    "Verification": "replay.verify",
    "WhatIf": "replay.what_if",
    "audit": "replay.audit",
    "backtest": "backtesting",
    "backup": "replay.copying.backup",
    "change": "ledger",
    "check_learner": "reducer",
    "checkpoint": "replay.checkpoint",
    "combine": "combining",
    "erase": "replay.copying.erase",
    "explain": "replay.explain",
    "export": "replay.export",
    "export_table": "replay.export",
    "import_events": "replay.copying.event_files",
    "init": "reducer",
    "open": "ledger",
    "prune": "replay.copying.prune",
    "reduce": "reducer",
    "register": "model.plugins",
    "report": "replay.report",
    "serve": "service",
    "state_at": "replay.past_state",
    "status": "replay.status",
    "verify": "replay.verify",
    "what_if": "replay.what_if",
}
__all__ = ["ConflictError", "DamagedCacheWarning", "DamagedLogError", "InputError", "SaolError", "StoreError"]
if not TYPE_CHECKING:
    __all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
