"""Every rule gives what its definition in plain Python gives, however its outcomes arrive."""

import naive
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from reducer_streams import (
    COMPILED,
    FAMILIES,
    delivered_late,
    generated,
    lengths,
    name_of,
    run,
    seeds,
    settings_for,
)

from saol_es.model.events import DECIDED, DECISION, KIND, OBSERVED, OUTCOME, PAIRED, TIME, WHOLE_ROUND
from saol_es.model.problems import PROBLEMS
from saol_es.model.setting_values import DOMAINS

WEIGHERS = {
    "mw": naive.MultiplicativeWeights,
    "fixed-share": naive.FixedShare,
    "mlpol": naive.Mlpol,
    "boa": naive.Boa,
    "average": naive.Average,
}
# Ridge is compared with the normal equations, and the default forecast has a naive version of its own.
MIRRORED = [
    family
    for family in FAMILIES
    if family[0] in ("forecast", "experts", "convex")
    and family[2] != "ridge"
    and family != ("forecast", "coin-betting", "default")
]
timings = st.fixed_dictionaries(
    {},
    optional={
        "together": st.integers(1, 4),
        "delay": st.integers(0, 4),
        "delay_microseconds": st.integers(0, 40),
        "max_pending": st.integers(8, 12),
        "format": st.sampled_from([1, 2]),
    },
)


def as_dict(values):
    return {column: value for column, value in enumerate(values.tolist()) if value == value}


def naive_reduction(settings, columns):
    if settings.problem == "convex":
        descent = naive.GradientDescent if settings.learner == "ogd" else naive.InheritingDescent
        problem, learner = naive.Convex(settings.loss), lambda: descent(settings.domain, columns)
    elif settings.problem == "experts":
        problem, learner = naive.Experts(), WEIGHERS.get(settings.learner, naive.Tracker)
    else:
        problem = naive.Forecast(settings.loss, settings.quantile)
        learner = WEIGHERS.get(settings.learner, naive.Mlpol)
    return naive.Reduction(problem, settings.meta, learner, settings.together)


def timetable(settings, events):
    script, opened = [], 0
    for kind, number, time in events[:, : TIME + 1].tolist():
        if kind != OBSERVED:
            number = opened = opened + 1
            script.append(("decide", time, kind == WHOLE_ROUND))
        if kind != DECIDED:
            script.append(("observe", int(number)))
    waits = settings.together, settings.delay, settings.delay_microseconds, settings.max_pending
    by_format = {1: naive.format_1_timetable, 2: naive.format_2_timetable, 3: naive.timetable}
    return by_format[settings.format](script, *waits)


def naive_decisions(settings, rounds, events):
    contexts = settings.layout.context(rounds)
    reduction, expected = naive_reduction(settings, contexts.shape[1]), []
    for action, number in timetable(settings, events):
        record, context = rounds[number - 1], as_dict(contexts[number - 1])
        outcome = as_dict(PAIRED.feedback(record)) if settings.layout is PAIRED else record[OUTCOME].item()
        if action == "learn":
            reduction.learn(number, outcome)
        elif action == "learn expired":
            reduction.learn_expired(context, outcome)
        elif (mixture := reduction.decide(context)) and settings.problem == "forecast":
            expected.append([naive.dot(mixture, context)])
        else:
            width = 1 if settings.problem == "forecast" else contexts.shape[1]
            expected.append([(mixture or {}).get(column, np.nan) for column in range(width)])
    return expected[: reduction.comparable_rounds]


def compare(family, seed, length, columns, absent, lateness, timing):
    problem, choose = family[0], np.random.default_rng(seed).choice
    options = {
        "loss": choose(PROBLEMS[problem].losses),
        "domain": choose(DOMAINS) if problem == "convex" else None,
    }
    options["quantile"] = 0.8 if options["loss"] == "pinball" else None
    settings = settings_for(family, bounds=(0, 1), **options, **timing)
    rounds = generated(settings, seed, length, columns, absent)
    events = delivered_late(settings, rounds, seed, lateness)

    opened = run(settings, events)[1][events[:, KIND] <= DECIDED]

    issued = opened[:, [DECISION]] if problem == "forecast" else PAIRED.context(opened)
    expected = naive_decisions(settings, rounds, events)
    np.testing.assert_allclose(issued[: len(expected)], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("family", [family for family in MIRRORED if family in COMPILED], ids=name_of)
@hypothesis_settings(max_examples=25)
@given(seeds, lengths(6), st.integers(1, 5), st.sampled_from([0, 0.3]), st.sampled_from([0, 2, 20]), timings)
@example(seed=2, length=130, columns=3, absent=0.3, lateness=40, timing={"max_pending": 8})
@example(seed=1, length=262, columns=3, absent=0, lateness=2, timing={})
def test_kernels_agree_with_the_naive_rules(family, seed, length, columns, absent, lateness, timing):
    compare(family, seed, length, columns, absent, lateness, timing)


@pytest.mark.parametrize("family", [family for family in MIRRORED if family not in COMPILED], ids=name_of)
def test_every_other_family_agrees_with_its_naive_rule(family):
    for seed, (absent, lateness) in enumerate([(0, 0), (0.3, 3)], start=MIRRORED.index(family)):
        compare(family, seed, 36, 3, absent, lateness, {})


@given(seeds, lengths(), st.sampled_from([0, 0.3]), st.sampled_from([0, 5]), st.sampled_from([1, 2]))
def test_a_bandit_learns_with_the_probability_at_the_time_of_the_draw(seed, length, absent, late, revision):
    settings = settings_for(("bandit", "none", "exp3s"), revision=revision)
    rounds = generated(settings, seed, length, 4, absent)
    events = delivered_late(settings, rounds, seed, late)

    opened = run(settings, events)[1][np.isin(events[:, KIND], (WHOLE_ROUND, DECIDED))]

    learner, chances, rewarded = naive.Exp3S(), {}, []
    for action, number in timetable(settings, events):
        losses, arm = as_dict(PAIRED.feedback(rounds[number - 1])), opened[number - 1, DECISION]
        if action == "decide":
            chances[number] = learner.explored(losses, number) if losses else {}
            assert as_dict(PAIRED.context(opened[number - 1])) == pytest.approx(chances[number], abs=1e-9)
        elif losses:
            if revision == 2:
                rewarded.append(arm)
                rate = min((rewarded.count(arm) + 1) / (np.sum(opened[:number, DECISION] == arm) + 1), 1)
                losses = {i: (loss - 1) / rate for i, loss in losses.items()}
            estimates = {i: loss / chances[number][i] * (i == arm) for i, loss in losses.items()}
            learner.learn(None, estimates, len(chances))
