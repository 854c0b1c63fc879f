"""The hashes depend on the settings and the events alone."""

from itertools import pairwise

import hypothesis
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from workbench import forecasts, hashes, hashes_of, make_log, saol, sql

import saol_es
from saol_es.model.errors import DamagedCacheWarning

RULES = [
    {},
    {"delay": 3},
    {"together": 4},
    {"delay": "2h"},
    {"problem": "experts", "meta": "saol", "seed": 5},
]
# Many intervals end together near a power of two, and a block ends at 4096.
sizes = st.builds(lambda power, off: max(1, 2**power + off), st.integers(0, 13), st.integers(-2, 2))


def table_for(settings, size, seed=0, **options):
    table = forecasts(size, seed=seed, times=True, **options)
    if settings.get("problem") != "experts":
        return table
    losses = {name: np.abs(np.sin(table[name].to_numpy())) for name in ("e0", "e1", "e2")}
    return pa.table({name: losses.get(name, table[name]) for name in table.column_names if name != "y"})


@hypothesis.settings(max_examples=20)
@given(st.sampled_from(RULES), sizes, st.booleans(), st.sampled_from([0, 3]), st.data())
def test_any_batches_snapshots_and_restarts_give_the_same_hashes(
    tmp_path_factory, settings, size, ids, streams, data
):
    absent = 0 if "problem" in settings else 0.4
    table = table_for(settings, size, seed=size, ids=ids, streams=streams, absent=absent)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, size), max_size=5))), size]
    path = tmp_path_factory.mktemp("log") / "log"
    ledger = saol_es.open(path, **settings)
    for start, stop in pairwise(cuts):
        if stop > start:
            ledger.ingest(table.slice(start, stop - start))
        if data.draw(st.booleans()):
            ledger.snapshot()
        if data.draw(st.booleans()):
            ledger.close()
            ledger = saol_es.open(path)
    ledger.close()
    checked = saol_es.verify(path)
    assert (checked.head, checked.state) == hashes(path) == hashes_of(table, **settings)


@pytest.mark.parametrize("settings", RULES)
def test_resuming_at_every_round_gives_the_same_hashes(tmp_path, settings):
    table = table_for(settings, 18)
    for row in range(18):
        with saol_es.open(tmp_path / "log", **(settings if row == 0 else {})) as ledger:
            ledger.ingest(table.slice(row, 1))
            ledger.snapshot()
    assert hashes(tmp_path / "log") == hashes_of(table, **settings)


def test_settings_and_every_value_reach_the_head():
    table = forecasts(5, ids=True)
    renamed, other_ids = table.rename_columns(["y", "e0", "e1", "e3", "id"]), forecasts(5, times=True)
    heads = [hashes_of(table)[0], hashes_of(table, seed=1)[0], hashes_of(renamed)[0], hashes_of(other_ids)[0]]
    assert len(set(heads)) == 4


def test_small_commits_are_merged_and_keep_their_times(tmp_path):
    with saol_es.open(tmp_path / "log") as ledger:
        for _ in range(300):
            ledger.observe(ledger.decide({"a": 1.0}), 2.0)
        assert sql(tmp_path / "log", "SELECT count(*) FROM events")[0][0] < 256
        times = ledger.history().stream().blocks[0].commits()
    assert times[:, 0].tolist() == list(range(1, 601))
    assert sql(tmp_path / "log", "SELECT count(*) FROM events") == [(1,)]


def test_snapshots_are_taken_as_the_log_grows(tmp_path):
    make_log(tmp_path / "log", forecasts(200_000))
    assert saol_es.verify(tmp_path / "log").snapshots >= 3


@pytest.fixture
def large_state(tmp_path):
    """A log whose one snapshot, of 10,000 waiting rounds of 50 experts, takes several rows."""
    table = forecasts(10_000, experts=50)
    with saol_es.open(tmp_path / "log", delay=10_000) as ledger:
        ledger.ingest(table, columns=[f"e{number}" for number in range(50)])
        ledger.snapshot()
    return tmp_path / "log"


def test_a_large_snapshot_is_stored_in_rows_that_any_store_takes(large_state, tmp_path):
    sizes = [size for (size,) in sql(large_state, "SELECT length(payload) FROM snapshots")]
    assert len(sizes) > 2 and max(sizes) < 8 << 20
    saol_es.backup(large_state, tmp_path / "copy")
    for log in (large_state, tmp_path / "copy"):
        checked = saol_es.verify(log)
        assert (checked.snapshots, checked.warnings) == (1, ())


def test_a_snapshot_that_has_lost_a_part_is_passed_over(large_state):
    before = hashes(large_state)
    sql(large_state, "DELETE FROM snapshots WHERE key = (SELECT min(key) FROM snapshots)")
    checked = saol_es.verify(large_state)
    assert (checked.snapshots, checked.warnings, (checked.head, checked.state)) == (0, (), before)


def test_a_damaged_part_of_a_snapshot_is_found_and_rebuilt(large_state):
    sql(large_state, "UPDATE snapshots SET payload = zeroblob(length(payload)) WHERE length(envelope) = 0")
    with pytest.warns(DamagedCacheWarning):
        assert saol_es.verify(large_state).snapshots == 0
    saol("repair", large_state)
    assert saol_es.verify(large_state).snapshots == 1


def test_a_large_state_is_hashed_by_the_reader_while_a_writer_is_live(tmp_path):
    with saol_es.open(tmp_path / "log") as ledger:
        for _ in range(2):
            ledger.decide({f"e{number}": float(number) for number in range(2000)})
        assert ledger.history().tips()[""].state == b""
        live = hashes(tmp_path / "log")
    assert hashes(tmp_path / "log") == live


def test_a_ledger_gives_the_hash_of_a_large_state_as_of_the_moment_that_was_asked_for(tmp_path):
    context = {f"e{number}": float(number) for number in range(2000)}
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.decide(context)
        ledger.decide(context)
        history, replayed = ledger.history(), hashes(tmp_path / "log")[1]
        assert history.tips()[""].state == b"" and history.digest_at_hand("", history.tips()[""])
        assert history.state() == replayed
        ledger.decide(context)
        assert history.state() == replayed != hashes(ledger)[1]
        ledger.change(loss="absolute")
        ledger.preview(context)
        assert hashes(ledger) == hashes(tmp_path / "log")
