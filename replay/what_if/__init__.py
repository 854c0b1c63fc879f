"""What another rule, or another set of experts, would have lost on the recorded events."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from typing import Unpack

from attrs import evolve

from saol_es.history import History, Log, StreamHistory, Tip, reading
from saol_es.ledger import Ledger
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import feature_column, is_feature
from saol_es.model.options import Option
from saol_es.model.setting_values import SettingOptions
from saol_es.model.settings import Settings
from saol_es.model.zones import Zone
from saol_es.replay.off_policy import Estimator, sum_rewards
from saol_es.replay.parallel import run_tasks, stream_groups
from saol_es.replay.ranges import End, of_series, parse_span, zone_of
from saol_es.replay.what_if.policies import Policy
from saol_es.replay.what_if.reruns import Rerun, rerun_streams
from saol_es.replay.what_if.results import WhatIf, result_of
from saol_es.replay.what_if.saving import save_variant
from saol_es.replay.what_if.variants import Variant, lacks_losses, loss_range, plain_names
from saol_es.storage import Location

__all__ = ["WhatIf", "what_if"]

Names = str | Iterable[str] | None

_HINDSIGHT = (
    "The paper's rule needs bounds on the loss. These were taken from the log in hindsight, which a live "
    "run could not do. Give the setting `bounds` to choose them."
)
_PRUNED = "The log was pruned, so this run started at the cut, knowing nothing. The issued decisions did not."


def what_if(
    log: Log,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    policy: Policy | None = None,
    columns: Names = None,
    ignore: Names = None,
    save: Location | Ledger | None = None,
    keep_issued: bool = False,
    executor: Executor | None = None,
    on_progress: Callable[[float], object] | None = None,
    **settings: Unpack[SettingOptions],
) -> WhatIf:
    """Decide every round again, as recorded or under other settings, and compare with what was issued.

    Args:
        log: A path, a URL or an open ledger.
        first, last: The rounds to compare. The rule starts at the log's first round, and stops after `last`.
        stream: One stream, in place of all.
        series: Compare only this series. The rule still learns from all of them.
        policy: In a bandit's log, a function to decide in the rule's place. It takes a round's features and
            arms, and returns an arm or probabilities by arm.
        columns, ignore: Use only these experts or features, or all but these.
        save: A new log for this run's events. With `keep_issued`, that log keeps the issued decisions, and
            the new rule shadows them.
        executor: Where streams run. `on_progress` hears what share is done.
        settings: Any but the problem. The log's others stay, where they still apply.

    >>> ledger = saol_es.open(":memory:")
    >>> _ = ledger.ingest([{"y": y, "a": y + 1, "b": y + 3} for y in range(20)])
    >>> saol_es.what_if(ledger, meta="none", learner="average").loss
    80.0
    """
    with reading(log) as history:
        old, tips = history.settings, {name: history.tips()[name] for name in history.stream_names(stream)}
        has_settings = any(value is not None for value in settings.values())
        if settings.get("problem") not in (None, old.problem):
            raise InputError(f"a replay keeps the log's problem, which is {old.problem}.")
        if keep_issued and (save is None or old.problem_type.is_point):
            raise InputError(
                Option("keep_issued", True), " needs ", Option("save"), ", and a problem other than convex."
            )
        if policy is not None:
            _require_policy(history, policy, is_alone=not (has_settings or columns or ignore or save))
            executor = None  # A function need not survive the journey to a worker.
        new, left_out = old.changed(**settings), _left_out(history, tips, columns, ignore)
        # With settings given, or a copy to save, one rule must run throughout.
        has_one_rule = len(history.eras) == 1 or not (save or has_settings)
        variant = Variant(
            # As a change of settings does, this takes an old log's zone into the settings.
            settings=new if new == old or new.format < 3 else new.changed(timezone=history.zone),
            span=of_series(parse_span(first, last, zone_of(history, timezone)), history, series),
            left_out=left_out,
            keeps_issued=keep_issued,
            policy=policy,
            is_as_recorded=has_one_rule and new == old and not (left_out or keep_issued or policy),
            zone=zone_of(history),
        )
        notes = (
            [_PRUNED]
            if history.pruned.keys() & tips.keys() and not (variant.is_as_recorded or policy)
            else []
        )
        if settings.get("bounds") is None and _lacks_bounds(old, new):
            variant, notes = _with_bounds(history, tips, variant, executor), [_HINDSIGHT, *notes]
        if old.problem_type.has_propensities:
            variant = _off_policy([history.stream_at(name, tip) for name, tip in tips.items()], variant)
        # This view has every level that any era issued, as in an audit.
        issued, runs = history.as_issued(), list[Rerun]()
        for some in run_tasks(issued, partial(rerun_streams, variant), stream_groups(tips), executor):
            runs += some
            if on_progress:
                on_progress(len(runs) / len(tips))
        found = result_of(history, variant, runs, tuple(notes))
        return (
            found
            if save is None
            else evolve(found, saved_head=save_variant(issued, tips, variant, save, on_progress))
        )


def _left_out(history: History, tips: dict[str, Tip], columns: Names, ignore: Names) -> frozenset[str]:
    if columns is None and ignore is None:
        return frozenset()
    if history.settings.problem_type.is_point:
        raise InputError("a point needs all its coordinates, so none can be left out.")
    known = frozenset(column for name in tips for column in history.stream(name).all_columns)

    def chosen(names: str | Iterable[str]) -> set[str]:
        if isinstance(names, str):
            names = [names] if names in plain_names(known) else [name.strip() for name in names.split(",")]
        found = {feature_column(name) if feature_column(name) in known else name for name in names}
        if unknown := found - known:
            first = ", ".join(plain_names(known)[:12]) or "none"
            raise InputError(f'{history.name} has no column "{min(unknown)}". Its first are: {first}.')
        return found

    left_out = known - chosen(known if columns is None else columns) | chosen(ignore or ())
    if all(map(is_feature, known - left_out)) and not history.settings.problem_type.has_features:
        raise InputError("that leaves out every column, so there is nothing to decide from.")
    return left_out


def _require_policy(history: History, policy: object, is_alone: bool) -> None:
    if not callable(policy):
        raise InputError(Option("policy"), f" must be a function of features and arms, not {policy!r}.")
    if not history.settings.problem_type.has_propensities:
        raise InputError(Option("policy"), f" needs a bandit's log, not one of {history.settings.problem}.")
    if not is_alone:
        raise InputError(
            Option("policy"), " decides by itself, so it takes no settings or columns, and cannot be saved."
        )


def _off_policy(streams: list[StreamHistory], variant: Variant) -> Variant:
    """Another rule cannot play arms whose losses are unknown, so it shadows the logged plays."""
    is_own = variant.is_as_recorded and not any(one.counts(variant.span)["foreign"] for one in streams)
    if is_own or not any(lacks_losses(events) for one in streams for events in one.events()):
        return variant
    if not all(map(is_feature, variant.left_out)):
        raise InputError("the log holds only the played arms' losses, so no arm can be left out.")
    estimator = Estimator(sum_rewards(rounds for one in streams for rounds in one.rounds(variant.span)))
    return evolve(variant, estimator=estimator, keeps_issued=not (variant.is_as_recorded or variant.policy))


def _lacks_bounds(old: Settings, new: Settings) -> bool:
    """Whether the paper's rule is asked for, on a loss whose range the log does not declare."""
    is_declared = old.bounds and (old.loss, old.quantile) == (new.loss, new.quantile)
    return (
        new.meta == "saol" and (new.problem_type.is_numeric or new.problem_type.is_point) and not is_declared
    )


def _with_bounds(
    history: History, tips: dict[str, Tip], variant: Variant, executor: Executor | None
) -> Variant:
    ranges = run_tasks(history, partial(loss_range, variant), stream_groups(tips), executor)
    lows, highs = zip((0.0, 0.0), *ranges, strict=True)
    low, high = min(lows), min(max(highs), MAX_MAGNITUDE**2)
    settings = variant.settings.changed(bounds=(low, high if high - low >= 1 / MAX_MAGNITUDE else 1.0))
    return evolve(variant, settings=settings, is_as_recorded=False)
