"""The rule for a stream of many series, on generated panels."""

import mmap
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import saol_es
from saol_es import Events, Settings, State
from saol_es.model.events import (
    ABSENT,
    DECIDED,
    DECISION,
    DUE,
    ISSUED,
    KIND,
    OBSERVED,
    OUTCOME,
    ROUND,
    SERIES,
    TIME,
    WHOLE_ROUND,
)
from saol_es.model.guarantee import NetSums
from saol_es.model.names import series_key
from saol_es.reducer.compiler import growth, structs
from saol_es.reducer.rules.panel.alone import FEW_SERIES

DAY = 86_400e6
MANY = FEW_SERIES + 8
LEVELS = (0.05, 0.95)


class Panel(NamedTuple):
    """A row for each round, in order of cutoff, series and horizon."""

    cutoff: np.ndarray
    series: np.ndarray
    time: np.ndarray
    truth: np.ndarray
    outcomes: np.ndarray
    forecasts: np.ndarray

    def where(self, rows):
        return Panel(*(column[rows] for column in self))

    def times(self, units):
        truth, outcomes, forecasts = self.truth * units, self.outcomes * units, (self.forecasts.T * units).T
        return self._replace(truth=truth, outcomes=outcomes, forecasts=forecasts)


def generated(series=MANY, cutoffs=20, horizons=1, noises=(0.3, 2, 2, 2), seed=0):
    """Outcomes miss the truth by a standard normal, and each expert by its own noise times one."""
    random = np.random.default_rng(seed)
    cutoff, number, ahead = np.indices((cutoffs, series, horizons)).reshape(3, -1)
    time, truths = cutoff + ahead + 1, random.normal(50, 5, (series, cutoffs + horizons + 1))
    truth, outcomes = truths[number, time], (truths + random.normal(size=truths.shape))[number, time]
    forecasts = truth[:, None] + random.normal(size=(len(time), len(noises))) * noises
    return Panel(cutoff, number, time, truth, outcomes, forecasts)


def settings_with(**options):
    """Quantiles are always on, so that these tests compile one rule."""
    return Settings(**{"series": True, "quantiles": LEVELS} | options)


def records_of(panel, settings):
    layout = settings.layout
    records = np.full((len(panel.time), layout.width(panel.forecasts.shape[1])), ABSENT)
    records[:, KIND], records[:, OUTCOME], layout.context(records)[:] = (
        WHOLE_ROUND,
        panel.outcomes,
        panel.forecasts,
    )
    records[:, ISSUED], records[:, TIME], records[:, DUE] = (
        panel.cutoff * DAY,
        panel.time * DAY,
        panel.time * DAY,
    )
    if settings.series:
        keys = np.array([series_key(f"series {number}") for number in range(panel.series.max() + 1)])
        records[:, SERIES] = keys[panel.series]
    return records


def reduced(records, settings, state=None, in_python=False):
    columns = tuple("abcdefgh"[: settings.layout.context(records).shape[1]])
    state, events = saol_es.reduce(
        state or saol_es.init(settings, in_python=in_python), Events(records, columns)
    )
    return state, events.records


def issued(panel, **options):
    """The decisions and the quantiles."""
    settings = settings_with(**options)
    records = reduced(records_of(panel, settings), settings)[1]
    return records[:, DECISION], settings.layout.quantiles(records)


def excess(panel, decisions, rows=slice(None)):
    """The mean squared distance from the truth, which is the loss that could have been avoided."""
    return np.mean((decisions - panel.truth)[rows] ** 2)


def is_covered(panel, quantiles):
    return (quantiles[:, 0] <= panel.outcomes) & (panel.outcomes <= quantiles[:, 1])


def awkward(settings, cutoffs=6):
    """Few series and then many, with gaps, a glitch, and outcomes that come apart from their rounds."""
    panel = generated(cutoffs=cutoffs, horizons=2)
    panel = panel.where((panel.series < 3) | (panel.cutoff >= cutoffs - 2))
    random = np.random.default_rng(1)
    panel.forecasts[random.random(panel.forecasts.shape) < 0.2] = ABSENT
    panel.forecasts[7], panel.forecasts[20, 1] = ABSENT, 1e9
    records = records_of(panel, settings)
    late = records[:18].copy()
    late[:, KIND], late[:, ROUND] = OBSERVED, np.arange(1, 19)
    records[:18, KIND], records[:18, OUTCOME] = DECIDED, ABSENT
    return np.vstack([records[:20], late[:6], records[20:], late[6:]])


def test_python_and_machine_code_give_the_same_bits():
    settings = settings_with(max_pending=4)
    (state, records), (slow, slow_records) = (
        reduced(awkward(settings), settings, None, way) for way in (False, True)
    )
    assert state.counts.expired
    assert (state.digest(), records.tobytes()) == (slow.digest(), slow_records.tobytes())


def test_a_snapshot_taken_at_any_event_resumes_to_the_same_state():
    settings = settings_with(max_pending=4)
    records = awkward(settings)
    whole, expected = reduced(records, settings)
    for cut in range(1, len(records), 3):
        snapshot = reduced(records[:cut], settings)[0].to_bytes()
        state, rest = reduced(records[cut:], settings, State.from_bytes(settings, "", snapshot))
        assert (state.digest(), rest.tobytes()) == (whole.digest(), expected[cut:].tobytes())


def test_a_large_state_keeps_every_pending_round_as_it_grows():
    """Such a state gives its old memory back while it moves."""
    panel, settings = generated(series=20_000, cutoffs=1, horizons=4), settings_with()
    panel.forecasts[:, -1] = ABSENT
    records = records_of(panel, settings)
    wide, narrow = saol_es.init(settings), saol_es.init(settings)
    wide.widen(4)
    wide.apply(records.copy())
    narrow.widen(3)
    narrow.apply(records[:, :-1].copy())
    narrow.widen(4)
    assert narrow.nbytes > 64 << 20 and narrow.digest() == wide.digest()
    assert len(narrow.explain(records[-1]).unlearned) == 80_000


def test_an_expert_that_joins_late_is_as_one_that_was_absent():
    panel, settings = generated(), settings_with()
    panel.forecasts[panel.cutoff < 10, -1] = ABSENT
    records, wide = records_of(panel, settings), saol_es.init(settings)
    wide.widen(4)
    assert reduced(records, settings, wide)[1].tobytes() == reduced(records, settings)[1].tobytes()


@pytest.mark.parametrize("series", [3, MANY])
def test_no_decision_depends_on_an_outcome_after_its_cutoff(series):
    panel = generated(series, horizons=3)
    changed = panel._replace(outcomes=panel.outcomes + 9 * (panel.time > 10))
    one, other = np.column_stack(issued(panel)), np.column_stack(issued(changed))
    assert (one == other)[panel.cutoff <= 10].all()
    assert (one != other)[panel.cutoff == 11].any()


def test_the_units_of_one_series_change_no_other():
    panel = generated(horizons=2)
    units = np.where(panel.series == 5, 2.0**-30, 1.0)
    scaled = np.column_stack(issued(panel.times(units))) / units[:, None]
    assert scaled == pytest.approx(np.column_stack(issued(panel)), rel=1e-9)


def test_a_new_series_starts_from_what_the_others_have_learned():
    panel = generated(series=400, cutoffs=12)
    panel = panel.where((panel.series < 100) | (panel.cutoff == 11))
    (decisions, quantiles), is_new = issued(panel), panel.series >= 100
    assert excess(panel, decisions, is_new) < 0.3 * excess(panel, panel.forecasts.mean(axis=1), is_new)
    assert is_covered(panel, quantiles)[is_new].mean() > 0.87


def test_a_series_departs_from_the_others_as_its_evidence_grows():
    panel = generated(series=100, cutoffs=60)
    is_odd = panel.series < 20
    panel.forecasts[is_odd] = panel.forecasts[is_odd, ::-1]
    decisions = issued(panel)[0]
    early, late = (excess(panel, decisions, is_odd & (panel.cutoff // 5 == fifth)) for fifth in (0, 11))
    assert late < 0.6 * early


def test_each_series_own_bias_is_corrected_unless_offsets_are_off():
    panel = generated(cutoffs=60, noises=(0.3,) * 4)
    panel = panel._replace(forecasts=panel.forecasts + np.where(panel.series % 2, 3, -3)[:, None])
    assert excess(panel, issued(panel)[0], panel.cutoff > 30) < 0.5
    plain = issued(panel, offset=False)[0]
    assert ((panel.forecasts.min(axis=1) <= plain) & (plain <= panel.forecasts.max(axis=1))).all()


def with_a_rhythm(cutoffs):
    """All the experts miss a weekly pattern, another in each series, which only its own rule finds."""
    panel = generated(cutoffs=cutoffs, noises=(0.3,) * 4)
    rhythms = np.random.default_rng(2).normal(0, 3, (MANY, 7))
    return panel._replace(forecasts=panel.forecasts + rhythms[panel.series, panel.time % 7][:, None])


def test_many_long_series_lose_little_by_sharing_a_stream():
    panel = with_a_rhythm(cutoffs=1000)
    apart = np.zeros(len(panel.time))
    for number in range(MANY):
        apart[panel.series == number] = issued(panel.where(panel.series == number))[0]
    is_late = panel.cutoff > 500
    assert excess(panel, issued(panel)[0], is_late) < 1.1 * excess(panel, apart, is_late)


def test_a_snapshot_resumes_to_the_same_state_around_the_time_when_series_get_their_own_rules():
    settings = settings_with()
    records = records_of(with_a_rhythm(cutoffs=70), settings)
    whole, sizes = reduced(records, settings)[0], []
    for cut in range(63 * MANY, 68 * MANY, 13):
        snapshot = reduced(records[:cut], settings)[0].to_bytes()
        state = reduced(records[cut:], settings, State.from_bytes(settings, "", snapshot))[0]
        assert state.digest() == whole.digest()
        sizes.append(len(snapshot))
    assert sizes[-1] > 10 * sizes[0]


def test_a_change_of_the_best_expert_is_followed_within_ten_times():
    panel = generated(series=100, cutoffs=120)
    panel.forecasts[panel.time > 100] = panel.forecasts[panel.time > 100, ::-1]
    assert excess(panel, issued(panel)[0], panel.time > 110) < 0.25


def test_a_peak_that_one_expert_has_foreseen_in_other_series_is_followed_but_a_glitch_is_not():
    panel = generated(cutoffs=40, noises=(1,) * 4)
    # The first few peaks, in the first four series, cannot yet be told from glitches.
    peaks = 200.0 * (panel.time == 10 + panel.series // 2)
    panel = panel._replace(truth=panel.truth + peaks, outcomes=panel.outcomes + peaks)
    panel.forecasts[:, 0] += peaks + 1e7 * (panel.time == 35)
    panel.forecasts[:, 1] += 200 * (panel.time == 37)
    assert np.abs(issued(panel)[0] - panel.truth)[panel.series > 3].max() < 12


def test_a_lone_series_is_decided_as_in_a_stream_of_its_own():
    panel = generated(series=1, cutoffs=200, horizons=2)
    assert np.array_equal(np.column_stack(issued(panel)), np.column_stack(issued(panel, series=False)))


def test_a_few_long_series_lose_little_by_sharing_a_stream():
    panel = generated(series=3, cutoffs=3000)
    panel.forecasts[:] += 3 * np.sin(panel.time * (2 * np.pi / 7) + panel.series)[:, None]
    parts = [panel.where(panel.series == number) for number in range(3)]
    apart = sum(np.sum((issued(part, series=False)[0] - part.outcomes) ** 2) for part in parts)
    assert np.sum((issued(panel)[0] - panel.outcomes) ** 2) < 1.02 * apart


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"loss": "square"}, lambda decisions, outcomes: (decisions - outcomes) ** 2),
        ({"loss": "absolute"}, lambda decisions, outcomes: abs(decisions - outcomes)),
        ({"loss": "percentage"}, lambda decisions, outcomes: abs(decisions / outcomes - 1)),
        (
            {"loss": "pinball", "quantile": 0.9},
            lambda decisions, y: (y - decisions) * (0.9 - (y < decisions)),
        ),
    ],
    ids=["square", "absolute", "percentage", "pinball"],
)
def test_under_each_loss_it_comes_near_the_best_that_can_be_done(options, loss):
    panel = generated(series=100, cutoffs=40)
    best, is_late = panel.truth + 1.28 * (options["loss"] == "pinball"), panel.cutoff >= 20
    ours, ideal = (loss(each, panel.outcomes)[is_late].mean() for each in (issued(panel, **options)[0], best))
    assert ours < 1.15 * ideal


def test_probabilities_stay_probabilities_under_the_log_loss():
    panel, random = generated(series=100, cutoffs=60), np.random.default_rng(2)
    truth, forecasts = (1 / (1 + np.exp((50 - values) / 2)) for values in (panel.truth, panel.forecasts))
    panel = panel._replace(
        truth=truth, forecasts=forecasts, outcomes=1.0 * (random.random(len(truth)) < truth)
    )
    decisions = issued(panel, loss="log")[0]
    assert ((decisions > 0) & (decisions < 1)).all()
    assert excess(panel, decisions) < 0.5 * excess(panel, forecasts.mean(axis=1))


def test_intervals_hold_at_every_horizon_and_in_every_unit():
    panel = generated(series=200, cutoffs=24, horizons=6)
    panel.forecasts[:] += (
        np.random.default_rng(3).normal(size=len(panel.time)) * (panel.time - panel.cutoff)
    )[:, None]
    panel = panel.times(10.0 ** (panel.series % 4))
    covered, is_late = is_covered(panel, issued(panel)[1]), panel.cutoff >= 12
    for groups in (panel.time - panel.cutoff, panel.series % 4):
        assert all(0.85 < covered[is_late & (groups == group)].mean() < 0.97 for group in set(groups))


def test_the_experts_own_quantiles_tell_which_rounds_are_uncertain():
    panel, settings = generated(cutoffs=8, noises=(0.1,) * 4), settings_with(expert_quantiles=True)
    sizes = np.random.default_rng(4).choice([0.2, 5.0], len(panel.time))
    panel = panel._replace(outcomes=panel.truth + sizes * (panel.outcomes - panel.truth))
    records = records_of(panel, settings)
    given = settings.layout.expert_quantiles(records)
    given[:] = panel.forecasts[..., None] + sizes[:, None, None] * [-1.645, 1.645]
    given[:, 0], given[:, 1, 1] = ABSENT, 1e9
    quantiles = settings.layout.quantiles(reduced(records, settings, in_python=True)[1])
    widths = quantiles[:, 1] - quantiles[:, 0]
    assert 10 * np.median(widths[sizes < 1]) < np.median(widths[sizes > 1]) < 20
    assert 0.8 < is_covered(panel, quantiles).mean() < 0.97


@pytest.mark.parametrize("series", [3, MANY])
def test_where_no_outcome_is_negative_no_quantile_is(series):
    panel = generated(series)
    panel = panel._replace(outcomes=np.maximum(panel.outcomes - 50, 0), forecasts=panel.forecasts - 50)
    quantiles = issued(panel)[1]
    assert quantiles[panel.cutoff > 0].min() == 0
    assert (quantiles[:, 0] <= quantiles[:, 1]).all()


@pytest.mark.parametrize("series", [3, MANY])
def test_the_weights_and_the_candidates_account_for_each_decision(series):
    panel, settings = generated(series, cutoffs=30), settings_with()
    panel.forecasts[:] += 2
    panel.forecasts[::7, 1], panel.forecasts[::5, 2] = 1e3, ABSENT
    records, state = records_of(panel, settings), saol_es.init(settings)
    state.widen(4)
    described = state.describe(records[:-1])
    weights, offsets, forecasts = described[:, :4], described[:, 4], np.nan_to_num(panel.forecasts[:-1])
    assert (weights >= 0).all() and weights.sum(axis=1) == pytest.approx(1) and offsets.any()
    assert (weights * forecasts).sum(axis=1) + offsets == pytest.approx(records[:-1, DECISION])
    trace = state.explain(records[-1])
    last_stage = trace.candidates[-2:]
    assert sum(each.weight * each.proposal for each in last_stage) == pytest.approx(trace.decision)


def test_the_regret_of_the_whole_panel_is_within_the_nets_bound():
    """One expert is exact, but too far from the rest to be believed. Only the net can follow it."""
    panel, settings = generated(cutoffs=600, noises=(1,) * 4), settings_with(offset=False)
    panel.forecasts[:, 0] = panel.outcomes
    panel.forecasts[:, 1:] += 20 * np.sin(panel.time)[:, None]
    state, records = reduced(records_of(panel, settings), settings)
    regret, sums = (
        np.sum((records[:, DECISION] - panel.outcomes) ** 2),
        NetSums.from_bytes(state.net_sums(), tuple("abcd")),
    )
    paid, most = sums.paid_since(NetSums(), "a")
    assert 0 < paid <= min(most, regret)


@pytest.mark.parametrize("loss", ["square", "percentage"])
def test_values_across_the_whole_allowed_range_keep_decisions_and_quantiles_finite(loss):
    panel, random = generated(cutoffs=100), np.random.default_rng(5)
    values = [0, 1, 1 + 2e-16, -1, 5e-324, 1e-200, 1e-60, 1e-30, 1e60, -1e60]
    panel = panel._replace(
        outcomes=random.choice(values, len(panel.time)),
        forecasts=random.choice(values, panel.forecasts.shape),
    )
    state, records = reduced(records_of(panel, settings := settings_with(loss=loss)), settings)
    assert np.isfinite(records[:, DECISION]).all() and np.isfinite(settings.layout.quantiles(records)).all()
    cells, at, _ = state.rule.place
    assert np.isfinite(cells[at : state.rule.place_of("alone").at]).all()


def test_one_wild_outcome_is_soon_forgotten():
    panel = generated(cutoffs=60)
    wild = panel._replace(outcomes=np.where((panel.time == 20) & (panel.series < 10), 1e12, panel.outcomes))
    (decisions, quantiles), is_later = issued(wild), panel.cutoff > 40
    assert excess(panel, decisions, is_later) < 0.2
    assert (quantiles[:, 1] - quantiles[:, 0])[is_later].max() < 12


def test_a_series_takes_a_few_hundred_bytes():
    def size(series):
        settings = settings_with()
        records = records_of(generated(series + 1, cutoffs=1), settings)
        # A later round of the first series, before which all the outcomes are learned.
        records[-1, [ISSUED, TIME, SERIES]] = DAY, 2 * DAY, records[0, SERIES]
        return len(reduced(records, settings)[0].to_bytes())

    assert size(2048) - size(1024) < 1024 * 300


def test_one_outcome_that_is_ten_times_too_large_moves_its_series_next_forecast_little():
    dice, series, times = np.random.default_rng(0), 100, 25
    levels = dice.uniform(8, 30, (series, 1)) * (1 + 0.03 * dice.normal(size=(series, times)).cumsum(axis=1))
    outcomes, *experts = (levels * dice.normal(bias, 0.07, levels.shape) for bias in (1, 1.06, 1.03, 1))
    table = {"series": np.repeat(np.arange(series), times), "time": np.tile(np.arange(times), series)}
    table["time"] = table["time"].astype("datetime64[D]")
    table |= {name: values.ravel() for name, values in zip("abc", experts, strict=True)}

    def last_forecasts():
        decisions = saol_es.backtest(pa.table(table | {"y": outcomes.ravel()})).decisions
        return decisions["decision"].to_numpy().reshape(series, times)[:3, -1]

    right = last_forecasts()
    outcomes[:3, -2] *= 10
    assert last_forecasts() == pytest.approx(right, rel=0.15)


def test_a_state_that_is_restored_decides_on_without_growing():
    settings = settings_with()
    records = records_of(generated(series=100, cutoffs=3, horizons=1), settings)
    state = reduced(records[:200], settings)[0]
    resumed = State.from_bytes(settings, "", state.to_bytes())
    grown = reduced(records[200:], settings, resumed)[0]
    assert (grown.digest(), grown.nbytes) == (reduced(records, settings)[0].digest(), resumed.nbytes)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory in use from /proc")
def test_growing_takes_no_memory_for_room_that_was_never_used():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    old, new, shape = growth.aligned_zeros(1 << 24), growth.aligned_zeros(1 << 24), structs.Shape(1, 1, 1, 1)
    old[: 1 << 23] = -0.0
    before = resident_bytes()
    growth.move(structs.array(structs.number(), len(old)), old, shape, new, shape._replace(capacity=2))
    assert resident_bytes() - before < old.nbytes // 8
    assert np.count_nonzero(np.signbit(new)) == 1 << 23


def test_the_index_of_many_pending_rounds_has_few_holes():
    settings = settings_with()
    state = reduced(records_of(generated(series=35_000, cutoffs=3, horizons=2), settings), settings)[0]
    pending = state._engine().pending
    assert pending.tail < 2 * pending.count
