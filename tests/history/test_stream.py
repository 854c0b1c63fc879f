"""Sums from the tree, against adding up the rounds one by one."""

import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from workbench import HOUR, START, forecasts, rounds_of

import saol_es
from saol_es.history import Span
from saol_es.history.blocks import Blocks
from saol_es.history.ids import round_with_id
from saol_es.history.tree import Place, roots
from saol_es.model.events import DECISION, OUTCOME, ROUND, TIME, concatenate
from saol_es.model.scores import (
    ERROR,
    LAG_ROUNDS,
    LOSS,
    OPENED,
    OUR_LOSS,
    SCORED,
    THEIR_ABSOLUTE_ERROR,
    THEIR_ERROR,
    THEIR_LOSS,
    THEIR_SQUARED_ERROR,
)

SIZE = 160_000


@pytest.fixture(scope="module")
def tangled():
    """Forty blocks, with outcomes that came late, never, or were revised, and one enormous loss."""
    table = forecasts(SIZE, ids=True, times=True, absent=0.1)
    outcomes = table["y"].to_numpy().copy()
    outcomes[5] = 1e9
    late, never, revised = (
        np.arange(100, 9000, 7),
        np.arange(70_000, 70_100),
        np.array([3, 4100, 107, 159_999]),
    )
    withheld = outcomes.copy()
    withheld[late] = withheld[never] = outcomes[never] = np.nan
    with saol_es.open(":memory:") as ledger:
        table = table.set_column(0, "y", pa.array(withheld))
        ledger.ingest(table.slice(0, 50_000))
        ledger.ingest(pa.table({"id": table["id"].take(late), "y": outcomes[late]}))
        ledger.ingest(table.slice(50_000))
        first = outcomes.copy()
        outcomes[revised] += 10
        ledger.correct_many({f"r0-{row}": outcomes[row] for row in revised})
        yield ledger.history().stream(), rounds_of(ledger).records, outcomes, first


def test_rounds_come_in_order_with_their_newest_outcomes(tangled):
    _, records, outcomes, _ = tangled
    assert np.array_equal(records[:, ROUND], np.arange(1, SIZE + 1))
    assert np.array_equal(records[:, OUTCOME], outcomes, equal_nan=True)


# Adding 111,503 losses to one of 1e18 rounds each of them, in an order that differs from numpy's.
@example(ends=[1, 111_503], by_time=False, corrected=False)
@given(
    ends=st.lists(st.integers(1, SIZE), min_size=2, max_size=2),
    by_time=st.booleans(),
    corrected=st.booleans(),
)
def test_any_interval_sums_to_its_rounds(tangled, ends, by_time, corrected):
    history, records, outcomes, first_outcomes = tangled
    first, last = sorted(ends)
    span = (
        Span(earliest=START + HOUR * (first - 1), latest=START + HOUR * (last - 1))
        if by_time
        else Span(first, last)
    )
    sums = (history if corrected else history.uncorrected()).sums(span)
    part, truth = records[first - 1 : last], (outcomes if corrected else first_outcomes)[first - 1 : last]
    ours, theirs = (part[:, DECISION] - truth) ** 2, (part[:, -3:].T - truth) ** 2
    assert sums.totals[[OPENED, SCORED]].tolist() == [len(part), np.isfinite(ours).sum()]
    assert sums.totals[LOSS] == pytest.approx(np.nansum(ours), rel=1e-10)
    assert sums.experts[THEIR_LOSS] == pytest.approx(np.nansum(theirs, axis=1), rel=1e-10)
    assert sums.experts[OUR_LOSS] == pytest.approx(np.nansum(ours + 0 * theirs, axis=1), rel=1e-10)


def test_a_round_is_found_by_id_time_and_number(tangled):
    history = tangled[0]
    assert [round_with_id(history, name) for name in ("r0-0", "r0-99999", "r0-159999", "r0")] == [
        1,
        100_000,
        SIZE,
        None,
    ]
    assert (
        history.events_where(TIME, np.array([START + HOUR * 107.0])).records[:, ROUND].tolist() == [108] * 3
    )
    assert history.event_opening(50_001) == 50_001 + len(range(100, 9000, 7))


def test_the_roots_cover_the_blocks_in_order():
    assert roots(16 * 16 + 16 + 2) == [Place(2, 0), Place(1, 16), Place(0, 272), Place(0, 273)]


def test_the_past_is_seen_as_it_was_known(tmp_path):
    moments = [time.time_ns() // 1000]
    with saol_es.open(tmp_path / "log") as ledger:
        for act in (
            lambda: ledger.decide({"a": 1.0}, id="r"),
            lambda: ledger.observe("r", 3.8),
            lambda: ledger.correct("r", 3.7),
        ):
            act()
            moments.append(time.time_ns() // 1000)
        views = [ledger.history().stream().as_known_at(moment) for moment in moments]
        assert [view.round_count for view in views] == [0, 1, 1, 1]
        assert [view.sums().totals[LOSS] for view in views] == pytest.approx([0, 0, 2.8**2, 2.7**2])


def test_a_range_of_times_is_refused_only_where_untimed_rounds_could_lie_inside():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(forecasts(3, ids=True, seed=1))
        ledger.ingest(forecasts(9, times=True), append=True)
        history = ledger.history().stream()
        history.require_times(Span(earliest=START + HOUR))
        with pytest.raises(saol_es.InputError, match="no time"):
            history.require_times(Span(earliest=START - HOUR))


def test_shuffled_outcomes_give_the_same_sums_and_rounds_from_few_reads(monkeypatch):
    size, step = 60_000, 500
    table = forecasts(size, ids=True, times=True)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table.set_column(0, "y", pa.nulls(size, pa.float64())))
        ledger.ingest(table.select(["id", "y"]).take(np.random.default_rng(0).permutation(size)))
        ledger.correct("r0-777", 0.0)
        stream, records = ledger.history().stream(), rounds_of(ledger).records
        reads, read = [], Blocks._read
        monkeypatch.setattr(Blocks, "_read", lambda *arguments: reads.append(1) or read(*arguments))
        spans = [
            Span(earliest=START + HOUR * at, latest=START + HOUR * (at + step - 1))
            for at in range(0, size, step)
        ]
        sums = [stream.sums(span).totals for span in spans]
        assert len(reads) < 4 * (stream.blocks.last + 1)
        again = concatenate([events for span in spans for events in stream.rounds(span)])
    assert records[777, OUTCOME] == 0.0
    assert (again.records.tobytes(), again.ids()) == (records.tobytes(), table["id"].to_pylist())
    losses = ((records[:, DECISION] - records[:, OUTCOME]) ** 2).reshape(-1, step).sum(axis=1)
    assert [totals[LOSS] for totals in sums] == pytest.approx(losses)
    assert sum(totals[LAG_ROUNDS] for totals in sums) == size * (size - 1) / 2


def test_errors_are_summed_over_the_rounds_that_each_expert_shared(tangled):
    history, records, outcomes, _ = tangled
    sums, errors = history.sums(Span(first=10)), (records[:, -3:].T - outcomes)[:, 9:]
    assert sums.names == ("e0", "e1", "e2")
    for row, terms in (
        (THEIR_ERROR, errors),
        (THEIR_ABSOLUTE_ERROR, abs(errors)),
        (THEIR_SQUARED_ERROR, errors**2),
    ):
        assert sums.experts[row] == pytest.approx(np.nansum(terms, axis=1))
    assert sums.totals[ERROR] == pytest.approx(np.nansum((records[:, DECISION] - outcomes)[9:]))
