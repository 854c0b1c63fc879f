"""Changes of settings: those that are asked for, and those that a log makes by itself for new input."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from saol_es.display import Displayed, View
from saol_es.history import History, record_change
from saol_es.history.eras import differences
from saol_es.inputs.rows import Rows
from saol_es.model.errors import ConflictError
from saol_es.model.events import ROUND
from saol_es.model.options import spelled
from saol_es.model.setting_values import FORMATS
from saol_es.model.settings import Settings
from saol_es.reducer import init
from saol_es.storage.codec import stream_prefix
from saol_es.writing.commit.creation import asks_for_rule, pin, pin_if_asked
from saol_es.writing.commit.writer import Transaction, Writer
from saol_es.writing.matching.faults import value_faults


@frozen
class SettingsChange(Displayed):
    """What `change` did.

    Attributes:
        before, after: The log's settings. They are equal if it already had those that were asked for.
        differences: The old and the new value of each setting that changed, by name.
        head: The log's head afterwards, which covers the change.

    >>> with saol_es.open(":memory:") as ledger:
    ...     ledger.change(loss="absolute").differences
    {'loss': ('square', 'absolute')}
    """

    before: Settings
    after: Settings
    differences: dict[str, tuple[Any, Any]]
    head: str

    def view(self) -> View:
        summary = "Decisions so far stay as they were issued. The next are made under the new settings."
        facts = {name: f"{_shown(old)} to {_shown(new)}" for name, (old, new) in self.differences.items()}
        if facts.pop("relearned", None):
            facts["relearning"] = "from the corrected history, at each stream's next event"
        return View(
            "Change",
            facts | {"head": self.head},
            summary=[summary if facts else "The log has these settings already."],
        )


def _shown(value: object) -> str:
    return (
        ",".join(map(str, value)) if isinstance(value, tuple) else "" if value is None else str(value)
    ) or "none"


def change(writer: Writer, options: Mapping[str, Any], relearn: bool = False) -> SettingsChange:
    def asked(settings: Settings) -> Settings:
        changed = settings.changed(**options, relearned=settings.relearned + relearn)
        is_free = not asks_for_rule(options) and changed.rule == settings.rule
        if changed != settings and is_free and writer.is_due_a_revision:
            return settings.upgraded().changed(**options, relearned=changed.relearned)
        return changed

    if options.get("problem") not in (None, problem := writer.log.settings.problem):
        raise ConflictError(f"the log's problem is {problem}, and its events fit no other. Name a new log.")
    with writer.in_step():
        if not writer.log.is_current():
            writer.reload()
        before = record(writer, asked, pins=asks_for_rule(options))
        if pin_if_asked(writer.log, options):
            writer.reload()
        after = writer.log.settings
        return SettingsChange(before, after, differences(before, after), History(writer.store).head())


def record(writer: Writer, changed: Callable[[Settings], Settings], pins: bool = False) -> Settings:
    """Commit the settings that `changed` makes of the log's, despite other writers. Return the old ones."""

    def attempt() -> Settings:
        old, transaction = writer.log.settings, Transaction()
        if (new := changed(old)) != old:
            init(new)
            record_change(writer.log, transaction.change, new)
            _require_fitting_events(writer.log, new)
            if pins and writer.log.eras[0].settings.format < new.format:
                pin(transaction.change, new.revision)
            writer.commit(transaction)
            writer.reload()
        return old

    return writer.retrying(attempt, ())


def _require_fitting_events(log: History, new: Settings) -> None:
    """The new rule will learn from every kept event, so it must be able to take them."""
    old = log.settings
    checks_values = (new.loss, new.bounds) != (
        old.loss,
        old.bounds,
    ) and not new.problem_type.takes_any_number(new)
    if not checks_values and new.max_columns >= old.max_columns:
        return
    for name, tip in log.read_tips().items():
        history = log.stream_at(name, tip)
        for block, start, stop in history.parts(history.pruned.events):
            events, then = block.events.slice(start, stop), log.eras[block.header.era].settings
            checking = new.changed(quantiles=then.quantiles, expert_quantiles=then.expert_quantiles)
            cause, row = "", 0
            if len(events.columns) > new.max_columns:
                cause = f"there are {len(events.columns):,} columns, and the rule takes {new.max_columns:,}."
            elif faults := value_faults(checking, events):
                row, cause = faults[0].row, spelled(faults[0].cause)
            if cause:
                place = f"{stream_prefix(name)}round {events.records[row, ROUND]:.0f}"
                raise ConflictError(f"{place} does not fit the new settings: {cause} The log is unchanged.")


def needed_for(settings: Settings, rows: Rows, is_due_a_revision: bool) -> Settings:
    """The settings that the log must have to take new events from these rows."""
    if is_due_a_revision:
        settings = settings.upgraded()
    if settings.format == 1 and any(
        times is not None and not np.isnan(times).all() for times in (rows.issued, rows.known)
    ):
        settings = settings.changed(format=FORMATS[-1])
    if rows.series is not None:
        settings = settings.changed(series=True)
    if rows.zone and settings.format > 2:
        settings = settings.changed(timezone=rows.zone)
    takes_quantiles = settings.problem_type.is_numeric and settings.problem_type.has_experts
    if takes_quantiles and rows.quantiles is not None and not settings.expert_quantiles:
        levels = settings.quantiles or rows.levels
        # Quantiles at none of the log's levels give only their medians.
        if not np.isnan(rows.quantiles[..., np.isin(rows.levels, levels)]).all():
            settings = settings.changed(quantiles=levels, expert_quantiles=True)
    return settings


def announcement(old: Settings, new: Settings) -> str:
    """What to tell the user of a change that the log made by itself."""
    sentences = []
    if new.learner != old.learner:
        sentences.append(
            "The log has moved to the new default rule, which starts from the history. Past decisions stay "
            f"as they were issued. `saol change LOG --learner {old.learner}` goes back."
        )
    elif new.revision != old.revision:
        sentences.append(
            f"The log has moved to revision {new.revision} of its rule, which starts from the history. "
            f"Past decisions stay as they were issued. `saol change LOG --revision {old.revision}` goes back."
        )
    if new.expert_quantiles != old.expert_quantiles:
        sentences.append(
            f"The log combines its experts' quantiles, at levels {', '.join(map(str, new.quantiles))}."
        )
    if new.format != old.format:
        sentences.append(f"The log is now in format {new.format}, which earlier releases cannot open.")
    return " ".join(sentences)
