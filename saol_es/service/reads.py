"""The routes that read, each as its command would. They run in a reader's process."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta

import saol_es
from saol_es.display import json_text
from saol_es.model.errors import InputError
from saol_es.service.replies import Reply


def status(log: str) -> Reply:
    """The log's counts, settings and hashes, as `saol status --json` gives them."""
    return _as_json(saol_es.status(log))


def audit(log: str, **options: Any) -> Reply:
    """The decisions beside the best choice in hindsight, as `saol audit --json` gives them."""
    return _as_json(saol_es.audit(log, **options))


def explain(log: str, round: str | None = None, id: str | None = None, **options: Any) -> Reply:
    """Why one decision was what it was, as `saol explain --json` gives it. Give `round` or `id`."""
    if (name := id if round is None else round) is None:
        raise InputError("name the round, as in ?round=17 or ?id=order-17.")
    # Beside `round`, `id` is the command's flag.
    return _as_json(saol_es.explain(log, name, by_id=round is None or id not in (None, "false"), **options))


def checkpoint(log: str) -> Reply:
    """A checkpoint of the log as it is now. Saved as a file, it serves `saol verify --since`."""
    return Reply(saol_es.checkpoint(log).text().encode())


def report(log: str, **options: Any) -> Reply:
    """The page that `saol report` writes."""
    from saol_es.replay.report import report_page

    return Reply(report_page(log, **options).encode(), media_type="text/html; charset=utf-8")


def _as_json(result: object) -> Reply:
    return Reply(json_text(result).encode() + b"\n")


_Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
_WHERE: dict[str, Any] = {"stream": str, "series": str, "timezone": str}
_RANGE = _WHERE | {"from": str, "to": str, "as_known_at": str, "corrections": bool}
_AUDIT = _RANGE | {
    "by": Literal["day", "week", "month", "quarter", "year", "horizon", "series"],
    "loss": Literal["square", "absolute", "pinball", "percentage", "log", "linear", "quadratic"],
    "quantile": float,
    "mix": bool,
    "switches": _Count,
    "worst": bool,
    "window": list[_Count],
    "expected": bool,
    "bound": bool,
}
# Each route's function, and the type of each option that it takes. None can name a path or a plugin.
READS: dict[str, tuple[Callable[..., Reply], dict[str, Any]]] = {
    "/status": (status, {}),
    "/audit": (audit, _AUDIT),
    "/explain": (explain, _WHERE | {"round": str, "id": str}),
    "/checkpoint": (checkpoint, {}),
    "/report": (report, _RANGE),
}
