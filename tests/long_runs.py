"""Digests of long generated runs, which pin the constants that the short golden logs never reach.

Usage: python tests/long_runs.py [PATTERN...]    check them all, or those whose names match
       python tests/long_runs.py add             record those that are missing; none is ever replaced
"""

import hashlib
import json
import random
import sys
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

import saol_es
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DECISION,
    KIND,
    OBSERVED,
    OUTCOME,
    ROUND,
    SERIES,
    TIME,
    WHOLE_ROUND,
)
from saol_es.model.problems import PROBLEMS
from saol_es.model.setting_values import METAS
from saol_es.model.timing import set_due

DIGESTS = Path(__file__).parent / "golden" / "long_runs.json"
# Past 2 ** 13, and past the 4,096 visits after which a weekly season's steps stop shrinking.
ROUNDS, EXPERTS, LABELS = 33_000, 5, 18
HOUR = 3_600_000_000
OPTIONS = ({"together": 24}, {"delay": 30}, {"delay": "7h"}, {"offset": False}, {"quantile": 0.9})
FORMAT_2_OPTIONS = (
    *({"revision": 2} | options for options in ({}, {"delay": 0}, *OPTIONS)),
    *({"revision": 2, "loss": loss} for loss in PROBLEMS["forecast"].losses[1:]),
    {"revision": 2, "quantiles": "0.01,0.1,0.5,0.8,0.95"},
    {"revision": 2, "quantiles": "0.01,0.1,0.5,0.8,0.95", "expert_quantiles": True},
    {"revision": 1},
    {"learner": "boa"},
)
FORMAT_3_OPTIONS = (
    *(
        {"problem": "forecast"} | options
        for options in ({}, {"delay": 0}, {"delay": "7h"}, {"quantile": 0.9})
    ),
    {"problem": "forecast", "loss": "absolute"},
    {"problem": "forecast", "quantiles": "0.01,0.1,0.5,0.8,0.95"},
    {"problem": "forecast", "quantiles": "0.01,0.1,0.5,0.8,0.95", "expert_quantiles": True},
    {"problem": "forecast", "quantiles": "0.1,0.5,0.9", "series": True},
    {"problem": "forecast", "loss": "absolute", "series": True},
    *({"problem": problem} for problem in ("regression", "classification", "bandit")),
    {"problem": "bandit", "learner": "exp3s"},
)
UNITS = (1, 1, 30, 1, 1e-3, 1e-3, 1e6, 1, 12, 1, 1 / 70)


def runs():
    """The settings of each run, by name."""
    chosen = [
        {"problem": problem, "meta": meta, "learner": learner}
        for problem, problem_type in PROBLEMS.items()
        for meta in (("none",) if problem == "bandit" else METAS)
        for learner in (("exp3s",) if problem == "bandit" else problem_type.learners)
    ]
    chosen += [
        {"problem": problem, "loss": loss} for problem in PROBLEMS for loss in PROBLEMS[problem].losses[1:]
    ]
    chosen += [{"problem": "forecast"} | options for options in OPTIONS]
    chosen += [{"format": 2, "problem": "forecast"} | options for options in FORMAT_2_OPTIONS]
    chosen += [{"format": 3} | options for options in FORMAT_3_OPTIONS]
    return {",".join(f"{name}={value}" for name, value in options.items()): options for options in chosen}


def _signal(dice, number):
    """Seasons, a change of regime, and a stretch with no noise at all."""
    daily, weekly = abs(number % 24 - 12) / 12, abs(number % 168 - 84) / 84
    noise = 0.0 if 9_000 <= number < 9_050 else dice.random() - dice.random()
    return 0.3 + 0.15 * daily + 0.1 * weekly + 0.05 * (number % 7 == 0) + 0.1 * (number // 2_500 % 2), noise


def _shocked(dice, number, values, outcome):
    """Glitches, spikes that one expert foresees, a dark night, and changes of units of several sizes."""
    if number % 1_100 == 700:
        values[number % EXPERTS] *= 10.0 ** (1 + number // 1_100 % 4)
    if number % 1_700 == 900:
        outcome *= 10.0 ** (1 + number // 1_700 % 4)
    if number % 900 == 450:
        spike = dice.uniform(2.0, 40.0)
        values[0], outcome = values[0] + spike, outcome + spike
    unit = 0.0 if 20_000 <= number < 20_040 else UNITS[number // 1_500 % len(UNITS)]
    return [value * unit for value in values], outcome * unit


def _rounds(settings):
    dice, rows, drift = random.Random(1), [], 0.0
    takes_shocks = settings.problem in ("forecast", "regression") and settings.loss != "log"
    for number in range(ROUNDS):
        level, noise = _signal(dice, number)
        drift = 0.9 * drift + 0.01 * noise
        outcome, phase = level + drift + 0.02 * noise, number // 700
        values = [
            level + 0.01 * expert + 0.03 * (dice.random() - dice.random()) * (1 + (expert + phase) % 4)
            for expert in range(EXPERTS)
        ]
        if takes_shocks and not settings.bounds:
            values, outcome = _shocked(dice, number, values, outcome)
        if settings.problem == "classification":
            outcome = float(int(40 * values[phase % EXPERTS]) % LABELS)
        if settings.problem != "convex":
            values = [ABSENT if dice.random() < 0.08 and number else value for value in values]
        rows.append([outcome or (1.0 if settings.loss == "percentage" else 0.0), *values])
    return np.array(rows)


def records_for(settings):
    """Whole rounds, and stretches in which outcomes come late, out of order or never."""
    rounds, layout, dice = _rounds(settings), settings.layout, random.Random(2)
    whole = np.full((ROUNDS, layout.width(EXPERTS)), ABSENT)
    whole[:, KIND], whole[:, TIME] = WHOLE_ROUND, HOUR * np.arange(ROUNDS)
    if layout.is_paired:
        layout.feedback(whole)[:] = rounds[:, 1:]
        layout.context(whole)[:] = np.where(np.isnan(rounds[:, 1:]), ABSENT, 1.0)
    else:
        whole[:, OUTCOME], layout.context(whole)[:] = rounds[:, 0], rounds[:, 1:]
    if settings.series:
        # A few series at first, which also run a rule of their own, and then too many for that.
        whole[:, SERIES] = 1 + np.arange(ROUNDS) % np.where(np.arange(ROUNDS) < 12_000, 3, 70)
    for place, level in enumerate(layout.levels if layout.has_expert_quantiles else ()):
        spreads = (level - 0.5) * 0.1 * np.arange(1, EXPERTS + 1)
        quantiles = np.where(np.arange(ROUNDS)[:, None] % 11 == place, ABSENT, rounds[:, 1:] * (1 + spreads))
        layout.expert_quantiles(whole)[..., place] = quantiles
    late = np.flatnonzero(np.arange(ROUNDS) // 1_000 % 4 == 3)
    outcomes = whole[late]
    outcomes[:, KIND], outcomes[:, ROUND] = OBSERVED, late + 1
    whole[late, KIND], whole[late, OUTCOME], layout.feedback(whole)[late] = DECIDED, ABSENT, ABSENT
    arrivals = late + np.array([0.5 + dice.choice((0, 0, 1, 3, 20, 150, 150, 6_000, 1e9)) for _ in late])
    order = np.argsort(np.concatenate([np.arange(ROUNDS), arrivals]), kind="stable")
    records = np.concatenate([whole, outcomes])[order[: ROUNDS + np.count_nonzero(arrivals < ROUNDS)]]
    set_due(settings, records)
    return records


def digest(name):
    """A hash of every decision, and of the state at the end."""
    settings = saol_es.Settings(seed=7, max_pending=300, **{"format": 1} | runs()[name])
    names = tuple(f"e{expert}" for expert in range(EXPERTS))
    state, events = saol_es.reduce(saol_es.init(settings), saol_es.Events(records_for(settings), names))
    records, layout = events.records, settings.layout
    decided = np.column_stack([records[:, DECISION], layout.quantiles(records), layout.context(records)])
    return hashlib.sha256(decided.tobytes() + state.to_bytes()).hexdigest()


def recorded():
    return json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}


if __name__ == "__main__":
    known = recorded()
    if sys.argv[1:] == ["add"]:
        known |= {name: digest(name) for name in runs() if name not in known}
        DIGESTS.write_text(json.dumps(known, indent=1, sort_keys=True) + "\n")
    else:
        for name in runs():
            if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
                assert digest(name) == known[name], f"other bits: {name}"
                print("same bits:", name, flush=True)
