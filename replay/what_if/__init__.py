"""What another rule, or another set of experts, would have lost on the recorded events."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from itertools import pairwise
from math import sqrt
from typing import Any, Unpack

from attrs import evolve, frozen

from saol_es.display import Displayed, Table, View, fields_of
from saol_es.history import History, Log, Tip, reading
from saol_es.history.eras import differences, first_era
from saol_es.ledger import Ledger
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.options import Option
from saol_es.model.setting_values import SettingOptions
from saol_es.model.settings import Settings
from saol_es.model.sum_tables import SumTable
from saol_es.model.zones import Zone
from saol_es.reducer import init
from saol_es.replay.parallel import run_tasks, stream_groups
from saol_es.replay.ranges import End, parse_span, zone_of
from saol_es.replay.scoring import Tables, by_group, joining
from saol_es.replay.what_if import reruns
from saol_es.replay.what_if.saving import save_variant
from saol_es.replay.what_if.variants import Variant, lacks_losses, loss_range
from saol_es.storage import Location

Names = str | Iterable[str] | None

_CHOSEN = tuple(SettingOptions.__annotations__)
_SIDE_BY_SIDE = ("compared", "issued_loss", "loss", "difference")
# A later one takes the place of an earlier one, figure by figure.
_QUANTILE_TABLES = ("issued_quantiles", "own_quantiles", "shared_quantiles")
_STREAMS = "Streams, greatest difference first"
_HINDSIGHT = (
    "The paper's rule needs bounds on the loss. These were taken from the log in hindsight, which a live "
    "run could not do. Give the setting `bounds` to choose them."
)
_PRUNED = "The log was pruned, so this run started at the cut, knowing nothing. The issued decisions did not."
_ESTIMATE = (
    "The log holds only the played arms' losses. So the rule learned from the logged plays, not from its "
    "own, and its loss is an importance-weighted estimate, which is poor where the log seldom played "
    "what the rule prefers."
)


@frozen(kw_only=True)
class WhatIf(Displayed):
    """How a replay fared, beside the decisions that were issued.

    Attributes:
        changes, left_out: Each setting that differs, as (the log's, this run's); and the columns left out.
        changed: How many of the `rounds` were decided otherwise than they were issued.
        compared: The rounds that both runs scored. `issued_loss` and `loss` are sums over those, under this
            run's loss, and their `difference` is negative where this run did better.
        standard_error: That of the difference, where a bandit's loss is an estimate.
        issued_expected_loss, expected_loss: In `experts`, the means over the draws.
        state, saved_head: The hash of this run's last state, and the head of the log that it was saved as.
        streams, periods: The comparison for each stream; and for a single one, for each tenth of its rounds.
        quantiles: The mean pinball loss and each interval's coverage, as issued and in this run, on the
            rounds and levels that both have.

    >>> ledger = saol_es.open(":memory:")
    >>> _ = ledger.ingest([{"y": 11, "a": 10, "b": 20}])
    >>> run = saol_es.what_if(ledger, ignore="b")
    >>> run.issued_loss, run.loss, run.difference
    (16.0, 1.0, -15.0)
    """

    changes: dict[str, tuple[Any, Any]]
    left_out: tuple[str, ...]
    rounds: int
    changed: int
    compared: int
    issued_loss: float
    loss: float
    difference: float
    standard_error: float | None
    issued_expected_loss: float | None
    expected_loss: float | None
    state: str
    saved_head: str | None
    notes: tuple[str, ...]
    settings: Settings
    streams: Table
    periods: Table
    quantiles: Table

    def view(self) -> View:
        changes = [
            f"{name} {'unset' if old is None else old} -> {new}" for name, (old, new) in self.changes.items()
        ]
        facts = fields_of(self, "notes", "settings") | {
            "changes": ", ".join(changes) or (None if self.left_out else "none"),
            "left_out": ", ".join(self.left_out) or None,
        }
        streams = Table.from_rows(
            self.streams.names, sorted(self.streams.rows, key=lambda row: -abs(row[-1]))
        )
        tables = {"Periods": self.periods} if self.periods else {_STREAMS: streams}
        return View(
            "What if", facts, tables | {"Quantiles": self.quantiles}, notes=self.notes, ranked=[_STREAMS]
        )


def what_if(
    log: Log,
    first: End = None,
    last: End = None,
    *,
    stream: str | None = None,
    timezone: Zone = None,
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
        problem, span = history.settings.problem_type, parse_span(first, last, zone_of(history, timezone))
        tips = history.tips() if stream is None else {stream: history.stream(stream).blocks.tip}
        tips = {name: tip for name, tip in tips.items() if tip.events}
        if settings.get("problem") not in (None, history.settings.problem):
            raise InputError(f"a replay keeps the log's problem, which is {history.settings.problem}.")
        if keep_issued and (save is None or problem.is_point):
            raise InputError(
                Option("keep_issued", True), " needs ", Option("save"), ", and a problem other than convex."
            )
        variant = Variant(
            settings=history.settings.changed(**settings),
            span=span,
            left_out=_left_out(history, tips, columns, ignore),
            keeps_issued=keep_issued,
            zone=zone_of(history),
        )
        notes: tuple[str, ...] = ()
        if settings.get("bounds") is None and _lacks_bounds(history.settings, variant.settings):
            bounds = _bounds_in_hindsight(history, tips, variant, executor)
            variant, notes = evolve(variant, settings=variant.settings.changed(bounds=bounds)), (_HINDSIGHT,)
        if problem.has_propensities and any(run_tasks(history, lacks_losses, stream_groups(tips), executor)):
            variant = _off_policy(history, variant)
        # With settings given, or a copy to save, one rule must run throughout.
        has_one_rule = len(history.eras) == 1 or not (
            save or any(value is not None for value in settings.values())
        )
        if (
            has_one_rule
            and variant.settings == history.settings
            and not (variant.left_out or variant.keeps_issued)
        ):
            variant = evolve(variant, is_as_recorded=True)
        elif history.pruned.keys() & tips.keys():
            notes += (_PRUNED,)
        init(variant.settings)  # A missing plugin is refused before any work.
        runs: list[reruns.Rerun] = []
        issued = history.as_issued()  # It has every level that any era issued, as in an audit.
        tasks = ((variant, group) for group in stream_groups(tips))
        for some in run_tasks(issued, reruns.rerun_streams, tasks, executor):
            runs += some
            if on_progress:
                on_progress(len(runs) / len(tips))
        saved_head = None if save is None else save_variant(issued, tips, variant, save, on_progress)
        return _result(history, variant, runs, notes, saved_head)


def _left_out(history: History, tips: dict[str, Tip], columns: Names, ignore: Names) -> frozenset[str]:
    if columns is None and ignore is None:
        return frozenset()
    if history.settings.problem_type.is_point:
        raise InputError("a point needs all its coordinates, so none can be left out.")
    known = frozenset(column for name in tips for column in history.stream(name).all_columns)

    def chosen(names: str | Iterable[str]) -> frozenset[str]:
        if isinstance(names, str):
            names = [names] if names in known else [name.strip() for name in names.split(",")]
        for name in sorted((found := frozenset(names)) - known):
            first = ", ".join(sorted(known)[:12]) or "none"
            raise InputError(f'{history.name} has no column "{name}". Its first are: {first}.')
        return found

    left_out = (frozenset() if columns is None else known - chosen(columns)) | chosen(ignore or ())
    if left_out == known and not history.settings.problem_type.has_features:
        raise InputError("that leaves out every column, so there is nothing to decide from.")
    return left_out


def _off_policy(history: History, variant: Variant) -> Variant:
    """Another rule cannot play arms whose losses are unknown, so it shadows the logged plays."""
    if variant.left_out:
        raise InputError("the log holds only the played arms' losses, so no arm can be left out.")
    is_changed = variant.settings != history.settings
    return evolve(variant, is_partial=True, keeps_issued=variant.keeps_issued or is_changed)


def _lacks_bounds(old: Settings, new: Settings) -> bool:
    """Whether the paper's rule is asked for, on a loss whose range the log does not declare."""
    is_declared = old.bounds and (old.loss, old.quantile) == (new.loss, new.quantile)
    is_unbounded = new.problem_type.is_numeric or new.problem_type.is_point
    return new.meta == "saol" and is_unbounded and not is_declared


def _bounds_in_hindsight(
    history: History, tips: dict[str, Tip], variant: Variant, executor: Executor | None
) -> tuple[float, float]:
    tasks = ((variant, group) for group in stream_groups(tips))
    lows, highs = zip((0.0, 0.0), *run_tasks(history, loss_range, tasks, executor), strict=True)
    low, high = min(lows), min(max(highs), MAX_MAGNITUDE**2)
    return low, high if high - low >= 1 / MAX_MAGNITUDE else 1.0


def _side_by_side(tables: Tables) -> tuple[int, float, float, float]:
    rounds, issued, loss = (_total(tables, "compared", field) for field in ("rounds", "our_loss", "loss"))
    return int(rounds), issued, loss, loss - issued


def _total(tables: Tables, name: str, field: str) -> float:
    """A stream with no round in the range has no tables."""
    return tables[name].total(field) if tables else 0.0


def _result(
    history: History,
    variant: Variant,
    runs: list[reruns.Rerun],
    notes: tuple[str, ...],
    saved_head: str | None,
) -> WhatIf:
    new, whole = variant.settings, joining(run.tables for run in runs)
    compared, issued_loss, loss, difference = _side_by_side(whole)
    is_drawn, variance = "expected_loss" in new.problem_type.figures, _total(whole, "compared", "squared_gap")
    era = history.era if variant.is_as_recorded else first_era(new.to_bytes())
    parts = by_group(whole) if len(runs) == 1 else {}
    periods = [
        (start, stop - 1, *_side_by_side(parts.get(period, {})))
        for period, (start, stop) in enumerate(pairwise(runs[0].starts) if parts else ())
    ]
    return WhatIf(
        changes={name: pair for name, pair in differences(history.settings, new).items() if name in _CHOSEN},
        left_out=tuple(sorted(variant.left_out)),
        rounds=int(_total(whole, "decided", "rounds")),
        changed=int(_total(whole, "decided", "changed")),
        compared=compared,
        issued_loss=issued_loss,
        loss=loss,
        difference=difference,
        standard_error=sqrt(variance) or None,
        issued_expected_loss=_total(whole, "compared", "our_expected_loss") if is_drawn else None,
        expected_loss=_total(whole, "compared", "expected_loss") if is_drawn else None,
        state=era.combined({run.stream: run.state for run in runs}),
        saved_head=saved_head,
        notes=notes + (_ESTIMATE,) * bool(variance),
        settings=new,
        streams=Table.from_rows(
            ("stream", *_SIDE_BY_SIDE), ((run.stream, *_side_by_side(run.tables)) for run in runs)
        ),
        periods=Table.from_rows(("first", "last", *_SIDE_BY_SIDE), periods),
        quantiles=_quantiles(whole),
    )


def _quantiles(whole: Tables) -> Table:
    """Both sides of a figure rest on the same rounds. Where there are none such, one side is given alone."""
    rows: dict[str, tuple[Any, ...]] = {}
    for table in (whole[name] for name in _QUANTILE_TABLES if name in whole):
        pooled = SumTable.joining([evolve(table, groups=0 * table.groups)])
        sides = (
            pooled.mean(side) if side in pooled.columns else [None] * len(pooled)
            for side in ("issued", "this_run")
        )
        rows |= {row[0]: row for row in zip(pooled.row_names, *sides, strict=True)}
    return Table.from_rows(("figure", "issued", "this_run"), rows.values())
