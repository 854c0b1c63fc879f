"""The page itself: one file that holds its words, its data, its script and the chart library."""

import shlex
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import cache
from html import escape
from importlib.resources import files
from math import inf
from pathlib import Path
from string import Template
from typing import Any

from attrs import asdict

from saol_es.display import as_html, text_of
from saol_es.display.table import facts_html
from saol_es.history import History
from saol_es.history.alignment import union
from saol_es.model.errors import InputError
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.options import spelled
from saol_es.model.times import to_local
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.results import Audit
from saol_es.replay.report import words
from saol_es.replay.report.data import page_data
from saol_es.replay.report.packing import compressed
from saol_es.replay.scoring.verdict import Verdict
from saol_es.storage import is_server

_MOST_BYTES = 5_900_000
_FEATURES_NAMED = 30
_SCRIPTS = (
    "data",
    "periods",
    "figures",
    "filling",
    "chart",
    "verdict",
    "accuracy",
    "forecasts",
    "weights",
    "page",
)


@cache
def chart_library() -> str:
    try:
        return compressed((files("plotly") / "package_data" / "plotly.min.js").read_bytes())
    except ImportError:
        raise InputError(
            'a report needs plotly. In a clone of saol-es, run: pip install ".[report]"'
        ) from None


def render(
    history: History,
    question: Question,
    audit: Audit,
    executor: Executor | None,
    title: str,
    verdict: Verdict | None,
) -> str:
    """A backtest gives the title and the verdict. Any other page has its own."""
    settings, here = history.settings, files(__package__)
    # A page is handed to others, so it does not say which folder the log is in.
    name = history.name if is_server(history.store.location) else Path(history.name).name
    # No command can open a log that was only in memory.
    is_kept = history.name != ":memory:"
    command = _command(name, audit, len(history.tips())) if is_kept else []
    title = title or (name if is_kept else "A log in memory")
    texts = words.for_page(settings) | {
        "title": ": ".join(filter(None, (title, audit.stream, audit.only_series))),
        "command": shlex.join([*command, *_whole_range(question)]) if is_kept else "",
        "unless_kept": "" if is_kept else "hidden",
    }
    parts = {key: escape(text) for key, text in texts.items()} | {
        "cautions": "".join(f"<li>{escape(spelled(line))}</li>" for line in audit.cautions()),
        "audit": as_html(audit.view()),
        "hashes": facts_html({"head": history.head(), "state": history.state()}),
        "library": chart_library(),
        "style": (here / "page.css").read_text("utf-8"),
        "script": "".join((here / f"{script}.js").read_text("utf-8") for script in _SCRIPTS),
    }
    tested = verdict or words.panel_verdict(audit)
    more = words.for_script(settings, audit) | {
        "command": command,
        "tested": tested and asdict(tested),
        "origins": _origins(history, audit),
    }
    template = Template((here / "page.html").read_text("utf-8"))
    room = _MOST_BYTES - len(template.substitute(parts, data="").encode())
    return template.substitute(parts, data=page_data(history, question, audit, executor, more, room))


def _origins(history: History, audit: Audit) -> dict[str, Any]:
    """How the rounds of the whole range came about."""
    routed = history.tips() if history.settings.layout.is_paired else ()
    columns = union(history.stream(name).all_columns for name in routed)
    features = sorted(column.removeprefix(FEATURE_MARK) for column in columns if is_feature(column))
    counts = {"backtested": audit.backtested, "live": audit.live, "foreign": audit.foreign}
    return {
        origin: count and ("All" if count == audit.rounds else f"{count:,} of the")
        for origin, count in counts.items()
    } | {
        "rounds": audit.rounds,
        "pending": audit.pending,
        "timing": audit.timing,
        "hasChanges": bool(audit.changes),
        "knownAt": audit.as_known_at and text_of(audit.as_known_at),
        "features": ", ".join(features[:_FEATURES_NAMED]),
        "moreFeatures": len(features[_FEATURES_NAMED:]),
    }


def _command(name: str, audit: Audit, streams: int) -> list[str]:
    """What audits any period of the report, once its ends are added."""
    options = {
        # Python calls a fixed offset UTC+02:00, and the option calls it +02:00.
        "timezone": audit.earliest and (audit.timezone.removeprefix("UTC") or "UTC"),
        "stream": audit.stream if streams > 1 else None,
        "series": audit.only_series,
        "as-known-at": audit.as_known_at,
    }
    return ["saol", "audit", name, *_spelled(options), *([] if audit.is_corrected else ["--no-corrections"])]


def _whole_range(question: Question) -> list[str]:
    """The options that make that command print the report's own audit."""
    span, zone = question.span, question.zone
    options = {
        "from": to_local(span.earliest, zone) or (f"{span.first:.0f}" if span.first > 1 else None),
        "to": to_local(span.latest, zone) or (f"{span.last:.0f}" if span.last < inf else None),
        "by": question.by,
    }
    return [*_spelled(options), *(["--worst"] if question.lengths else [])]


def _spelled(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={text_of(value)}" for name, value in options.items() if value is not None]
