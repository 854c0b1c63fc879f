"""The quantile rule: what it issues, what it learns, and that its bits depend on the events alone."""

import hashlib
from statistics import NormalDist

import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from quantile_streams import HUB_LEVELS, issue, rounds_of, settings_for
from reducer_streams import delivered_late, halves, run, seeds, started

from saol_es.model.events import ABSENT, DECIDED, DECISION, ISSUED, KIND, OUTCOME, TIME
from saol_es.model.quantile_scores import pinball
from saol_es.reducer import State
from saol_es.reducer.rules.quantiles.possible import put_in_order

HOUR = 3_600e6
DAY = 24 * HOUR
NINETY = (0.05, 0.95)


def normal(levels):
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def wandering(seed, rounds, noise=1.0, experts=4):
    """A level, forecasts of it, and outcomes around it."""
    generator = np.random.default_rng(seed)
    level = 100 + np.cumsum(generator.normal(size=rounds))
    forecasts = level[:, None] + 0.1 * generator.normal(size=(rounds, experts))
    return level, forecasts, level + noise * generator.normal(size=rounds)


def hub(seed, rounds, teams=6, width=1.0):
    """The true quantiles, each team's, and the outcomes."""
    level, forecasts, outcomes = wandering(seed, rounds, experts=teams)
    return level[:, None] + normal(HUB_LEVELS), forecasts[:, :, None] + width * normal(HUB_LEVELS), outcomes


def loss_over(quantiles, rival, outcomes, levels, start=0):
    return (
        pinball(levels, quantiles, outcomes)[start:].mean() / pinball(levels, rival, outcomes)[start:].mean()
    )


def coverage(quantiles, outcomes):
    return np.mean((quantiles[:, 0] <= outcomes) & (outcomes <= quantiles[:, -1]))


def messy(seed, rounds, levels, from_experts, **options):
    """Values of any size and sign, with ties, gaps and crossings, and outcomes that come late or never."""
    generator = np.random.default_rng(seed)
    sizes = generator.choice([0, 1e-200, 1e-30, 1, 1, 1, 1e9, 1e60], (rounds, 1, 1)) if seed % 2 else 1.0
    values = sizes * generator.uniform(-(seed % 3) / 2, 1, (rounds, 5, len(levels) + 1)).round(1)
    outcomes = values[:, 0, 0].copy()
    values[generator.random(values.shape) < 0.3] = ABSENT
    values[np.isnan(values[:, :, 0])] = ABSENT
    chosen = settings_for(levels, from_experts, **options)
    records = rounds_of(chosen, values[:, 1:, 0], outcomes, values[:, 1:, 1:] if from_experts else None)
    records[:, ISSUED] = HOUR * np.arange(rounds)
    records[:, TIME] = records[:, ISSUED] + HOUR * generator.integers(1, 5, rounds)
    return chosen, delivered_late(chosen, records, seed, 6)


some_levels = st.lists(st.integers(1, 999), min_size=1, max_size=20, unique=True).map(
    lambda thousandths: tuple(each / 1000 for each in sorted(thousandths))
)
timings = st.sampled_from([{"delay": 0}, {"delay": 3}, {"together": 5}, {"max_pending": 2}])
both_sources = pytest.mark.parametrize("from_experts", [False, True], ids=["points", "experts"])


@both_sources
@settings(max_examples=40)
@given(seeds, some_levels, timings)
def test_every_decision_has_finite_quantiles_in_order(from_experts, seed, levels, timing):
    chosen, events = messy(seed, 150, levels, from_experts, **timing)
    state, records = run(chosen, events)
    opened = records[records[:, KIND] <= DECIDED]
    quantiles, is_decided = chosen.layout.quantiles(opened), ~np.isnan(opened[:, DECISION])
    assert np.isfinite(quantiles[is_decided]).all()
    assert np.isnan(quantiles[~is_decided]).all()
    assert (np.diff(quantiles[is_decided]) >= 0).all()
    # A computed NaN has other bits on other machines.
    cells = np.frombuffer(state.to_bytes())
    is_whole_number = np.abs(cells.view(np.int64)) < 1 << 20
    assert (cells[np.isnan(cells) & ~is_whole_number].view(np.int64) == np.array(ABSENT).view(np.int64)).all()


@both_sources
@settings(max_examples=15)
@given(seeds, some_levels, timings, st.integers(0, 80))
def test_resuming_from_a_snapshot_matches_an_uninterrupted_run(from_experts, seed, levels, timing, cut):
    chosen, events = messy(seed, 80, levels, from_experts, **timing)
    whole, expected = run(chosen, events)
    state = started(chosen, events)
    state.apply(events, 0, cut)
    state = State.from_bytes(chosen, "", state.to_bytes())
    state.apply(events, cut)
    assert (state.digest(), events.tobytes()) == (whole.digest(), expected.tobytes())


@both_sources
def test_plain_python_gives_the_compiled_bits(from_experts):
    chosen, events = messy(5, 30, HUB_LEVELS, from_experts, max_pending=2)
    (compiled, ours), (plain, theirs) = run(chosen, events), run(chosen, events, in_python=True)
    assert (compiled.digest(), ours.tobytes()) == (plain.digest(), theirs.tobytes())


@pytest.mark.parametrize(
    ("from_experts", "digest"), [(False, "115c0636554080f1"), (True, "f629adfc7008a4ce")]
)
def test_revision_1_is_frozen(from_experts, digest):
    """Logs must replay to the same bits, so a change to the rule needs a revision of its own."""
    chosen = evolve(settings_for(HUB_LEVELS, from_experts, meta="none", learner="average", delay=1), format=2)
    values = np.arange(40 * 4 * 10).reshape(40, 4, 10) * 7_919 % 1_009 / 16
    records = rounds_of(
        chosen, values[:, 1:, 0], values[:, 0, 0], values[:, 1:, 1:] if from_experts else None
    )
    issued = chosen.layout.quantiles(run(chosen, records)[1])
    assert hashlib.sha256(issued.tobytes()).hexdigest()[:16] == digest


def test_asking_for_quantiles_leaves_the_point_forecast_alone():
    _, forecasts, outcomes = wandering(0, 300)
    plain, asked = settings_for((), False), settings_for(NINETY, False)
    alone, beside = (run(each, rounds_of(each, forecasts, outcomes))[1] for each in (plain, asked))
    np.testing.assert_array_equal(alone[:, DECISION], beside[:, DECISION])


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9))
def test_crossed_values_become_the_nearest_rising_sequence(values):
    count, ordered = len(values), [float(value) for value in values]
    put_in_order(ordered)
    nearest = [
        max(min(np.mean(values[first : last + 1]) for last in range(at, count)) for first in range(at + 1))
        for at in range(count)
    ]
    assert ordered == pytest.approx(nearest)


class TestFromPoints:
    @pytest.mark.parametrize("timing", [{"delay": 0}, {"delay": 24}, {"together": 24}])
    def test_steady_noise_costs_little_more_than_knowing_it(self, timing):
        level, forecasts, outcomes = wandering(1, 4_000)
        quantiles = issue(NINETY, forecasts, outcomes, **timing)
        assert loss_over(quantiles, level[:, None] + normal(NINETY), outcomes, NINETY, 500) < 1.06
        assert coverage(quantiles, outcomes) == pytest.approx(0.9, abs=0.015)

    def test_intervals_widen_when_the_experts_disagree(self):
        generator = np.random.default_rng(2)
        is_stormy = generator.random(3_000) < 0.2
        values = 100 + np.where(is_stormy, 5, 1)[:, None] * generator.normal(size=(3_000, 11))
        widths = np.diff(issue(NINETY, values[:, 1:], values[:, 0]))[:, 0]
        assert widths[is_stormy].mean() > 3.5 * widths[~is_stormy].mean()

    @pytest.mark.parametrize(("gap", "period"), [(HOUR, 24), (DAY, 7)], ids=["hour", "weekday"])
    def test_each_season_gets_its_own_width(self, gap, period):
        # Rows are missing, so only the time can tell the season.
        ticks = np.sort(np.random.default_rng(3).choice(8_000, 6_000, replace=False))
        is_peak = ticks % period == 3
        _, forecasts, outcomes = wandering(3, 6_000, np.where(is_peak, 5, 1))
        quantiles = issue(NINETY, forecasts, outcomes, times=gap * ticks)
        later_peaks = is_peak & (ticks > 2_000)
        assert coverage(quantiles[later_peaks], outcomes[later_peaks]) > 0.78

    def test_each_horizon_gets_its_own_width(self):
        days, horizons = np.repeat(np.arange(1_000), 3), np.tile([1, 4, 16], 1_000)
        _, forecasts, outcomes = wandering(4, 3_000, horizons)
        quantiles = issue(NINETY, forecasts, outcomes, times=DAY * (days + horizons), issued=DAY * days)
        for horizon in (1, 4, 16):
            rows = horizons == horizon
            assert coverage(quantiles[rows], outcomes[rows]) == pytest.approx(0.9, abs=0.035)

    def test_a_short_history_covers_at_every_horizon(self):
        generator, held = np.random.default_rng(18), []
        days, horizons = np.repeat(np.arange(24), 12), np.tile(np.arange(1, 13), 24)
        for walk in 100 + generator.normal(size=(400, 36)).cumsum(axis=1):
            forecasts = walk[days, None] + 0.3 * generator.normal(size=(len(days), 4))
            outcomes = walk[days + horizons]
            low, high = issue(NINETY, forecasts, outcomes, times=DAY * (days + horizons), issued=DAY * days).T
            held.append((low <= outcomes) & (outcomes <= high))
        shares = [np.mean(held, axis=0)[(horizons == each) & (days >= each)].mean() for each in range(1, 13)]
        assert shares == pytest.approx([0.9] * 12, abs=0.05)

    def test_an_hours_width_follows_the_clock_through_summer_time(self):
        hours = np.arange("2024-01-01", "2024-04-20", dtype="datetime64[h]")
        is_summer = hours >= np.datetime64("2024-03-31T01")
        is_peak = (hours.astype(int) + 1 + is_summer) % 24 == 18
        _, forecasts, outcomes = wandering(19, len(hours), np.where(is_peak, 8, 1))
        times = hours.astype("datetime64[us]").astype(float)
        widths = np.diff(issue(NINETY, forecasts, outcomes, times=times, timezone="Europe/Berlin"))[:, 0]
        first_days = np.flatnonzero(is_peak & is_summer)[:3]
        assert (widths[first_days] > 2 * widths[first_days + 1]).all()

    @pytest.mark.parametrize("at", [0, 500])
    @pytest.mark.parametrize("what", ["outcome", "expert", "every expert"])
    def test_a_wild_value_is_soon_forgotten(self, what, at):
        _, forecasts, outcomes = wandering(5, 1_000)
        clean, spoiled = issue(NINETY, forecasts, outcomes), np.column_stack([outcomes, forecasts])
        spoiled[at, {"outcome": 0, "expert": 1, "every expert": slice(1, None)}[what]] = 1e9
        quantiles = issue(NINETY, spoiled[:, 1:], spoiled[:, 0])
        assert loss_over(quantiles, clean, outcomes, NINETY, at + 50) < 1.1

    def test_units_do_not_matter(self):
        _, forecasts, outcomes = wandering(6, 500)
        scaled = issue(NINETY, 2.0**40 * forecasts, 2.0**40 * outcomes)
        np.testing.assert_array_equal(scaled, 2.0**40 * issue(NINETY, forecasts, outcomes))

    def test_outcomes_that_come_after_their_rounds_expired_still_teach(self):
        _, forecasts, outcomes = wandering(7, 3_000, 3.0)
        chosen = settings_for(NINETY, False, max_pending=8)
        pairs = [
            halves(chosen, each, at) for at, each in enumerate(rounds_of(chosen, forecasts, outcomes), 1)
        ]
        timed = [(at + 500.5 * late, pair[late]) for at, pair in enumerate(pairs) for late in (0, 1)]
        records = run(chosen, np.array([event for _, event in sorted(timed, key=lambda each: each[0])]))[1]
        quantiles = chosen.layout.quantiles(records[records[:, KIND] == DECIDED])
        assert coverage(quantiles[1_000:], outcomes[1_000:]) == pytest.approx(0.9, abs=0.03)


@both_sources
def test_rounds_that_expire_give_their_stakes_back(from_experts):
    _, theirs, outcomes = hub(20, 50)
    chosen = settings_for(HUB_LEVELS, from_experts, max_pending=1)
    records = rounds_of(chosen, theirs[:, :, 4], outcomes, theirs if from_experts else None)
    records[:, KIND], records[:, OUTCOME] = DECIDED, ABSENT
    weights = np.array(list(run(chosen, records)[0].rule.quantiles.blend.weights))
    # The last round's stakes are still out: a half at the first rate, an eighth at the next, and so on.
    brought_in = np.sum(1 / np.arange(1, 51)) / 8
    assert weights.sum(axis=1) == pytest.approx(brought_in * (1 - 0.5 / 4 ** np.arange(8)))


class TestWhatIsPossible:
    @both_sources
    def test_a_forecast_lies_within_its_widest_interval(self, from_experts):
        """The outcomes are so skewed that their mean is above their 70% quantile."""
        generator, levels = np.random.default_rng(21), (0.3, 0.7)
        outcomes, forecasts = generator.lognormal(0, 1.5, 500), generator.normal(3.1, 0.1, (500, 3))
        chosen = settings_for(levels, from_experts)
        theirs = forecasts[:, :, None] * [0.15, 0.7] if from_experts else None
        records = run(chosen, rounds_of(chosen, forecasts, outcomes, theirs))[1]
        assert coverage(chosen.layout.quantiles(records), records[:, DECISION]) == 1

    def test_a_surely_dry_day_has_an_interval_of_0_whatever_its_forecast(self):
        generator = np.random.default_rng(22)
        rain = 10.0 * (generator.random(1_000) < 0.05)
        assert np.median(issue((0.25, 0.75), generator.uniform(0.4, 0.6, (1_000, 3)), rain)[:, 1]) == 0

    @both_sources
    def test_rainfall_is_never_negative_even_where_the_experts_say_so(self, from_experts):
        generator = np.random.default_rng(8)
        weather = 4 * generator.normal(size=(2_000, 1)) + generator.normal(size=(2_000, 4))
        rain, forecasts = np.maximum(weather[:, 0], 0), weather[:, 1:]
        forecasts[:30] = np.maximum(forecasts[:30], 0)
        theirs = forecasts[:, :, None] + normal(HUB_LEVELS) if from_experts else None
        quantiles = issue(HUB_LEVELS, forecasts, rain, theirs)
        assert quantiles[8 * from_experts :].min() == 0
        assert ((rain[:, None] < quantiles).mean(axis=0) < np.array(HUB_LEVELS) + 0.02).all()
        assert ((rain[:, None] <= quantiles).mean(axis=0) > np.array(HUB_LEVELS) - 0.02).all()

    @both_sources
    def test_a_short_history_of_rare_sales_has_a_low_quantile_of_exactly_0(self, from_experts):
        generator = np.random.default_rng(16)
        sales, forecasts = generator.poisson(0.5, 112), generator.uniform(0.3, 0.8, (112, 3))
        theirs = np.maximum(forecasts[:, :, None] + [-0.6, 1.5], 0) if from_experts else None
        assert coverage(issue(NINETY, forecasts, sales, theirs, together=28)[28:], sales[28:]) > 0.85

    def test_an_event_that_happens_or_not_gets_quantiles_at_both_ends(self):
        generator = np.random.default_rng(17)
        outcomes = 1.0 * (generator.random(300) < 0.5)
        quantiles = issue(NINETY, generator.uniform(0.4, 0.6, (300, 3)), outcomes, together=10)
        assert coverage(quantiles[50:], outcomes[50:]) > 0.95

    def test_a_share_stays_between_0_and_1(self):
        values = np.random.default_rng(9).beta(0.3, 0.3, (500, 4))
        quantiles = issue((0.01, 0.99), values[:, 1:], values[:, 0])
        assert (quantiles.min(), quantiles.max()) == (0, 1)

    def test_one_negative_outcome_lifts_the_floor(self):
        values = np.random.default_rng(10).uniform(0, 10, (200, 4))
        values[100, 0] = -1
        quantiles = issue((0.01, 0.99), values[:, 1:], values[:, 0])
        assert quantiles[:101].min() == 0 > quantiles[101:].min()

    def test_the_experts_are_believed_before_any_outcome_says_otherwise(self):
        theirs = np.array([[[-1.0, 0.5, 2.0]] * 3])
        assert issue((0.1, 0.5, 0.9), None, [0.0], theirs).tolist() == [[-1.0, 0.5, 2.0]]

    def test_a_value_that_never_varied_is_issued_exactly(self):
        assert (issue(NINETY, np.full((50, 3), 0.0), np.full(50, 0.0)) == 0).all()


class TestFromExperts:
    @staticmethod
    def first_candidates(theirs, levels):
        chosen = settings_for(levels, True)
        records = rounds_of(chosen, np.nanmedian(theirs, axis=1)[None], [ABSENT], theirs[None])
        records[:, KIND] = DECIDED
        trace = started(chosen, records).explain(records[0])
        return {each.name: each.proposal for each in trace.quantile_candidates}

    @pytest.mark.parametrize("teams", [1, 2, 3, 4, 7, 16, 37])
    def test_the_median_and_the_trimmed_mean_are_of_those_who_gave_each_level(self, teams):
        generator = np.random.default_rng(teams)
        theirs = 50 + 10 * normal(HUB_LEVELS) + generator.uniform(size=(teams, len(HUB_LEVELS)))
        theirs[1:, 1:][generator.random((teams - 1, len(HUB_LEVELS) - 1)) < 0.3] = ABSENT
        found = self.first_candidates(theirs, HUB_LEVELS)
        assert found["median"] == pytest.approx(np.nanmedian(theirs, axis=0))
        fourfold = [np.sort(np.repeat(level[~np.isnan(level)], 4)) for level in theirs.T]
        middles = [each[len(each) // 4 : 3 * len(each) // 4].mean() for each in fourfold]
        assert found["trimmed mean, rescaled"] == pytest.approx(middles)

    def test_an_experts_crossed_quantiles_are_sorted_around_its_gaps(self):
        found = self.first_candidates(np.array([[9.0, ABSENT, 3.0, 5.0]]), (0.1, 0.3, 0.5, 0.9))["median"]
        assert (found[0], *found[2:]) == (3, 5, 9)

    def test_levels_that_nobody_gave_follow_from_those_that_were_given(self):
        levels = (0.01, 0.1, 0.25, 0.5, 0.9)
        logits = np.log(np.array(levels) / (1 - np.array(levels)))
        theirs = np.where([False, True, False, False, True], 50 + 2 * logits, ABSENT)
        assert self.first_candidates(theirs[None], levels)["median"] == pytest.approx(50 + 2 * logits)

    def test_good_experts_are_left_nearly_alone(self):
        truth, theirs, outcomes = hub(11, 200)
        assert loss_over(issue(HUB_LEVELS, None, outcomes, theirs), truth, outcomes, HUB_LEVELS) < 1.02

    def test_overconfident_experts_are_widened(self):
        truth, theirs, outcomes = hub(12, 1_000, width=0.5)
        quantiles = issue(HUB_LEVELS, None, outcomes, theirs)
        assert loss_over(quantiles, truth, outcomes, HUB_LEVELS, 200) < 1.03

    def test_the_one_good_expert_is_found(self):
        truth, theirs, outcomes = hub(13, 1_000)
        theirs[:, 1:] += 2 * np.random.default_rng(0).normal(size=(1_000, 5, 1))
        assert loss_over(issue(HUB_LEVELS, None, outcomes, theirs), truth, outcomes, HUB_LEVELS, 200) < 1.05

    @pytest.mark.parametrize("teams", [3, 6])
    def test_a_wild_expert_does_little_harm_from_the_first_round(self, teams):
        truth, theirs, outcomes = hub(14, 100, teams)
        theirs[::3, 0] *= 1e6
        assert loss_over(issue(HUB_LEVELS, None, outcomes, theirs), truth, outcomes, HUB_LEVELS) < 1.15

    def test_experts_with_only_points_still_get_a_calibrated_interval(self):
        _, forecasts, outcomes = wandering(15, 2_000)
        quantiles = issue(NINETY, forecasts, outcomes, np.full((2_000, 4, 2), ABSENT))
        assert coverage(quantiles, outcomes) == pytest.approx(0.9, abs=0.015)
