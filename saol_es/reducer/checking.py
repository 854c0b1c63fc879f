"""Checks that a learner can be trusted with a log: a replay or a resume must repeat it to the bit."""

import copy
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from saol_es.model import plugins
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, DECIDED, KIND, OUTCOME, WHOLE_ROUND, Floats
from saol_es.model.settings import Settings
from saol_es.reducer.draws import uniform
from saol_es.reducer.state import State, init

_ROUNDS, _COLUMNS, _LABELS = 40, 3, 3
# Inside an interval of every length, at the end of several, and just before the last round.
_CUTS = (5, 15, 39)


def check_learner(
    learner: plugins.Learner | str, problem: str = "forecast", *, absences: bool = False, **options: Any
) -> None:
    """Raise InputError if a learner is not deterministic, or keeps state that a snapshot would lose.

    `learner` is your own, which need not be registered, or a built-in name. It runs on a short generated
    stream, with some columns absent if `absences`. Other options are settings, such as `meta`.

    >>> saol_es.check_learner("mlpol", meta="none", absences=True)
    """
    with _unused_copy(learner):
        name = learner if isinstance(learner, str) else learner.name
        settings = Settings(problem=problem, learner=name, **options)
    records = _generated(settings, absences)
    first = _run(learner, settings, records, _ROUNDS)
    if _run(learner, settings, records, _ROUNDS) != first:
        raise InputError(
            f'the learner "{name}" is not deterministic: two runs on the same events differ. '
            "It must not use the clock, random numbers, or variables shared between runs."
        )
    for cut in _CUTS:
        if _run(learner, settings, records, cut) != first:
            raise InputError(
                f'the learner "{name}" has state that does not survive a snapshot: a run resumed after round '
                f"{cut} differs. Keep all that it learns in the array that `update` returns."
            )


def _unused_copy(learner: plugins.Learner | str) -> AbstractContextManager[None]:
    """Register the learner as a new process would have it."""
    return nullcontext() if isinstance(learner, str) else plugins.registered_for_now(copy.deepcopy(learner))


def _run(learner: plugins.Learner | str, settings: Settings, events: Floats, cut: int) -> bytes:
    """The decisions and the final state of a run that is resumed from a snapshot after `cut` rounds."""
    records = events.copy()
    with _unused_copy(learner):
        state = init(settings, in_python=True)
        state.widen(_COLUMNS, _LABELS if settings.problem_type.has_labels else 0)
        state.apply(records, 0, cut)
    with _unused_copy(learner):
        state = State.from_bytes(settings, "", state.to_bytes(), in_python=True)
        state.apply(records, cut)
    return records.tobytes() + state.digest()


def _generated(settings: Settings, absences: bool) -> Floats:
    layout = settings.layout
    noise = np.array([uniform(1, index) for index in range(_ROUNDS * (2 * _COLUMNS + 1))]).reshape(
        _ROUNDS, -1
    )
    values, gaps, outcomes = noise[:, :_COLUMNS], noise[:, _COLUMNS:-1], noise[:, -1]
    records = np.full((_ROUNDS, layout.width(_COLUMNS)), ABSENT)
    # An outcome just before a cut would be learned after it, and could restore what the snapshot lost.
    records[:, KIND] = np.where(np.isin(np.arange(1, _ROUNDS + 1), _CUTS), DECIDED, WHOLE_ROUND)
    is_absent = (gaps < 0.25) & absences & (not settings.problem_type.is_point)
    layout.context(records)[:] = np.where(is_absent, ABSENT, values)
    if layout.is_paired:
        layout.feedback(records)[:] = layout.context(records)
    else:
        records[:, OUTCOME] = np.floor(outcomes * _LABELS) if settings.problem_type.has_labels else outcomes
    return records
