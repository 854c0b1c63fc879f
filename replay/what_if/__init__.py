"""What another rule, or another set of experts, would have lost on the recorded events."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from typing import Unpack

import numpy as np
from attrs import evolve

from saol_es.history import History, Log, StreamHistory, Tip, reading
from saol_es.ledger import Ledger
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import GivenNames, feature_column, is_feature
from saol_es.model.options import Option
from saol_es.model.setting_values import SettingOptions
from saol_es.model.zones import Zone
from saol_es.replay.off_policy import Estimator, sum_rewards
from saol_es.replay.parallel import run_tasks, stream_groups
from saol_es.replay.ranges import End, of_series, parse_span, zone_of
from saol_es.replay.what_if.policies import Policy
from saol_es.replay.what_if.reruns import Rerun, rerun_streams
from saol_es.replay.what_if.results import WhatIf as WhatIf
from saol_es.replay.what_if.results import result_of
from saol_es.replay.what_if.saving import save_variant
from saol_es.replay.what_if.variants import Variant, lacks_losses, loss_range, plain_names
from saol_es.storage import Location


def what_if(
    log: Log,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    series: str | None = None,
    timezone: Zone = None,
    policy: Policy | None = None,
    columns: GivenNames = None,
    ignore: GivenNames = None,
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
        is_alone = not (has_settings or columns or ignore or save)
        if policy is not None and not (callable(policy) and old.problem_type.has_propensities and is_alone):
            raise InputError(
                Option("policy"),
                " must be a function of features and arms, and needs a bandit's log. It decides by itself, "
                "so it takes no settings or columns, and cannot be saved.",
            )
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
        if history.pruned.keys() & tips.keys() and not (variant.is_as_recorded or policy):
            variant = variant.noting(
                "The log was pruned, so this run started at the cut, knowing nothing. The issued decisions "
                "did not."
            )
        is_declared = old.bounds and (old.loss, old.quantile) == (new.loss, new.quantile)
        needs_bounds = new.meta == "saol" and (new.problem_type.is_numeric or new.problem_type.is_point)
        if needs_bounds and not is_declared and settings.get("bounds") is None:
            variant = _with_bounds(history, tips, variant, executor)
        if old.problem_type.has_propensities:
            variant = _off_policy([history.stream_at(name, tip) for name, tip in tips.items()], variant)
        # This view has every level that any era issued, as in an audit.
        issued, runs = history.as_issued(), list[Rerun]()
        # A policy need not survive the journey to a worker.
        work, workers = partial(rerun_streams, variant), None if policy else executor
        for some in run_tasks(issued, work, stream_groups(tips), workers):
            runs += some
            if on_progress:
                on_progress(len(runs) / len(tips))
        found = result_of(history, variant, runs)
        if save is None:
            return found
        return evolve(found, saved_head=save_variant(issued, tips, variant, save, on_progress))


def _left_out(
    history: History, tips: dict[str, Tip], columns: GivenNames, ignore: GivenNames
) -> frozenset[str]:
    if columns is None and ignore is None:
        return frozenset()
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
    problem = history.settings.problem_type
    if problem.is_point or (all(map(is_feature, known - left_out)) and not problem.has_features):
        raise InputError("a run cannot leave out every column, nor any coordinate of a point.")
    return left_out


def _off_policy(streams: list[StreamHistory], variant: Variant) -> Variant:
    """Another rule cannot play arms whose losses are unknown, so it shadows the logged plays."""
    is_own = variant.is_as_recorded and not any(one.counts(variant.span)["foreign"] for one in streams)
    if is_own or not any(lacks_losses(events) for one in streams for events in one.events()):
        return variant
    if not all(map(is_feature, variant.left_out)):
        raise InputError("the log holds only the played arms' losses, so no arm can be left out.")
    return variant.noting(
        "The log holds only the rewards that came for the arms that were played. So these losses are doubly "
        "robust estimates, over all the rounds. A 95% interval is two standard errors either way.",
        *() if variant.policy else ["The rule learned from the logged plays, not from its own."],
        estimator=Estimator(sum_rewards(rounds for one in streams for rounds in one.rounds(variant.span))),
        keeps_issued=not (variant.is_as_recorded or variant.policy),
    )


def _with_bounds(
    history: History, tips: dict[str, Tip], variant: Variant, executor: Executor | None
) -> Variant:
    ends = np.array(
        [(0.0, 0.0), *run_tasks(history, partial(loss_range, variant), stream_groups(tips), executor)]
    )
    low, high = float(ends.min()), min(float(ends.max()), MAX_MAGNITUDE**2)
    return variant.noting(
        "The paper's rule needs bounds on the loss. These were taken from the log in hindsight, which a live "
        "run could not do. Give the setting `bounds` to choose them.",
        settings=variant.settings.changed(bounds=(low, high if high - low >= 1 / MAX_MAGNITUDE else 1.0)),
        is_as_recorded=False,
    )
