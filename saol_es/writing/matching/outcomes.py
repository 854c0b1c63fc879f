"""Outcomes that do not fit their rounds. One that comes alone meets its round only in the event it makes."""

from collections.abc import Callable, Iterator
from itertools import compress

import numpy as np

from saol_es.inputs.faults import listed
from saol_es.model.events import (
    DECIDED,
    FOREIGN,
    ISSUED,
    KIND,
    KNOWN,
    OBSERVED,
    TIME,
    Bools,
    Events,
    Floats,
    Layout,
)
from saol_es.model.names import is_feature
from saol_es.model.options import Option
from saol_es.model.settings import Settings
from saol_es.model.times import to_text
from saol_es.writing.matching.faults import Fault, value_faults

_ONE_LOSS = (
    " has the loss of only one expert, and `experts` learns by comparing them. Give every expert's loss. If "
    "only the chosen one's is ever known, make a log with ",
    Option("problem", "bandit"),
    ".",
)


def unfit_outcomes(
    settings: Settings, made: Events, name: Callable[[int], str], is_copy: bool
) -> Iterator[Fault]:
    """Faults by event, whose round has that `name`. What another log holds is taken, if it can be at all."""
    records, problem = made.records, settings.problem_type
    is_late = records[:, KIND] > DECIDED
    if problem.is_choice:
        yield from _unfit_losses(settings, made, name, is_copy)
    elif problem.has_experts and settings.bounds:
        late = np.flatnonzero(is_late)
        yield from (fault.among(late) for fault in value_faults(settings, made.take(late)))
    # Some outcomes, such as day-ahead prices, are out before their time, though after their forecasts.
    is_early = (records[:, KNOWN] < records[:, TIME]) & ~(records[:, KNOWN] > records[:, ISSUED])
    for at in np.flatnonzero(is_early & (records[:, KIND] == OBSERVED) & (not is_copy)).tolist():
        cause = (
            f"{to_text(records[at, KNOWN])} is before {name(at)}, so the outcome would be learned too soon."
        )
        yield Fault(at, f"{cause} Correct it, or give forecasts their earlier time of issue.", KNOWN)


def are_plays(layout: Layout, records: Floats) -> Bools:
    """Whether each record has another system's choice and only one loss, as a bandit's log would."""
    is_play = ~np.isnan(records[:, FOREIGN])
    is_play[is_play] = (~np.isnan(layout.feedback(records[is_play]))).sum(axis=1) == 1
    return np.asarray(is_play)


def _unfit_losses(
    settings: Settings, made: Events, name: Callable[[int], str], is_copy: bool
) -> Iterator[Fault]:
    layout, records, is_late = settings.layout, made.records, made.records[:, KIND] > DECIDED
    is_offered = ~np.isnan(layout.context(records))
    has_loss = ~np.isnan(layout.feedback(records)) & ~np.array(list(map(is_feature, made.columns)), bool)
    offered, losses = is_offered.sum(axis=1), (has_loss & is_offered).sum(axis=1)
    if settings.problem_type.has_experts:
        for at in np.flatnonzero(is_late & (offered > 0) & (losses == 0)).tolist():
            names = listed(compress(made.columns, is_offered[at]))
            yield Fault(at, f"{name(at)} was among {names}, and none has a loss here.")
        is_lone = np.where(is_late, (losses == 1) & (offered > 1), are_plays(layout, records))
        for at in np.flatnonzero(is_lone & (not is_copy)).tolist():
            yield Fault(at, (name(at), *_ONE_LOSS))
    elif not is_copy:
        for at, column in np.argwhere(has_loss & ~is_offered & (offered > 0)[:, None]).tolist():
            cause = f"{name(at)} did not offer this arm. If it is a feature, name it in "
            yield Fault(at, (cause, Option("features"), "."), made.columns[column])
