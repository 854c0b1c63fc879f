"""Generated streams that each hold a trap: their forecasts, outcomes, and the rounds that matter."""

import numpy as np

from saol_es.model.events import ABSENT

ROUNDS = 3_000
ROUND = np.arange(ROUNDS)
WAVE = 100 + 20 * np.sin(ROUND / 9)


def around(random, signal, experts=4):
    return signal[:, None] + random.normal(size=(ROUNDS, experts))


def times(random, signal, noise, experts=4):
    return signal[:, None] * random.lognormal(0, noise, (ROUNDS, experts))


def sunshine(random):
    days = np.maximum(np.sin((ROUND % 24 - 6) / 12 * np.pi), 0).round(9)
    return 1_000 * days * random.uniform(0.2, 1, ROUNDS)[ROUND // 24]


def nights_with_one_biased_solar_forecast(random):
    sun = sunshine(random)
    forecasts = times(random, 0.8 * sun, 0.1, 1) + random.uniform(0, 0.5, (ROUNDS, 1))
    return forecasts, times(random, sun, 0.15)[:, 0], sun == 0


def nights_with_solar_forecasts_that_share_their_errors(random):
    sun = sunshine(random)
    clouds = random.lognormal(0, 0.3, ROUNDS)[ROUND // 24]
    return times(random, sun, 0.02) + random.uniform(0, 0.5, (ROUNDS, 4)), sun * clouds, sun == 0


def the_first_trough_after_a_long_plateau(random):
    level = np.where(ROUND < 2_500, 10_000.0, 10.0)
    return times(random, 0.8 * level, 0.1), random.poisson(level), ROUND >= 2_500


def a_shop_that_closes_on_sundays(random):
    sales = np.where(ROUND % 7 == 6, 0.2, 5 * WAVE)
    return times(random, 0.9 * sales, 0.1), random.poisson(sales), ROUND % 7 == 6


def lone_spikes_that_an_expert_repeats_a_day_later(random):
    outcomes = around(random, WAVE)[:, 0] + (ROUND % 400 == 399) * random.uniform(50, 500, ROUNDS)
    forecasts = around(random, WAVE)
    forecasts[:, 0] += np.roll(outcomes - WAVE, 24) * (np.roll(ROUND, 24) % 400 == 399)
    return forecasts, outcomes, ROUND % 400 != 399


def the_rounds_after_a_faulty_meter(random):
    outcomes = around(random, WAVE)[:, 0] * (ROUND % 1_000 < 960)
    return around(random, WAVE), outcomes, (ROUND % 1_000 > 30) & (ROUND % 1_000 < 960)


def a_shared_bias_that_comes_and_goes(random):
    return around(random, WAVE + 5 * (ROUND // 500 % 2)), around(random, WAVE)[:, 0], ROUND // 500 % 2 == 0


def the_best_expert_freezes(random):
    forecasts = WAVE[:, None] + random.normal(size=(ROUNDS, 4)) * [0.1, 3, 3, 3]
    forecasts[2_000:, 0] = forecasts[2_000, 0]
    return forecasts, around(random, WAVE)[:, 0], ROUND >= 2_000


def most_feeds_give_0_for_days_on_end(random):
    forecasts = around(random, WAVE, 5)
    forecasts[ROUND % 700 > 650, :3] = 0.0
    # Nothing tells the first outage from a real fall that most experts foresee.
    return forecasts, around(random, WAVE)[:, 0], ROUND >= 700


def an_expert_with_glitches_is_right_once_by_chance(random):
    forecasts, outcomes = around(random, WAVE), around(random, WAVE)[:, 0]
    forecasts[ROUND % 100 == 99, 0] = outcomes[1_499] = 0.0
    return forecasts, outcomes, ROUND >= 0


def noise_with_heavy_tails(random):
    return around(random, WAVE), WAVE + random.standard_t(1.5, ROUNDS), ROUND >= 0


def sales_that_are_mostly_0(random):
    rate = 0.05 * np.exp(np.sin(ROUND / 50))
    return times(random, 5 * rate, 0.3), random.poisson(rate) * random.integers(1, 10, ROUNDS), ROUND >= 0


def poor_newcomers_that_soon_leave(random):
    visitors = around(random, WAVE, 10) + random.normal(0, 10, 10)
    visitors[ROUND[:, None] // 300 != np.arange(10)] = ABSENT
    return np.c_[around(random, WAVE, 3), visitors], around(random, WAVE)[:, 0], ROUND >= 0


STREAMS = [
    nights_with_one_biased_solar_forecast,
    nights_with_solar_forecasts_that_share_their_errors,
    the_first_trough_after_a_long_plateau,
    a_shop_that_closes_on_sundays,
    lone_spikes_that_an_expert_repeats_a_day_later,
    the_rounds_after_a_faulty_meter,
    a_shared_bias_that_comes_and_goes,
    the_best_expert_freezes,
    most_feeds_give_0_for_days_on_end,
    an_expert_with_glitches_is_right_once_by_chance,
    noise_with_heavy_tails,
    sales_that_are_mostly_0,
    poor_newcomers_that_soon_leave,
]
