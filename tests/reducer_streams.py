"""Generated streams for the reducer's tests, and ways to deliver and to run them."""

import numpy as np
from hypothesis import strategies as st

from saol_es import reducer
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DECISION,
    KIND,
    OBSERVED,
    OUTCOME,
    PAIRED,
    ROUND,
    TIME,
    WHOLE_ROUND,
)
from saol_es.model.problems import PROBLEMS
from saol_es.model.setting_values import METAS
from saol_es.model.settings import Settings

LABELS = 3
FAMILIES = [
    (problem, meta, learner)
    for problem, problem_type in PROBLEMS.items()
    for meta in (("none",) if problem == "bandit" else METAS)
    for learner in problem_type.learners
]
# Compiling takes seconds a rule, so tests compile these, and run the same source in Python for the rest.
COMPILED = [
    ("forecast", "coin-betting", "default"),
    ("forecast", "saol", "mw"),
    ("forecast", "coin-betting", "boa"),
    ("experts", "saol", "mw"),
    ("experts", "coin-betting", "default"),
    ("regression", "coin-betting", "default"),
    ("classification", "coin-betting", "default"),
    ("convex", "saol", "ogd"),
    ("convex", "coin-betting", "default"),
    ("bandit", "none", "exp3s"),
]

seeds = st.integers(0, 2**32)


def lengths(longest_level=8):
    """Lengths near powers of two, where many intervals end together."""
    return st.builds(
        lambda level, past: max(2**level + past, 1), st.integers(1, longest_level), st.integers(-2, 5)
    )


def name_of(family):
    return "-".join(family)


def settings_for(family, **options):
    return Settings(**dict(zip(("problem", "meta", "learner"), family, strict=True)), **options)


def whole_rounds(settings, columns, outcomes=None):
    """Records of forecasts or features with their outcomes; or of losses or parameters. NaN is absent."""
    columns, layout = np.asarray(columns, float), settings.layout
    records = np.full((len(columns), layout.width(columns.shape[1])), ABSENT)
    records[:, KIND] = WHOLE_ROUND
    if layout is PAIRED:
        layout.context(records)[:], layout.feedback(records)[:] = (
            np.where(np.isnan(columns), ABSENT, 1),
            columns,
        )
    else:
        layout.context(records)[:], records[:, OUTCOME] = columns, outcomes
    return records


def generated(settings, seed, rounds, columns=3, absent=0.0):
    """Values in (0, 1), in which the first column is the best for a while, and then the last."""
    generator = np.random.default_rng(seed)
    values, outcomes = generator.uniform(0.05, 0.95, (rounds, columns)), generator.uniform(0.05, 0.95, rounds)
    leaders = np.where(np.arange(rounds) < rounds // 2, 0, columns - 1)
    targets = 0.0 if settings.layout is PAIRED else outcomes
    values[np.arange(rounds), leaders] = 0.3 * values[np.arange(rounds), leaders] + 0.7 * targets
    if settings.problem != "convex":
        values[generator.random(values.shape) < absent] = ABSENT
    is_labelled = settings.problem == "classification"
    records = whole_rounds(settings, values, np.floor(outcomes * LABELS) if is_labelled else outcomes)
    records[:, TIME] = 10.0 * np.arange(rounds) + generator.integers(0, 25, rounds)
    return records


def halves(settings, record, number):
    """A whole round as a decision and an outcome."""
    decided, observed = record.copy(), record.copy()
    decided[[KIND, OUTCOME]], settings.layout.feedback(decided)[:] = (DECIDED, ABSENT), ABSENT
    observed[[KIND, ROUND]] = OBSERVED, number
    return decided, observed


def delivered_late(settings, records, seed, lateness):
    """Some rounds stay whole. The others' outcomes come up to `lateness` rounds late, or never."""
    generator, timed = np.random.default_rng(seed), []
    for index, record in enumerate(records):
        decided, observed = halves(settings, record, index + 1)
        fate = generator.random() if lateness else 0.0
        timed.append((index, record if fate < 0.3 else decided))
        if 0.3 <= fate < 0.95:
            timed.append((index + generator.uniform(0, lateness), observed))
    return np.array([record for _, record in sorted(timed, key=lambda pair: pair[0])])


def started(settings, records, stream="", in_python=None):
    """A state wide enough for the records."""
    if in_python is None:
        in_python = (settings.problem, settings.meta, settings.learner) not in COMPILED
    state = reducer.init(settings, stream, in_python=in_python)
    state.widen(settings.layout.context(records).shape[1], LABELS * (settings.problem == "classification"))
    return state


def run(settings, records, stream="", in_python=None):
    """The final state, and a copy of the records with their decisions."""
    state, records = started(settings, records, stream, in_python), records.copy()
    state.apply(records)
    return state, records


def decisions(settings, columns, outcomes=None, in_python=None):
    """Each round's number or label; or its distribution or point."""
    records = run(settings, whole_rounds(settings, columns, outcomes), in_python=in_python)[1]
    return PAIRED.context(records) if settings.layout is PAIRED else records[:, DECISION]
