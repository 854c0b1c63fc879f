"""Following a subject on a real NATS server."""

import asyncio
import json
import re
import shutil
import subprocess
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import pyarrow as pa
import pytest
from relay import Relay
from servers import PASSWORD, Nats, held_port, wait_until
from workbench import SAOL, forecasts, hashes, hashes_of

import saol_es
from saol_es.history import reading
from saol_es.model.errors import InputError, StoreError

# With no id or time, a message taken twice, skipped or out of order changes the hashes.
TABLE = forecasts(3000)
MESSAGES = [json.dumps(row).encode() for row in TABLE.to_pylist()]

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*Connecting again")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    pytest.importorskip("nats")
    monkeypatch.setattr("saol_es.inputs.feeds.jetstream._BATCH_MESSAGES", 200)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.saol"


@pytest.fixture
def subject(broker):
    return broker.new_stream()


def drain(log, url, **options):
    with saol_es.open(log) as ledger:
        return ledger.follow(url, until_idle=True, **options)


def after_first_rows(action):
    actions = [action]
    return lambda batch: batch.rows and actions and actions.pop()()


@contextmanager
def following(log, url):
    stop = threading.Event()
    with saol_es.open(log) as ledger, ThreadPoolExecutor(1) as thread:
        running = thread.submit(ledger.follow, url, stop=stop)
        try:
            yield running
        finally:
            stop.set()
        running.result()


def reaches(log, rounds):
    return wait_until(lambda: saol_es.status(log).rounds >= rounds, 30)


def consumer(broker, stream):
    [only] = broker.manage("consumers_info", stream)
    return only


def test_messages_are_taken_once_in_order_and_one_durable_consumer_serves_every_run(broker, subject, log):
    names = set()
    for part in (MESSAGES[:1000], [], MESSAGES[1000:]):
        broker.publish(subject, part)
        assert drain(log, broker.url(subject)).added == len(part)
        found = consumer(broker, subject)
        assert (found.num_pending, found.num_ack_pending) == (0, 0)
        names.add(found.config.durable_name)
    assert hashes(log) == hashes_of(TABLE)
    assert len(names) == 1
    assert PASSWORD.encode() not in log.read_bytes()


def test_decisions_outcomes_corrections_and_bad_messages(broker, subject, log):
    messages = [
        b'{"stream": "shop", "id": "r2", "y": 7}',
        b'{"stream": "shop", "id": "r1", "time": "2024-01-01", "a": 1, "b": 3}',
        b"not json",
        b'{\n  "stream": "shop", "id": "r2",\n  "time": "2024-01-02", "a": 2, "b": 4\n}',
        b'{"stream": "shop", "id": "r1", "y": 5}',
        b'{"stream": "shop", "id": "r1", "y": 5}',
        b'{"stream": "shop", "id": "r1", "y": 6}',
        b'{"stream": "shop", "id": "r1", "y": 4, "correction": true}',
        b"\xff\xfe",
        b'{"a": "' + b"x" * 1_000_000 + b'"}',
    ]
    broker.publish(subject, messages)
    drain(log, broker.url(subject))
    with saol_es.open(":memory:") as direct:
        direct.decide({"a": 1, "b": 3}, id="r1", time="2024-01-01", stream="shop")
        direct.decide({"a": 2, "b": 4}, id="r2", time="2024-01-02", stream="shop")
        direct.observe_many({"r2": 7, "r1": 5}, stream="shop")
        direct.correct("r1", 4, stream="shop")
        assert hashes(log) == hashes(direct)
    with reading(log) as history:
        reasons = " ".join(reject.reason for reject in history.rejected())
    assert sorted(map(int, re.findall(rf"/{subject}, message (\d+)", reasons))) == [3, 7, 9, 10]
    assert consumer(broker, subject).num_ack_pending == 0


def test_nothing_is_acknowledged_or_pulled_ahead_until_the_commit_is_done(broker, subject, log):
    broker.publish(subject, MESSAGES)

    def look_and_fail():
        found = consumer(broker, subject)
        assert (found.ack_floor.consumer_seq, found.num_ack_pending, found.num_pending) == (0, 200, 2800)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        drain(log, broker.url(subject), on_batch=after_first_rows(look_and_fail))
    assert drain(log, broker.url(subject)).added == 2800
    assert (hashes(log), consumer(broker, subject).num_ack_pending) == (hashes_of(TABLE), 0)


def test_a_batch_is_bounded_in_bytes_too(broker, subject, log):
    broker.publish(subject, [message + b" " * 500_000 for message in MESSAGES[:40]])
    sizes = []
    drain(log, broker.url(subject), on_batch=lambda batch: sizes.append(batch.rows))
    assert sum(sizes) == 40
    assert max(sizes) < 20


@pytest.mark.parametrize("retention", ["limits", "interest"])
@pytest.mark.parametrize(
    ("fault", "word"), [("lose reply", b"MSG.NEXT"), ("lose request", b"+ACK"), ("lose reply", b"+ACK")]
)
def test_lost_deliveries_and_acknowledgements_change_nothing(broker, log, retention, fault, word):
    subject = broker.new_stream(retention=retention)
    with Relay(broker.port) as relay:
        url = broker.url(subject, relay.port)
        drain(log, url)
        broker.publish(subject, MESSAGES)
        drain(log, url, on_batch=after_first_rows(lambda: relay.once(fault, word)))
    assert (relay.breaks, hashes(log)) == (1, hashes_of(TABLE))
    assert consumer(broker, subject).num_pending == 0


@pytest.mark.parametrize("refuses", [False, True])
def test_messages_that_another_client_takes_from_the_consumer_are_not_missed(broker, subject, log, refuses):
    broker.publish(subject, MESSAGES)

    async def steal(client):
        [info] = await client.jetstream().consumers_info(subject)
        messages = await (await client.jetstream().pull_subscribe_bind(info.name, subject)).fetch(5)
        await (messages[2].nak() if refuses else messages[-1].ack())

    drain(log, broker.url(subject), on_batch=after_first_rows(lambda: broker.run(steal)))
    assert hashes(log) == hashes_of(TABLE)


def test_a_broker_killed_in_mid_run_or_while_idle_only_delays_the_feed(broker, subject, log):
    broker.publish(subject, MESSAGES[:2000])
    with pytest.warns(UserWarning, match="Connecting again") as caught:
        drain(log, broker.url(subject), on_batch=after_first_rows(broker.crash))
        with following(log, broker.url(subject)):
            wait_until(lambda: consumer(broker, subject).num_waiting)
            broker.crash()
            broker.publish(subject, MESSAGES[2000:])
            reaches(log, 3000)
    assert all("Connecting again" in str(warning.message) for warning in caught)
    assert hashes(log) == hashes_of(TABLE)


def test_a_broker_that_stays_away_ends_a_run_that_was_to_stop_when_idle(broker, subject, log):
    broker.publish(subject, MESSAGES)
    with Relay(broker.port) as relay:
        url = broker.url(subject, relay.port) + "?reconnect_seconds=0.3"
        cut = after_first_rows(lambda: setattr(relay, "fault", lambda _: "lose request"))
        with pytest.raises(InputError, match=r"did not come back within 0\.3 s"):
            drain(log, url, on_batch=cut)
    assert saol_es.status(log).rounds == 200


def test_a_killed_consumer_resumes_and_sigterm_stops_it_cleanly(broker, subject, log):
    table = forecasts(25_000)
    messages = [json.dumps(row).encode() for row in table.to_pylist()]
    broker.publish(subject, messages[:-10])
    saol_es.open(log).close()
    command = [*SAOL, "follow", log, broker.url(subject), "--json"]
    with subprocess.Popen(command) as process:
        try:
            reaches(log, 1)
        finally:
            process.kill()
    broker.publish(subject, messages[-10:])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            reaches(log, len(table))
        finally:
            process.terminate()
        output, errors = process.communicate(timeout=20)
    assert (process.returncode, json.loads(output)["head"]) == (0, hashes_of(table)[0]), errors
    assert consumer(broker, subject).num_ack_pending == 0


def test_a_restored_backup_and_a_second_log_miss_nothing_beside_the_first(broker, subject, log, tmp_path):
    url, copy, old, second = broker.url(subject), *(tmp_path / f"{name}.saol" for name in "abc")
    broker.publish(subject, MESSAGES[:500])
    drain(log, url)
    for backup in (copy, old):
        saol_es.backup(log, backup)
    with following(log, url), following(copy, url), following(second, url):
        wait_until(lambda: sum(info.num_waiting for info in broker.manage("consumers_info", subject)) == 3)
        broker.publish(subject, MESSAGES[500:])
        for each in (log, copy, second):
            reaches(each, 3000)
    drain(old, url)
    assert {hashes(each) for each in (log, copy, old, second)} == {hashes_of(TABLE)}


def test_of_two_followers_into_one_shared_log_one_is_told_to_stop(broker, subject, postgres):
    url, log = broker.url(subject), postgres.new_log()
    broker.publish(subject, MESSAGES)
    with pytest.raises(StoreError, match="another process is following"):
        drain(log, url, on_batch=after_first_rows(lambda: drain(log, url)))
    assert hashes(log) == hashes_of(TABLE)


@pytest.mark.parametrize("later", [100, 2500])
def test_a_stream_made_anew_is_reported_and_read_from_its_start(broker, subject, log, later):
    broker.publish(subject, MESSAGES[:500])
    drain(log, broker.url(subject))
    broker.manage("delete_stream", subject)
    broker.manage("add_stream", name=subject, subjects=[subject])
    with pytest.warns(UserWarning, match="made anew") as caught:
        for part in (MESSAGES[500 : 500 + later], MESSAGES[500 + later :]):
            broker.publish(subject, part)
            drain(log, broker.url(subject))
    assert (len(caught), hashes(log)) == (1, hashes_of(TABLE))


def test_a_broker_restored_from_an_old_copy_repeats_nothing_and_skips_nothing(log, tmp_path):
    with Nats() as broker:
        subject, data = broker.new_stream(), broker.folder / "data"
        broker.publish(subject, MESSAGES[:300])
        broker.kill()
        shutil.copytree(data, tmp_path / "old")
        broker.start()
        broker.publish(subject, MESSAGES[300:500])
        drain(log, broker.url(subject))
        broker.kill()
        shutil.rmtree(data)
        shutil.copytree(tmp_path / "old", data)
        broker.start()
        with pytest.warns(UserWarning, match="lost its end"):
            drain(log, broker.url(subject))
        broker.publish(subject, MESSAGES[500:])
        drain(log, broker.url(subject))
    assert hashes(log) == hashes_of(TABLE)


def test_messages_lost_to_retention_are_reported_once_and_recorded(broker, log):
    subject = broker.new_stream(max_msgs=100)
    broker.publish(subject, MESSAGES[:150])
    drain(log, broker.url(subject))  # What left before the first run was never awaited.
    broker.publish(subject, MESSAGES[150:400])
    with pytest.warns(UserWarning, match="150 of messages 151 to"):
        drain(log, broker.url(subject))
    drain(log, broker.url(subject))
    assert hashes(log) == hashes_of(pa.concat_tables([TABLE[50:150], TABLE[300:400]]))
    assert saol_es.status(log).rejected == 1


def test_other_subjects_in_the_stream_are_neither_taken_nor_missed(broker, log):
    name = uuid4().hex
    broker.manage("add_stream", name=name, subjects=[f"{name}.>"], max_msgs=100)
    url = broker.url(f"{name}.ours.*")
    for start in range(0, 150, 50):
        broker.publish(f"{name}.ours.{start}", MESSAGES[start : start + 50])
        for _ in range(3):
            broker.publish(f"{name}.theirs", MESSAGES[:50])
            drain(log, url)
    assert hashes(log) == hashes_of(TABLE[:150])
    broker.publish(f"{name}.theirs", MESSAGES[:150])
    with pytest.warns(UserWarning, match="Any that were on this subject"):
        drain(log, url)


def test_a_feed_can_be_followed_from_inside_an_event_loop_as_in_a_notebook(broker, subject, log):
    broker.publish(subject, MESSAGES[:5])

    async def cell():
        return drain(log, broker.url(subject)).added

    assert asyncio.run(cell()) == 5


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("nats://owner:SECRET@{live}/rounds", "Authorization Violation"),
        ("nats://SECRET@{live}/rounds", "Authorization Violation"),
        ("nats://{dead}/rounds?token=SECRET", "cannot be followed: .*call failed"),
        ("nats://owner:SECRET@{dead}", "needs a host and a subject"),
        ("nats://owner:SECRET/SECRET@{dead}/rounds", "is not shown"),
        ("nats:/owner:SECRET@{dead}/rounds", "is not shown"),
        ("kafka://owner:SECRET@{dead}/rounds", "not a kafka:// URL"),
        ("nats://owner:{password}@{live}/nobody.listens", "no JetStream stream takes that subject"),
        ("nats://owner:{password}@{live}/rounds?stream=absent", "there is no JetStream stream absent"),
        ("nats://owner:{password}@{dead},{live}/{queue}", "is a work queue"),
    ],
)
def test_a_feed_that_cannot_be_followed_says_why_without_its_secret(broker, log, url, message):
    queue = broker.new_stream(retention="workqueue")
    with held_port() as port, pytest.raises(InputError, match=message) as caught:
        places = {"live": f"127.0.0.1:{broker.port}", "dead": f"127.0.0.1:{port}"}
        drain(log, url.format(**places, password=PASSWORD, queue=queue))
    assert not re.search(f"SECRET|{PASSWORD}", "".join(traceback.format_exception(caught.value)))
    assert "saol-nats" not in [thread.name for thread in threading.enumerate()]


class LimitedNats(Nats):
    def prepare(self):
        limits = "jetstream { limits { max_request_batch: 70, max_ack_pending: 50 } }"
        (self.folder / "limits.conf").write_text(limits)
        return [*super().prepare(), "--config", "limits.conf"]


def test_a_server_that_limits_batches_and_pending_acknowledgements_is_followed_within_them(log):
    with LimitedNats() as broker:
        subject = broker.new_stream()
        broker.publish(subject, MESSAGES[:300])
        drain(log, broker.url(subject))
    assert hashes(log) == hashes_of(TABLE.slice(0, 300))
