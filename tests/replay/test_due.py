"""When an outcome was due is derived, so `verify` and `import` work it out again."""

import numpy as np
import pytest
from workbench import HOUR, START, forecasts, make_log

import saol_es
from saol_es import DamagedLogError
from saol_es.model.events import ABSENT, DUE, ISSUED, KIND, KNOWN, OBSERVED, OUTCOME, TIME, WHOLE_ROUND
from saol_es.model.settings import Settings
from saol_es.model.timing import set_due
from saol_es.model.zones import parse_zone
from saol_es.replay.verify.due import check_due
from saol_es.storage.block import Header
from saol_es.writing import staging

TIMINGS = [{}, {"together": "1d"}, {"together": "1w", "delay": "90min"}, {"delay": "2h"}]


HEADER = Header("", 0, 0, 0, (), (), b"", omitted=0)


def forge(monkeypatch, due_of):
    def forged(settings, records, zone):
        records[:, DUE] = due_of(records[:, TIME])

    monkeypatch.setattr(staging, "set_due", forged)


@pytest.mark.parametrize(
    "due_of", [lambda _: ABSENT, lambda times: times + 1, lambda times: times + 99 * HOUR]
)
def test_outcomes_that_were_due_at_no_end_of_their_day_fail_verify_and_import(tmp_path, monkeypatch, due_of):
    table = forecasts(50, times=True)
    log = make_log(tmp_path / "log", table.append_column("stream", [["honest"] * 50]), together="1d")
    forge(monkeypatch, due_of)
    make_log(log, table.append_column("stream", [["peeks"] * 50]))
    saol_es.export(log, events := tmp_path / "events.jsonl", events=True)
    for check in (lambda: saol_es.verify(log), lambda: saol_es.import_events(tmp_path / "copy", events)):
        with pytest.raises(DamagedLogError, match='"peeks", the outcome of round 1 is not recorded as due'):
            check()
    assert not (tmp_path / "copy").exists()


def test_a_peek_that_poses_as_many_zones_is_counted_in_format_2_and_refused_since(tmp_path, monkeypatch):
    forge(monkeypatch, lambda times: times + HOUR)
    log = make_log(tmp_path / "log", forecasts(48, times=True), together="1d", format=2, revision=2)
    assert saol_es.verify(log).due_in_other_zones == 46
    with pytest.raises(DamagedLogError, match="not recorded as due"):
        saol_es.verify(make_log(tmp_path / "newer", forecasts(48, times=True), together="1d"))


def test_a_forged_offset_is_refused_or_counted_where_a_zones_rules_could_have_changed(tmp_path, monkeypatch):
    table = forecasts(48, times=True)
    with monkeypatch.context() as patch:
        patch.setattr("saol_es.model.timing.offsets_at", lambda times, zone: 5.0 * HOUR)
        for name, zone in (("fixed", "+02:00"), ("named", "Europe/Berlin")):
            make_log(tmp_path / name, table, timezone=zone)
    assert saol_es.verify(tmp_path / "named").due_in_other_zones == 48
    with pytest.raises(DamagedLogError, match="round 1 records another offset"):
        saol_es.verify(tmp_path / "fixed")


def test_a_log_verifies_across_corrections_changes_and_a_new_zone(tmp_path):
    table = forecasts(90, ids=True, times=True)
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.ingest(table[:30], timezone="Asia/Kathmandu")
        ledger.decide({"e0": 50.0}, id="late", time="2024-01-02T05:30Z")
        ledger.change(together="1w")
        ledger.ingest(table[:60])
        ledger.observe("late", 50.0)
        ledger.correct("r0-3", 1.0)
        assert saol_es.verify(ledger).due_in_other_zones is None
        ledger.ingest(table, timezone="America/Chicago")
        checked = saol_es.verify(ledger)
    assert (checked.due_in_other_zones, checked.timezone_is_pinned) == (None, True)
    assert checked.changes[-1].changed == {"timezone": ("Asia/Kathmandu", "America/Chicago")}


def test_a_zone_that_is_only_noted_is_said_to_lie_outside_the_chain(tmp_path):
    log = make_log(tmp_path / "log", forecasts(40, times=True)[:30], format=2, revision=2)
    saol_es.change(log, revision=2)
    with saol_es.open(log) as ledger:
        ledger.ingest(forecasts(40, times=True), timezone="America/Chicago")
    checked = saol_es.verify(log)
    assert (checked.due_in_other_zones, "America/Chicago (outside the chain)" in str(checked)) == (30, True)


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Pacific/Apia", "Africa/Monrovia", "+23:59", "-23:59"])
def test_what_any_zone_gives_is_accepted_and_no_outcome_may_be_due_before_its_time(timing, zone):
    random, settings, records = (
        np.random.default_rng(0),
        Settings(**timing, format=2),
        np.full((3000, OUTCOME), ABSENT),
    )
    records[:, KIND] = random.choice([WHOLE_ROUND, OBSERVED], 3000)
    records[:, TIME] = times = START + HOUR * random.integers(-60 * 8760, 0, 3000)
    for field in (ISSUED, KNOWN):
        records[:, field] = np.where(
            random.random(3000) < 0.3, times + HOUR * random.integers(-9, 30, 3000), ABSENT
        )
    set_due(settings, records, parse_zone(zone))
    assert check_due(settings, zone, HEADER, records) == 0
    assert (check_due(settings, None, HEADER, records) > 0) == (timing != {"delay": "2h"})
    for record in records[:40]:
        record[DUE] = record[TIME] - 10 * HOUR
        with pytest.raises(DamagedLogError):
            check_due(settings, zone, HEADER, record[None])
