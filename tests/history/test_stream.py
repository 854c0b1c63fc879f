"""Sums from the tree, against adding up the rounds one by one."""

import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from workbench import HOUR, START, forecasts, rounds_of

import saol_es
from saol_es.history import Span, StreamHistory, stream
from saol_es.history.blocks import Blocks
from saol_es.history.ids import round_with_id
from saol_es.history.tree import Place, roots
from saol_es.model.events import DECISION, OUTCOME, ROUND, TIME, concatenate
from saol_es.model.scores import sum_events

SIZE = 140_000


@pytest.fixture(scope="module")
def tangled():
    """Thirty-five blocks, with outcomes that came late, never, or were revised, and one enormous loss."""
    table = forecasts(SIZE, ids=True, times=True, absent=0.1)
    outcomes = table["y"].to_numpy().copy()
    outcomes[5] = 1e9
    late, never, revised = (
        np.arange(100, 9000, 7),
        np.arange(70_000, 70_100),
        np.array([3, 4100, 107, 139_999]),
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
    sums = StreamHistory(history.blocks, corrected=corrected).sums(span)
    part, truth = records[first - 1 : last], (outcomes if corrected else first_outcomes)[first - 1 : last]
    ours, theirs = (part[:, DECISION] - truth) ** 2, (part[:, -3:].T - truth) ** 2
    present = [int(name[1]) for name in sums["experts"].row_names]
    assert sorted(present) == np.flatnonzero(np.isfinite(theirs).any(axis=1)).tolist()
    assert [*map(sums["totals"].total, ("opened", "scored"))] == [len(part), np.isfinite(ours).sum()]
    assert sums["totals"].total("loss") == pytest.approx(np.nansum(ours), rel=1e-10)
    assert sums["experts"]["loss"] == pytest.approx(np.nansum(theirs[present], axis=1), rel=1e-10)
    assert sums["experts"]["our_loss"] == pytest.approx(
        np.nansum(ours + 0 * theirs[present], axis=1), rel=1e-10
    )


def test_a_round_is_found_by_id_time_and_number(tangled):
    history = tangled[0]
    assert [round_with_id(history, name) for name in ("r0-0", "r0-99999", "r0-139999", "r0")] == [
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
        blocks = ledger.history().stream().blocks
        views = [StreamHistory(blocks, blocks.events_committed_by(moment)) for moment in moments]
        assert [view.round_count for view in views] == [0, 1, 1, 1]
        assert [view.sums()["totals"].total("loss") for view in views] == pytest.approx(
            [0, 0, 2.8**2, 2.7**2]
        )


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
        shuffled, records = ledger.history().stream(), rounds_of(ledger).records
        reads, read = [], Blocks._read
        monkeypatch.setattr(Blocks, "_read", lambda *arguments: reads.append(1) or read(*arguments))
        sums = shuffled.sums(by=lambda some: (some[:, TIME] - START) // (HOUR * step), by_time=True)["totals"]
        again = concatenate(list(shuffled.rounds()))
        assert len(reads) < 4 * (shuffled.blocks.last + 1)
    assert records[777, OUTCOME] == 0.0
    assert (again.records.tobytes(), again.ids()) == (records.tobytes(), table["id"].to_pylist())
    losses = ((records[:, DECISION] - records[:, OUTCOME]) ** 2).reshape(-1, step).sum(axis=1)
    assert sums["loss"] == pytest.approx(losses)
    assert sums.total("lag_rounds") == size * (size - 1) / 2


def test_errors_are_summed_over_the_rounds_that_each_expert_shared(tangled):
    history, records, outcomes, _ = tangled
    sums, errors = history.sums(Span(first=10)), (records[:, -3:].T - outcomes)[:, 9:]
    assert sums["experts"].row_names == ["e0", "e1", "e2"]
    for field, terms in ("error", errors), ("absolute_error", abs(errors)), ("squared_error", errors**2):
        assert sums["experts"][field] == pytest.approx(np.nansum(terms, axis=1))
    assert sums["totals"].total("error") == pytest.approx(np.nansum((records[:, DECISION] - outcomes)[9:]))


def test_groups_of_times_take_whole_nodes_and_give_what_the_blocks_do(tangled, monkeypatch):
    def by(records):
        return (records[:, TIME] - START) // (HOUR * 30_000)

    blocks, summed = tangled[0].blocks, []
    monkeypatch.setattr(stream, "sum_events", lambda *given: summed.append(1) or sum_events(*given))
    quick = StreamHistory(blocks).sums(by=by, by_time=True)["experts"]
    assert len(summed) < blocks.last / 2
    slow = StreamHistory(blocks).sums(by=by)["experts"]
    assert quick.groups.tolist() == slow.groups.tolist() == np.repeat(range(5), 3).tolist()
    assert quick["loss"] == pytest.approx(slow["loss"])
