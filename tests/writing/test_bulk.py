"""Long input gives the log that its rows give one batch at a time, however it is matched."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workbench import HOUR, START, forecasts, hashes, hashes_of

import saol_es
from saol_es import ConflictError

BATCH, LONG = 1_600, 2_000


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", BATCH)


def with_times(table, hours, issues=None):
    """The outcome follows from the time, as it must where horizons share one."""
    times = {"time": hours} | ({} if issues is None else {"cutoff": issues})
    for name, some in times.items():
        table = table.append_column(name, pa.array(START + HOUR * some, pa.timestamp("us", "UTC")))
    return table if issues is None else table.set_column(0, "y", pa.array(50.0 + hours % 7))


def table_of(kind, size):
    table, rows = forecasts(size, ids=kind == "ids"), np.arange(size)
    return {
        "positions": table,
        "ids": table,
        "whole ids": table.append_column("id", pa.array(rows)),
        "times": with_times(table, rows),
        "ties": with_times(table, rows // 7),
        "one time": with_times(table, rows * 0),
        "horizons": with_times(table, rows // 3 + rows % 3 + 1, rows // 3),
    }[kind]


KINDS = ["positions", "ids", "whole ids", "times", "ties", "one time", "horizons"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_source_resumes_from_any_row_and_then_only_repeats(short_batches, kind):
    table = table_of(kind, LONG)
    as_float32 = table.set_column(1, "e0", table["e0"].cast(pa.float32()))
    with saol_es.open(":memory:") as ledger:
        receipts = [ledger.ingest(part) for part in (table[:1000], table, table, as_float32)]
        assert [(each.added, each.repeats) for each in receipts[1:]] == [
            (LONG - 1000, 1000),
            *[(0, LONG)] * 2,
        ]
        assert hashes(ledger) == hashes_of(table)


@pytest.mark.parametrize("kind", KINDS)
def test_one_revised_forecast_among_many_repeats_is_found(kind):
    table = table_of(kind, 900)
    revised = table.set_column(1, "e0", pa.array(table["e0"].to_numpy() + (np.arange(900) == 500)))
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table)
        with pytest.raises(ConflictError, match='row 501, column "e0": round 501 '):
            ledger.ingest(revised)
        assert hashes(ledger) == hashes_of(table)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_rows_settle_the_rounds_that_their_forecasts_opened(kind):
    table = table_of(kind, 900)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table[:800].drop_columns(["y"]), outcome="y")
        receipt = ledger.ingest(table)
        assert (receipt.settled, receipt.added) == (800, 100)
        assert saol_es.export_table(ledger)["outcome"].to_pylist() == table["y"].to_pylist()


@pytest.mark.parametrize(("kind", "key"), [("ids", "id"), ("times", "time"), ("horizons", "time")])
def test_outcomes_alone_settle_their_rounds_in_any_order(kind, key):
    table = table_of(kind, 900)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table.drop_columns(["y"]), outcome="y")
        outcomes = table.select([key, "y"]).take(np.random.default_rng(0).permutation(900))
        assert [ledger.ingest(outcomes).settled for _ in range(2)] == [900, 0]
        assert saol_es.export_table(ledger)["outcome"].to_pylist() == table["y"].to_pylist()


def test_equal_rows_of_a_tie_that_spans_batches_each_count_once(short_batches):
    table = with_times(forecasts(5).take(np.arange(LONG) % 5), np.arange(LONG) // (BATCH + 100))
    with saol_es.open(":memory:") as ledger:
        added = [ledger.ingest(part).added for part in (table[: BATCH + 50], table, table)]
    assert added == [BATCH + 50, LONG - BATCH - 50, 0]


rows = st.tuples(st.integers(0, 4), st.integers(1, 3), st.booleans())


@settings(max_examples=20)
@given(st.lists(rows, min_size=1, max_size=12, unique_by=lambda row: row[:2]), st.data())
def test_horizons_with_any_outcomes_missing_give_one_log_in_any_cuts(chosen, data):
    issues, ahead, has_outcome = np.array(sorted(chosen)).T
    table = with_times(forecasts(len(chosen)), issues + ahead, issues)
    table = table.set_column(0, "y", pa.array(np.where(has_outcome, table["y"], np.nan)))
    cut, one_by_one = data.draw(st.integers(1, len(table))), (table[at : at + 1] for at in range(len(table)))
    assert hashes_of(table) == hashes_of(table[:cut], table[cut - 1 :], table) == hashes_of(*one_by_one)
