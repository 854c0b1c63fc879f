"""What pruning by age and erasure leave of a log, and what they must not change."""

import json
import shutil
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from workbench import hashes, make_log, saol, sql

import saol_es
from saol_es import ConflictError, DamagedLogError, InputError, StoreError
from saol_es.history import reading
from saol_es.storage.sqlite import SQLiteStore

FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)
SECRET_NUMBER = 1234.56789


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def day(number):
    return FIRST_DAY + timedelta(days=int(number))


def rows(stream, days):
    return [
        {"stream": stream, "id": f"{stream}-id-{n}", "time": day(n), "y": n % 11, "a": n % 3, "b": n % 13}
        for n in days
    ]


def kept_times(log):
    table = saol_es.export_table(log)
    return sorted(zip(table["stream"].to_pylist(), table["time"].to_pylist(), strict=True))


def copies_of(log):
    saol_es.backup(log, "backup")
    yield "backup"
    for ending in ("jsonl", "parquet"):
        saol_es.export(log, f"events.{ending}", events=True)
        assert saol_es.import_events(ending, f"events.{ending}").same_head
        assert saol_es.import_events(ending, f"events.{ending}").added == 0
        yield ending


def bytes_of(log):
    return b"".join(path.read_bytes() for path in Path().glob(f"{log}*"))


def test_short_and_slow_streams_keep_all_that_is_newer_and_nothing_much_older():
    steps = {"daily": 1, "weekly": 7, "monthly": 30}
    history = [row for name, step in steps.items() for row in rows(name, range(0, 400, step))]
    shutil.copy(make_log("log", history), "twin")
    everything, pinned = kept_times("log"), saol_es.checkpoint("log")
    for cut in (100, 101, 250, 380):
        saol_es.prune("log", day(cut), archive="old")
        kept = kept_times("log")
        assert min(time for _, time in kept) >= day(cut - 14)
        assert [one for one in kept if one[1] >= day(cut)] == [
            one for one in everything if one[1] >= day(cut)
        ]
        assert saol_es.verify("log", since=pinned, archive="old").warnings == ()
    assert b"daily-id-300" not in bytes_of("log")
    longer = [row for name, step in steps.items() for row in rows(name, range(0, 4400, step))]
    for log in ("log", *copies_of("log")):
        assert saol_es.verify(log, since=pinned).warnings == ()
        assert hashes(make_log(log, longer)) == hashes(make_log("twin", longer))
        assert saol_es.verify(log, since=pinned).warnings == ()


def test_a_changed_event_is_found_in_what_is_left_of_a_block():
    saol_es.prune(make_log("log", rows("s", range(100))), day(50))
    [(payload,)] = sql("log", "SELECT payload FROM events")
    sql("log", "UPDATE events SET payload = ?", payload.replace(b"id-77", b"id-78"))
    with pytest.raises(DamagedLogError, match="do not match their hash"):
        saol_es.verify("log")


@pytest.mark.parametrize("settings", [{"format": 1, "revision": 1}, {"format": 2, "revision": 2}, {}])
def test_a_stream_that_is_wholly_older_goes_whole_and_forgets_once_it_is_a_month_older(settings):
    history = rows("gone", range(20)) + rows("idle", range(190)) + rows("busy", range(300))
    saol_es.change(make_log("log", history, **settings), revision=settings.get("revision"))
    shutil.copy("log", "twin")
    pinned = saol_es.checkpoint("log")
    saol_es.prune("log", day(200))
    assert {stream for stream, _ in kept_times("log")} == {"busy"}
    assert hashes("log") == hashes("twin")
    assert saol_es.audit("log").rounds >= 100
    for log in (*copies_of("log"), "log", "twin"):
        assert saol_es.verify(log, since=pinned).state == saol_es.status("twin").state
        with saol_es.open(log) as ledger:
            assert ledger.ingest(history).added == 0
            values = [ledger.decide({"a": 1.0, "b": 9.0}, stream=name).value for name in ("gone", "idle")]
        assert not saol_es.verify(log, since=pinned).warnings
        Path(f"{log}.values").write_text(json.dumps(values))
    ours, theirs = (json.loads(Path(f"{log}.values").read_text()) for log in ("log", "twin"))
    assert (ours[0], ours[1]) == (5.0, theirs[1]) != tuple(theirs)


@pytest.mark.parametrize(
    ("problem", "outcomes"), [("forecast", (2.0, 3.0)), ("classification", ("up", "down"))]
)
def test_a_decision_that_outlives_its_whole_stream_can_be_sent_again_and_settled(problem, outcomes):
    row = {"id": "late", "time": day(1), "a": 1.0, "b": 9.0}
    with saol_es.open("log", problem=problem) as ledger:
        ledger.observe(ledger.decide({"b": 5.0}, time=day(0)), outcomes[0])
        made = ledger.decide({"a": 1.0, "b": 9.0}, id="late", time=day(1))
    assert saol_es.prune("log", day(3)).events == 3
    with saol_es.open("log") as ledger:
        assert ledger.ingest([row | {"y": None}], outcome="y").repeats == 1
        ledger.observe("late", outcomes[1])
        [events] = ledger.history().stream().events()
    assert (events.columns, events.records[0, -2:].tolist()) == (("b", "a"), [9.0, 1.0])
    assert saol_es.verify("log").rounds == made.round


def test_a_stream_that_went_whole_to_an_archive_keeps_its_state_and_the_archive_goes_on():
    shutil.copy(make_log("log", rows("s", range(50))), "twin")
    saol_es.prune("log", day(500), archive="old")
    saol_es.prune("log", day(500))
    assert (
        hashes(make_log("log", rows("s", range(600))))[1]
        == hashes(make_log("twin", rows("s", range(600))))[1]
    )
    saol_es.prune("log", day(550), archive="old")
    assert saol_es.verify("log", archive="old").pruned_events is None


def test_an_archive_verifies_across_a_change_that_came_after_its_stream_went_whole():
    saol_es.prune(make_log("log", rows("s", range(50))), day(60), archive="old")
    saol_es.change("log", loss="absolute")
    saol_es.prune(make_log("log", rows("s", range(200))), day(150), archive="old")
    assert saol_es.verify("log", archive="old").pruned_events is None


def test_an_expert_that_was_last_used_just_before_the_cut_stays_as_it_would_have():
    crowds = [{f"m{number}": (at + number) % 17 for number in range(40) if at < 60} for at in range(100)]
    history = [row | crowd for row, crowd in zip(rows("s", range(100)), crowds, strict=True)]
    shutil.copy(make_log("log", history), "twin")
    saol_es.prune("log", day(90))
    newcomer = [row | {"new": 1.0} for row in rows("s", [100])]
    assert hashes(make_log("log", newcomer)) == hashes(make_log("twin", newcomer))


def test_rejects_go_by_their_own_times_or_else_by_when_they_were_set_aside():
    with saol_es.open("log") as ledger:
        ledger.ingest(
            [*rows("s", range(99)), *(row | {"y": 1e99} for row in rows("s", [100, 300]))], rejects=True
        )
    assert saol_es.prune("log", day(200), archive="old").rejects == 1
    assert b"s-id-100" not in bytes_of("log")
    assert [saol_es.status(log).rejected for log in ("log", "old")] == [1, 1]


def tenants(log):
    """Two tenants. All that is the first one's has "secret" or SECRET_NUMBER in it."""
    ledger = saol_es.open(log, quantiles=[0.1, 0.9])
    hours = [FIRST_DAY + timedelta(hours=number) for number in range(5000)]
    for name, word, number in (("north", "secret", SECRET_NUMBER), ("northern", "open", 2.5)):
        ids = [f"{word}-{at}" for at in range(5000)]
        table = pa.table({"id": ids, "time": hours, "y": [number] * 5000, f"{word} model": [number] * 5000})
        ledger.ingest(table.append_column("stream", pa.repeat(name, 5000)))
        for at in range(20):
            decision = ledger.decide({f"{word} model": number}, id=f"{word}-live-{at}", stream=name)
            ledger.observe(decision, number)
        lines = [{"id": f"{word}-early", "y": number}, {"id": f"{word}-bad", "y": 1e99, f"{word} model": 1}]
        Path("feed.jsonl").write_text(
            "".join(json.dumps(line | {"stream": name}) + "\n" for line in lines)
            + f'{{"stream": "{name}", {word}\n'
        )
        ledger.follow("feed.jsonl", until_idle=True)
        Path("feed.jsonl").unlink()
    ledger.snapshot()
    return ledger


def has_secrets(log):
    return [secret in bytes_of(log) for secret in (b"secret", np.float64(SECRET_NUMBER).tobytes())]


def test_no_byte_of_an_erased_stream_stays_and_all_else_does():
    Path("seen").mkdir()
    with tenants("log") as ledger:
        saol_es.checkpoint(ledger, "seen/1")
        ledger.decide({"secret model": 1.0}, stream="north")
        saol_es.checkpoint(ledger, "seen/2")
        before, others = saol_es.status(ledger), saol_es.export_table(ledger, stream="northern")
        assert (has_secrets("log"), before.parked, before.rejected) == ([True, True], 2, 4)
        done = saol_es.erase(ledger, stream="north")
        assert (has_secrets("log"), done.rounds, done.rejects) == ([False, False], 5021, 2)
    for log in (*copies_of("log"), "log"):
        after, checked = saol_es.status(log), saol_es.verify(log, since="seen")
        assert (after.head, after.state, after.rounds) == (before.head, before.state, before.rounds)
        assert (checked.erased.rows, checked.pruned_events) == ([("north", done.erased, 5021, 5041)], None)
        assert saol_es.export_table(log).equals(others)
        assert saol_es.audit(log).rounds == 5020
        with saol_es.open(log) as ledger:
            ledger.repair()
            assert ledger.decide({"open model": 1.0}, stream="northern").round == 5021
    assert (after.parked, after.rejected, after.erased_streams) == (1, 2, 1)


def test_an_erased_stream_takes_no_more_rows_and_answers_no_questions():
    saol_es.erase(make_log("log", rows("north", range(9)) + rows("south", range(9))), stream="north")
    with saol_es.open("log") as ledger:
        for call in (
            lambda: ledger.decide({"a": 1.0}, stream="north"),
            lambda: ledger.observe("north-id-3", 1.0, stream="north"),
            lambda: ledger.ingest(rows("north", range(12))),
            lambda: saol_es.export_table(ledger, stream="north"),
            lambda: saol_es.explain(ledger, "north-id-3", stream="north"),
            lambda: saol_es.what_if(ledger, stream="north"),
        ):
            with pytest.raises(InputError, match="was erased"):
                call()
        receipt = ledger.ingest(rows("north", range(12)) + rows("south", range(12)), rejects=True)
    assert (receipt.added, receipt.rejected, b"north-id" in bytes_of("log")) == (3, 12, False)


def test_a_replay_passes_over_a_stream_that_was_erased_or_pruned_whole():
    shutil.copy(make_log("erased", rows("north", range(9)) + rows("south", range(200, 209))), "pruned")
    saol_es.erase("erased", stream="north")
    saol_es.prune("pruned", day(100))
    for log in "erased", "pruned":
        found = saol_es.what_if(log)
        assert (found.compared, found.changed) == (9, 0)
    saol_es.what_if("erased", delay=2, save="saved")
    assert saol_es.status("saved").rounds == 9


def test_an_older_export_does_not_bring_an_erased_stream_back_and_a_later_one_is_refused():
    shutil.copy(make_log("log", rows("north", range(9))), "copy")
    saol_es.export("log", "older.jsonl", events=True)
    saol_es.export(make_log("log", rows("north", range(12))), "later.jsonl", events=True)
    saol_es.erase("copy", stream="north")
    assert saol_es.import_events("copy", "older.jsonl").added == 0
    with pytest.raises(ConflictError, match="erased"):
        saol_es.import_events("copy", "later.jsonl")
    assert b"north-id" not in bytes_of("copy")


def test_a_stream_that_was_pruned_to_an_archive_is_erased_from_each():
    saol_es.prune(
        make_log("log", rows("north", range(90)) + rows("south", range(90))), day(50), archive="old"
    )
    for log in ("log", "old"):
        saol_es.erase(log, stream="north")
        assert b"north-id" not in bytes_of(log)
        assert saol_es.verify("log", archive="old").erased["stream"] == ("north",)
    assert saol_es.prune("log", day(70), archive="old").streams == 1


@pytest.mark.parametrize("step", ["commit", "compact"])
def test_an_erasure_that_was_cut_short_leaves_a_whole_log_and_a_second_finishes(step, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    tenants("log").close()
    before = hashes("log")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SQLiteStore, step, die)
        saol_es.erase("log", stream="north")
    assert len(saol_es.verify("log").erased) == (step == "compact")
    saol_es.erase("log", stream="north")
    assert (hashes("log"), has_secrets("log")) == (before, [False, False])


def test_erasure_is_not_called_done_while_a_reader_holds_the_old_bytes():
    with saol_es.open("log") as ledger:
        ledger.ingest(rows("north", range(9)))
        with (
            reading("log") as reader,
            reader.store.frozen(),
            pytest.raises(StoreError, match="a reader keeps"),
        ):
            saol_es.erase(ledger, stream="north")
    assert saol_es.erase("log", stream="north").bytes_gone
    assert b"north-id" not in bytes_of("log")


def test_the_command_asks_first():
    make_log("log", rows("north", range(9)))
    assert "no stream 'nort'" in saol("erase", "log", "--stream", "nort", "--yes", status=2).stderr
    assert "9 rounds" in saol("erase", "log", "--stream", "north", input="", status=2).stderr
    assert not saol_es.status("log").erased_streams
    assert json.loads(saol("erase", "log", "--stream", "north", "--json", input="y\n").stdout)["rounds"] == 9


def test_a_writer_on_a_server_that_has_not_seen_a_cut_brings_nothing_back(postgres):
    url = postgres.new_log()
    with saol_es.open(url) as ledger, saol_es.open(url) as idle:
        ledger.ingest([row for name in ("erased", "whole", "split") for row in rows(name, range(50))])
        idle.ingest(rows("erased", range(60)) + rows("split", range(200)))
        ledger.ingest(rows("split", range(210)))
        assert not saol_es.erase(url, stream="erased").bytes_gone
        saol_es.prune(url, day(150))
        with pytest.raises(InputError, match="was erased"):
            ledger.decide({"a": 1.0, "b": 9.0}, stream="erased")
        assert idle.decide({"a": 1.0, "b": 9.0}, stream="whole").value == 5.0
        ledger.ingest(rows("split", range(4300)))
    assert not saol_es.verify(url).warnings
    saol_es.backup(url, "copy")
    assert b"erased-id" not in bytes_of("copy") and b"split-id-100\0" not in bytes_of("copy")


def panel(days, series=("secret-x", "y", "z")):
    return [row | {"id": None, "stream": "s", "series": name} for name in series for row in rows("s", days)]


def with_series(log):
    with saol_es.open(log, max_pending=2, quantiles=[0.1, 0.9]) as ledger:
        ledger.ingest(panel(range(120)), timezone="Europe/Berlin")
        for number in range(120, 130):
            ledger.decide({"a": 1.0, "b": 2.0}, time=day(number), series="y", id=f"live-{number}", stream="s")
        ledger.observe("live-120", 3.0, stream="s")
        ledger.decide({"a": 1.0, "b": 2.0}, time=day(130), series="new", stream="s")
        ledger.correct("live-120", 4.0, stream="s")
    return {"context": {"a": 1.0, "b": 2.0}, "series": "secret-x"}


def with_categories(log):
    with saol_es.open(log, problem="bandit", max_pending=2) as ledger:
        decisions = []
        for number in range(130):
            features = {"size": number % 5, "tenant": ("secret-x", "y")[number % 2]}
            decisions.append(ledger.decide(["a", "b"], features=features, time=day(number), stream="s"))
            if number < 120:
                ledger.observe(decisions[-1], number % 3 / 2)
        ledger.correct(decisions[3], 0.25)
    return {"context": ["a", "b"], "features": {"tenant": "secret-x"}}


@pytest.mark.parametrize("write", [with_series, with_categories])
def test_names_offsets_and_counts_travel_with_every_copy_and_outlast_pruning_after_a_relearning(write):
    call = write("log") | {"time": day(140), "stream": "s"}
    saol_es.change("log", relearn=True)
    shutil.copy("log", "twin")
    saol_es.prune("log", day(60), archive="old")
    status, rounds = saol_es.status("log"), saol_es.export_table("log")
    assert ("series" in rounds.column_names) == (write is with_series)
    assert saol_es.verify("log", archive="old").warnings == ()
    saol_es.export("log", "rest.parquet", events=True)
    saol_es.backup("old", "whole")
    saol_es.import_events("whole", "rest.parquet")
    assert saol_es.status("whole") == saol_es.status("twin")
    for log in copies_of("log"):
        assert (saol_es.status(log), saol_es.export_table(log).equals(rounds)) == (status, True)
    ends = set()
    for log in ("twin", "log", "backup", "jsonl", "parquet", "whole"):
        with saol_es.open(log) as ledger:
            ledger.decide(**call)
        ends.add((*hashes(log), saol_es.status(log).expired, saol_es.verify(log).events))
    assert len(ends) == 1
    saol_es.erase("log", stream="s")
    assert (b"secret" in bytes_of("twin"), b"secret" in bytes_of("log")) == (True, False)
    sql("twin", "DELETE FROM notes WHERE kind LIKE 'names%'")
    with pytest.raises(DamagedLogError, match=r"the name of a .* is missing"):
        saol_es.verify("twin")


def test_gaps_and_overdue_outcomes_are_found_in_each_series():
    dropped = [row for row in panel(range(40)) if (row["series"], row["time"]) != ("y", day(9))]
    log = make_log("log", [row | {"y": None} if row == dropped[20] else row for row in dropped])
    checked = saol_es.verify(log, since=saol_es.checkpoint(log))
    assert checked.gaps.rows == [("s", "y", "time", 1, day(8), day(10))]
    assert (checked.long_pending["series"], checked.long_pending["time"]) == (("secret-x",), (day(20),))


def test_status_does_not_call_erased_rounds_pruned():
    saol_es.erase(make_log("log", rows("north", range(9))), stream="north")
    assert "pruned or erased rounds  9" in str(saol_es.status("log"))


def test_a_state_that_is_larger_than_any_one_value_of_the_store_is_pruned_copied_and_erased(monkeypatch):
    def with_a_low_limit(*arguments, connect=sqlite3.connect, **options):
        database = connect(*arguments, **options)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 30_000)
        return database

    def parts():
        return {key for (key,) in sql("log", "SELECT key FROM notes WHERE kind = 'kept/s'")}

    experts = np.random.default_rng(0).normal(size=(90, 20))
    wide = [
        row | {f"e{n}": x for n, x in enumerate(experts[day])} for day, row in enumerate(rows("s", range(90)))
    ]
    shutil.copy(make_log("log", wide[:80], delay=60), "twin")
    sql("log", "DELETE FROM snapshots")
    monkeypatch.setattr("saol_es.history.kept._PART_BYTES", 5_000, raising=False)
    with monkeypatch.context() as limited:
        limited.setattr(sqlite3, "connect", with_a_low_limit)
        assert saol_es.prune("log", day(40)).events
        earlier = parts()
        assert saol_es.prune("log", day(70)).events
    assert len(parts()) > 6 and not parts() >= earlier
    for log in (*copies_of("log"), "log"):
        assert hashes(make_log(log, wide)) == hashes(make_log("twin", wide))
        assert saol_es.verify(log).warnings == ()
    sql("backup", "DELETE FROM notes WHERE key = (SELECT min(key) FROM notes WHERE kind = 'kept/s')")
    with pytest.raises(DamagedLogError, match="the state at the end of the pruned events is missing"):
        saol_es.verify("backup")
    monkeypatch.setattr("saol_es.history.kept._PART_BYTES", 1 << 20)
    saol_es.erase("log", stream="s")
    assert not parts()


def test_a_shared_log_is_pruned_in_few_commits_however_many_streams_it_has(monkeypatch):
    make_log("log", [row for number in range(200) for row in rows(f"s{number}", [0])])
    monkeypatch.setattr("saol_es.replay.copying.prune._STREAMS_PER_SHARED_COMMIT", 2)
    monkeypatch.setattr(SQLiteStore, "shared", True)
    with patch.object(SQLiteStore, "commit", autospec=True, side_effect=SQLiteStore.commit) as commit:
        assert saol_es.prune("log", day(5)).streams == 200
    assert commit.call_count < 20
