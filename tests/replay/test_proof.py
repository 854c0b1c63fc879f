"""What a past head and a checkpoint prove to someone who does not trust the log's operator."""

import json
import lzma
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from workbench import forecasts, make_log, saol

import saol_es
from saol_es import DamagedLogError, InputError
from saol_es.replay.checkpoint import read_checkpoint

DAY = timedelta(days=1)
NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.fixture
def clock(monkeypatch):
    """Set `clock[0]` to choose the time of the next commits, in seconds."""
    now = [1e9]
    monkeypatch.setattr(time, "time_ns", lambda: int(now[0] * 1e9))
    return now


def play(ledger, days, stream="", outcome=2.0):
    for day in days:
        decision = ledger.decide({"a": 1.0, "b": 3.0}, id=f"d{day}", time=NEW_YEAR + day * DAY, stream=stream)
        if outcome is not None:
            ledger.observe(decision, outcome)


def listed(checked):
    return [(row["what"], row["stream"], row["first"], row["last"]) for row in checked.growth]


def test_every_head_that_the_log_had_is_accepted_with_how_far_it_has_grown(tmp_path):
    random, heads = np.random.default_rng(1), {}
    with saol_es.open(log := tmp_path / "log") as ledger:
        pending = []
        for step in range(24):
            heads[saol_es.status(ledger).head] = saol_es.status(ledger).events
            if step == 9:
                ledger.ingest(forecasts(9000, streams=2, ids=True))
            elif pending and random.random() < 0.4:
                ledger.observe(pending.pop(0), 2.0)
            else:
                context = {"e0": 1.0, f"e{step // 10 + 1}": 2.0}
                pending.append(ledger.decide(context, id=f"r{step}", stream=f"s{random.integers(4)}"))
    events = saol_es.status(log).events
    assert {head: events - saol_es.verify(log, head).new_events for head in heads} == heads
    with pytest.raises(DamagedLogError, match="has not had the head"):
        saol_es.verify(log, "0" * 64)


def test_where_commits_overlapped_a_head_is_found_or_left_open_but_never_denied(tmp_path, clock, postgres):
    with saol_es.open(url := postgres.new_log()) as ledger:
        heads = []
        for day, (stream, second) in enumerate(zip("abcab", [1, 4, 5, 2, 6], strict=True)):
            clock[0] = 1e9 + second
            play(ledger, [day], stream, outcome=None)
            heads.append(saol_es.status(ledger).head)
    saol_es.backup(url, tmp_path / "backup")
    saol_es.export(url, tmp_path / "events.jsonl", events=True)
    saol_es.import_events(tmp_path / "imported", tmp_path / "events.jsonl")
    for log in (url, tmp_path / "backup", tmp_path / "imported"):
        assert [saol_es.verify(log, heads[at]).added for at in (0, 3, 4)] == [4, 1, 0]
        with pytest.raises(InputError, match=r"a head cannot settle.* A checkpoint can"):
            saol_es.verify(log, heads[2])


def test_what_came_after_a_checkpoint_is_counted_and_listed(tmp_path, clock):
    with saol_es.open(log := tmp_path / "log") as ledger:
        play(ledger, range(10, 20), "shop")
        play(ledger, [20], "shop", outcome=None)
        saol_es.checkpoint(ledger, pinned := tmp_path / "pinned")
        ledger.observe("d20", 2.0, stream="shop")
        play(ledger, [21, 1, 2, 3, 23, 22], "shop")
        for outcome in (5.0, 6.0):
            ledger.correct("d11", outcome, stream="shop")
        clock[0] -= 3600
        play(ledger, [0], "new")
    checked = saol_es.verify(log, since=pinned)
    assert listed(checked) == [
        ("backdated", "shop", 13, 15),
        ("backdated", "shop", 17, 17),
        ("predated", "new", 1, 1),
        ("corrected", "shop", 2, 2),
        ("settled", "shop", 11, 11),
        ("added", "new", 1, 1),
        ("added", "shop", 12, 17),
    ]
    assert (checked.growth["earliest"][0], checked.growth["latest"][0]) == (
        NEW_YEAR + DAY,
        NEW_YEAR + 3 * DAY,
    )
    shown = json.loads(saol("verify", log, "--since", pinned, "--json").stdout)
    assert [shown[name] for name in ("added", "corrected", "backdated", "new_streams")] == [7, 1, 4, 1]


@pytest.mark.parametrize(
    ("forgery", "found"),
    [
        ({"outcome": 2.5}, r'stream "b", events 1 to 6 \(rounds 1 to 3\): .* are not as they were'),
        ({"days": [0, 1]}, 'stream "b", events 5 to 6: .* are gone'),
        ({"days": []}, 'stream "b", events 1 to 6: .* are gone'),
        ({"seconds": 7e8}, 'stream "b", events 1 to 6 .* have other commit times'),
        ({"seed": 1}, "it is another log"),
    ],
)
def test_a_log_that_was_rewritten_whole_verifies_alone_but_does_not_extend(tmp_path, clock, forgery, found):
    def written(name, days=range(4), outcome=2.0, seconds=1e9, seed=0):
        with saol_es.open(tmp_path / name, seed=seed) as ledger:
            for stream, its_days, clock[0] in (("a", [0], 1e9), ("b", days, seconds)):
                play(ledger, its_days, stream, outcome if stream == "b" else 2.0)
        return tmp_path / name

    pinned = saol_es.checkpoint(written("true", range(3)))
    assert saol_es.verify(written("faithful"), since=pinned).added == 1
    forged = written("forged", **forgery)
    assert saol_es.verify(forged).ok
    with pytest.raises(DamagedLogError, match=found):
        saol_es.verify(forged, since=pinned)


def test_a_checkpoint_cannot_claim_more_rounds_than_its_events_hold(tmp_path):
    pinned = saol_es.checkpoint(log := make_log(tmp_path / "log", forecasts(5)))
    with pytest.raises(DamagedLogError, match="not as they were"):
        saol_es.verify(log, since=evolve(pinned, streams={"": pinned.streams[""]._replace(rounds=9)}))


def test_a_checkpoint_cannot_claim_to_be_older_than_a_commit_that_it_pins(tmp_path, clock):
    log = make_log(tmp_path / "log", forecasts(5))
    for _ in ("an event", "a change of settings"):
        clock[0] -= 3600  # An honest maker's clock may be slow.
        pinned = saol_es.checkpoint(log)
        assert saol_es.verify(log, since=pinned).ok
        for ask in (saol_es.verify, lambda log, since: saol_es.audit(log, as_of=since)):
            with pytest.raises(DamagedLogError, match="that time is false"):
                ask(log, since=evolve(pinned, made=pinned.made - 1))
        saol_es.change(log, seed=7)


def test_a_log_with_no_events_cannot_be_pinned(tmp_path):
    with saol_es.open(":memory:") as ledger, pytest.raises(InputError, match="no events yet"):
        saol_es.checkpoint(ledger, tmp_path / "pinned")
    assert not (tmp_path / "pinned").exists()


def test_checkpoints_outlive_merged_chunks_backups_exports_and_imports(tmp_path, postgres):
    with saol_es.open(log := tmp_path / "log") as ledger:
        pins = []
        for days in (range(3), range(3, 150)):
            play(ledger, days)
            pins.append(saol_es.checkpoint(ledger))
        ledger.ingest(forecasts(5000, ids=True))
    copies = [log, postgres.new_log()]
    saol_es.backup(log, copies[1])
    for ending in ("jsonl", "parquet"):
        saol_es.export(log, events := tmp_path / f"events.{ending}", events=True)
        copies.append(tmp_path / ending)
        saol_es.import_events(copies[-1], events)
    for copy in copies:
        assert [saol_es.verify(copy, pin.head, since=pin).added for pin in pins] == [5147, 5000]


def test_a_log_of_format_1_is_pinned_without_being_touched(tmp_path):
    golden = Path(__file__).parents[1] / "golden" / "forecast_coin-betting_default.saol.xz"
    (log := tmp_path / "log").write_bytes(before := lzma.decompress(golden.read_bytes()))
    saol_es.checkpoint(log, tmp_path / "pinned")
    assert saol_es.verify(log, since=tmp_path / "pinned").new_events == 0
    assert log.read_bytes() == before


def test_a_checkpoint_reads_back_and_a_broken_one_is_not_blamed_on_the_log(tmp_path):
    with saol_es.open(log := tmp_path / "log") as ledger:
        for stream in ('odd "name"\n', "é", "z"):
            play(ledger, [0], stream)
    pinned = saol_es.checkpoint(log, path := tmp_path / "pinned")
    assert read_checkpoint(path) == pinned
    lines = path.read_text().splitlines(keepends=True)
    for resaved in ("".join(lines).replace("\n", "\r\n"), json.dumps(pinned.as_json())):
        path.write_bytes(resaved.encode("utf-8-sig"))
        assert read_checkpoint(path) == pinned
    extras = ('"m\\u0061de": "2020-01-01T00:00:00Z",', '"note": {"made": "2020-01-01T00:00:00Z"},')
    with_extras = ([*lines[:4], extra, *lines[4:]] for extra in extras)
    for broken in (lines[:-3], lines[:-4] + lines[-3:], ["y,a\n"], *with_extras):
        path.write_text("".join(broken))
        with pytest.raises(InputError, match=r"edited or cut off|not a checkpoint"):
            saol_es.verify(log, since=path)


def test_a_checkpoint_from_before_a_pruned_part_needs_the_archive_and_a_later_one_does_not(tmp_path):
    table, log, archive = forecasts(13_000, times=True), tmp_path / "log", tmp_path / "archive"
    early, late = (saol_es.checkpoint(make_log(log, table.slice(0, size))) for size in (100, 9000))
    saol_es.prune(make_log(log, table), "2025-01-01", archive=archive)
    assert saol_es.verify(log, late.head, since=late).added == 4000
    with pytest.raises(InputError, match="were pruned"):
        saol_es.verify(log, since=early)
    with pytest.raises(InputError, match="pruned or erased"):
        saol_es.verify(log, early.head)
    checked = saol_es.verify(log, early.head, since=early, archive=archive)
    assert (listed(checked), checked.pruned_events) == ([("added", "", 101, 13_000)], None)
    with pytest.raises(DamagedLogError, match="lacks events that were pruned"):
        saol_es.verify(log, archive=make_log(tmp_path / "other", forecasts(9000, seed=1)))
    saol_es.backup(log, tmp_path / "copy")
    assert saol_es.verify(tmp_path / "copy", since=late).warnings == ()


def test_heads_and_checkpoints_cross_a_change_of_settings(tmp_path):
    table, log = forecasts(30, ids=True, streams=2), tmp_path / "log"
    pins = [saol_es.checkpoint(make_log(log, table.slice(0, 10)))]
    saol_es.backup(log, unchanged := tmp_path / "unchanged")
    saol_es.change(log, seed=7)
    pins += [saol_es.checkpoint(log), saol_es.checkpoint(make_log(log, table))]
    assert [saol_es.verify(log, pin.head).changes_of_settings for pin in pins] == [1, 0, 0]
    assert [saol_es.verify(log, since=pin).added for pin in pins] == [20, 20, 0]
    with pytest.raises(DamagedLogError, match="changes of settings"):
        saol_es.verify(unchanged, since=pins[1])


def test_every_checkpoint_of_a_folder_is_checked_and_each_change_is_described(tmp_path, clock):
    (seen := tmp_path / "seen").mkdir()
    with saol_es.open(log := tmp_path / "log") as ledger:
        for days in (range(3), range(3, 40)):
            play(ledger, days)
            clock[0] += 3600
            saol_es.checkpoint(ledger, seen / str(days[0]))
        saol_es.backup(ledger, fork := tmp_path / "fork")
        clock[0] -= 1800
        play(ledger, [40])
        clock[0] += 3600
        ledger.change(loss="absolute", timezone="Asia/Tokyo")
        saol_es.checkpoint(ledger, seen / "last")
    checked = saol_es.verify(log, since=seen)
    assert (checked.checkpoints, checked.added, checked.predated, checked.timezone) == (
        3,
        38,
        1,
        "Asia/Tokyo",
    )
    assert checked.changes[0].changed == {"loss": ("square", "absolute"), "timezone": ("", "Asia/Tokyo")}
    assert "loss=absolute" in str(checked)
    saol_es.prune(pruned := shutil.copy(log, tmp_path / "pruned"), NEW_YEAR + 30 * DAY)
    partly = saol_es.verify(pruned, since=seen)
    assert partly.unchecked_checkpoints == 1
    assert "end in pruned events" in str(partly) and "end in pruned events" not in str(checked)
    with saol_es.open(fork) as ledger:
        play(ledger, [41])
    clock[0] -= 60
    saol_es.checkpoint(fork, seen / "middle")
    with pytest.raises(DamagedLogError, match="does not extend"):
        saol_es.verify(log, since=seen)


def test_dropped_days_and_withheld_outcomes_are_listed_and_an_honest_log_has_none(tmp_path):
    with saol_es.open(log := tmp_path / "log") as ledger:
        play(ledger, range(28), "honest")
        play(ledger, [28, 29], "honest", outcome=None)
        play(ledger, [0, 1, 3, 7, 8, 14, 30, 32, 41], "irregular")
        for month in range(1, 13):
            ledger.decide({"a": 1.0}, time=f"2024-{month:02}-01", issued="2023-12-01", stream="ahead")
        saol_es.checkpoint(ledger, pinned := tmp_path / "pinned")
        assert (saol_es.verify(log, since=pinned).gaps, saol_es.verify(log).gaps) == (saol_es.Table({}), None)
        for day in sorted(set(range(30)) - {4, 10, 11, 12}):
            play(ledger, [day], "selective", outcome=None if day == 20 else 2.0)
    shown = json.loads(saol("verify", log, "--since", tmp_path, "--json").stdout)
    gaps = [(gap["stream"], gap["after"][:10], gap["missing"]) for gap in shown["gaps"]]
    assert gaps == [("selective", "2024-01-10", 3), ("selective", "2024-01-04", 1)]
    assert shown["long_pending"] == [
        {"stream": "selective", "series": None, "round": 17, "time": "2024-01-21T00:00:00Z"}
    ]
    assert (shown["erased"], shown["missing_times"], shown["long_pending_rounds"]) == ([], 4, 1)


def test_a_round_whose_outcome_is_in_the_same_checkpoint_is_not_witnessed(tmp_path):
    tomorrow = datetime.now(UTC) + DAY
    with saol_es.open(":memory:") as ledger:
        ledger.ingest([{"id": "whole", "time": tomorrow, "y": 1.0, "a": 2.0}])
        early, fair = (ledger.decide({"a": 1.0}, time=tomorrow + days * DAY) for days in (1, 2))
        ledger.observe(early, 1.0)
        saol_es.checkpoint(ledger, tmp_path / "first")
        ledger.observe(fair, 1.0)
        saol_es.checkpoint(ledger, tmp_path / "second")
        found = saol_es.audit(ledger, witnessed=tmp_path)
    assert (found.rounds, found.unwitnessed) == (1, 2)


@pytest.mark.parametrize("pruned_days", [0, 20, 90])
def test_an_erasure_raises_no_alarm_in_an_honest_backup_and_hides_no_forgery(tmp_path, clock, pruned_days):
    def made(name, outcome=2.0, days=40, start=1e9):
        clock[0] = start
        with saol_es.open(log := tmp_path / name) as ledger:
            for day in range(days):
                clock[0] += 1
                play(ledger, [day], "acme", outcome)
        return log

    (seen := tmp_path / "seen").mkdir()
    saol_es.prune(log := made("log"), NEW_YEAR + pruned_days * DAY)
    saol_es.checkpoint(log, seen / "before")
    saol_es.backup(log, backup := tmp_path / "backup")
    saol_es.erase(log, stream="acme")
    clock[0] += 1
    saol_es.checkpoint(log, after := seen / "after")
    assert saol_es.verify(log, since=seen).erased_elsewhere is None
    checked = saol_es.verify(backup, since=seen)
    assert checked.erased_elsewhere == 1 and "not for their commit times" in str(checked)
    for forged, since, found in (
        (made("altered", outcome=2.5), after, "not as they were"),
        (made("short", days=39), after, "they are gone"),
        (made("late", start=2e9), after, "that time is false"),
        (made("early", start=9e8), seen, "other commit times"),
    ):
        with pytest.raises(DamagedLogError, match=found):
            saol_es.verify(forged, since=since)
