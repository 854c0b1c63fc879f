"""The regret of the decisions as they were issued, on any interval of the past."""

from collections.abc import Iterable
from concurrent.futures import Executor
from datetime import date
from numbers import Integral
from os import PathLike

from saol_es.history import History, Log, reading
from saol_es.history.eras import with_levels
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.model.settings import Settings
from saol_es.model.zones import Zone
from saol_es.replay.audit.question import Question
from saol_es.replay.audit.results import Audit as Audit
from saol_es.replay.audit.summary import answered
from saol_es.replay.audit.witnessing import witnesses_in
from saol_es.replay.checkpoint import Checkpoint, read_checkpoint, require_extends
from saol_es.replay.ranges import PERIODS, End, require_series


def audit(
    log: Log,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    as_known_at: str | date | None = None,
    as_of: str | PathLike[str] | Checkpoint | None = None,
    witnessed: str | PathLike[str] | None = None,
    corrections: bool = True,
    loss: str | None = None,
    quantile: float | None = None,
    by: str | None = None,
    mix: bool = False,
    switches: int | None = None,
    worst: bool = False,
    window: int | Iterable[int] = (),
    expected: bool = False,
    bound: bool = True,
    executor: Executor | None = None,
) -> Audit:
    """Compare the decisions as they were issued with the best choice in hindsight. It only reads.

    Args:
        log: A path, a URL or an open ledger.
        first, last: Round numbers, times, periods like "2024-03-01" or "2024Q1", or "-24h". Both count.
        stream: One of several. With none named, all are audited and ranked.
        series: One series of a panel.
        timezone: The zone of dates and periods. By default it is the log's.
        as_known_at: Leave out what was committed after this moment.
        as_of: A checkpoint's file. Leave out what the log did not hold then.
        witnessed: A folder of checkpoints. Score only the decisions that one of them held before their time.
        corrections: If False, score each round's first outcome.
        loss, quantile: Score under another loss than the log's, such as "absolute".
        by: Add a row for each "day", "week", "month", "quarter", "year", "horizon" or "series".
        mix, switches: Add the best convex mix, and the best sequence with at most that many switches.
        worst, window: Add the worst interval of any length, and of each length given, in rounds.
        expected: In `experts`, seek those intervals by expected regret, as the paper does.
        bound: If False, save time by leaving out the default rule's bound where it takes a replay.
        executor: Where the work runs. By default it is on this machine's cores.

    >>> with saol_es.open("prices.saol") as ledger:
    ...     for day, price in ("2024-03-30", 13), ("2024-03-31", 13), ("2024-04-01", 9):
    ...         ledger.observe(ledger.decide({"a": 10, "b": 14}, time=day), price)
    >>> spring = saol_es.audit("prices.saol", "2024-03-01", "2024Q2", by="month")
    >>> spring.periods["period"], spring.periods["best_expert"]
    (('2024-03', '2024-04'), ('b', 'a'))
    """
    if by not in (None, *PERIODS, "horizon", "series"):
        raise InputError(Option("by"), f" must be {' or '.join(PERIODS)} or horizon or series, not {by!r}.")
    sizes = [_whole("window", size, 1) for size in (window if isinstance(window, Iterable) else [window])]
    pinned = None if as_of is None else read_checkpoint(as_of)
    with reading(log) as history:
        if pinned:
            require_extends(history, [pinned], stream)
        if pinned and loss is None and quantile is None:
            then = history.eras[len(pinned.changes)].settings
            loss, quantile = then.loss, then.quantile if then.loss == "pinball" else None
        question = Question.parse(
            *(history, first, last, timezone, as_known_at),
            series=series,
            as_of=pinned,
            witnesses=None if witnessed is None else witnesses_in(witnessed, history, stream),
            corrections=corrections,
            scoring=_scoring(history, loss, quantile),
            by=by,
            mix=mix,
            switches=None if switches is None else _whole("switches", switches, 0),
            lengths=(*[None] * worst, *dict.fromkeys(sizes)),
            expected=expected,
            may_replay=bound,
        )
        _require_sense(question, history.settings)
        found = answered(history, question, stream, executor)
    if found.regret is not None and len(found.windows) < len(set(sizes)):
        raise InputError(f"a window of {max(sizes):,} rounds is longer than the range. Give a shorter one.")
    return found


def _whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def _scoring(history: History, loss: str | None, quantile: float | None) -> Settings | None:
    """The settings to score under, if their loss is not the log's."""
    settings, issued = history.era.settings, history.as_issued().settings
    other = settings.changed(loss=loss or (None if quantile is None else "pinball"), quantile=quantile)
    if other == settings:
        return None
    # Beside the loss, these give a domain its shape and records their layout. The bounds are of another loss.
    kept = ("problem", "loss", "loss_revision", "quantile", "domain", "radius", "box", "series", "timezone")
    scoring = Settings(**{name: getattr(other, name) for name in kept})
    return with_levels(scoring, issued.quantiles, issued.expert_quantiles)


def _require_sense(question: Question, settings: Settings) -> None:
    problem = settings.problem_type
    if not problem.has_experts and (question.mix or question.lengths or question.switches is not None):
        raise InputError(
            "mix, switches, worst and window need every expert's loss in each round, which a log of the "
            f"{settings.problem} problem does not hold. Audit it by period, or on ranges that you choose."
        )
    if question.by == "series":
        require_series(settings)
    if question.series is not None and any(question.lengths):
        raise InputError(
            Option("window"),
            " counts the rounds of all series. For one series, use ",
            Option("worst", True),
            ".",
        )
    if question.expected and not (problem.is_choice and question.lengths):
        raise InputError("expected applies only with worst or window, in the experts problem. Leave it out.")
