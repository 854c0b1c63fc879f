"""The write side: a log, open for deciding, observing and ingesting."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any, NoReturn, Self, Unpack

from attrs import evolve

from saol_es.history import History
from saol_es.history import reading as opened_for_reading
from saol_es.model.errors import InputError
from saol_es.model.events import Events
from saol_es.model.setting_values import SettingOptions
from saol_es.model.settings import Settings
from saol_es.model.times import Moment
from saol_es.storage import Location, open_store
from saol_es.storage.sealed import SETTINGS
from saol_es.storage.store import Store
from saol_es.writing import changes, sources
from saol_es.writing.changes import SettingsChange
from saol_es.writing.commit import upkeep
from saol_es.writing.commit.creation import close_store, establish
from saol_es.writing.commit.writer import Writer
from saol_es.writing.intake import Listener
from saol_es.writing.live.arguments import name_or_blank
from saol_es.writing.live.calls import (
    Context,
    Decide,
    Features,
    Key,
    Observe,
    Outcome,
    PlainDecide,
    PlainObserve,
    decisions_of,
    outcomes_of,
)
from saol_es.writing.live.decision import Decision
from saol_es.writing.live.dispatch import Dispatcher, Result
from saol_es.writing.live.future import combined
from saol_es.writing.matching.policy import FEED, Policy
from saol_es.writing.reading import ReadingOptions
from saol_es.writing.receipt import Receipt

Outcomes = Mapping[Any, Outcome] | Iterable[tuple[Key, Outcome]]
# One moment for all the rounds of a call, or one for each.
Moments = Moment | Iterable[Moment | None] | None
SeriesNames = str | int | Iterable[str | int | None] | None


class Ledger:
    """A log that is open for writing, made by `open`.

    Every write is durable before it returns, and safe to retry. Threads may share a ledger, but a forked
    process may not. After any `SaolError` the ledger is still usable.

    >>> with saol_es.open("load.saol") as ledger:
    ...     decision = ledger.decide({"gam": 61.0, "gbm": 63.0}, id="a17")
    ...     ledger.observe("a17", 62.4)
    >>> decision.value
    62.0
    """

    def __init__(self, writer: Writer, is_new: bool) -> None:
        self._writer, self._live, self._is_new = writer, Dispatcher(writer), is_new

    @property
    def settings(self) -> Settings:
        """The settings under which new rounds are decided."""
        return self._writer.log.settings

    def ingest(
        self,
        source: Any,
        *more: Any,
        append: bool = False,
        arrival_order: bool = False,
        corrections: bool = False,
        rejects: bool = False,
        on_batch: Listener = None,
        **reading: Unpack[ReadingOptions],
    ) -> Receipt:
        """Decide and learn from a table's rows. Those that the log already holds change nothing.

        Args:
            source, more: Files, folders, "-" for standard input, data frames, or a list of dicts.
            append: Rows with no id or time are all new, and are not matched by position.
            arrival_order: Take rows as they come, whatever their times.
            corrections: Take a revised outcome as a correction.
            rejects: Set bad rows aside in the log, and go on.
            on_batch: Called with the receipt of each commit.
            reading: Which column is which (`outcome`, `time`, `issued`, ...), and how the file is written.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.ingest([{"time": "2025-01-01", "y": 62.4, "gam": 61.2, "gbm": 63.0}]).added
        1
        """
        policy = Policy(append=append, arrival_order=arrival_order, corrections=corrections, rejects=rejects)
        return sources.ingest(self._writer, [source, *more] if more else source, policy, reading, on_batch)

    def follow(
        self,
        source: str | os.PathLike[str],
        *,
        stop: threading.Event | None = None,
        until_idle: bool = False,
        corrections: bool = False,
        on_batch: Listener = None,
        **reading: Unpack[ReadingOptions],
    ) -> Receipt:
        """Take in a feed from where it was left. Bad records are set aside, and early outcomes wait.

        Args:
            source: A growing JSON Lines file, or a nats:// subject.
            stop: Ends it once set.
            until_idle: End once nothing more is waiting.
            corrections, on_batch, reading: As for `ingest`.

        >>> from pathlib import Path
        >>> _ = Path("feed.jsonl").write_text('{"id": "r1", "gam": 61.2}\\n')
        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.follow("feed.jsonl", until_idle=True).added
        1
        """
        policy, stop = evolve(FEED, corrections=corrections), stop or threading.Event()
        return sources.follow(self._writer, os.fspath(source), policy, reading, on_batch, stop, until_idle)

    def receive(
        self,
        lines: Sequence[bytes],
        *,
        source: str = "events",
        stamp: bool = False,
        corrections: bool = False,
        **reading: Unpack[ReadingOptions],
    ) -> Receipt:
        """Take JSON records, one in each of `lines`, as `follow` would, in one commit. `source` names them.

        With `stamp`, a new round that has no time is given the present, as in `decide`.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.receive([b'{"id": "r1", "y": 62.4}']).parked
        1
        """
        policy = evolve(FEED, corrections=corrections, stamps_arrivals=stamp)
        return sources.receive(self._writer, lines, source, policy, reading)

    def append(self, events: Events, stream: str = "") -> Receipt:
        """Add events that already name their rounds, as from another log. Decisions are made afresh.

        >>> with saol_es.open(":memory:") as ledger, saol_es.open(":memory:") as other:
        ...     _ = other.decide({"gam": 61.0})
        ...     ledger.append(next(other.history().stream().events())).added
        1
        """
        return sources.append(self._writer, name_or_blank("append", "a stream's name", stream), events)

    def decide(
        self,
        context: Context = None,
        *,
        id: str | int | None = None,
        time: Moment | None = None,
        issued: Moment | None = None,
        series: str | int = "",
        features: Features = None,
        stream: str = "",
        decision: float | str | None = None,
        propensity: float | None = None,
    ) -> Decision:
        """Decide a round, and leave it pending. A retry returns the same decision.

        Args:
            context: Forecasts or features by name, where a forecast may be quantiles by level. In `experts`,
                `bandit` and `convex`, a list of names.
            id: What identifies the round. With none, its series, time and issue do.
            time: What the decision is for. The default is the present. With no zone, it is in the log's.
            issued: When it is issued, so that one time can be forecast at several horizons.
            series: Which of the stream's series it forecasts. They learn together.
            features: In `bandit`, what is known of the request: numbers, and texts that are categories.
            stream: The independent stream that it belongs to.
            decision, propensity: What another system issued, and with what probability. The log keeps these,
                and still returns its own decision.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.decide({"gam": 61.0, "gbm": 63.0}, time="2025-01-03", issued="2025-01-01").value
        62.0
        """
        return self._live.take(  # type: ignore[no-any-return]
            PlainDecide(
                "decide",
                self._writer,
                context,
                id,
                time,
                stream,
                issued,
                decision,
                propensity,
                series,
                features,
            )
        )

    def decide_many(
        self,
        contexts: Any,
        *,
        ids: Iterable[str | int] | None = None,
        times: Iterable[Moment] | None = None,
        issued: Moments = None,
        series: SeriesNames = None,
        features: Any = None,
        stream: str = "",
    ) -> list[Decision]:
        """Decide several rounds in one commit, all or none, from a list of contexts or a data frame.

        `issued`, `series` and `features` are one for all the rounds, or one for each.

        >>> with saol_es.open(":memory:") as ledger:
        ...     times = ["2025-01-02", "2025-01-03"]
        ...     days = ledger.decide_many([{"gam": 61.0}] * 2, times=times, issued="2025-01-01")
        >>> [decision.round for decision in days]
        [1, 2]
        """
        each = ids, times, issued, series, features
        return self._live.decide_all(decisions_of("decide_many", self._writer, contexts, stream, *each))

    def preview(
        self,
        context: Context = None,
        *,
        time: Moment | None = None,
        issued: Moment | None = None,
        series: str | int = "",
        features: Features = None,
        stream: str = "",
    ) -> Decision:
        """What `decide` would return now. Nothing changes.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.preview({"gam": 61.0, "gbm": 63.0}).value
        62.0
        """
        return self._live.preview(
            [
                PlainDecide(
                    "preview", self._writer, context, None, time, stream, issued, None, None, series, features
                )
            ]
        )[0]

    def preview_many(
        self,
        contexts: Any,
        *,
        times: Iterable[Moment] | None = None,
        issued: Moments = None,
        series: SeriesNames = None,
        features: Any = None,
        stream: str = "",
    ) -> list[Decision]:
        """What `decide_many` would return now. Nothing changes.

        >>> with saol_es.open(":memory:") as ledger:
        ...     [decision.value for decision in ledger.preview_many([{"gam": 61.0}, {"gam": 62.0}])]
        [61.0, 62.0]
        """
        each = None, times, issued, series, features
        return self._live.preview(decisions_of("preview_many", self._writer, contexts, stream, *each))

    def combine(
        self, future: Any, *, quantiles: Sequence[float] | None = None, **reading: Unpack[ReadingOptions]
    ) -> Any:
        """Decide each row of a data frame, and return it with the columns `combined`, `q0.1` and so on.

        The rounds are left pending, and a retry gives the same frame.

        Args:
            future: A pandas, polars or Arrow table with a column for each model. Any outcomes are not read.
            quantiles: The levels to return, by default the log's. New ones are recorded as a change.
            reading: As for `ingest`. A model that the log has never seen must be named in `columns`.

        >>> import pyarrow as pa
        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.combine(pa.table({"id": ["a"], "gam": [61], "gbm": [63]})).to_pylist()
        [{'id': 'a', 'gam': 61, 'gbm': 63, 'combined': 62.0}]
        """
        return combined(self._writer, future, quantiles, reading)

    def observe(
        self,
        id: Key,
        outcome: Outcome,
        *,
        known: Moment | None = None,
        series: str | int = "",
        stream: str = "",
    ) -> None:
        """Give a round its outcome. The same one again changes nothing, and another raises `ConflictError`.

        Args:
            id: The round's id, its `Decision`, or in a stream with no ids its number. A `datetime` names
                every horizon of that time.
            outcome: A number, a label, or in `experts` and `convex`, numbers by name.
            known: When the outcome became known. No decision that is issued earlier learns from it. A bare
                date means the end of that day.
            series: The round's series, where it is named by its time.
            stream: The round's stream, unless it is named by its `Decision`.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.observe(ledger.decide({"gam": 61.0}), 62.4)
        ...     saol_es.status(ledger).pending
        0
        """
        self._live.take(PlainObserve("observe", self._writer, id, outcome, stream, known, False, series))

    def observe_many(
        self, outcomes: Outcomes, *, known: Moments = None, series: SeriesNames = None, stream: str = ""
    ) -> Receipt:
        """Settle several rounds of one stream in one commit, all or none, from a mapping or pairs.

        >>> with saol_es.open(":memory:") as ledger:
        ...     _ = ledger.decide_many([{"gam": 61.0}] * 2, ids=["a", "b"])
        ...     ledger.observe_many({"a": 62.4, "b": 60.1}).settled
        2
        """
        return self._live.observe_all(
            outcomes_of("observe_many", self._writer, outcomes, stream, known, series)
        )

    def correct(
        self,
        id: Key,
        outcome: Outcome,
        *,
        known: Moment | None = None,
        series: str | int = "",
        stream: str = "",
    ) -> None:
        """Revise an outcome, with the arguments of `observe`. Issued decisions never change.

        One before the next decision replaces the outcome. A later one teaches after `change(relearn=True)`.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.observe(ledger.decide({"gam": 61.0}, id="a17"), 62.4)
        ...     ledger.correct("a17", 62.0)
        ...     saol_es.audit(ledger).loss
        1.0
        """
        self._live.take(PlainObserve("correct", self._writer, id, outcome, stream, known, True, series))

    def correct_many(
        self, outcomes: Outcomes, *, known: Moments = None, series: SeriesNames = None, stream: str = ""
    ) -> Receipt:
        """Revise several outcomes of one stream in one commit, all or none, from a mapping or pairs.

        >>> with saol_es.open(":memory:") as ledger:
        ...     _ = ledger.ingest([{"id": "a", "gam": 61.0, "y": 62.4}])
        ...     ledger.correct_many({"a": 62.0}).corrected
        1
        """
        return self._live.observe_all(
            outcomes_of("correct_many", self._writer, outcomes, stream, known, series)
        )

    def call_together(self, calls: Sequence[Decide | Observe]) -> list[Result]:
        """Make independent calls in order, on any streams, sharing commits as far as they can.

        Each gets its decision, its receipt or its error, and one that is refused does not fail the others. If
        a shared commit fails, its calls and all that follow get that error.

        >>> from saol_es.ledger import Decide, Observe
        >>> with saol_es.open(":memory:") as ledger:
        ...     decision, error = ledger.call_together([Decide({"gam": 61.0}, id="a"), Observe("b", 62.4)])
        >>> decision.value, error.code
        (61.0, 'bad_input')
        """
        return self._live.together(calls)

    def change(self, *, relearn: bool = False, **settings: Unpack[SettingOptions]) -> SettingsChange:
        """Record new settings. Past decisions stay as issued, and the new rule starts from the history.

        That is the corrected history. `relearn` asks for just this, with no other change.

        >>> with saol_es.open(":memory:") as ledger:
        ...     _ = ledger.decide({"gam": 61.0})
        ...     ledger.change(quantiles=[0.1, 0.9]).after.quantiles
        (0.1, 0.9)
        """
        return changes.change(self._writer, settings, relearn)

    def history(self) -> History:
        """The log as it is now, for reading. Every reading function also takes the ledger itself.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.history().settings.problem
        'forecast'
        """
        return self._writer.history()

    @contextmanager
    def exclusive(self) -> Iterator[Store]:
        """The store, for an operation that writes to it directly. No other call runs meanwhile.

        >>> with saol_es.open(":memory:") as ledger, ledger.exclusive() as store:
        ...     store.streams()
        []
        """
        with self._writer.in_step() as writer:
            try:
                yield writer.store
            finally:
                writer.reload()

    def snapshot(self) -> None:
        """Snapshot the streams in use now. That also happens by itself, and changes no result.

        >>> with saol_es.open(":memory:") as ledger:
        ...     _ = ledger.decide({"gam": 61.0})
        ...     ledger.snapshot()
        ...     saol_es.verify(ledger).snapshots
        1
        """
        upkeep.snapshot(self._writer)

    def repair(self) -> int:
        """Rebuild damaged or missing caches from the events, and return how many.

        >>> with saol_es.open(":memory:") as ledger:
        ...     ledger.repair()
        0
        """
        return upkeep.repair(self._writer)

    def close(self) -> None:
        """Let other writers have the log. Leaving a `with` block does this too.

        >>> saol_es.open("load.saol").close()
        """
        upkeep.close(self._writer, removes_if_empty=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        upkeep.close(self._writer, removes_if_empty=self._is_new and error is not None)

    def __reduce__(self) -> NoReturn:
        raise InputError("a ledger cannot be copied, or sent to another process. Open the log there.")


def open(
    log: Location, *, wait: float = 10.0, cache_megabytes: float = 384, **settings: Unpack[SettingOptions]
) -> Ledger:
    """Open a log for writing, and make it if there is none.

    Args:
        log: A file's path, ":memory:" or a postgresql:// URL.
        wait: How many seconds to wait for another writer to leave a file.
        cache_megabytes: A bound on the memory that streams' states may take.
        settings: Those of a new log; see `Settings`. Later openings need none, and may not contradict them.

    >>> with saol_es.open("load.saol", together="1d", quantiles=[0.05, 0.95]) as ledger:
    ...     ledger.settings.calendar
    '1d'
    """
    store, is_blank = open_store(log, write=True, wait_seconds=wait), False
    try:
        is_blank = store.note(*SETTINGS) is None
        history = establish(store, settings, is_blank)
        keeps_revision = settings.get("format") is not None
        return Ledger(Writer(history, int(cache_megabytes * 2**20), keeps_revision), is_blank)
    except BaseException:
        close_store(store, removes_if_empty=is_blank)
        raise


def change(
    log: Location | Ledger, *, relearn: bool = False, wait: float = 10.0, **settings: Unpack[SettingOptions]
) -> SettingsChange:
    """Record new settings, or a new revision of the rule, in a log.

    Args:
        log: A file's path, a postgresql:// URL or an open ledger.
        relearn: Go on from the corrected history, as if each corrected outcome had been right at first.
        wait: How many seconds to wait for another writer to leave a file.
        settings: Those to change. The others stay, as far as they still apply.

    >>> saol_es.open("load.saol").close()
    >>> saol_es.change("load.saol", delay="2d").differences["delay"]
    ('assumed', '2d')
    """
    if isinstance(log, Ledger):
        return log.change(relearn=relearn, **settings)
    with opened_for_reading(log):  # A log that is not there is refused, and not made.
        pass
    with open(log, wait=wait) as ledger:
        return ledger.change(relearn=relearn, **settings)
