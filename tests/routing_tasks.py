"""Generated routing tasks, and a player that drives the reducer through one."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

import saol_es
from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, OBSERVED, OUTCOME, PAIRED, Events
from saol_es.model.names import feature_column


class Run(NamedTuple):
    played: np.ndarray
    shares: np.ndarray
    events: Events
    state: saol_es.State


def coins(means, rounds, seed=0):
    return 1.0 * (np.random.default_rng(seed).random((rounds, np.shape(means)[-1])) < means)


def play(losses, features=None, *, arrives=1.0, delay=20, in_python=False, **options):
    """A NaN loss is an arm that is not on offer. `arrives` is each reward's chance of coming."""
    rounds, arms = losses.shape
    features = np.empty((rounds, 0)) if features is None else features
    settings = saol_es.Settings(problem="bandit", **options)
    comes = (
        arrives
        if np.asarray(arrives).dtype == bool
        else coins(np.ones(arms) * arrives, rounds, 99 + settings.seed)
    )
    records = np.full((rounds, PAIRED.width(arms + features.shape[1])), ABSENT)
    records[:, KIND], PAIRED.feedback(records)[:, arms:] = DECIDED, features
    PAIRED.context(records)[:, :arms] = np.where(np.isnan(losses), ABSENT, 1.0)
    state, due, log = saol_es.init(settings, in_python=in_python), defaultdict(list), []
    state.widen(arms + features.shape[1])
    for now, lag in enumerate(np.broadcast_to(delay, rounds).tolist()):
        state.apply(records, now, now + 1)
        log.append(records[now])
        if comes[now, arm := int(records[now, DECISION])]:
            reward = records[now : now + 1].copy()
            reward[:, KIND], reward[:, OUTCOME] = OBSERVED, losses[now, arm]
            due[now + lag].append(reward)
        for reward in due.pop(now, ()):
            state.apply(reward)
            log.append(reward[0])
    columns = (
        *(f"a{arm}" for arm in range(arms)),
        *(feature_column(f"f{n}") for n in range(features.shape[1])),
    )
    shares = PAIRED.context(records)[:, :arms]
    return Run(records[:, DECISION].astype(int), shares, Events(np.array(log), columns), state)
