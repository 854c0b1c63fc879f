"""One self-contained page on how a log's decisions fared."""

from concurrent.futures import Executor
from datetime import date

from attrs import evolve

from saol_es.history import History, Log, reading
from saol_es.model.errors import InputError
from saol_es.model.zones import Zone
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.results import Audit
from saol_es.replay.audit.summary import answered
from saol_es.replay.outputs import opened
from saol_es.replay.ranges import End
from saol_es.replay.report import page
from saol_es.replay.report.skimming import is_long
from saol_es.replay.scoring.verdict import Verdict
from saol_es.storage import Location


def report(
    log: Log,
    out: Location,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    as_known_at: str | date | None = None,
    corrections: bool = True,
    executor: Executor | None = None,
) -> Audit:
    """Write a web page on how the decisions fared, and return the audit that it shows. It needs no network.

    Args:
        log: A path, a URL or an open ledger.
        out: The file to write, or "-" for standard output. It may replace only an earlier report.
        first, last, series, timezone, as_known_at, corrections, executor: As in `audit`.
        stream: One of several. With none named, the page shows them all together, and each alone.

    >>> with saol_es.open("prices.saol") as ledger:
    ...     for day, price in ("2024-03-30", 13), ("2024-03-31", 12):
    ...         ledger.observe(ledger.decide({"a": 10, "b": 14}, time=day), price)
    >>> saol_es.report("prices.saol", "prices.html").rounds
    2
    """
    with reading(log) as history, opened(out, [history.store.location]) as file:
        audit, text = _made(
            history, first, last, stream, series, timezone, as_known_at, corrections, executor
        )
        file.write(text.encode())
    return audit


def report_page(
    log: Log,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    as_known_at: str | date | None = None,
    corrections: bool = True,
    executor: Executor | None = None,
) -> str:
    """The page that `report` writes, as text."""
    with reading(log) as history:
        return _made(history, first, last, stream, series, timezone, as_known_at, corrections, executor)[1]


def report_of_backtest(history: History, out: Location, title: str, verdict: Verdict) -> None:
    """Write the page of a backtest's log, which leads with the backtest's own verdict."""
    with opened(out, []) as file:
        file.write(_made(history, title=title, verdict=verdict)[1].encode())


def _made(
    history: History,
    first: End = None,
    last: End = None,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    as_known_at: str | date | None = None,
    corrections: bool = True,
    executor: Executor | None = None,
    title: str = "",
    verdict: Verdict | None = None,
) -> tuple[Audit, str]:
    page.chart_library()  # If it is missing, say so before any work.
    history = history.as_issued()
    question = Question.parse(
        history, first, last, timezone, as_known_at, series=series, corrections=corrections
    )
    selections = [question.select(history.stream(name)) for name in history.stream_names(stream)[:2]]
    # Finding the exact worst interval reads every round, which the page of a long stream does not.
    worst = (None,) if history.settings.problem_type.has_experts and not is_long(selections) else ()
    question = evolve(question, lengths=worst, by="series" if question.is_panel else None)
    audit = answered(history, question, stream, executor)
    if not audit.rounds:
        raise InputError("no round in that range has been scored yet, so there is nothing to draw.")
    audit = audit.as_backtest() if verdict else audit
    return audit, page.render(history, question, audit, executor, title, verdict)
