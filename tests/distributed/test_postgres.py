"""What the PostgreSQL store adds to the contract: broken connections, roles, formats and passwords."""

import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest
from relay import Relay
from servers import PASSWORD, held_port, wait_until
from workbench import forecasts, hashes, hashes_of, make_log

import saol_es
from saol_es.model.errors import DamagedLogError, InputError, SaolError, StaleWriteError, StoreError
from saol_es.storage import open_store
from saol_es.storage.store import NO_POSITION, Change, Table

NOTE, ERAS = ("kind", "key"), ("log", "eras")


def appending(stream, position):
    return Change({stream: position - 1}, {ERAS: None}, puts=[(Table.EVENTS, stream, position, b"", b"")])


@pytest.fixture
def name():
    return uuid4().hex


@pytest.fixture
def relayed(postgres, name):
    """A store behind a relay, and the same log reached directly."""
    with (
        Relay(postgres.port) as relay,
        closing(open_store(postgres.url(name, port=relay.port), write=True)) as store,
        closing(open_store(postgres.url(name), write=True)) as direct,
    ):
        yield relay, store, direct


@pytest.mark.parametrize("fault", ["lose request", "lose reply"])
def test_a_commit_cut_off_either_way_happens_and_is_not_taken_for_a_rival(relayed, fault):
    relay, store, direct = relayed
    relay.once(fault)
    store.commit(appending("a", 0))
    assert (relay.breaks, direct.tips()) == (1, {"a": (0, b"")})


def test_a_commit_under_settings_that_have_changed_is_refused(relayed):
    _, store, direct = relayed
    direct.commit(Change(notes={ERAS: b"changed"}))
    with pytest.raises(StaleWriteError):
        store.commit(change := appending("a", 0))
    change.expected_notes[ERAS] = b"changed"
    store.commit(change)
    assert direct.tips() == {"a": (0, b"")}


def test_a_refusal_whose_reply_is_lost_is_still_a_refusal(relayed):
    relay, store, direct = relayed
    direct.commit(appending("a", 0))
    relay.once("lose reply")
    with pytest.raises(StaleWriteError):
        store.commit(appending("a", 0))
    assert relay.breaks == 1


@pytest.mark.parametrize("has_closed", [False, True])
def test_a_commit_that_arrives_after_its_retry_is_not_applied_again(relayed, has_closed):
    relay, store, direct = relayed
    relay.once("hold")
    store.commit(Change(notes={NOTE: b"first"}))
    direct.commit(Change(notes={NOTE: b"second"}))
    if has_closed:
        store.close()
    relay.release.set()
    assert relay.answered.wait(10)
    assert direct.note(*NOTE) == b"second"


def test_a_read_reconnects_but_a_frozen_one_does_not_move_to_another_moment(relayed):
    relay, store, direct = relayed
    direct.commit(appending("a", 0))
    relay.once("lose reply")
    assert store.streams() == ["a"]
    with store.frozen():
        relay.once("lose reply")
        for _ in range(2):
            with pytest.raises(StoreError, match="connection was lost"):
                store.streams()
    assert (relay.breaks, store.streams()) == (2, ["a"])


def test_a_server_that_stays_away_is_waited_for_once_and_the_ledger_goes_on_when_it_returns(postgres, name):
    url = postgres.url(name)
    with (
        Relay(postgres.port) as relay,
        saol_es.open(postgres.url(name, port=relay.port) + "&reconnect_seconds=0.5") as ledger,
    ):
        ledger.observe(ledger.decide({"a": 1.0}, id="r0"), 2.0)
        ledger.decide({"a": 1.0}, id="r1")
        relay.fault, started = lambda _: "lose request", time.monotonic()
        with pytest.raises(StoreError, match=r"did not come back within 0\.5 s.*safe to repeat"):
            ledger.observe("r1", 2.0)
        assert time.monotonic() - started >= 0.5
        breaks = relay.breaks
        with pytest.raises(StoreError, match="did not come back"):
            ledger.history()
        assert relay.breaks <= breaks + 2
        relay.fault = lambda _: None
        ledger.observe("r1", 2.0)
    assert (saol_es.verify(url).events, saol_es.status(url).pending) == (4, 0)


def test_a_live_call_and_a_change_of_many_streams_each_take_one_round_trip(postgres, name):
    with Relay(postgres.port) as relay, saol_es.open(postgres.url(name, port=relay.port)) as ledger:
        for number in range(20):  # The first calls also open the stream and prepare the statement.
            before = relay.requests
            ledger.observe(ledger.decide({"a": 1.0}, id=f"r{number}"), 2.0)
        assert relay.requests - before == 2
        before = relay.requests
        ledger.ingest(forecasts(120, streams=40))
        assert relay.requests - before < 12


def test_acknowledged_commits_outlive_a_crash_of_a_server_that_does_not_sync_by_default(postgres):
    with closing(open_store(postgres.new_log(), write=True)) as store:
        for position in range(30):
            store.commit(appending("a", position))
        postgres.crash()
        assert store.tips() == {"a": (29, b"")}


def test_a_commit_that_is_held_up_holds_up_only_its_own_stream(postgres, name):
    with (
        closing(open_store(postgres.url(name), write=True)) as first,
        closing(open_store(postgres.url(name), write=True)) as second,
        ThreadPoolExecutor(2) as threads,
        postgres.connect() as obstacle,
    ):
        first.commit(appending("a", 0))
        with obstacle.transaction():
            obstacle.execute(f"LOCK saol_{name}.snapshots")
            slow = appending("a", 1)
            slow.puts.append((Table.SNAPSHOTS, "a", 0, b"", b""))
            held = threads.submit(first.commit, slow)
            wait_until(lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            threads.submit(second.commit, appending("b", 0)).result(10)
            rival = threads.submit(second.commit, Change({"a": 0}, puts=[(Table.EVENTS, "a", 2, b"", b"")]))
            wait_until(lambda: len(postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted")) == 2)
        assert held.exception() is None
        assert isinstance(rival.exception(), StaleWriteError)


def test_writers_that_make_a_log_at_once_and_lock_in_opposite_orders_never_deadlock(postgres):
    url, names = postgres.new_log(), [str(number) for number in range(300)]

    def write(order):
        with closing(open_store(url, write=True)) as store:
            for _ in range(5):
                tips, notes = dict.fromkeys(order, NO_POSITION), {("kind", key): b"" for key in order}
                store.commit(Change(tips, notes=notes))
            return store.count_notes("kind")

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(write, [names, names[::-1]] * 2)) == [300] * 4
    assert "deadlock" not in postgres.output()


def test_a_role_that_can_only_select_runs_every_reading_command(postgres, name, tmp_path):
    table = forecasts(300, times=True)
    make_log(postgres.url(name), table)
    postgres.sql(
        f"CREATE ROLE reader_{name} LOGIN PASSWORD '{PASSWORD}';"
        f"ALTER ROLE reader_{name} SET default_transaction_read_only = on"
    )
    url = postgres.url(name, user=f"reader_{name}")
    with pytest.raises(StoreError, match="permission denied"):
        saol_es.status(url)
    postgres.sql(
        f"GRANT USAGE ON SCHEMA saol_{name} TO reader_{name};"
        f"GRANT SELECT ON ALL TABLES IN SCHEMA saol_{name} TO reader_{name}"
    )
    assert hashes(url) == hashes_of(table)
    assert saol_es.verify(url).rounds == saol_es.audit(url).rounds == 300
    saol_es.export(url, tmp_path / "out.csv")
    saol_es.report(url, tmp_path / "out.html")
    saol_es.backup(url, tmp_path / "out.saol")
    results = [
        saol_es.explain(url, 7),
        saol_es.what_if(url, meta="none"),
        saol_es.audit(url),
        saol_es.status(url),
    ]
    written = [path.read_bytes() for path in tmp_path.iterdir()]
    assert not any(PASSWORD.encode() in output for output in [repr(results).encode(), *written])
    with pytest.raises(StoreError, match="read-only"):
        make_log(url, forecasts(301, times=True, seed=1).slice(300))


def test_a_role_that_may_not_make_schemas_can_be_given_one(postgres, name):
    postgres.sql(f"CREATE ROLE writer_{name} LOGIN PASSWORD '{PASSWORD}'")
    url = postgres.url(name, user=f"writer_{name}")
    with pytest.raises(StoreError, match="permission denied"):
        saol_es.open(url)
    postgres.sql(f"CREATE SCHEMA saol_{name} AUTHORIZATION writer_{name}")
    assert saol_es.status(make_log(url, forecasts(5))).rounds == 5


def test_a_url_with_no_name_is_the_log_called_default(postgres):
    make_log(postgres.url(), forecasts(5))
    assert hashes(postgres.url("default").replace("postgresql:", "postgres:")) == hashes_of(forecasts(5))


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        (
            "UPDATE {}.format SET version = 4",
            InputError,
            "is in format 4, and this release reads formats up to 3",
        ),
        ("ALTER TABLE {}.format RENAME TO orders", InputError, "holds other tables"),
        ("DROP TABLE {}.events", DamagedLogError, "is damaged"),
        (
            "UPDATE {}.events SET payload = set_bit(payload, 999, 1 - get_bit(payload, 999))",
            DamagedLogError,
            "block 0",
        ),
    ],
)
def test_a_newer_format_other_tables_and_damage_are_named(postgres, name, statement, error, message):
    url = make_log(postgres.url(name), forecasts(50))
    postgres.sql(statement.format(f"saol_{name}"))
    with pytest.raises(error, match=message):
        saol_es.verify(url)
    with pytest.raises(error, match=message):
        make_log(url, forecasts(60))


def test_a_backup_goes_between_stores_with_the_same_hashes(postgres, tmp_path):
    table = forecasts(20_000, streams=3, ids=True)
    source = make_log(tmp_path / "first.saol", table)
    for target in (postgres.new_log(), postgres.new_log(), tmp_path / "last.saol"):
        saol_es.backup(source, target)
        checked, source = saol_es.verify(target), target
        assert (checked.head, checked.state, checked.warnings) == (*hashes_of(table), ())


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:SECRET@{live}/postgres",
        "postgresql://{live}/postgres?user=owner&password=SECRET",
        "postgresql://owner:SECRET@{dead}/db",
        "postgresql://owner:SECRET@SECRET@{dead}/db",
        "postgresql://owner:SECRET/SECRET@{dead}/db",
        "postgresql://owner:SECRET?SECRET#SECRET@{dead}/db",
        "postgresql://owner:SECRET%zz%@{dead}/db",
        "postgresql://owner:SECRET%00@{dead}/db",
        "postgresql://owner:SECRET@[{dead}/db",
        "postgresql://{dead}:SECRET/db",
        "postgresql://{dead}?password=SECRET@SECRET",
        "postgresql://{dead}/db?password=SECRET&SECRET",
        "postgresql://{dead}/db?password=SECRET&SECRET=SECRET",
        "postgresql://{dead}/db?sslpassword=SECRET&sslmode=nonsense",
        "postgresql://{dead}/db?sslmode=require?password=SECRET",
        "postgresql://{dead}/db?log=a;password=SECRET",
        "postgresql://{dead}/db&password=SECRET",
        "postgresql://owner:SECRET@{dead}/db?log=no/such",
        "postgresql://owner:SECRET@{dead}/db?reconnect_seconds=soon",
        "postgresql:/owner:SECRET@{dead}/db",
        "postgresql+psycopg://owner:SECRET@{dead}/db",
    ],
)
def test_no_error_holds_the_password_however_the_url_is_written(postgres, url):
    with held_port() as port, pytest.raises(SaolError) as caught:
        open_store(url.format(live=f"127.0.0.1:{postgres.port}", dead=f"127.0.0.1:{port}"), write=True)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_a_password_with_reserved_characters_works_escaped_in_either_place(postgres, name):
    postgres.sql(f"CREATE ROLE odd_{name} SUPERUSER LOGIN PASSWORD 'p@ /?&=é'")
    address, escaped = f"127.0.0.1:{postgres.port}/postgres?log={name}", "p%40%20%2F%3F%26%3D%C3%A9"
    make_log(f"postgresql://odd_{name}:{escaped}@{address}", forecasts(5))
    with closing(open_store(f"postgresql://{address}&user=odd_{name}&password={escaped}")) as store:
        assert (store.name, store.streams()) == (f"postgresql://{address}", [""])


@pytest.mark.parametrize(
    ("package", "extra", "arguments"),
    [
        ("psycopg", "postgres", ["status", "postgresql://127.0.0.1:{}/db"]),
        ("nats", "nats", ["follow", "log.saol", "nats://127.0.0.1:{}/rounds"]),
        ("distributed", "dask", ["verify", "log.saol", "--cluster", "tcp://127.0.0.1:{}"]),
    ],
)
def test_a_missing_extra_says_how_to_install_it(package, extra, arguments, tmp_path):
    script = f"import sys; sys.modules[{package!r}] = None; from saol_es.cli import main; main()"
    with held_port() as port:
        command = [sys.executable, "-c", script, *(argument.format(port) for argument in arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert f'pip install ".[{extra}]"' in done.stderr
