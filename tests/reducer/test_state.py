"""A state and its decisions depend on the settings and the events alone."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from reducer_streams import (
    COMPILED,
    FAMILIES,
    delivered_late,
    generated,
    halves,
    lengths,
    name_of,
    run,
    seeds,
    settings_for,
    started,
)

from saol_es import reducer
from saol_es.model.errors import DamagedLogError, InputError
from saol_es.model.events import ABSENT, CORRECTED, DECISION, KIND, OUTCOME, ROUND, Events, widened
from saol_es.reducer import State
from saol_es.reducer.compiler.structs import Shape
from saol_es.reducer.programs import program_for

PAPER = settings_for(("experts", "saol", "mw"))
each_compiled = pytest.mark.parametrize("family", COMPILED, ids=name_of)
timings = st.sampled_from(
    [{}, {"together": 3}, {"delay": 5}, {"delay_microseconds": 35}, {"delay": 1, "max_pending": 4}]
)


@each_compiled
@hypothesis_settings(max_examples=15)
@given(seeds, lengths(), st.sampled_from([0, 9]), timings, st.data())
def test_cutting_and_resuming_anywhere_matches_an_uninterrupted_run(
    family, seed, length, lateness, timing, data
):
    settings = settings_for(family, **timing)
    events = delivered_late(settings, generated(settings, seed, length, absent=0.2), seed, lateness)
    whole, expected = run(settings, events, "north")

    state, start = started(settings, events, "north"), 0
    for stop in [*sorted(data.draw(st.lists(st.integers(0, len(events)), max_size=5))), len(events)]:
        state.apply(events, start, stop)
        state, start = State.from_bytes(settings, "north", state.to_bytes()), stop

    assert events.tobytes() == expected.tobytes()
    assert state.digest() == whole.digest()


@each_compiled
@pytest.mark.parametrize("timing", [{}, {"together": 3, "delay": 1}], ids=str)
def test_a_decision_and_its_outcome_equal_a_whole_round(family, timing):
    settings = settings_for(family, bounds=(-0.5, 2.5), **timing)
    rounds = generated(settings, 1, 300, absent=0.05)
    split = np.vstack([halves(settings, record, number) for number, record in enumerate(rounds, 1)])

    (whole, of_whole), (halved, of_halves) = run(settings, rounds), run(settings, split)

    context = settings.layout.context
    assert whole.digest() == halved.digest()
    assert of_whole[:, DECISION].tobytes() == of_halves[::2, DECISION].tobytes()
    assert context(of_whole).tobytes() == context(of_halves[::2]).tobytes()


@each_compiled
def test_python_and_machine_code_give_the_same_bits(family):
    settings = settings_for(family)
    events = delivered_late(settings, generated(settings, 2, 40, absent=0.1), 2, 2)
    (slow, by_python), (fast, by_kernel) = (run(settings, events, in_python=way) for way in (True, False))
    assert by_python.tobytes() == by_kernel.tobytes()
    assert slow.digest() == fast.digest()


@each_compiled
def test_describing_explaining_and_copying_change_nothing(family):
    settings = settings_for(family)
    records = generated(settings, 3, 40, absent=0.1)
    plain, expected = run(settings, records)

    state = started(settings, records)
    for row in range(len(records)):
        state.copy().apply(records.copy(), row)
        trace = state.explain(records[row])
        *weights, offset = state.decide(records, row)
        assert (trace.round, trace.weights, trace.offset) == (row + 1, tuple(weights), offset)
        np.testing.assert_equal(trace.decision, records[row, DECISION])

    assert records.tobytes() == expected.tobytes()
    assert state.digest() == plain.digest()


@pytest.mark.parametrize("format", [2, 3])
def test_a_label_may_join_before_its_round_or_before_its_outcome(format):
    settings = settings_for(("classification", "coin-betting", "default"), format=format)
    early, late = reducer.init(settings), reducer.init(settings)
    late.widen(3)
    records = generated(settings, 4, 60)
    records[:, OUTCOME] = np.arange(60) * 7 % (1 + np.arange(60) // 3)
    for row, record in enumerate(records):
        split, labels = np.array(halves(settings, record, row + 1)), int(record[OUTCOME]) + 1
        early.widen(3, labels)
        early.apply(records, row, row + 1)
        late.apply(split, 0, 1)
        late.widen(3, labels)
        late.apply(split, 1)
        assert records[row, DECISION].tobytes() == split[0, DECISION].tobytes()
        # In format 3 the round before is learned only now, so it may or may not count the new label's lag.
        assert early.digest() == late.digest() or format > 2
    assert early.labels > 16


@pytest.mark.parametrize("family", [family for family in COMPILED if family[0] != "convex"], ids=name_of)
def test_a_column_that_joins_late_is_as_one_that_was_absent(family):
    settings = settings_for(family, delay=4)
    records = generated(settings, 5, 150, columns=9)
    records[:140, settings.layout.width(2) :] = ABSENT
    expected = run(settings, records)[1]

    state = started(settings, records[:, : settings.layout.width(2)])
    state.apply(records, 0, 140)
    state.widen(9)
    state.apply(records, 140)

    np.testing.assert_allclose(records, expected, rtol=0, atol=1e-9)


def test_reduce_changes_neither_input_and_ignores_how_events_are_cut():
    records = generated(PAPER, 6, 50)
    records[:20, PAPER.layout.width(2) :] = ABSENT
    blank, events = reducer.init(PAPER), Events(records.copy(), ("A", "B", "C"))

    whole, decided = reducer.reduce(blank, events)
    halfway, first = reducer.reduce(blank, Events(records[:15, : PAPER.layout.width(2)], ("A", "B")))
    end, second = reducer.reduce(halfway, events.slice(15, 50))

    assert (blank.rounds, halfway.rounds, events.records.tobytes()) == (0, 15, records.tobytes())
    assert end.digest() == whole.digest()
    joined = np.vstack([widened(first.records, records.shape[1]), second.records])
    assert joined.tobytes() == decided.records.tobytes()
    assert decided.records[:, ROUND].tolist() == list(range(1, 51))


def test_a_correction_changes_nothing_before_format_3():
    settings = type(PAPER)(**PAPER.to_mapping() | {"format": 2})
    state, records = run(settings, generated(settings, 7, 10))
    before, records[:, KIND] = state.digest(), CORRECTED
    state.apply(records)
    assert state.digest() == before


@pytest.mark.parametrize(
    ("width", "start", "stop"), [(3, -1, 2), (3, 0, 11), (3, 0, -1), (3, 5, 4), (2, 0, 5)]
)
def test_rows_or_columns_that_are_not_there_are_refused(width, start, stop):
    state = started(PAPER, generated(PAPER, 8, 10))
    with pytest.raises(InputError, match="not in these records"):
        state.apply(generated(PAPER, 8, 10, width), start, stop)
    assert state.rounds == 0


def test_too_many_features_are_refused_before_any_memory_is_taken():
    with pytest.raises(InputError, match=r"1001 columns.*at most 1000"):
        reducer.init(settings_for(("regression", "coin-betting", "default"))).widen(1_001)


def test_memory_follows_the_levels_and_the_pending_rounds_only():
    records = generated(PAPER, 9, 20_000, columns=10)
    assert run(PAPER, records[:100])[0].nbytes < 6_144
    records[0] = halves(PAPER, records[0], 1)[0]
    assert run(PAPER, records)[0].nbytes < 4 * 4_096


@pytest.mark.parametrize("family", [family for family in COMPILED if family[0] == "forecast"], ids=name_of)
def test_columns_that_leave_take_nothing_of_the_others_with_them(family):
    settings = settings_for(family, delay=2)
    records = generated(settings, 4, 300, columns=4)
    settings.layout.context(records)[:, 1] = np.nan
    narrow = np.delete(records, settings.layout.header + 1, axis=1)
    state = run(settings, records[:150])[0]
    state.keep_columns([0, 2, 3])
    never_there, expected = run(settings, narrow)
    state.apply(narrow, 150)
    assert (narrow[150:].tobytes(), state.digest()) == (expected[150:].tobytes(), never_there.digest())


@pytest.mark.parametrize("family", COMPILED, ids=name_of)
def test_a_rule_can_start_in_the_middle_of_a_stream(family):
    settings = settings_for(family)
    records = generated(settings, 4, 2_400)[:1_100]
    state, cold = reducer.init(settings, rounds=70_001), started(settings, records)
    state.widen(cold.columns, cold.labels)
    state.apply(records)
    assert state.rounds == 71_101 and np.isfinite(records[1:, DECISION]).all()
    if settings.problem_type.has_experts:
        assert state.decide(records, 0)[0] > 0.4


def test_states_run_side_by_side_in_threads():
    streams = [generated(PAPER, seed, 20_000) for seed in range(6)]

    def digest(records):
        return run(PAPER, records)[0].digest()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(digest, streams)) == list(map(digest, streams))


def test_rules_put_together_in_one_process_keep_their_own_layouts():
    rules = [program_for(settings_for(family)).engine.fields["rule"].struct for family in FAMILIES]
    for rule, levels in itertools.product(rules, range(1, 54)):
        if "blocks" in rule.fields:
            shape = Shape(2, 2, levels, 1)
            assert rule.memo_type.weights.segments(shape) == (rule.blocks.segments(shape)[0] * rule.offers,)


@each_compiled
def test_a_damaged_snapshot_is_refused_or_else_runs_within_its_bounds(family):
    settings = settings_for(family, delay=2)
    records = generated(settings, 10, 30, columns=2)
    intact = run(settings, records[:20])[0].to_bytes()
    for size in (0, 31, len(intact) - 8, len(intact) + 8):
        with pytest.raises(DamagedLogError):
            State.from_bytes(settings, "", intact.ljust(size, b"\0")[:size])

    cells, refused = np.frombuffer(intact, np.int64), 0
    # Cells that hold small integers may be counts or indexes. A sample of the others will do.
    targets = np.flatnonzero(((cells > 0) & (cells < 1 << 32)) | (np.arange(len(cells)) % 37 == 3))
    for target in [0, 1, 2, *targets]:
        for value in (-1, 1 << 40, (1 << 63) - 1):
            damaged = cells.copy()
            damaged[target] = value
            try:
                state = State.from_bytes(settings, "", damaged.tobytes())
            except DamagedLogError:
                refused += 1
            else:
                state.apply(records.copy(), 20)
                assert state.rounds == cells[3] + 10 or target == 3
    assert refused >= 9
