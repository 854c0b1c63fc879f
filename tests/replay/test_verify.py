"""Damage is found and located, and a damaged cache costs only time."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from workbench import flip, forecasts, hashes, hashes_of, make_log, saol, sql

import saol_es
from saol_es import DamagedCacheWarning, DamagedLogError
from saol_es.history import History, reading
from saol_es.history.cursor import Cursor
from saol_es.history.net_sums import pack_net_sums
from saol_es.history.snapshots import pack_snapshot
from saol_es.history.tree import Place
from saol_es.model.events import DECISION
from saol_es.storage import codec
from saol_es.storage.block import BLOCK_EVENTS, Hasher
from saol_es.storage.sealed import pack_cache
from saol_es.storage.store import Change, Table

TABLE = forecasts(14_000, ids=True)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("verify") / "log"
    for size in (5000, 13_000):
        make_log(path, TABLE.slice(0, size))
    return path


@pytest.fixture
def log(original, tmp_path):
    return shutil.copy(original, tmp_path / "log")


def key_of(log, table, row):
    return sql(log, f"SELECT key FROM {table} ORDER BY key")[row][0]


def forge(log, row, field):
    """Change a value in the last block, and give it a matching hash, as a careful forger would."""
    with reading(log) as history:
        blocks = history.stream().blocks
        block = blocks[blocks.last]
    events = block.events.take(np.arange(len(block.events)))
    events.records[row, field] += 1
    tip = block.tip._replace(head=Hasher(block.header).add(events))
    position, envelope, payload = codec.pack_chunk(block.header, tip, events, block.packed_commits)
    base = key_of(log, "events", -1) - position
    sql(log, "DELETE FROM events WHERE key >= ?", base + blocks.last * BLOCK_EVENTS)
    sql(log, "INSERT INTO events VALUES (?, ?, ?)", base + position, envelope, bytes(payload))
    sql(log, "DELETE FROM snapshots")


def test_a_sound_log_passes_with_its_own_head(log):
    checked = saol_es.verify(log, hashes(log)[0])
    assert (checked.rounds, checked.snapshots, checked.warnings) == (13_000, 2, ())


@pytest.mark.parametrize(("column", "byte"), [("payload", 28_008), ("payload", -3)])
def test_a_flipped_bit_in_an_event_or_id_is_located_and_stops_an_audit(log, column, byte):
    flip(log, "events", 1, column, byte)
    for read in (saol_es.verify, saol_es.audit):
        with pytest.raises(DamagedLogError, match=r"block 1 \(events 4097 to 8192, rounds 4097 to 8192\)"):
            read(log)


def test_a_flipped_bit_in_an_envelope_is_located(log):
    flip(log, "events", 2, "envelope", 20)
    assert "block 2 is damaged" in saol("verify", log, status=1).stderr


def test_a_removed_block_is_located(log):
    sql(log, "DELETE FROM events WHERE key = ?", key_of(log, "events", 1))
    with pytest.raises(DamagedLogError, match="block 1 is damaged: it is missing"):
        saol_es.verify(log)


def test_swapped_blocks_are_located(log):
    rows = sql(log, "SELECT * FROM events ORDER BY key")
    for (key, *_), (_, *other) in ((rows[1], rows[2]), (rows[2], rows[1])):
        sql(log, "UPDATE events SET envelope = ?, payload = ? WHERE key = ?", *other, key)
    with pytest.raises(
        DamagedLogError, match=r"block [12] is damaged: it holds events that belong elsewhere"
    ):
        saol_es.verify(log)


def test_a_block_from_another_history_breaks_the_chain(log, tmp_path):
    other = make_log(tmp_path / "other", forecasts(13_000, ids=True, seed=1))
    sql(
        log,
        "INSERT OR REPLACE INTO events VALUES (?, ?, ?)",
        *sql(other, "SELECT * FROM events ORDER BY key")[2],
    )
    with pytest.raises(DamagedLogError, match=r"block [23] .*follow"):
        saol_es.verify(log)


def test_a_changed_decision_is_found_even_under_a_matching_hash(log):
    forge(log, 11, DECISION)
    with pytest.raises(DamagedLogError, match=r"event 12300 \(round 12300\) records the decision"):
        saol_es.verify(log)


@pytest.mark.parametrize("round_id", ["near", "far"])
def test_an_outcome_that_misquotes_its_decision_is_found(tmp_path, round_id):
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.decide({"e0": 1.0, "e1": 1.0, "e2": 1.0}, id="far")
        ledger.ingest(TABLE.slice(0, 4200))
        ledger.decide({"e0": 1.0}, id="near")
        ledger.observe(round_id, 2.0)
    forge(tmp_path / "log", -1, DECISION)
    with pytest.raises(DamagedLogError, match="does not repeat its decision"):
        saol_es.verify(tmp_path / "log")


def test_a_cut_off_end_is_found_by_each_of_three_witnesses(log):
    head = hashes(log)[0]
    sql(log, "DELETE FROM events WHERE key = ?", key_of(log, "events", -1))
    for witness, message in (
        ("notes WHERE key = 'size'", "held 13,000"),
        ("snapshots", "holds a snapshot"),
    ):
        with pytest.raises(DamagedLogError, match=message):
            saol_es.verify(log)
        sql(log, f"DELETE FROM {witness}")
    with pytest.raises(DamagedLogError, match=f"not had the head {head}"):
        saol_es.verify(log, head)


def test_changed_settings_are_found(log):
    sql(log, "UPDATE notes SET value = replace(value, 'square', 'squarf') WHERE key = 'settings'")
    with pytest.raises(DamagedLogError, match="settings"):
        saol_es.status(log)


@pytest.mark.parametrize("byte", [0, 40, 100, -1, "cut"])
def test_a_torn_snapshot_costs_a_warning_and_gives_the_same_state(log, byte):
    if byte == "cut":
        sql(log, "UPDATE snapshots SET payload = substr(payload, 1, 50)")
    else:
        flip(log, "snapshots", 1, "payload", byte)
    with pytest.warns(DamagedCacheWarning, match="snapshot after event"):
        assert saol_es.verify(log).warnings
    with pytest.warns(DamagedCacheWarning, match="snapshot after event"):
        make_log(log, TABLE)
    assert hashes(log) == hashes_of(TABLE)
    with saol_es.open(log) as ledger:
        ledger.repair()
    assert not saol_es.verify(log).warnings


def test_deleted_and_damaged_caches_are_rebuilt_to_the_same_bytes(log):
    caches = [f"SELECT * FROM {table}" for table in ("sums", "id_hashes", "snapshots")]
    before = [sql(log, query) for query in caches]
    sql(log, "DELETE FROM sums")
    flip(log, "id_hashes", 0, "payload", 9)
    flip(log, "snapshots", 0, "payload", 99)
    with pytest.warns(DamagedCacheWarning):
        assert len(saol_es.verify(log).warnings) == 3
    assert saol("repair", log).stdout.split() == ["rebuilt", "6"]
    assert [sql(log, query) for query in caches] == before


def test_a_wrong_snapshot_or_sum_with_a_good_checksum_fails(log):
    with reading(log) as history:
        stream = history.stream()
        [wrong_state] = pack_snapshot("", 5000, stream.head_after(5000), Cursor(stream).seek(4999).pieces())
        node = stream.blocks.rebuilt(Place(0, 0))
        node.numbers[-1] *= 1.001
        wrong_sum = pack_cache(Table.SUMS, "", Place(0, 0).position, node.to_bytes())
    for (table, _, _, *row), message in (
        (wrong_state, "snapshot after event 5000"),
        (wrong_sum, "an audit sum"),
    ):
        sql(log, f"UPDATE {table} SET envelope = ?, payload = ? WHERE key = ?", *row, key_of(log, table, 0))
        with pytest.raises(DamagedLogError, match=message):
            saol_es.verify(log)


def test_wrong_sums_behind_the_regret_bound_fail_under_a_good_checksum(log):
    with saol_es.open(log) as ledger, ledger.exclusive() as store:
        stream = History(store).stream()
        earlier = Cursor(stream).seek(12_999).net_sums()
        store.commit(Change(puts=[pack_net_sums("", stream.blocks.tip.head, earlier)]))
    with pytest.raises(DamagedLogError, match="regret bound"):
        saol_es.verify(log)


def test_stretches_give_the_same_result_on_any_number_of_workers(tmp_path):
    log = make_log(tmp_path / "log", forecasts(500_000, streams=2))
    results = []
    for workers in (1, 3):
        with ThreadPoolExecutor(workers) as executor:
            results.append(saol_es.verify(log, executor=executor))
    assert results[0] == results[1]
    assert (results[0].head, results[0].state) == hashes(log)
    assert results[0].snapshots == sql(log, "SELECT count(*) FROM snapshots")[0][0]
    flip(log, "events", 55, "payload", 999)
    with pytest.raises(DamagedLogError, match=r'stream "s[01]", block 55 '):
        saol_es.verify(log)


def test_a_long_stretch_that_is_read_on_another_thread_has_the_same_faults_found(log, monkeypatch):
    monkeypatch.setattr("saol_es.replay.verify.stretches.EVENTS_PER_TASK", 1000)
    assert (saol_es.verify(log).state, saol_es.verify(log).snapshots) == (hashes(log)[1], 2)
    forge(log, 11, DECISION)
    with pytest.raises(DamagedLogError, match=r"event 12300 .* records the decision"):
        saol_es.verify(log)
    flip(log, "events", 1, "payload", 99)
    with pytest.raises(DamagedLogError, match="block 1 "):
        saol_es.verify(log)


def test_a_backup_beside_a_live_writer_has_the_same_head_and_overwrites_nothing(log, tmp_path):
    with saol_es.open(log) as ledger:
        ledger.decide({"e0": 1.0})
        copy = saol_es.backup(log, tmp_path / "copy")
    assert saol_es.verify(tmp_path / "copy", hashes(log)[0]).snapshots == 2
    assert copy.pending == 1
    with pytest.raises(saol_es.InputError, match="already exists"):
        saol_es.backup(log, tmp_path / "copy")


def test_a_damaged_log_is_not_backed_up(log, tmp_path):
    flip(log, "events", 0, "payload", 99)
    with pytest.raises(DamagedLogError):
        saol_es.backup(log, tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_large_state_is_stored_on_closing_in_place_of_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr("saol_es.history.snapshots._WORTH_REPLAYING", 1)
    for size in (500, 1000, 1500):
        log = make_log(tmp_path / "log", TABLE.slice(0, size))
    assert [key % 4096 for (key,) in sql(log, "SELECT key FROM snapshots")] == [1500]
    assert saol_es.verify(log).snapshots == 1
