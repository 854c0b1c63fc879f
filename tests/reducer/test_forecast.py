"""The default forecast rule, on generated streams. Its guarantee is tested apart."""

import hard_streams
import numpy as np
import pandas as pd
import pytest
from forecast_streams import (
    LOSSES,
    decisions,
    described,
    error,
    in_halves,
    market,
    rare_events,
    run,
    shock,
    whole_rounds,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from naive_forecast import HOUR, Loss, NaiveRule

import saol_es
from saol_es.model.events import ABSENT, KIND, OBSERVED, OUTCOME, PLAIN, ROUND, TIME
from saol_es.model.settings import Settings
from saol_es.reducer import init

MLPOL = {"meta": "none", "learner": "mlpol"}


@given(
    seed=st.integers(0, 2**32),
    rounds=st.sampled_from([3, 17, 33, 65, 130]),
    experts=st.integers(1, 5),
    options=st.sampled_from([*LOSSES, {"offset": False}]),
    absent=st.sampled_from([0.0, 0.4]),
    lateness=st.sampled_from([0, 0, 3, 30]),
    hours=st.sampled_from([None, 1, 24 * 31]),
    kind=st.sampled_from([1.0, "outcome", "forecast", "glitch", "events", "burst", "nights", 1e-3, 1e3]),
)
@example(seed=1, rounds=800, experts=3, options={}, absent=0.0, lateness=0, hours=None, kind=1e-3)
@example(seed=2, rounds=130, experts=3, options={}, absent=0.0, lateness=3, hours=1, kind="events")
@example(seed=3, rounds=130, experts=3, options={}, absent=0.0, lateness=0, hours=1, kind="burst")
@example(seed=4, rounds=130, experts=2, options={}, absent=0.2, lateness=3, hours=1, kind="nights")
@settings(max_examples=30)
def test_the_kernel_agrees_with_the_naive_rule(seed, rounds, experts, options, absent, lateness, hours, kind):
    random, (forecasts, outcomes) = np.random.default_rng(seed), market(rounds, experts, seed)
    if options.get("loss") == "log":
        forecasts, outcomes = forecasts / 100, 1.0 * (outcomes > 50)
    elif (kind, options.get("loss")) != ("nights", "percentage"):
        shock(kind, forecasts, outcomes, rounds // 3)
    forecasts[random.random(forecasts.shape) < absent] = ABSENT
    records = in_halves(forecasts, outcomes, np.arange(rounds) + random.integers(0, lateness + 1, rounds))
    if hours:  # Times that repeat and go back, as those of several horizons do.
        records[:, TIME] = (records[:, ROUND] // 4 + records[:, ROUND] % 4) * hours * HOUR

    chosen, expected = Settings(**options), []
    naive = NaiveRule(Loss(chosen.loss, chosen.quantile), chosen.offset)
    for record in records.tolist():
        if record[KIND] == OBSERVED:
            naive.learn(int(record[ROUND]), record[OUTCOME])
        else:
            present = {name: value for name, value in enumerate(record[PLAIN.header :]) if value == value}
            expected.append(naive.decide(present, int(record[TIME]) if hours else None))
    np.testing.assert_allclose(run(records, **options)[1], expected, rtol=1e-7)


@pytest.mark.parametrize("options", LOSSES)
def test_plain_python_gives_the_same_bits(options):
    forecasts, outcomes = market(40)
    compiled, slow = (init(Settings(delay=2, **options), in_python=flag) for flag in (False, True))
    for state in (compiled, slow):
        state.widen(4)
        state.apply(whole_rounds(forecasts / 100, outcomes / 100))
    assert compiled.to_bytes() == slow.to_bytes()


def test_deciding_a_day_at_once_is_the_same_as_the_setting_together():
    forecasts, outcomes = market(600)
    live = in_halves(forecasts, outcomes, np.arange(600) // 24 * 24 + 23)
    np.testing.assert_array_equal(run(live)[1], decisions(forecasts, outcomes, together=24))


@pytest.mark.parametrize("offset", [True, False])
def test_a_decision_is_convex_weights_plus_an_offset(offset):
    forecasts, outcomes = market(300)
    forecasts[:, 1:][np.random.default_rng(0).random((300, 3)) < 0.3] = ABSENT
    issued, weights, offsets = described(forecasts, outcomes, offset=offset)
    assert weights.min() >= 0 and not weights[np.isnan(forecasts)].any()
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    np.testing.assert_allclose(np.nansum(weights * forecasts, axis=1) + offsets, issued)
    assert offsets.any() == offset


def test_a_trace_accounts_for_both_stages():
    records = whole_rounds(*market(100))
    trace = run(records[:99])[0].explain(records[99])
    for stage, value in ((1, trace.decision - trace.offset), (2, trace.decision)):
        candidates = [one for one in trace.candidates if one.stage == stage]
        assert sum(one.weight * one.proposal for one in candidates) == pytest.approx(value)


def test_it_corrects_an_error_that_persists():
    forecasts, outcomes = market(3_000)
    assert error(forecasts, outcomes) < 0.6 * error(forecasts, outcomes, offset=False)


@pytest.mark.parametrize("period", [7, 12, 24, 168])
def test_it_learns_a_bias_that_follows_the_calendar_from_late_outcomes(period):
    random, (forecasts, outcomes) = np.random.default_rng(1), market(20_000)
    biased = outcomes + np.resize(random.normal(size=period) * 3, len(outcomes))
    assert error(forecasts, biased, 10_000, delay=30) < 1.5 * error(forecasts, outcomes, 10_000, delay=30)


def test_it_finds_a_quantile_that_no_expert_forecasts():
    forecasts, outcomes = market(5_000)
    assert np.mean(outcomes < decisions(forecasts, outcomes, quantile=0.9)) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("delay", [0, 30])
def test_it_stays_with_an_expert_that_is_nearly_perfect(delay):
    forecasts, outcomes = market(5_000)
    forecasts[:, 2] = outcomes + np.random.default_rng(1).normal(size=5_000) / 100
    assert error(forecasts, outcomes, 2_000, delay=delay) < 10 / 100**2


@pytest.mark.parametrize("options", [{}, {"loss": "log"}])
def test_a_probability_stays_a_probability(options):
    outcomes = 1.0 * (np.arange(2_000) // 50 % 2)
    issued = decisions(np.random.default_rng(0).uniform(0.1, 0.6, (2_000, 3)), outcomes, **options)
    assert issued.min() >= 0 and 0.8 < issued.max() <= 1
    assert not options or (issued.min() > 0 and issued.max() < 1)


def test_weights_do_not_collapse_after_a_wild_first_outcome():
    forecasts, outcomes = np.tile([100.0, 110.0], (60, 1)), np.r_[1e9, np.full(59, 109.0)]
    issued, weights, _ = described(forecasts, outcomes)
    assert issued.min() >= 100 and issued.max() <= 110
    assert weights[-1] == pytest.approx([0.1, 0.9], abs=0.02)


def test_a_trace_says_which_outcomes_are_wild():
    records = whole_rounds(*market(50))
    state = run(records[:49])[0]
    assert not state.explain(records[49]).wild
    records[49, OUTCOME] = 1e9
    assert state.explain(records[49]).wild


@pytest.mark.parametrize("experts", [2, 5])
def test_a_wild_forecast_does_not_reach_its_own_decision(experts):
    forecasts, outcomes = market(200, experts)
    forecasts[150, 0] = 1e9
    issued, weights, _ = described(forecasts, outcomes)
    assert weights[150, 0] == 0 and abs(issued[150] - outcomes[150]) < 15


@pytest.mark.parametrize("options", [{}, {"delay": 24}, {"offset": False}])
def test_an_expert_that_foresaw_a_rare_event_is_followed_the_next_time(options):
    forecasts, outcomes, events = rare_events()
    assert decisions(forecasts, outcomes, **options)[events[1:]] == pytest.approx(151, abs=3)


@pytest.mark.parametrize(("expert", "glitch"), [(0, 1e9), (1, 150.0)])
def test_a_precedent_covers_only_its_own_expert_and_size(expert, glitch):
    forecasts, outcomes, _ = rare_events()
    forecasts[1_400, expert] = glitch
    assert decisions(forecasts, outcomes)[1_400] == pytest.approx(50, abs=3)


def test_a_false_alarm_ends_a_precedent():
    forecasts, outcomes, events = rare_events()
    outcomes[events[1:]] = 51
    assert decisions(forecasts, outcomes)[events[2:]] == pytest.approx(51, abs=3)


@pytest.mark.parametrize("kind", ["outcome", "forecast", "burst", 1e-6, 1e-2, 10.0, 1e9])
@pytest.mark.parametrize("delay", [0, 24])
def test_it_has_recovered_a_thousand_rounds_after_a_shock(kind, delay):
    forecasts, outcomes = market(5_000)
    clean = error(forecasts, outcomes, 4_000, delay=delay)
    unit = shock(kind, forecasts, outcomes, 3_000)
    assert error(forecasts, outcomes, 4_000, delay=delay) / unit**2 < 1.05 * clean


@pytest.mark.parametrize("unit", [1e-6, 1e9, 1e57])
@pytest.mark.parametrize("options", LOSSES[:4])
def test_weights_do_not_depend_on_units(unit, options):
    forecasts, outcomes = market(600)
    # Ties and exact hits are where rounding could tip a scale-free rule.
    forecasts[:3], outcomes[:3] = [[10.1] * 4, [10, 20, 30, 40], [10, 20, 30, 40]], [12, 25, 20]
    issued, weights, _ = described(forecasts, outcomes, **options)
    scaled, scaled_weights, _ = described(forecasts * unit, outcomes * unit, **options)
    np.testing.assert_allclose(scaled_weights, weights, atol=1e-8)
    np.testing.assert_allclose(scaled / unit, issued, rtol=1e-9)


@pytest.mark.parametrize(
    ("forecasts", "outcome"),
    [([3.0], 5.0), ([0.1, 0.1, 0.1], 0.1), ([7.0, 7.0], 9.0), ([0.0, 0.0], 0.0), ([0.0, 1.0], 1.0)],
)
def test_degenerate_rounds_give_a_distribution_and_settle_on_the_outcome(forecasts, outcome):
    issued, weights, _ = described(np.tile(forecasts, (300, 1)), outcome)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert issued[[0, -1]] == pytest.approx([np.mean(forecasts), outcome], abs=0.02)


def numbers_in(state):
    """The cells of a state, but for those that are marked absent."""
    cells = np.frombuffer(state.to_bytes(), np.float64)
    return cells[cells.view(np.uint64) != np.float64(ABSENT).view(np.uint64)]


def test_many_constant_rounds_leave_a_sound_state():
    forecasts, outcomes = market(400_000, 3)
    forecasts[500:], outcomes[500:] = [10.0, 20.0, ABSENT], 10.0
    state, issued = run(whole_rounds(forecasts, outcomes))
    assert issued[-1] == pytest.approx(10, abs=1e-3)
    # A computed NaN has other bits on other processors, and some processes flush subnormal numbers.
    cells = numbers_in(state)
    is_count = cells.view(np.uint64) < 1 << 32
    assert (is_count | (cells == 0) | (abs(cells) >= np.finfo(float).tiny)).all()


@given(st.integers(0, 2**32), st.sampled_from(LOSSES[:4]), st.sampled_from([1, 20, 700]))
@example(1415, {"quantile": 0.9}, 20)
def test_the_most_extreme_values_give_decisions_within_their_range(seed, options, stretch):
    random = np.random.default_rng(seed)
    magnitudes = random.choice(
        [0, 1e-300, 1e-59, 1e-20, 1, 1e20, 1e60], (2_100 // stretch, random.choice([1, 4]))
    )
    values = np.repeat(magnitudes, stretch, axis=0) * random.choice([-1, -0.3, 0.5, 1], (2_100, 4))
    state, issued = run(whole_rounds(values[:, 1:], values[:, 0]), **options)
    assert (abs(issued) <= np.maximum.accumulate(abs(values).max(axis=1))).all()
    assert not np.isnan(numbers_in(state)).any()


def test_the_only_expert_present_has_all_the_weight():
    forecasts = [[10.0, 20.0]] * 3 + [[ABSENT, 20.0]]
    assert decisions(forecasts, 10.0, offset=False)[-1] == 20
    issued, weights, _ = described(forecasts, 10.0)
    assert weights[-1] == pytest.approx([0, 1]) and 10 <= issued[-1] <= 20


def test_nothing_is_invented_when_nobody_forecasts():
    forecasts, outcomes = market(20)
    forecasts[[0, 7]] = ABSENT
    issued, weights, offsets = described(forecasts, outcomes)
    assert np.flatnonzero(np.isnan(issued)).tolist() == [0, 7]
    assert not weights[[0, 7]].any() and not offsets[[0, 7]].any()


@pytest.mark.parametrize("others", [[501.0, 502.0], [501.0, 502.0, 499.0, 500.0]])
def test_a_majority_that_foresees_a_change_is_followed_the_first_time(others):
    forecasts, outcomes = market(300, len(others) + 2)
    forecasts[-1] = [500, 0, *others]
    assert decisions(forecasts, outcomes)[-1] == pytest.approx(500, abs=5)


def test_a_proven_expert_never_overrules_a_majority_that_foresees_a_change():
    forecasts, outcomes, _ = rare_events()
    forecasts[1_400, 1:] += 100
    assert decisions(forecasts, outcomes)[1_400] == pytest.approx(150, abs=3)


@pytest.mark.parametrize("experts", [1, 3])
@pytest.mark.parametrize("together", [1, 24])
def test_there_is_no_sun_at_night_though_the_days_are_corrected(experts, together):
    forecasts, outcomes = market(2_400, experts)
    outcomes += 10
    shock("nights", forecasts, outcomes, 0)
    issued = decisions(forecasts, outcomes, together=together)
    assert not issued[outcomes == 0].any()
    assert abs(np.mean((issued - outcomes)[outcomes != 0])) < 1


def test_agreement_that_keeps_failing_is_corrected():
    forecasts, outcomes = market(500, 1)
    assert np.mean(decisions(np.tile(forecasts, 3), outcomes + 10) - forecasts[:, 0]) > 9


def test_a_backfill_at_one_timing_does_no_harm_at_another():
    forecasts, outcomes = market(6_000)
    rounds = np.arange(6_000)
    records = in_halves(forecasts, outcomes, np.where(rounds < 4_800, rounds, rounds // 24 * 24 + 23))
    after_backfill = np.mean((run(records)[1] - outcomes)[4_800:] ** 2)
    assert after_backfill < 1.05 * error(forecasts, outcomes, 4_800, together=24)


def test_seasons_follow_the_time_where_rows_are_missing():
    random, (forecasts, outcomes) = np.random.default_rng(1), market(10_000)
    hours = np.cumsum(random.integers(1, 3, 10_000))
    biased = outcomes + 3 * random.normal(size=24)[hours % 24]
    records = whole_rounds(forecasts, biased)
    records[:, TIME] = hours * HOUR
    timed = np.mean((run(records, delay=30)[1] - biased)[5_000:] ** 2)
    assert timed < 0.5 * error(forecasts, biased, 5_000, delay=30)


def test_outcomes_of_expired_rounds_teach_the_weights_and_the_bias():
    forecasts, outcomes = market(3_000)
    forecasts[:, 0] += 30 * np.random.default_rng(1).normal(size=3_000)
    records = in_halves(forecasts, outcomes + 5, np.arange(3_000) + 100)
    assert np.mean((run(records, max_pending=10)[1] - outcomes - 5)[1_000:] ** 2) < 6


@pytest.mark.parametrize("together", [1, 24])
@pytest.mark.parametrize("stream", hard_streams.STREAMS, ids=lambda stream: stream.__name__)
def test_a_trap_leaves_it_near_the_better_of_the_average_and_mlpol(stream, together):
    losses = []
    for seed in range(3):
        forecasts, outcomes, matters = stream(np.random.default_rng(seed))
        issued = [decisions(forecasts, outcomes, together=together, **rule) for rule in ({}, MLPOL)]
        errors = np.array([*issued, np.nanmean(forecasts, axis=1)]) - outcomes
        losses.append((errors[:, matters & (hard_streams.ROUND >= 200)] ** 2).sum(axis=1))
    ours, mlpol, average = np.sum(losses, axis=0)
    assert ours < 1.5 * min(average, mlpol)


def test_an_expert_that_knows_the_holidays_is_followed_when_they_come_after_a_weekend():
    days = np.arange(700)
    week, is_holiday = 100 - 50.0 * (days % 7 >= 5), days % 70 == 63
    outcomes = week - 50 * is_holiday
    forecasts = np.c_[outcomes, week, week, week] + np.random.default_rng(0).normal(0, 0.5, (700, 4))
    assert decisions(forecasts, outcomes)[is_holiday][1:] == pytest.approx(50, abs=3)


def test_hours_of_the_day_follow_the_zone_through_summer_time():
    forecasts, outcomes = market(3_000)
    times = pd.date_range("2023-12-03", periods=3_000, freq="h", tz="Europe/Berlin")
    outcomes += 10 * np.random.default_rng(1).normal(size=24)[times.hour]
    table = pd.DataFrame(forecasts).add_prefix("e").assign(y=outcomes, time=times)
    errors = {}
    for zone in ("Europe/Berlin", "UTC"):
        with saol_es.open(":memory:", delay=30) as ledger:
            ledger.ingest(table, timezone=zone)
            issued = saol_es.export_table(ledger)["decision"].to_numpy()
        errors[zone] = np.mean((issued - outcomes)[times >= "2024-04-01"] ** 2)
    assert errors["Europe/Berlin"] < 0.3 * errors["UTC"]
