"""Files, feeds and calls read the same values alike, and so write the same log."""

import csv
import json
import tempfile
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workbench import hashes, rounds_of

import saol_es
from saol_es import ConflictError, InputError
from saol_es.ledger import Decide, Observe
from saol_es.model.events import KNOWN

BERLIN = ZoneInfo("Europe/Berlin")
AB = {"a": 1.0, "b": 3.0}
THIRDS = (1 / 3, 1 / 2, 2 / 3)


def give_zone(ledger, zone):
    """A log takes its zone from a source. This one's round is in a stream of its own."""
    ledger.ingest([{"stream": "other", "time": "2020-01-01T00:00Z", "a": 1.0, "y": 1.0}], timezone=zone)


@pytest.fixture
def berlin():
    with saol_es.open(":memory:") as ledger:
        give_zone(ledger, "Europe/Berlin")
        yield ledger


def column(ledger, name):
    return saol_es.export_table(ledger, stream="")[name].to_pylist()


@st.composite
def stories(draw):
    """A log's settings and zone, and rounds that are decided and later settled, with naive times."""
    step, start = draw(
        st.sampled_from([(timedelta(hours=7), timedelta(hours=1)), (timedelta(days=1), timedelta())])
    )
    has_ids, has_cutoffs, has_levels = draw(st.tuples(st.booleans(), st.booleans(), st.booleans()))
    known_as = draw(st.sampled_from([None, "date", "moment"]))
    names = draw(st.sampled_from([[None], ["north", "south", 7]]))
    numbers = st.floats(-1e6, 1e6, allow_subnormal=False) | st.integers(1, 9)
    forecasts = st.fixed_dictionaries(dict.fromkeys(THIRDS, numbers)) if has_levels else numbers
    steps, pending = [], []
    for number in range(draw(st.integers(2, 7))):
        # The clocks go forward on 30 March, in an hour that these steps miss.
        time = datetime(2025, 3, 28) + start + number * step
        issued = time - timedelta(days=2) if has_cutoffs else None
        # A table's series are put in order of name.
        for series in sorted(draw(st.sets(st.sampled_from(names), min_size=1)), key=str):
            context = draw(st.fixed_dictionaries({"a": forecasts}, optional={"b": forecasts}))
            steps.append(
                Decide(context, 10 + len(steps) if has_ids else None, time, "s", issued, series=series)
            )
            pending.append(steps[-1])
        for _ in range(draw(st.integers(0, len(pending)))):
            opened = pending.pop(draw(st.integers(0, len(pending) - 1)))
            later = opened.time + timedelta(days=1, hours=12)
            known = {None: None, "date": later.date(), "moment": later}[known_as]
            steps.append(
                (opened, Observe(opened.id or opened.time, draw(numbers), "s", known, series=opened.series))
            )
    chosen = draw(st.sampled_from([{"delay": 0}, {"together": "1d"}, {"delay": "5h"}]))
    zone = draw(st.sampled_from(["UTC", "Europe/Berlin", "-05:00"]))
    return chosen | ({"quantiles": THIRDS} if has_levels else {}), zone, steps


def record_of(step):
    if isinstance(step, Decide):
        record = {
            "stream": "s",
            "series": step.series,
            "id": step.id,
            "time": step.time,
            "cutoff": step.issued,
        }
        for name, value in step.context.items():
            is_point = not isinstance(value, dict)
            record |= {name: value} if is_point else {f"{name}-q{level}": x for level, x in value.items()}
    else:
        opened, call = step
        record = {"stream": "s", "id": opened.id, "time": opened.time, "y": call.outcome, "known": call.known}
        record["series"] = opened.series
    return {name: x.isoformat() if isinstance(x, date) else x for name, x in record.items() if x is not None}


def series_of(steps):
    return {"series": "series"} if steps[0].series else {}


def call_of(step):
    return step if isinstance(step, Decide) else step[1]


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def runs_of_one_kind(steps, size):
    return [batch for _, run in groupby(steps, type) for batch in batches(list(run), size)]


def as_single_calls(ledger, steps, size, folder):
    for call in map(call_of, steps):
        if isinstance(call, Decide):
            ledger.decide(
                call.context, id=call.id, time=call.time, issued=call.issued, series=call.series, stream="s"
            )
        else:
            ledger.observe(call.id, call.outcome, known=call.known, series=call.series, stream="s")


def as_batched_calls(ledger, steps, size, folder):
    for batch in runs_of_one_kind(steps, size):
        if isinstance(batch[0], Decide):
            contexts, ids, times, _, issued, _, _, series, _ = zip(*batch, strict=True)
            ledger.decide_many(contexts, ids=ids, times=times, issued=issued, series=series, stream="s")
        else:
            keys, outcomes, _, known, _, series = zip(*map(call_of, batch), strict=True)
            ledger.observe_many(zip(keys, outcomes, strict=True), known=known, series=series, stream="s")


def as_calls_together(ledger, steps, size, folder):
    for batch in batches(steps, size):
        ledger.call_together(list(map(call_of, batch)))


def as_a_feed(ledger, steps, size, folder):
    for batch in batches(steps, size):
        with (folder / "feed.jsonl").open("a") as feed:
            feed.writelines(json.dumps(record_of(step)) + "\n" for step in batch)
        ledger.follow(folder / "feed.jsonl", until_idle=True, outcome="y", **series_of(steps))


def as_files(ledger, steps, size, folder):
    for number, batch in enumerate(runs_of_one_kind(steps, size)):
        records, path = list(map(record_of, batch)), folder / f"{number}.csv"
        names = list({name: None for record in records for name in record})
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(records)
        experts = list({name: None for step in batch if isinstance(step, Decide) for name in step.context})
        ledger.ingest(path, outcome="y", columns=experts or None, arrival_order=True, **series_of(steps))


@settings(max_examples=12)
@given(stories(), st.integers(1, 8))
def test_files_a_feed_and_calls_give_one_log_at_any_batch_size(story, size):
    chosen, zone, steps = story

    def log_of(send):
        with tempfile.TemporaryDirectory() as folder, saol_es.open(":memory:", **chosen) as ledger:
            give_zone(ledger, zone)
            send(ledger, steps, size, Path(folder))
            assert saol_es.status(ledger).events == 1 + len(steps), send.__name__
            return hashes(ledger), ledger.history().names("s"), saol_es.verify(ledger).rounds

    expected = log_of(as_single_calls)
    for send in (as_batched_calls, as_calls_together, as_a_feed, as_files):
        assert log_of(send) == expected, send.__name__


requests = st.fixed_dictionaries(
    {}, optional={"tokens": st.integers(0, 999) | st.none(), "tenant": st.sampled_from(["north", "south"])}
)


@settings(max_examples=15)
@given(st.lists(requests, min_size=2, max_size=8))
def test_features_are_read_alike_by_single_calls_batches_and_a_feed(features):
    ids, arms, time = (
        [f"r{number}" for number in range(len(features))],
        ["large", "small"],
        "2025-01-01T00:00Z",
    )

    def singly(ledger):
        for round_id, each in zip(ids, features, strict=True):
            assert list(ledger.decide(arms, id=round_id, time=time, features=each).weights) == arms

    def batched(ledger):
        ledger.decide_many([arms] * len(ids), ids=ids, times=[time] * len(ids), features=features)

    def fed(ledger):
        records = (
            {"id": round_id, "time": time, **dict.fromkeys(arms), **each}
            for round_id, each in zip(ids, features, strict=True)
        )
        ledger.receive([json.dumps(record).encode() for record in records], features="tokens,tenant")

    def log_of(send):
        with saol_es.open(":memory:", problem="bandit") as ledger:
            send(ledger)
            ledger.observe_many(dict.fromkeys(ids, 0.5))
            return hashes(ledger), ledger.history().names("")

    assert log_of(singly) == log_of(batched) == log_of(fed)


@pytest.mark.parametrize("rounds_before", [0, 3])
@pytest.mark.parametrize("key", ["r", datetime(2025, 1, 2, 10)], ids=["id", "time"])
def test_an_outcome_known_before_its_time_is_refused_unless_its_forecast_came_earlier(
    berlin, rounds_before, key
):
    for number in range(rounds_before):
        berlin.decide(AB, id=number, time="2025-01-01 10:00")
    berlin.decide(AB, id="r", time="2025-01-02 10:00")
    with pytest.raises(InputError, match="before"):
        berlin.observe(key, 1.0, known="2025-01-02 09:00")
    berlin.decide(AB, id="price", time="2025-01-04 10:00", issued="2025-01-03 08:00")
    berlin.observe("price", 1.0, known="2025-01-03 13:00")
    assert column(berlin, "outcome")[-2:] == [None, 1.0]


TEN_OCLOCK = [
    datetime(2025, 1, 2, 10),
    pd.Timestamp("2025-01-02 10:00"),
    np.datetime64("2025-01-02T10:00"),
    datetime(2025, 1, 2, 9, tzinfo=UTC),
]


@pytest.mark.parametrize("ten", TEN_OCLOCK, ids=repr)
def test_a_time_with_no_zone_is_in_the_logs(berlin, ten):
    berlin.ingest([{"stream": "", "time": f"2025-01-02 {hour}:00", "y": None, **AB} for hour in (10, 11)])
    berlin.observe(ten, 2.0)
    assert column(berlin, "outcome") == [2.0, None]
    assert berlin.decide(AB, time="2 Jan 2025 12:00").time == datetime(2025, 1, 2, 12, tzinfo=BERLIN)


@pytest.mark.parametrize(
    ("time", "cause"), [("2025-10-26 02:30", "twice"), ("2025-03-30 02:30", "not exist")]
)
def test_a_time_that_the_clock_repeats_or_skips_is_refused(berlin, time, cause):
    with pytest.raises(InputError, match=cause):
        berlin.decide(AB, time=time)


def test_calls_end_their_days_in_a_zone_that_the_log_has_just_been_given(tmp_path):
    def run(name, reopens):
        ledger = saol_es.open(tmp_path / name, together="1d")
        for day in range(1, 7):
            if day == 4:
                give_zone(ledger, "Asia/Tokyo")
            if reopens:
                ledger.close()
                ledger = saol_es.open(tmp_path / name)
            ledger.observe(ledger.decide(AB, time=datetime(2025, 1, day, 20, tzinfo=UTC)), 1.0)
        with ledger:
            return hashes(ledger)

    assert run("kept open", reopens=False) == run("reopened", reopens=True)


def test_a_zone_that_another_writer_gave_holds_for_calls(postgres):
    log = postgres.new_log()
    with saol_es.open(log) as first, saol_es.open(log) as second:
        first.decide(AB, time="2025-01-01 10:00")
        give_zone(second, "Europe/Berlin")
        assert first.decide(AB, time="2025-01-02 10:00").time == datetime(2025, 1, 2, 10, tzinfo=BERLIN)


@pytest.mark.parametrize("known", ["2025-01-03", date(2025, 1, 3), np.datetime64("2025-01-03")], ids=repr)
@pytest.mark.parametrize("rounds_before", [0, 3])
def test_beside_a_time_of_day_a_bare_known_date_is_the_end_of_that_day(berlin, known, rounds_before):
    for number in range(rounds_before):
        berlin.decide(AB, id=number, time="2025-01-01 10:00")
    berlin.decide(AB, id="r", time="2025-01-02 10:00")
    berlin.observe("r", 1.0, known=known)
    assert berlin.decide(AB, id="late", time="2025-01-03 23:59").value == 2
    assert berlin.decide(AB, id="next", time="2025-01-04 00:00").value < 2


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("way", ["calls", "cold calls", "feed", "table"])
@pytest.mark.parametrize(("step", "day_known"), [(timedelta(hours=6), 6), (timedelta(days=1), 5)])
def test_a_bare_known_date_of_a_midnight_round_goes_by_its_streams_times(berlin, by_id, way, step, day_known):
    midnight = datetime(2025, 1, 4)
    for before in (2, 1, 0):
        berlin.decide(AB, id=before if by_id else None, time=midnight - before * step)
    record = {"stream": "", "y": 1.0, "known": "2025-01-05"}
    record |= {"id": "0"} if by_id else {"time": midnight.isoformat()}
    if way == "cold calls":
        with berlin.exclusive():
            pass
    if way == "feed":
        berlin.receive([json.dumps(record).encode()])
    elif way == "table":
        berlin.ingest([record])
    else:
        berlin.observe("0" if by_id else midnight, 1.0, known=record["known"])
    known = rounds_of(berlin, "").records[-1, KNOWN]
    assert known == datetime(2025, 1, day_known, tzinfo=BERLIN).timestamp() * 1e6


def test_experts_quantiles_at_thirds_are_kept():
    with saol_es.open(":memory:", quantiles=THIRDS) as ledger:
        for _ in range(3):
            decision = ledger.decide({"a": dict(zip(THIRDS, (1.0, 2.0, 4.0), strict=True))})
            assert list(decision.quantiles.values()) == [1, 2, 4]


@pytest.mark.parametrize("is_reopened", [False, True])
def test_calls_that_differ_in_a_last_digit_conflict(tmp_path, is_reopened):
    ledger = saol_es.open(tmp_path / "log")
    ledger.observe(ledger.decide({"a": 2_000_000}, id="x"), 1_000_000)
    if is_reopened:
        ledger.close()
        ledger = saol_es.open(tmp_path / "log")
    with ledger:
        with pytest.raises(ConflictError):
            ledger.observe("x", 1_000_004)
        with pytest.raises(ConflictError):
            ledger.decide({"a": 2_000_000.01}, id="x")


def test_a_float_too_large_to_be_exact_is_no_id(berlin):
    with pytest.raises(InputError, match="an id must be"):
        berlin.decide(AB, id=2.0**53)
