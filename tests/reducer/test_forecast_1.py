"""Revision 1 of the default forecast rule, which is frozen."""

import numpy as np
import pytest
from forecast_streams import (
    LOSSES,
    decisions,
    in_halves,
    market,
    run,
    shock,
    whole_rounds,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from naive_default import NaiveDefault

from saol_es.model.events import ABSENT, KIND, OBSERVED, OUTCOME, PLAIN, ROUND
from saol_es.model.settings import Settings
from saol_es.reducer import State, init


@given(
    seed=st.integers(0, 2**32),
    rounds=st.sampled_from([3, 17, 33, 65, 130, 290]),
    experts=st.integers(1, 5),
    options=st.sampled_from([*LOSSES, {"offset": False}]),
    absent=st.sampled_from([0.0, 0.4]),
    lateness=st.sampled_from([0, 0, 3, 30]),
    kind=st.sampled_from([1.0, "outcome", "forecast", "glitch", "events", 1e-3, 20.0, 1e3]),
)
@example(seed=1, rounds=1_100, experts=3, options={}, absent=0.0, lateness=0, kind=1e-3)
@example(seed=2, rounds=2_060, experts=2, options={"quantile": 0.9}, absent=0.2, lateness=3, kind=1e3)
@example(seed=3, rounds=130, experts=3, options={}, absent=0.0, lateness=3, kind="events")
@example(seed=4, rounds=130, experts=3, options={}, absent=0.0, lateness=0, kind="glitch")
@settings(max_examples=30)
def test_the_kernel_agrees_with_the_naive_rule(seed, rounds, experts, options, absent, lateness, kind):
    random, (forecasts, outcomes) = np.random.default_rng(seed), market(rounds, experts, seed)
    if options.get("loss") == "log":
        forecasts, outcomes = forecasts / 100, 1.0 * (outcomes > 50)
    else:
        shock(kind, forecasts, outcomes, rounds // 3)
    forecasts[random.random(forecasts.shape) < absent] = ABSENT
    records = in_halves(forecasts, outcomes, np.arange(rounds) + random.integers(0, lateness + 1, rounds))

    chosen, expected = Settings(revision=1, **options), []
    naive = NaiveDefault(chosen.loss, chosen.quantile, chosen.offset)
    for record in records.tolist():
        if record[KIND] == OBSERVED:
            naive.learn(int(record[ROUND]), record[OUTCOME])
        else:
            present = {name: value for name, value in enumerate(record[PLAIN.header :]) if value == value}
            expected.append(naive.decide(present))
    np.testing.assert_allclose(run(records, revision=1, **options)[1], np.array(expected, float), rtol=1e-9)


@pytest.mark.parametrize("options", LOSSES)
def test_plain_python_gives_the_same_bits(options):
    forecasts, outcomes = market(40)
    compiled, slow = (
        init(Settings(revision=1, delay=2, **options), in_python=flag) for flag in (False, True)
    )
    for state in (compiled, slow):
        state.widen(4)
        state.apply(whole_rounds(forecasts / 100, outcomes / 100))
    assert compiled.to_bytes() == slow.to_bytes()


@pytest.mark.parametrize("cut", [1, 254, 255, 256, 300])
def test_a_snapshot_resumes_across_the_growth_of_the_weekly_season(cut):
    records = whole_rounds(*market(500))
    whole, first = run(records, delay=5, revision=1)[0], run(records[:cut], delay=5, revision=1)[0]
    resumed = State.from_bytes(first.settings, "", first.to_bytes())
    resumed.apply(records, cut)
    assert resumed.digest() == whole.digest()


def test_a_trace_accounts_for_both_stages():
    records = whole_rounds(*market(100))
    trace = run(records[:99], revision=1)[0].explain(records[99])
    for stage, value in ((1, trace.decision - trace.offset), (2, trace.decision)):
        candidates = [one for one in trace.candidates if one.stage == stage]
        assert sum(one.weight * one.proposal for one in candidates) == pytest.approx(value)
    assert {(one.first, one.last) for one in trace.candidates if one.level == 4} == {(96, 111)}


@pytest.mark.parametrize("glitch", [0.0, 1e9])
def test_a_glitch_in_most_experts_is_not_followed(glitch):
    outcomes = 100 + np.random.default_rng(0).normal(size=600) / 10
    forecasts = outcomes[:, None] + [0, 1, 1.5]
    forecasts[-1, 1:] = glitch
    assert decisions(forecasts, outcomes, revision=1)[-1] == pytest.approx(100, abs=1)
