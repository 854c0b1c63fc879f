"""What is particular to a log in a file."""

import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from workbench import SAOL, forecasts, hashes, hashes_of, make_log, saol, sql

import saol_es
from saol_es import InputError, StoreError
from saol_es.history import reading
from saol_es.storage import open_store
from saol_es.storage.sqlite_file import file_uri
from saol_es.storage.store import Change, Table


def test_a_closed_log_is_one_whole_file_that_reads_in_a_read_only_folder(tmp_path):
    log = make_log(tmp_path / "odd ?#% name.saol", forecasts(50))
    saol_es.verify(log)
    assert [path.name for path in tmp_path.iterdir() if path.stat().st_size] == [log.name]
    (folder := tmp_path / "archive").mkdir()
    copy = shutil.copy(log, folder / "copy")
    copy.chmod(0o444)
    folder.chmod(0o555)
    assert saol_es.verify(copy).head == hashes(log)[0]
    assert list(folder.iterdir()) == [copy]


def test_a_reader_keeps_its_view_while_the_writer_goes_on_and_merges(tmp_path):
    table = forecasts(5000)
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.ingest(table.slice(0, 10))
        with reading(tmp_path / "log") as history:
            history.tips()
            ledger.ingest(table)
            assert saol_es.verify(history).head == hashes_of(table.slice(0, 10))[0]


def test_a_second_writer_waits_its_turn_or_is_told_why_not(tmp_path):
    first = saol_es.open(tmp_path / "log")
    (tmp_path / "alias").symlink_to(tmp_path / "log")
    with pytest.raises(StoreError, match="open in another writer"):
        saol_es.open(tmp_path / "alias", wait=0.05)
    threading.Timer(0.2, first.close).start()
    saol_es.open(tmp_path / "log").close()


def test_two_processes_append_and_each_event_lands_once(tmp_path):
    for name in "pq":
        (tmp_path / name).write_text(
            "id,y,a\n" + "".join(f"{name}{row},1,2\nboth{row},1,2\n" for row in range(50))
        )
    writers = [
        subprocess.Popen([*SAOL, "ingest", "log", name, "--wait", "200"], cwd=tmp_path) for name in "pq"
    ]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert saol_es.verify(tmp_path / "log").rounds == 150


def test_a_newer_format_is_refused_by_name_and_untouched(tmp_path):
    log = make_log(tmp_path / "log", forecasts(5))
    sql(log, "PRAGMA user_version = 4")
    before = log.read_bytes()
    for use in (saol_es.open, saol_es.status):
        with pytest.raises(InputError, match="format 4, and this release reads formats up to 3"):
            use(log)
    assert log.read_bytes() == before


def test_a_file_that_is_not_a_log_is_untouched(tmp_path):
    (table := tmp_path / "data.csv").write_text("y,a\n" + "1,2\n" * 100)
    sql(database := tmp_path / "other.db", "CREATE TABLE mine (x)")
    for path in (table, database):
        before = path.read_bytes()
        assert "untouched" in saol("ingest", path, table, status=2).stderr
        assert path.read_bytes() == before


def test_reading_never_makes_a_log(tmp_path):
    with pytest.raises(InputError, match="no log at"):
        saol_es.status(tmp_path / "missing")
    assert not list(tmp_path.iterdir())


def test_a_damaged_b_tree_cannot_pass_a_later_snapshot_off_as_an_earlier_one(tmp_path):
    with closing(open_store(log := tmp_path / "log", write=True)) as store:
        store.commit(Change(puts=[(Table.SNAPSHOTS, name, 200, b"", bytes(12_000)) for name in "pq"]))
    [(root,)] = sql(log, "SELECT rootpage FROM sqlite_master WHERE name = 'snapshots'")
    damaged = bytearray(log.read_bytes())
    # The page ends with the key that divides the two snapshots, as six bytes that start with its stream.
    assert damaged[root * 16384 - 6] == 0xA0
    damaged[root * 16384 - 6] = 0x80
    log.write_bytes(damaged)
    with closing(open_store(log)) as store:
        assert store.read(Table.SNAPSHOTS, "p", 0, 150, limit=1, newest=True) == []


def test_a_windows_share_is_named_without_a_host(tmp_path):
    assert file_uri(PureWindowsPath(r"\\server\share\a #1.saol")) == "file:////server/share/a%20%231.saol"
    assert file_uri(PureWindowsPath(r"C:\logs\a.saol")) == "file:///C:/logs/a.saol"
    # Two leading slashes are as near as other systems come to a share.
    log = make_log(tmp_path / "log", forecasts(5))
    with closing(sqlite3.connect(file_uri(PurePosixPath(f"/{log}")), uri=True)) as database:
        assert database.execute("SELECT count(*) FROM streams").fetchall() == [(1,)]


def test_a_backup_of_a_closed_file_locks_nobody_out_and_is_of_one_moment(tmp_path, monkeypatch):
    def write_and_read(share):
        if not grown:
            grown.append(hashes(make_log(log, table)))

    monkeypatch.setattr("saol_es.replay.copying.copier.BYTES_PER_COMMIT", 1)
    table, grown = forecasts(13_000, ids=True), []
    log = make_log(tmp_path / "log", table.slice(0, 5000))
    saol_es.backup(log, copy := tmp_path / "copy", on_progress=write_and_read)
    assert saol_es.verify(copy, since=saol_es.checkpoint(copy)).rounds == 5000
    checked = saol_es.verify(make_log(copy, table.slice(6000)))
    assert (checked.rounds, checked.warnings, grown) == (12_000, (), [hashes_of(table)])


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_file_that_is_moved_under_its_writer_takes_no_more_and_keeps_all(tmp_path, is_replaced):
    with saol_es.open(log := tmp_path / "log") as ledger:
        ledger.decide({"a": 1.0})
        moved = log.rename(tmp_path / "moved")
        if is_replaced:
            make_log(tmp_path / "other", forecasts(5)).rename(log)
        with pytest.raises(StoreError, match="was moved"):
            ledger.decide({"a": 1.0})
        # As if the writer were killed now.
        assert saol_es.verify(shutil.copy(moved, tmp_path / "copy")).rounds == 1
    assert saol_es.verify(moved).rounds == 1
    assert not is_replaced or saol_es.verify(log).rounds == 5


def test_a_backup_is_as_private_as_its_log(tmp_path):
    with saol_es.open(log := tmp_path / "log") as ledger:
        ledger.decide({"a": 1.0})
    log.chmod(0o600)
    saol_es.backup(log, copy := tmp_path / "copy")
    assert copy.stat().st_mode & 0o777 == 0o600
