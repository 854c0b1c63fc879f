"""An archive is tied to its log all the way, and together they answer for the pruned rounds."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from workbench import forecasts, hashes, make_log

import saol_es
from saol_es import ConflictError, DamagedLogError, InputError
from saol_es.history import cursor

DAYS = [datetime(2200, 1, 1, tzinfo=UTC) + timedelta(days=number) for number in range(700)]
# The outcome of "r5" is still awaited when its block is pruned.
ROWS = [
    {"id": f"r{number}", "time": day, "y": None if number == 5 else number % 7, "a": 2.0, "b": 4.0}
    for number, day in enumerate(DAYS)
]
CUT = DAYS[500]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def observe(log, outcome):
    with saol_es.open(log) as ledger:
        ledger.observe("r5", outcome)


@pytest.mark.parametrize(
    ("forge", "found"),
    [
        (lambda: observe("fake", 3.0), "fake is not the start of log"),
        (lambda: observe("fake", 500.0), "fake is not the start of log"),
        (lambda: make_log("fake", forecasts(3, streams=1)), 'stream "s0", fake is not the start'),
        (lambda: saol_es.change("fake", loss="absolute"), "has had other settings than log"),
    ],
)
def test_an_archive_that_agrees_only_up_to_the_cut_is_refused(forge, found):
    saol_es.backup(make_log("log", ROWS), "fake")
    observe("log", 500.0)
    saol_es.prune("log", CUT, archive="true")
    forge()
    assert saol_es.verify("log", archive="true").unarchived_events is None
    with pytest.raises(DamagedLogError, match=found):
        saol_es.verify("log", archive="fake")
    with pytest.raises(ConflictError, match="Nothing was pruned"):
        saol_es.prune("log", CUT, archive="fake")


@pytest.mark.parametrize("cut", [CUT, DAYS[-1] + timedelta(days=1)])
def test_gaps_and_withheld_outcomes_among_pruned_rounds_are_found_in_the_archive(cut):
    pinned = saol_es.checkpoint(make_log("log", ROWS[:40] + ROWS[50:]))
    saol_es.prune("log", cut, archive="old")
    checked = saol_es.verify("log", since=pinned, archive="old")
    assert (checked.missing_times, checked.long_pending["round"]) == (10, (6,))
    alone = saol_es.verify("log", since=pinned)
    assert alone.missing_times == 0 and "nor searched for gaps" in str(alone)


def test_a_cut_between_the_horizons_of_a_time_leaves_no_gap():
    # Every other day is forecast only from long before, so at the cut those days seem to be missing.
    rows = [
        {"issued": DAYS[day], "time": DAYS[day + 1 + 20 * (day % 2)], "y": 1.0, "a": 2.0}
        for day in range(200)
    ]
    pinned = saol_es.checkpoint(make_log("log", rows))
    before = saol_es.verify("log", since=pinned).gaps.rows
    saol_es.prune("log", DAYS[100])
    assert set(saol_es.verify("log", since=pinned).gaps.rows) <= set(before)


def test_an_interrupted_backup_to_a_database_leaves_nothing_in_the_next(postgres, monkeypatch):
    def interrupt(share):
        raise KeyboardInterrupt

    monkeypatch.setattr("saol_es.replay.copying.copier.BYTES_PER_COMMIT", 1)
    saol_es.prune(make_log("log", ROWS), CUT)
    with pytest.raises(KeyboardInterrupt):
        saol_es.backup("log", url := postgres.new_log(), on_progress=interrupt)
    saol_es.backup(make_log("other", ROWS[:9]), url)
    checked = saol_es.verify(url)
    assert (checked.head, checked.state, checked.pruned_events) == (*hashes("other"), None)


def test_a_new_archive_is_as_private_as_its_log():
    Path(make_log("log", ROWS)).chmod(0o600)
    saol_es.prune("log", CUT, archive="old")
    assert Path("old").stat().st_mode == Path("log").stat().st_mode


def test_the_archive_vouches_for_the_state_that_was_kept_for_a_later_rule(monkeypatch):
    saol_es.change(make_log("log", ROWS), loss="absolute")
    warm_state = cursor.warm_state
    with monkeypatch.context() as patch:
        patch.setattr(cursor, "warm_state", lambda stream, era, events: warm_state(stream, era, events - 1))
        saol_es.prune("log", CUT, archive="old")
    with pytest.raises(DamagedLogError, match="does not lead to the state after event 498"):
        saol_es.verify("log", archive="old")


def test_late_outcomes_of_pruned_rounds_are_counted_until_the_same_prune_archives_them():
    saol_es.prune(make_log("log", ROWS), CUT, archive="old")
    for revise, outcome in (("observe", 500.0), ("correct", 900.0)):
        with saol_es.open("log") as ledger:
            getattr(ledger, revise)("r5", outcome)
        assert saol_es.verify("log", archive="old").unarchived_events == 1
        assert saol_es.prune("log", CUT, archive="old").events == 0
        checked = saol_es.verify("log", archive="old")
        assert (checked.unarchived_events, checked.warnings) == (None, ())
        assert saol_es.audit("old", 6, 6).rmse == pytest.approx(outcome, abs=5)


@pytest.mark.parametrize("is_changed", [False, True])
def test_later_checkpoints_witness_an_archive_once_it_is_joined_to_its_log(is_changed):
    Path("seen").mkdir()
    saol_es.checkpoint(make_log("log", [row | {"y": None} for row in ROWS[:200]]), "seen/early")
    saol_es.prune(make_log("log", ROWS), CUT, archive="old")
    with saol_es.open("log") as ledger:
        ledger.decide({"a": 1.0}, time=DAYS[-1] + timedelta(days=1))
    if is_changed:
        saol_es.change("log", seed=1)
    saol_es.checkpoint("log", "seen/late")
    with pytest.raises(InputError, match=r"marked as an archive.*saol import WHOLE"):
        saol_es.audit("old", witnessed="seen")
    saol_es.backup("old", "whole")
    saol_es.export("log", "events.jsonl", events=True)
    assert saol_es.import_events("whole", "events.jsonl").same_head
    assert saol_es.verify("whole", since="seen/early").added == 501
    assert saol_es.audit("whole", witnessed="seen").rounds == 199


def test_an_old_log_moves_to_the_newer_rule_before_it_is_pruned_and_so_decides_the_same():
    table = forecasts(4600, times=True)
    before = hashes(make_log("log", table[:4500], format=1))
    shutil.copy("log", "twin")
    assert saol_es.prune("log", "2024-02-01").notice is None
    with pytest.raises(ConflictError):
        saol_es.prune("log", "2024-07-01", archive=make_log("other", table[:1]))
    assert hashes("log") == before
    done = saol_es.prune("log", "2024-07-01", archive="old")
    assert (done.rounds, "revision 3" in done.notice) == (4096, True)
    assert hashes(make_log("log", table)) == hashes(make_log("twin", table))
    assert saol_es.verify("log", archive="old").ok
