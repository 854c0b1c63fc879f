"""Logs whose settings change, whose experts come and go, and whose oldest events are pruned."""

import re
import shutil
from pathlib import Path
from uuid import uuid4

import golden_logs
import numpy as np
import pyarrow as pa
import pytest
from attrs import astuple
from example_logs import RULES, live_log
from workbench import HOUR, START, forecasts, hashes, hashes_of, make_log, saol, sql

import saol_es
from saol_es import ConflictError, InputError, StoreError
from saol_es.history import Span, reading
from saol_es.history.cursor import Cursor
from saol_es.model.events import DECISION, OUTCOME
from saol_es.model.times import to_datetime
from saol_es.storage.sealed import pack_cache
from saol_es.storage.sqlite import SQLiteStore
from saol_es.storage.store import Change, Table

TABLE = forecasts(15_000, ids=True, times=True)
OTHER = forecasts(13_000, seed=1, times=True, streams=1)[8000:]


def at_row(row):
    return to_datetime(START + HOUR * row)


def head_by_the_manual(path):
    page, names = (Path(__file__).parents[2] / "docs/format.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names["head_of"](path)


def turnover(size, life=20, present=6):
    """An expert joins every `life` rounds, and stays while `present` more join."""
    table, rows = forecasts(size, experts=1, times=True), np.arange(size)
    values = table["e0"].to_numpy()
    for number in range(size // life + present - 1):
        stays = (rows // life <= number) & (number < rows // life + present)
        table = table.append_column(f"m{number:03}", pa.array(np.where(stays, values + number % 3, np.nan)))
    return table.drop_columns("e0")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two streams. One has late outcomes and a correction on both sides of a change of loss and layout."""
    path = tmp_path_factory.mktemp("life") / "log"
    outcomes = np.where(np.isin(np.arange(len(TABLE)), [7, 50, 6000]), np.nan, TABLE["y"])
    table = TABLE.set_column(0, "y", pa.array(outcomes)).append_column("stream", pa.repeat("a", len(TABLE)))
    with saol_es.open(path, delay=2) as ledger:
        ledger.ingest(table.slice(0, 9000), timezone="Europe/Berlin")
        ledger.ingest(OTHER)
        ledger.observe("r0-7", 48.0, stream="a")
        ledger.change(loss="absolute", delay=5)
        ledger.ingest(table.slice(9000, 10))
        ledger.correct("r0-9", 49.0, stream="a")
        ledger.ingest(table.slice(9000, 5000))
    return path


@pytest.fixture
def log(original, tmp_path):
    return shutil.copy(original, tmp_path / "log")


def go_on(log):
    with saol_es.open(log) as ledger:
        ledger.observe("r0-50", 51.0, stream="a")
        ledger.ingest(TABLE.slice(14_000).append_column("stream", pa.repeat("a", 1000)))
        ledger.decide({"e0": 50.0, "e1": 52.0}, time="2030-01-01", stream="s0")
    return hashes(log)


def test_a_new_era_starts_from_what_its_rule_would_have_learned(tmp_path):
    table = TABLE.slice(0, 600)
    with saol_es.open(tmp_path / "log", delay=0) as ledger:
        ledger.ingest(table.slice(0, 400))
        before = saol_es.export_table(ledger)["decision"].to_pylist()
        ledger.change(together="1d", loss="absolute")
        ledger.ingest(table)
    fresh = make_log(tmp_path / "fresh", table, together="1d", delay=0, loss="absolute")
    decisions = saol_es.export_table(tmp_path / "log")["decision"].to_pylist()
    assert decisions == before + saol_es.export_table(fresh)["decision"].to_pylist()[400:]
    assert saol_es.verify(tmp_path / "log").head == head_by_the_manual(tmp_path / "log")
    [change] = saol_es.status(tmp_path / "log").changes
    assert change.changed == {"loss": ("square", "absolute"), "together": (1, "1d")}


@pytest.mark.parametrize("rule", ["forecast", "experts", "bandit", "classification", "convex"])
def test_every_problem_verifies_and_exports_across_a_change_with_outcomes_awaited(tmp_path, rule):
    ledger, decisions = live_log(**RULES[rule])
    ledger.change(seed=5)
    names = {"a": 0.5, "b": 0.25, "loss": 0.125}
    decision = ledger.decide(list(names) if ledger.settings.layout.is_paired else names, id="after")
    ledger.observe(decisions[12], {"classification": "low", "experts": names, "convex": names}.get(rule, 0.5))
    assert (saol_es.verify(ledger).head, decision.round) == (hashes(ledger)[0], 41)
    saol_es.export(ledger, tmp_path / "events.jsonl", events=True)
    saol_es.import_events(tmp_path / "copy", tmp_path / "events.jsonl")
    assert hashes(tmp_path / "copy") == hashes(ledger)


def test_sums_are_under_the_newest_loss_and_repair_stores_them_so(log):
    with reading(log) as history:
        stream = history.stream("a")
        records = np.concatenate([rounds.records for rounds in stream.rounds()])
        assert stream.sums()["totals"].total("loss") == pytest.approx(
            np.nansum(abs(records[:, DECISION] - records[:, OUTCOME]))
        )
        assert stream.era_starts() == {0: 1, 1: 9001}
    with saol_es.open(log) as ledger:
        assert [ledger.repair() > 0, ledger.repair()] == [True, 0]
    assert not saol_es.verify(log).warnings


def test_a_log_of_format_1_stays_so_until_it_changes_and_its_old_sums_raise_no_warning(tmp_path):
    log = make_log(tmp_path / "log", TABLE.slice(0, 9000), format=1, revision=1)
    with reading(log) as history:
        nodes = [history.stream().blocks.rebuilt(place) for place in history.stream().blocks.roots(2)]
    sql(log, "DELETE FROM sums")
    with saol_es.open(log) as ledger, ledger.exclusive() as store:
        old = [np.r_[astuple(node.extent)[:4], node.numbers[:12], node.numbers[23:35]] for node in nodes]
        store.commit(
            Change(puts=[pack_cache(Table.SUMS, "", at, row.tobytes()) for at, row in enumerate(old)])
        )
    before = log.read_bytes()
    assert (saol_es.verify(log).warnings, saol_es.audit(log, 5, 8500).rounds) == ((), 8496)
    assert (log.read_bytes(), sql(log, "PRAGMA user_version")) == (before, [(1,)])
    saol_es.change(log, delay=1)
    make_log(log, TABLE.slice(0, 9100))
    assert (saol_es.verify(log).head, sql(log, "PRAGMA user_version")) == (head_by_the_manual(log), [(3,)])


@pytest.mark.parametrize("name", ["forecast_coin-betting_default", "experts_saol_mw"])
def test_the_manuals_reader_gives_the_head_of_a_log_from_release_1(name):
    with golden_logs.unpacked(name) as log:
        assert head_by_the_manual(log) == saol_es.status(log).head


def test_a_long_backtest_stores_no_field_that_it_does_not_use(tmp_path):
    log = make_log(tmp_path / "log", forecasts(9000))
    assert sql(log, "SELECT length(payload) FROM events ORDER BY key")[1] == (4096 * 8 * 5,)


@pytest.mark.parametrize(("settings", "pruned"), [({"format": 2, "revision": 2}, 2 * 367), ({}, 876)])
def test_daily_rounds_can_be_cut_at_the_same_places_however_they_are_written(tmp_path, settings, pruned):
    days = pa.array(np.datetime64("2020-01-01", "s") + 86_400 * np.arange(1200))
    table = forecasts(1200).append_column("time", days)
    for size in (300, 367, 368, 1200):
        make_log(tmp_path / "log", table.slice(0, size), **settings)
    assert hashes(tmp_path / "log") == hashes_of(table, **settings)
    saol_es.export(tmp_path / "log", tmp_path / "events.parquet", events=True)
    assert saol_es.import_events(tmp_path / "copy", tmp_path / "events.parquet").same_head
    assert saol_es.prune(tmp_path / "log", "2022-06").rounds == pruned
    assert head_by_the_manual(tmp_path / "log") == hashes(tmp_path / "log")[0]


def test_experts_that_left_cost_nothing_and_are_still_found_by_name(tmp_path):
    table = turnover(2400)
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.decide({"m000": 1.0, "gone": 2.0}, id="early", time="2023-01-01")
        ledger.ingest(table)
        ledger.observe("early", 1.5)
        ledger.correct("early", 1.25)
        stream = ledger.history().stream()
        assert max(len(header.columns) for header in stream.headers()) < 50 < len(stream.all_columns)
        sums = stream.sums()["experts"]
        shared = dict(zip(sums.row_names, sums["rounds"], strict=True))
        assert [shared[name] for name in ("gone", "m000", "m050")] == [1, 21, 120]
        for rounds in stream.rounds(Span(1500, 1900)):
            weights, present = Cursor(stream).weights(rounds), ~np.isnan(rounds.records[:, OUTCOME + 1 :])
            assert np.array_equal(~np.isnan(weights[:, :-1]), present)
            mixed = np.nansum(weights[:, :-1] * rounds.records[:, OUTCOME + 1 :], axis=1) + weights[:, -1]
            assert mixed == pytest.approx(rounds.records[:, DECISION])
    saol_es.export(tmp_path / "log", tmp_path / "events.parquet", events=True)
    assert saol_es.import_events(tmp_path / "copy", tmp_path / "events.parquet").same_head
    assert saol_es.verify(tmp_path / "copy").head == head_by_the_manual(tmp_path / "log")


def test_pruning_frees_space_and_changes_no_hash_or_later_decision(log, original, tmp_path):
    twin, size, pinned = shutil.copy(original, tmp_path / "twin"), log.stat().st_size, saol_es.checkpoint(log)
    done = saol_es.prune(log, at_row(12_000), archive=tmp_path / "old")
    assert (done.rounds, done.streams, done.older_events_kept) == (11_832 + 3832, 2, 2 * 168 + 2)
    assert log.stat().st_size < size / 1.5
    assert hashes(log) == hashes(twin)
    assert go_on(log) == go_on(twin)
    assert saol_es.verify(log, since=pinned).head == head_by_the_manual(log)
    assert saol_es.verify(log, archive=tmp_path / "old").pruned_events is None
    assert saol_es.status(log).pruned_through == at_row(11_831)


def test_the_archive_audits_its_rounds_with_their_later_corrections_and_is_continued(log, original, tmp_path):
    for row in (5000, 9500):
        saol_es.prune(log, at_row(row), archive=tmp_path / "old")
    for path, first, last in ((tmp_path / "old", 1, 9480), (log, 9481, 14_000)):
        ours, theirs = (saol_es.audit(one, first, last, stream="a") for one in (path, original))
        assert (ours.rounds, ours.loss) == (theirs.rounds, pytest.approx(theirs.loss))
    assert not saol_es.verify(log, archive=tmp_path / "old").warnings


def test_pruned_rows_are_repeats_and_questions_about_them_say_so(log):
    saol_es.prune(log, at_row(9001))
    before = hashes(log)
    with saol_es.open(log) as ledger:
        by_id = ledger.ingest(TABLE.slice(100, 5000).append_column("stream", pa.repeat("a", 5000)))
        by_time = ledger.ingest(OTHER)
        assert (by_id.repeats, by_time.repeats, hashes(ledger)) == (5000, 5000, before)
        with pytest.raises(InputError, match="pruned"):
            ledger.correct("r0-200", 1.0, stream="a")
    for ask in (
        lambda: saol_es.audit(log, 1, 100, stream="a"),
        lambda: saol_es.audit(log, at_row(8000), stream="a"),
        lambda: saol_es.explain(log, 9000, stream="a"),
        lambda: saol_es.explain(log, "r0-3", stream="a"),
        lambda: saol_es.state_at(log, 50, stream="a"),
        lambda: saol_es.export_table(log, last=10, stream="a"),
    ):
        with pytest.raises(InputError, match="were pruned") as refusal:
            ask()
        assert refusal.value.code == "pruned"
    assert saol_es.audit(log, stream="a").rounds == 5000
    assert saol_es.explain(log, 9001, stream="a").round == 9001


def test_a_change_after_pruning_verifies_after_more_pruning_and_in_the_archive(log, tmp_path):
    saol_es.prune(log, at_row(5000), archive=tmp_path / "old")
    saol_es.change(log, delay=1)
    expected = go_on(log)
    make_log(
        log,
        forecasts(24_000, ids=True, times=True).slice(15_000).append_column("stream", pa.repeat("a", 9000)),
    )
    assert saol_es.prune(log, at_row(20_000), archive=tmp_path / "old").rounds > 13_000
    assert saol_es.verify(log, expected[0], archive=tmp_path / "old").ok


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_an_export_carries_changes_the_zone_commit_times_and_a_pruned_start(log, tmp_path, suffix):
    saol_es.prune(log, at_row(5000))
    pinned, events = saol_es.checkpoint(log), tmp_path / f"events.{suffix}"
    saol_es.export(log, events, events=True)
    assert saol_es.import_events(tmp_path / "copy", events).same_head
    assert saol_es.status(tmp_path / "copy") == saol_es.status(log)
    assert saol_es.verify(tmp_path / "copy", since=pinned).added == 0
    assert go_on(tmp_path / "copy") == go_on(log)


def test_nothing_is_deleted_unless_the_archive_took_it_and_a_second_run_finishes(log, tmp_path, monkeypatch):
    commit, before = SQLiteStore.commit, hashes(log)
    for failing in (tmp_path / "old", log):

        def fail(store, change, failing=failing):
            if store.name == str(failing) and change.puts:
                raise StoreError("the disk is full")
            commit(store, change)

        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(SQLiteStore, "commit", fail)
            saol_es.prune(log, at_row(9000), archive=tmp_path / "old")
        assert saol_es.verify(log).pruned_events is None
    assert saol("prune", log, "--before", "2025-02", "--archive", tmp_path / "old").stdout.startswith(
        "events"
    )
    assert (hashes(log), saol_es.verify(log, archive=tmp_path / "old").ok) == (before, True)


def test_an_archive_that_is_another_file_or_leaves_a_gap_is_refused(log, tmp_path):
    (tmp_path / "data.csv").write_text("y,a\n1,2\n")
    other = make_log(
        tmp_path / "other", TABLE.slice(0, 9).append_column("stream", pa.repeat("a", 9)), delay=2
    )
    for archive, cause in (
        (tmp_path / "data.csv", "not a log"),
        (log, "another log"),
        (other, "is not the start of"),
    ):
        before = archive.read_bytes() if archive.suffix else saol_es.status(archive)
        with pytest.raises(InputError, match=cause):
            saol_es.prune(log, at_row(9000), archive=archive)
        assert before == (archive.read_bytes() if archive.suffix else saol_es.status(archive))
    saol_es.prune(log, at_row(5000))
    with pytest.raises(ConflictError, match="lacks events that were pruned"):
        saol_es.prune(log, at_row(9000), archive=other)


def test_a_server_log_is_pruned_under_an_open_writer_and_a_reader_is_told(log, postgres):
    url, archive = (postgres.url(uuid4().hex) for _ in range(2))
    saol_es.backup(log, url)
    with saol_es.open(url) as ledger, saol_es.open(log) as twin, reading(url) as reader:
        for each in (ledger, twin):
            each.observe("r0-6000", 50.0, stream="a")
        earlier = reader.stream("a")
        assert saol_es.prune(url, at_row(12_000), archive=archive).streams == 2
        with pytest.raises(StoreError, match="was pruned while it was being read"):
            earlier.sums()
        longer = forecasts(18_000, ids=True, times=True).slice(15_000)
        for each in (ledger, twin):
            each.observe("r0-50", 51.0, stream="a")
            assert each.ingest(OTHER).repeats == 5000
            each.ingest(longer.append_column("stream", pa.repeat("a", 3000)))
            each.decide({"e0": 50.0}, time="2030-01-01", stream="s0")
    assert hashes(url) == hashes(log)
    assert not saol_es.verify(url, archive=archive).warnings


def test_a_copy_that_was_pruned_catches_up_until_a_change_needs_what_it_lost(log, tmp_path):
    copy, events = shutil.copy(log, tmp_path / "copy"), tmp_path / "events.parquet"
    saol_es.prune(copy, at_row(9000))
    expected = go_on(log)
    saol_es.export(log, events, events=True)
    assert (saol_es.import_events(copy, events).added, hashes(copy)) == (1002, expected)
    saol_es.change(log, delay=1)
    saol_es.export(log, events, events=True)
    with pytest.raises(ConflictError, match="has pruned"):
        saol_es.import_events(copy, events)
    assert hashes(copy) == expected


def test_an_archive_that_is_still_empty_follows_its_log_to_other_settings(tmp_path):
    log, archive = tmp_path / "log", tmp_path / "archive"
    with saol_es.open(log) as ledger:
        saol_es.prune(ledger, "2100-01-01", archive=archive)
        ledger.change(delay=2)
        ledger.ingest(TABLE)
    assert saol_es.prune(log, "2100-01-01", archive=archive).rounds == saol_es.verify(archive).rounds > 0
