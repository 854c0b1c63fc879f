"""Searching for a violation of docs/guarantee.md, with adversaries that see each decision."""

import math
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from forecast_streams import LOSSES, market, shock, whole_rounds
from naive_forecast import AVERAGE, Loss, NaiveNet

import saol_es
from saol_es.model.events import ABSENT, DECIDED, DECISION, KIND, OBSERVED, OUTCOME, PLAIN
from saol_es.model.guarantee import NetSums
from saol_es.model.settings import Settings
from saol_es.reducer import init

TIMINGS = {
    "at once": lambda number, random: number,
    "together": lambda number, random: number // 4 * 4 + 3,
    "rolling": lambda number, random: number + 3,
    "shuffled": lambda number, random: number + int(random.exponential(2)),
}


def loss_of(options):
    chosen = Settings(**options)
    return Loss(chosen.loss, chosen.quantile)


def logarithm(rounds, experts):
    return math.log(8192 * (experts + 1) * rounds**2)


def worst_outcome(loss, decision, rival, choices):
    return max(choices, key=lambda outcome: loss(decision, outcome) - loss(rival, outcome))


def hostile_game(loss, timing, seed, rounds):
    """The forecaster is the adversary too: right for a while, and then as wrong as it can be."""
    random, net, due = np.random.default_rng(seed), NaiveNet(loss), {}
    choices = (0.0, 1.0) if loss.name == "log" else (0.1, 0.9)
    for number in range(rounds):
        if number % (rounds // 4) == 0:
            phase = 4 * number // rounds
            unit = 1.0 if loss.name == "log" else (1.0, 1.0, 0.03, 3.0)[phase]
        forecasts = {name: unit * x for name, x in enumerate((0.15, 0.85, random.uniform(0.1, 0.9)))}
        forecasts = {name: x for name, x in forecasts.items() if random.random() < 0.9} or {2: unit / 2}
        if phase == 0 and number % 50 == 49:  # An expert whose regrets the net clips.
            forecasts[3] = 1e-9 if loss.name == "log" else 3 * unit
        wager = net.decide(forecasts, unit * (0.9, 0.1, 0.1, 0.1)[phase])
        rival = forecasts.get(phase % 2, wager.proposed)
        outcome = worst_outcome(loss, wager.decision, rival, [unit * choice for choice in choices])
        due.setdefault(TIMINGS[timing](number, random), []).append((wager, outcome))
        for arrived in due.pop(number, ()):
            net.learn(*arrived)
        # Lemma 2, with the ceiling as the reducer has it or lower.
        assert sum(sum(wealth - 1) for wealth in net.wealth.values()) <= 1.125 * net.rounds * net.stake
    return net


@pytest.mark.parametrize(
    ("options", "timing"),
    [*((options, "at once") for options in LOSSES), *(({}, timing) for timing in TIMINGS)],
)
def test_the_theorem_holds_on_every_interval_around_a_hostile_forecaster(options, timing):
    rounds = 3_000 if timing == "at once" else 6_000
    net = hostile_game(loss_of(options), timing, 0, rounds)
    outcomes, scales, log = net.outcomes, np.r_[0, np.cumsum(net.scales)], logarithm(rounds, 4)
    assert max(wealth.max() for wealth in net.wealth.values()) > 256
    ends = np.linspace(0, len(outcomes), 41).astype(int)
    first, last = np.meshgrid(ends[:-1], ends[1:], indexing="ij")
    first, last = first[first < last], last[first < last]
    first_epochs = np.array([outcome.first_epoch for outcome in outcomes])[first]
    last_epochs = np.array([outcome.last_epoch for outcome in outcomes])[last - 1]
    epochs, summed_scales = last_epochs - first_epochs + 1, scales[last_epochs + 1] - scales[first_epochs]
    # Of what an epoch sets aside, only the largest within the run is allowed for, which is stricter than (1).
    aside = np.zeros((len(net.scales), len(outcomes)))
    for index, outcome in enumerate(outcomes):
        aside[outcome.first_epoch, index] = outcome.aside
    excused = np.array(
        [aside[:, start:end].max(axis=1).sum() for start, end in zip(first, last, strict=True)]
    )
    waits = np.array([outcome.waited for outcome in outcomes])
    for rival in (0, 1, 2, 3, AVERAGE):
        regrets = np.array([outcome.regrets.get(rival, 0.0) for outcome in outcomes])
        sums = np.c_[np.zeros(2), np.cumsum([regrets, abs(regrets) * (abs(regrets) + 4 * waits)], axis=1)]
        regret, squares = sums[:, last] - sums[:, first]
        assert (regrets >= [outcome.true_regrets.get(rival, 0.0) for outcome in outcomes]).all()
        assert (
            regret <= 2.5 * np.sqrt(epochs * log * squares) + (2 * log + 24) * summed_scales + excused
        ).all()
    to_forecaster = np.cumsum([outcome.to_forecaster for outcome in outcomes]).max()
    assert to_forecaster <= (log + 24) * scales[-1] + aside.max(axis=1).sum()


def net_sums(state):
    return NetSums.from_bytes(state.net_sums(), tuple(map(str, range(state.columns))))


@pytest.mark.parametrize("options", LOSSES)
@pytest.mark.parametrize("delay", [0, 5])
def test_an_adversary_that_sees_each_decision_cannot_break_the_bound_that_the_reducer_keeps(options, delay):
    random, loss, rounds = np.random.default_rng(delay), loss_of(options), 6_000
    choices = (0.0, 1.0) if loss.name == "log" else (0.1, 0.9)
    records = whole_rounds(random.uniform(0.1, 0.9, (rounds, 3)), ABSENT)
    records[:, KIND], forecasts = DECIDED, PLAIN.context(records)
    state, regrets, marks = init(Settings(delay=delay, **options)), np.zeros((rounds, 3)), {}
    state.widen(3)
    epochs = {}
    for row in range(rounds):
        if row % 250 == 0:
            marks[row], epochs[row] = net_sums(state), state._engine().rule.net.epoch
        state.apply(records, row, row + 1)
        decision, settled = records[row, DECISION], records[row : row + 1].copy()
        outcome = worst_outcome(loss, decision, forecasts[row, row // 2_000], choices)
        settled[0, [KIND, OUTCOME]] = OBSERVED, outcome
        state.apply(settled)
        regrets[row] = [loss(decision, outcome) - loss(x, outcome) for x in forecasts[row]]
    for first, start in marks.items():
        for last, end in marks.items():
            for expert in range(3 if first < last else 0):
                paid, most = end.paid_since(start, str(expert))
                scales = start.scale + end.summed_scales - start.summed_scales
                at_the_ends = 2 * (delay + 1) * abs(regrets).max()
                excused = (epochs[last] - epochs[first] + 1) * abs(regrets).max()
                assert paid <= most
                assert regrets[first:last, expert].sum() - paid <= 24 * scales + excused + at_the_ends


def behind_a_wrong_forecaster(timing, glitches, rounds):
    """The net alone, run by Python. Yield its decisions, and the naive net's."""
    random, naive, due = np.random.default_rng(0), NaiveNet(Loss()), {}
    state = init(Settings(), in_python=True)
    state.widen(2)
    engine = state._engine()
    net, memos = engine.rule.net, [state.copy()._engine().scratch.memo for _ in range(32)]
    for number in range(rounds):
        forecasts, wager = [0.1, random.uniform(0.8, 1.0)], memos[number % 32].wager
        outcome = 1e6 if glitches == "one outcome" and number == 65 else 0.1
        if glitches == "many forecasts" and number % 10 == 5:
            forecasts[1] = 1e3
        wager.forecast, wager.average = 0.5, np.mean(forecasts)
        net.advance(number + 1, 2)
        net.decide(forecasts, wager)
        expected = naive.decide(dict(enumerate(forecasts)), 0.5)
        yield wager.decision, expected.decision
        due.setdefault(TIMINGS[timing](number, random), []).append((forecasts, outcome, wager, expected))
        for context, outcome, ours, theirs in due.pop(number, ()):
            net.learn(context, outcome, ours, engine.work.scratch)
            naive.learn(theirs, outcome)


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("glitches", ["one outcome", "many forecasts"])
def test_the_net_takes_over_from_a_wrong_forecaster_through_glitches_as_the_naive_one_does(timing, glitches):
    rounds = 250 if timing == "at once" else 1_400
    ours, naive = np.transpose(list(behind_a_wrong_forecaster(timing, glitches, rounds)))
    np.testing.assert_allclose(ours, naive, rtol=1e-9)
    assert ours[-1] < (0.2 if timing == "at once" else 0.5)


def theorem_1(forecasts, outcomes, first, last):
    """The paper's bound for multiplicative weights, given the least range that holds every loss."""
    constant = 8 / (math.sqrt(2) - 1) * math.sqrt(math.log(forecasts.shape[1])) + 40 * math.log2(last + 1)
    return constant * math.sqrt(last - first + 1) * np.nanmax((forecasts - outcomes[:, None]) ** 2)


def ingest(ledger, forecasts, outcomes):
    columns = {f"e{index}": column for index, column in enumerate(forecasts.T)}
    ledger.ingest(pa.table(columns | {"y": outcomes}), columns=list(columns))


def ingested(log, forecasts, outcomes, **options):
    with saol_es.open(log, **options) as ledger:
        ingest(ledger, forecasts, outcomes)
    return log


@pytest.mark.parametrize("options", [{}, {"together": 24}, {"delay": 5}, {"quantiles": [0.1, 0.9]}])
def test_an_audit_bounds_any_range_a_hundred_times_more_tightly_than_theorem_1(tmp_path, options):
    forecasts, outcomes = market(5_000)
    forecasts[:, 1:][np.random.default_rng(0).random((5_000, 3)) < 0.2] = ABSENT
    log = ingested(tmp_path / "log", forecasts, outcomes, **options)
    for first, last in [(1, 5_000), (1, 1), (2_000, 5_000), (777, 2_345), (4_000, 4_009)]:
        found = saol_es.audit(log, first, last)
        assert max(found.greatest_regret, found.loss - found.average_loss) <= found.bound
        assert last == 1 or found.bound < theorem_1(forecasts, outcomes, first, last) / 100


def test_the_bound_is_the_same_from_the_stored_sums_and_from_a_replay(tmp_path):
    with saol_es.open(tmp_path / "log") as ledger:
        ingest(ledger, *market(500))
        ledger.observe(ledger.decide({"e0": 50.0, "e1": 60.0}), 51.0)
        while_open = saol_es.audit(ledger).bound
    assert saol_es.audit(tmp_path / "log").bound == while_open


@pytest.mark.parametrize("kind", ["forecast", "outcome"])
def test_a_glitch_does_not_loosen_the_bound_on_the_rounds_after_it(tmp_path, kind):
    forecasts, outcomes = market(9_000)
    clean = saol_es.audit(ingested(tmp_path / "clean", forecasts, outcomes), 4_200).bound
    shock(kind, forecasts, outcomes, 4_100)
    assert saol_es.audit(ingested(tmp_path / "log", forecasts, outcomes), 4_200).bound < 1.5 * clean


def test_the_bound_holds_while_experts_come_and_go(tmp_path):
    forecasts, outcomes = market(1_500, 60)
    forecasts[np.arange(1_500)[:, None] // 25 != np.arange(60)] = ABSENT
    forecasts[:20, 0], forecasts[-20:, 0] = outcomes[:20], outcomes[-20:]
    log = ingested(tmp_path / "log", forecasts, outcomes)
    for first, last in pairwise([1, 10, 1_400, 1_490, 1_500]):
        for found in (saol_es.audit(log, first, last), saol_es.audit(log, first)):
            assert found.greatest_regret <= found.bound < math.inf


def test_an_audit_says_that_revision_1_has_no_bound(tmp_path):
    found = saol_es.audit(ingested(tmp_path / "log", *market(20), revision=1))
    assert (found.bound, found.no_bound_because) == (None, "revision 1 of the rule has no guarantee")
