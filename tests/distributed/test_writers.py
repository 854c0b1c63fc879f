"""Several ledgers on one PostgreSQL log."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from servers import PASSWORD, wait_until
from workbench import SAOL, forecasts, hashes, hashes_of, make_log, rounds_of

import saol_es
from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, ROUND


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", 1000)


def ingest_in_processes(url, tables, folder):
    """Return the rounds that each added."""
    running = []
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number}.parquet")
        command = [*SAOL, "ingest", url, folder / f"{number}.parquet", "--json"]
        running.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    outputs = [process.communicate()[0] for process in running]
    assert [process.returncode for process in running] == [0] * len(tables)
    assert PASSWORD not in "".join(outputs)
    return [json.loads(output)["added"] for output in outputs]


def test_processes_on_streams_of_their_own_and_on_a_common_one_give_one_writers_hashes(postgres, tmp_path):
    table, url = forecasts(20_000, streams=3, ids=True), postgres.new_log()
    parts = [table.filter(pc.field("stream").isin([own, "s2"])) for own in ("s0", "s1")]
    assert sum(ingest_in_processes(url, parts, tmp_path)) == len(table)
    checked = saol_es.verify(url)
    assert (checked.head, checked.state, checked.warnings) == (*hashes_of(table), ())


@pytest.mark.parametrize(
    ("identity", "options"), [({"ids": True}, {}), ({"times": True}, {}), ({}, {}), ({}, {"append": True})]
)
def test_ledgers_that_race_through_one_source_add_each_row_once(postgres, small_batches, identity, options):
    table, url, abreast = forecasts(12_000, **identity), postgres.new_log(), threading.Barrier(2)

    def ingest(_):
        with saol_es.open(url) as ledger:
            abreast.wait()
            return ledger.ingest(table, **options).added

    with ThreadPoolExecutor(2) as threads:
        assert sum(threads.map(ingest, range(2))) == len(table)
    assert hashes(url) == hashes_of(table)


def test_racing_live_calls_each_get_the_decision_that_is_logged_though_the_database_crashes(postgres):
    url = postgres.new_log()

    def serve(server):
        with saol_es.open(url) as ledger:
            issued = []
            for number in range(25):
                # Every server is also sent one request that all the others get.
                for key, level in ((f"{server}-{number}", server), (f"all-{number}", 9)):
                    decision = ledger.decide({"a": float(level), "b": float(number)}, id=key)
                    issued.append((key, decision.round, decision.value))
                    ledger.observe(key, number / 2)
                if (server, number) == (0, 5):
                    postgres.crash()
            return issued

    with ThreadPoolExecutor(3) as threads:
        issued = {one for some in threads.map(serve, range(3)) for one in some}
    logged = rounds_of(url)
    assert issued == set(
        zip(logged.ids(), logged.records[:, ROUND], logged.records[:, DECISION], strict=True)
    )
    assert (len(issued), saol_es.verify(url).events) == (100, 200)


def test_a_slow_batch_gets_its_turn_beside_a_writer_that_never_pauses(postgres):
    url = make_log(postgres.new_log(), forecasts(10, ids=True))
    script = (
        "import sys, itertools, saol_es\n"
        "with saol_es.open(sys.argv[1]) as ledger:\n"
        "    for number in itertools.count(): ledger.decide({'e0': 1.0}, id=f'live {number}')"
    )
    with subprocess.Popen([sys.executable, "-c", script, url]) as rival:
        try:
            wait_until(lambda: saol_es.status(url).rounds > 20)
            with saol_es.open(url) as ledger:
                started = time.monotonic()
                assert ledger.ingest(forecasts(20_000, ids=True, seed=1)).added == 20_000
                assert time.monotonic() - started < 20
            rounds = saol_es.status(url).rounds
            wait_until(lambda: saol_es.status(url).rounds > rounds)
        finally:
            rival.kill()
    assert saol_es.verify(url).warnings == ()


def _call(ledger, step, feed):
    """What a step returns, or the message that refuses it."""
    kind, stream, key, value = step
    context, moment = {"a": 1.0, "bc"[key % 2]: float(key)}, datetime(2024, 1, 1 + key, tzinfo=UTC)
    try:
        if kind == "decide":
            return ledger.decide(context, id=f"r{key}", time=moment, stream=stream).value
        if kind == "preview":
            return ledger.preview(context, time=moment, stream=stream).value
        if kind == "snapshot":
            return ledger.snapshot()
        if kind == "ingest":
            row = context | {"id": f"r{key}", "time": moment, "stream": stream, "y": value}
            return ledger.ingest([row], arrival_order=True).added
        if kind == "feed":  # An outcome, which is parked if it is early.
            with feed.open("a") as file:
                print(json.dumps({"id": f"r{key}", "stream": stream, "y": value}), file=file)
            return ledger.follow(feed, until_idle=True).parked
        return getattr(ledger, kind)(f"r{key}", value, stream=stream)
    except InputError as error:
        return type(error)


kinds = st.sampled_from(["decide", "decide", "observe", "correct", "preview", "snapshot", "ingest", "feed"])
steps = st.tuples(kinds, st.sampled_from("st"), st.integers(0, 3), st.sampled_from([1.0, 2.0]))


def test_ledgers_that_take_turns_act_as_one(postgres, tmp_path):
    folders = (tmp_path / str(number) for number in count())

    @settings(max_examples=10)
    @example([(1, ("decide", "s", 0, 1.0)), (0, ("feed", "s", 1, 1.0)), (1, ("ingest", "s", 1, 1.0))])
    @given(st.lists(st.tuples(st.integers(0, 1), steps), min_size=20, max_size=50))
    def check(turns):
        url, folder = postgres.new_log(), next(folders)
        folder.mkdir()
        with saol_es.open(":memory:") as alone, saol_es.open(url) as first, saol_es.open(url) as second:
            for who, step in turns:
                expected = _call(alone, step, folder / "alone.jsonl")
                assert _call((first, second)[who], step, folder / "shared.jsonl") == expected
            assert hashes(url) == hashes(alone)
            assert saol_es.status(url).parked == saol_es.status(alone).parked
        assert saol_es.verify(url).warnings == ()

    check()


def test_a_database_killed_during_an_ingest_only_delays_it(postgres, small_batches):
    table, url, crashes = forecasts(20_000, streams=2), postgres.new_log(), []
    with ThreadPoolExecutor(1) as threads, saol_es.open(url) as ledger:

        def crash_once(_):
            crashes.append(None if crashes else threads.submit(postgres.crash))
            if len(crashes) == 2:
                wait_until(lambda: not postgres.is_ready() or crashes[0].done())

        receipt = ledger.ingest(table, on_batch=crash_once)
    assert len(crashes) > 3
    assert (crashes[0].result(), receipt.added, receipt.repeats) == (None, len(table), 0)
    assert hashes(url) == hashes_of(table)


def test_of_ledgers_that_make_a_log_at_once_with_other_settings_one_is_refused(postgres):
    url = postgres.new_log()

    def make(seed):
        saol_es.open(url, seed=seed).close()

    with ThreadPoolExecutor(2) as threads:
        errors = [future.exception() for future in [threads.submit(make, seed) for seed in (1, 2)]]
    assert errors.pop(saol_es.status(url).settings.seed - 1) is None
    assert isinstance(errors[0], InputError)
