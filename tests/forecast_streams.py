"""Generated streams for the default forecast rule, and ways to run them."""

import numpy as np

from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, OBSERVED, OUTCOME, PLAIN, ROUND, Events
from saol_es.model.settings import Settings
from saol_es.reducer import init, reduce

LOSSES = [{}, {"loss": "absolute"}, {"quantile": 0.9}, {"loss": "percentage"}, {"loss": "log"}]


def whole_rounds(forecasts, outcomes):
    forecasts = np.asarray(forecasts, float)
    records = np.full((len(forecasts), PLAIN.width(forecasts.shape[1])), ABSENT)
    records[:, KIND], records[:, OUTCOME], PLAIN.context(records)[:] = 0, outcomes, forecasts
    return records


def in_halves(forecasts, outcomes, arrivals):
    """Decisions in order, and each outcome just after the decision whose index is its arrival."""
    opened, settled = whole_rounds(forecasts, ABSENT), whole_rounds(forecasts, outcomes)
    opened[:, KIND], settled[:, KIND] = DECIDED, OBSERVED
    opened[:, ROUND] = settled[:, ROUND] = np.arange(len(opened)) + 1
    order = np.argsort(np.r_[np.arange(len(opened)), arrivals + 0.5], kind="stable")
    return np.vstack([opened, settled])[order]


def run(records, **options):
    names = tuple(f"expert {index}" for index in range(records.shape[1] - PLAIN.header))
    state, events = reduce(init(Settings(**options)), Events(records, names))
    return state, events.records[events.records[:, KIND] != OBSERVED, DECISION]


def decisions(forecasts, outcomes, **options):
    return run(whole_rounds(forecasts, outcomes), **options)[1]


def described(forecasts, outcomes, **options):
    """Each round's decision, weights and offset."""
    state, records = init(Settings(**options)), whole_rounds(forecasts, outcomes)
    state.widen(records.shape[1] - PLAIN.header)
    rows = np.array([state.decide(records, row) for row in range(len(records))])
    return records[:, DECISION], rows[:, :-1], rows[:, -1]


def error(forecasts, outcomes, since=0, **options):
    return np.mean((decisions(forecasts, outcomes, **options) - outcomes)[since:] ** 2)


def market(rounds, experts=4, seed=0):
    """A daily cycle, forecast by experts of graded noise who share an error that persists."""
    random = np.random.default_rng(seed)
    truth = 50 + 10 * np.sin(np.arange(rounds) * np.pi / 12) + random.normal(size=rounds)
    shared = np.convolve(random.normal(size=rounds), 0.8 ** np.arange(30))[:rounds]
    noises = random.normal(size=(rounds, experts)) * np.linspace(0.5, 3, experts)
    return truth[:, None] + noises, truth + shared


def shock(kind, forecasts, outcomes, at):
    """Change a stream in place, and return its units from then on."""
    if kind == "outcome":
        outcomes[at] = 1e9
    elif kind == "forecast":
        forecasts[at, 0] = 1e9
    elif kind == "events":
        for index, (foretold, seen) in enumerate([(1, 1), (1, 1), (-1, 0), (1, 0), (1, 0)]):
            forecasts[at + 5 * index :][:1, 0] += 1e6 * foretold
            outcomes[at + 5 * index :][:1] += 1e6 * seen
    elif kind == "glitch":
        forecasts[at, 1:] = -1e4
    elif kind == "nights":
        is_night = np.arange(len(outcomes)) % 24 >= 12
        forecasts[is_night], outcomes[is_night] = 0.0, 0.0
    elif kind == "burst":
        outcomes[at : at + 30] = 1e9
    else:
        forecasts[at:] *= kind
        outcomes[at:] *= kind
        return kind
    return 1.0


def rare_events():
    """Five leaps of 100, which only the first expert foresees."""
    leaps = 100.0 * (np.arange(3_650) % 730 == 729)
    forecasts = np.c_[50.5 + leaps, np.full(3_650, 49.0), np.full(3_650, 52.0)]
    return forecasts, 50 + np.arange(3_650) % 2 + leaps, np.flatnonzero(leaps)
