"""The HTTP service, as its callers and its operator meet it."""

import gzip
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import program, wait_until
from serving import client_of, served
from workbench import SAOL, hashes

import saol_es
from saol_es import InputError, StoreError
from saol_es.display import as_json
from saol_es.service import commits, metrics, monitoring
from saol_es.storage.sqlite import SQLiteStore

DOCS = Path(__file__).parents[2] / "docs"
CONTEXT = {"a": 1.0, "b": 3.0}
GZIP = {"Content-Encoding": "gzip"}
LOSSES = {"small": 0.25, "large": 0.75}
TOKEN, READ_TOKEN = "t" * 32, "r" * 32


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.saol"


@pytest.fixture
def client(log):
    with served(log) as client:
        yield client


@pytest.fixture
def commit_hook(monkeypatch):
    """Each function in the list is called before each commit to a file."""
    hooks, commit = [], SQLiteStore.commit
    monkeypatch.setattr(SQLiteStore, "commit", lambda *given: ([hook() for hook in hooks], commit(*given))[1])
    return hooks


def decide(client, id, **fields):
    return client.post("/decide", json={"id": id, "context": CONTEXT} | fields)


def refusal(reply):
    return reply.status_code, reply.json()["code"]


def figures(client):
    text = client.get("/metrics").text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_calls_over_http_give_the_decisions_and_the_log_that_a_ledger_would(kind, log, request):
    log = request.getfixturevalue("postgres").new_log() if kind == "postgres" else log
    with served(log) as client, saol_es.open(":memory:") as ledger:
        for day in range(1, 6):
            fields = {"id": day, "time": f"2024-03-0{day}T12:00Z", "stream": f"shop {day % 2}"}
            assert decide(client, **fields).json() == as_json(ledger.decide(CONTEXT, **fields).as_dict())
            answer = {"id": day, "outcome": 2.5, "stream": fields["stream"]}
            assert client.post("/observe", json=answer).json()["settled"] == 1
            ledger.observe(**answer)
        assert client.post("/observe", json=[answer, answer]).json()["repeats"] == 2
        assert client.post("/correct", json=answer | {"outcome": 2}).json()["corrected"] == 1
        ledger.correct(**answer | {"outcome": 2})
        assert hashes(log) == hashes(ledger)


def test_requests_that_wait_share_a_commit_and_a_bad_one_fails_alone(log, commit_hook, monkeypatch):
    monkeypatch.setattr(commits, "MOST_WAITING_CALLS", 12)
    entered, release, count = threading.Event(), threading.Event(), []
    with served(log) as client, ThreadPoolExecutor(12) as threads:
        decide(client, "first")
        commit_hook.append(lambda: (count.append(1), entered.set(), release.wait()))
        try:
            replies = [threads.submit(decide, client, "held")]
            assert entered.wait(60)
            replies += [threads.submit(decide, client, number) for number in range(10)]
            replies.append(threads.submit(decide, client, "bad", context={"a": 1e99}))
            wait_until(lambda: figures(client)[("saol_waiting_calls",)] == 12)
            assert refusal(decide(client, "one too many")) == (429, "busy")
            assert not any(reply.done() for reply in replies)
        finally:
            release.set()
        assert [reply.result().status_code for reply in replies] == [200] * 11 + [422]
        assert len(count) <= 3
    assert saol_es.verify(log).rounds == 12


def test_a_list_says_what_became_of_each_item(client):
    asked = [{"id": id, "context": CONTEXT} for id in "ab"]
    assert [one["round"] for one in client.post("/decide", json=asked).json()] == [1, 2]
    reply = client.post("/observe", json=[{"id": id, "outcome": 2} for id in "axb"])
    assert (reply.status_code, reply.json()["place"]) == (422, "item 2")
    assert [one.get("settled") for one in reply.json()["results"]] == [1, None, 1]
    assert refusal(client.post("/observe", json={"id": "a", "outcome": 3})) == (409, "conflict")


def test_a_retry_after_a_kill_gets_the_same_decision_and_sigterm_drains(log):
    @contextmanager
    def running():
        with subprocess.Popen(
            [*SAOL, "serve", log, "--port", "0"], stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                url = next(line for line in server.stderr if "Serving at" in line).split()[-1]
                with client_of(url) as client:
                    yield server, client
            finally:
                server.kill()

    def keep_deciding(caller):
        with suppress(httpx.TransportError):
            for number in range(10**6):
                acknowledged[f"{caller}-{number}"] = decide(client, f"{caller}-{number}").json()
                client.post("/observe", json={"id": f"{caller}-{number}", "outcome": number % 5})

    acknowledged = {}
    with running() as (server, client), ThreadPoolExecutor(4) as threads:
        callers = threads.map(keep_deciding, range(4))
        wait_until(lambda: len(acknowledged) > 40)
        server.kill()
        list(callers)
    assert saol_es.status(log).rounds >= len(acknowledged)
    with running() as (server, client):
        assert {id: decide(client, id).json() for id in acknowledged} == acknowledged
        address, body = ("127.0.0.1", client.base_url.port), b'{"id": "last", "context": {"a": 1}}'
        with socket.create_connection(address) as slow, slow.makefile("rb") as reply:
            head = b"POST /decide HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            slow.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body))
            assert b"100" in reply.readline()
            server.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(address))
            slow.sendall(body)
            assert b'"id":"last"' in reply.read()
        assert server.wait() == 0
    assert saol_es.verify(log).ok
    assert not Path(f"{log}-wal").exists()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def test_events_are_taken_once_however_they_are_sent_and_bad_ones_are_set_aside(log):
    records = [
        {"id": "b", "y": 2.0},
        {"id": "a", **CONTEXT, "y": 2.0, "host": "web-1"},
        {"id": "b", **CONTEXT},
    ]
    lines = "".join(json.dumps(record) + "\n" for record in records).encode()
    members = gzip.compress(lines[:22] + b" " * 9000, compresslevel=0) + gzip.compress(lines[22:])
    with served(log, reading={"ignore": "host"}) as client:
        receipt = client.post("/events", content=lines + b"\nnot JSON\n" + b"[" * 5000).json()
        assert (receipt["added"], receipt["rejected"]) == (2, 2)
        again = [
            client.post("/events", content=json.dumps(records, indent=1)),
            client.post("/events", content=gzip.compress(lines), headers=GZIP),
            client.post("/events", content=members, headers=GZIP),
        ]
        assert [reply.json()["repeats"] for reply in again] == [3, 3, 3]
    status = saol_es.status(log)
    assert (status.rounds, status.pending, status.rejected) == (2, 0, 2)


def test_a_real_shipper_delivers_by_the_manuals_configuration(client, log, tmp_path):
    configuration = re.search(r"```syslog-ng\n(.*?)```", (DOCS / "service.md").read_text(), re.DOTALL)[1]
    configuration = configuration.replace("8000", str(client.base_url.port))
    (tmp_path / "shipper").write_text("@version: current\n" + configuration)
    records = ({"id": number % 300, **CONTEXT, "y": 2} for number in range(400))
    (tmp_path / "rounds.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records) + "bad\n")
    files = [f"--{name}={tmp_path / name}" for name in ("persist-file", "pidfile", "control")]
    command = [
        program("syslog-ng", "/usr/sbin"),
        "--foreground",
        "--no-caps",
        f"--cfgfile={tmp_path}/shipper",
        *files,
    ]
    with subprocess.Popen(command, cwd=tmp_path) as shipper:
        try:
            wait_until(lambda: shipper.poll() is not None or saol_es.status(log).rejected)
        finally:
            shipper.terminate()
    assert saol_es.status(log).rounds == 300


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"content": b"{"}, (400, "malformed")),
        ({"content": b'{"id": "\xff"}'}, (400, "malformed")),
        ({"content": b'{"context": {"a": 1, "a": 2}}'}, (400, "malformed")),
        ({"content": b'{"context": ' + b'{"a": ' * 100_000}, (400, "malformed")),
        ({"json": {"context": CONTEXT, "plugin": "mine.py"}}, (400, "malformed")),
        ({"json": {"context": CONTEXT, "time": "soon"}}, (422, "bad_input")),
        ({"url": "/events", "content": b"1\n" * 250_001}, (413, "too_large")),
        ({"json": [{}] * 10_001}, (413, "too_large")),
        ({"content": b" " * (1 << 20) + b"{}"}, (413, "too_large")),
        ({"content": [b" " * (1 << 16)] * 17}, (413, "too_large")),
        (
            {"content": gzip.compress(b" " * (9 << 20)), "headers": GZIP},
            (413, "too_large"),
        ),
        ({"content": gzip.compress(b" " * 9000) * 200, "headers": GZIP}, (413, "too_large")),
        ({"content": gzip.compress(b"{}")[:-1], "headers": GZIP}, (400, "malformed")),
        ({"content": gzip.compress(b"{}") + b"junk", "headers": GZIP}, (400, "malformed")),
        ({"content": b"{}", "headers": {"Content-Encoding": "br"}}, (415, "unknown_encoding")),
        ({"json": {}, "headers": {"Origin": "https://example.com"}}, (403, "foreign_origin")),
        ({"json": {}, "headers": {"Origin": "null"}}, (403, "foreign_origin")),
        ({"json": {}, "headers": {"Host": "localhost.example.com"}}, (403, "foreign_host")),
        (
            {"method": "GET", "url": "/status", "headers": {"Sec-Fetch-Site": "cross-site"}},
            (403, "foreign_origin"),
        ),
        ({"method": "GET"}, (405, "wrong_method")),
        ({"url": "/nowhere"}, (404, "no_such_route")),
        ({"method": "GET", "url": "/audit?witnessed=folder"}, (400, "malformed")),
        ({"method": "GET", "url": "/audit?from=1&first=2"}, (400, "malformed")),
        ({"method": "GET", "url": "/audit?switches=null"}, (400, "malformed")),
        ({"method": "GET", "url": "/audit?as-of=file"}, (400, "malformed")),
        ({"method": "GET", "url": "/report?out=page.html"}, (400, "malformed")),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else "",
)
def test_a_request_past_a_rule_gets_a_code_and_changes_nothing(untouched, request_, expected):
    client, log = untouched
    assert refusal(client.request(**{"method": "POST", "url": "/decide"} | request_)) == expected
    assert saol_es.status(log).events == 0


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    with served(log := tmp_path_factory.mktemp("untouched") / "log") as client:
        yield client, log


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_off_loopback_is_refused_without_a_token_before_it_is_taken(log, host, monkeypatch):
    def refuse(*_, **__):
        raise OSError("the test takes no such address")

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(InputError, match="needs a token"):
        saol_es.serve(log, host)
    monkeypatch.setenv("SAOL_TOKEN", "short")
    with pytest.raises(InputError, match="must be 16 to") as caught:
        saol_es.serve(log, host)
    assert "short" not in str(caught.value)
    monkeypatch.setenv("SAOL_TOKEN", TOKEN)
    with pytest.raises(InputError, match="the test takes no such address"):
        saol_es.serve(log, host)
    assert not log.exists()


def test_each_token_opens_only_what_it_should(log, tmp_path, monkeypatch):
    monkeypatch.setenv("SAOL_TOKEN", TOKEN)
    (tmp_path / "token").write_text(READ_TOKEN + "\n")
    with served(log, read_token_file=tmp_path / "token") as client:
        statuses = []
        for token in ("x", TOKEN[:-1], READ_TOKEN, TOKEN):
            client.headers.update({"Authorization": f"Bearer {token}", "Host": "forecasts.example.com"})
            replies = client.get("/health"), client.get("/openapi.json"), decide(client, "a")
            statuses.append([reply.status_code for reply in replies])
    assert statuses == [[200, 401, 401], [200, 401, 401], [200, 200, 403], [200, 200, 200]]


def test_health_fails_while_the_store_does(log, commit_hook, monkeypatch):
    def fail():
        raise StoreError("the disk is full")

    with served(log) as client:
        assert client.get("/health").json() == {"ok": True}
        commit_hook.append(fail)
        assert refusal(decide(client, "a")) == refusal(client.get("/health")) == (503, "store_failed")
        commit_hook[:] = [(release := threading.Event()).wait]
        with monkeypatch.context() as patch:
            patch.setattr(commits, "SECONDS_TO_BE_HEALTHY", 0.05)
            stuck = client.get("/health")
        release.set()
        assert (stuck.status_code, client.get("/health").status_code) == (503, 200)
        assert decide(client, "a").json()["round"] == 1


def test_a_service_whose_file_is_moved_refuses_writes_ends_in_an_error_and_loses_nothing(log):
    with pytest.raises(StoreError, match="was moved"), served(log) as client:
        decide(client, "a").raise_for_status()
        moved = log.rename(log.with_name("moved"))
        assert (refusal(decide(client, "b")), client.get("/health").status_code) == ((503, "log_moved"), 503)
    assert saol_es.verify(moved).rounds == 1


def test_a_record_with_no_time_gets_the_present_and_is_learned_from_at_once(client, log):
    records = [{"id": "a", **CONTEXT, "y": 1}, {"id": "b", **CONTEXT}, {"id": "b", "y": 1}]
    assert [client.post("/events", json=records).json()["repeats"] for _ in range(2)] == [0, 3]
    assert saol_es.explain(log, 2).decision < saol_es.explain(log, 1).decision
    assert saol_es.audit(log, "-24h", by="month").rounds == saol_es.verify(log).rounds == 2


def test_errors_advise_what_can_be_done_over_http(client):
    decide(client, "a")
    client.post("/observe", json={"id": "a", "outcome": 2})
    replies = {
        "`correct`": client.post("/observe", json={"id": "a", "outcome": 3}),
        "in JSON null": client.post("/observe", json={"id": "a", "outcome": "high"}),
        "taken as an id": client.post("/observe", json={"id": "2024-03-01", "outcome": 3}),
        "Write it like": decide(client, "b", time="soon"),
        "by_id=True": client.get("/explain?round=17"),
    }
    assert [
        reply.json()["message"] for advice, reply in replies.items() if advice not in reply.json()["message"]
    ] == []
    decide(client, "17")
    for option in ("by_id", replies["by_id=True"].json()["option"]):
        assert client.get(f"/explain?round=17&{option}=True").json()["round"] == 2


def test_a_read_that_takes_too_long_is_given_up_and_the_next_is_answered(client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("saol_es.service.readers.SECONDS_TO_READ", 0.01)
        assert refusal(client.get("/status")) == (503, "too_long")
    assert client.get("/status").json()["rounds"] == 0


def test_metrics_hold_before_any_quantile_is_scored(log):
    with saol_es.open(log) as ledger:
        ledger.observe(ledger.decide(CONTEXT), 2.0)
        ledger.change(quantiles=[0.1, 0.9])
    text = metrics.of_log(str(log)).body
    assert b"\nsaol_recent_loss{" in text
    assert b"\nsaol_recent_coverage{" not in text


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A service over 25 streams, the first of which has 40 outcomes and 1,500 later rounds pending."""
    with served(log := tmp_path_factory.mktemp("busy") / "log", quantiles=[0.1, 0.9]) as client:
        asked = [{"id": number, "stream": "main", "context": CONTEXT} for number in range(1540)]
        client.post("/decide", json=asked[:40]).raise_for_status()
        outcomes = [{"id": number, "stream": "main", "outcome": number % 4} for number in range(40)]
        client.post("/observe", json=outcomes).raise_for_status()
        client.post("/decide", json=asked[40:]).raise_for_status()
        others = [{"stream": f"s{number}", "id": "a", **CONTEXT, "y": 1} for number in range(24)]
        client.post("/events", json=others).raise_for_status()
        yield client, log


def test_reads_give_what_their_commands_do(busy, tmp_path):
    client, log = busy
    assert client.get("/status").json() == as_json(saol_es.status(log))
    audit = saol_es.audit(log, 3, 30, stream="main", worst=True, window=[5, 7])
    assert client.get("/audit?from=3&to=30&stream=main&worst&window=5&window=7").json() == as_json(audit)
    for query in ("round=8", "id=7", "round=7&id=true"):
        assert client.get(f"/explain?stream=main&{query}").json() == as_json(saol_es.explain(log, 8, "main"))
    assert refusal(client.get("/explain?stream=none&round=1")) == (422, "bad_input")
    (tmp_path / "pinned").write_bytes(client.get("/checkpoint").content)
    assert saol_es.verify(log, since=tmp_path / "pinned").added == 0
    page = client.get("/report?stream=main")
    assert (page.headers["content-type"], page.text[:15]) == ("text/html; charset=utf-8", "<!doctype html>")


def test_metrics_agree_with_the_log_have_bounded_labels_and_feed_the_alerts(busy):
    client, log = busy
    client.get("/no/such/route")
    found, audit = figures(client), saol_es.audit(log, stream="main")
    assert found["saol_pending_rounds",] == 1500
    assert found["saol_outcome_lag_rounds_sum",] / found["saol_outcome_lag_rounds_count",] == audit.mean_lag
    assert found["saol_recent_regret", "main"] == pytest.approx(audit.regret / 40)
    assert found["saol_recent_coverage", "main"] == audit.quantiles.intervals["coverage"][0]
    assert found["saol_request_seconds_count", "404", "other"] == 1
    assert sum(name == "saol_recent_loss" for name, *_ in found) == 20
    promtool = program("promtool")
    subprocess.run([promtool, "check", "rules", DOCS / "alerts.yml"], check=True)
    subprocess.run([promtool, "check", "metrics"], input=client.get("/metrics").content, check=True)
    needed = set(re.findall(r"saol_(?!arm)\w+", (DOCS / "alerts.yml").read_text()))
    assert needed <= {name for name, *_ in found}


def alerts_firing(found, folder):
    """The arms for which promtool finds that the example rule fires, if their figures stay as they are."""
    series = [
        {"series": f'{name}{{arm="{labels[-1]}"}}', "values": f"{value}x10"}
        for (name, *labels), value in found.items()
        if name.startswith("saol_arm")
    ]
    none_fires = {"eval_time": "8m", "alertname": "SaolRewardsStopped", "exp_alerts": []}
    case = {"interval": "1m", "input_series": series, "alert_rule_test": [none_fires]}
    (folder / "case.yml").write_text(json.dumps({"rule_files": [str(DOCS / "alerts.yml")], "tests": [case]}))
    done = subprocess.run([program("promtool"), "test", "rules", folder / "case.yml"], capture_output=True)
    return set(re.findall(r'arm="(\w+)"', (done.stdout + done.stderr).decode()))


def test_metrics_follow_each_arm_and_an_alert_fires_for_the_one_whose_rewards_stop(log, tmp_path):
    def route(rounds, silent):
        for start in range(0, rounds, 10):
            asked = [
                {
                    "id": f"{silent} {start + number}",
                    "context": ["small", "large"],
                    "features": {"tier": "free"},
                }
                for number in range(10)
            ]
            made = client.post("/decide", json=asked).json()
            losses = [
                {"id": one["id"], "outcome": LOSSES[one["value"]]} for one in made if one["value"] != silent
            ]
            client.post("/observe", json=losses).raise_for_status()
        return figures(client)

    with served(log, problem="bandit") as client:
        found = route(200, None)
        assert found["saol_arm_plays", "", "small"] + found["saol_arm_plays", "", "large"] == 200
        assert (found["saol_arm_mean_loss", "", "small"], alerts_firing(found, tmp_path)) == (0.25, set())
        assert alerts_firing(route(600, "small"), tmp_path) == {"small"}
        refused = client.post("/decide", json={"context": {"tokens": 812}})
        assert (refused.status_code, "`features`" in refused.json()["message"]) == (422, True)


def test_series_are_decided_and_settled_over_http(client):
    asked = [{"series": name, "time": "2024-03-05", "context": CONTEXT} for name in ("north", 7)]
    assert [one["series"] for one in client.post("/decide", json=asked).json()] == ["north", "7"]
    answer = {"series": "7", "time": "2024-03-05", "outcome": 2}
    assert (
        client.post("/observe", json=answer).json()["settled"] == client.get("/status").json()["pending"] == 1
    )
    assert [client.get(f"/audit?series={name}").json()["rounds"] for name in ("north", 7)] == [0, 1]
    assert client.get("/explain?round=2024-03-05&series=7").json()["round"] in (1, 2)
    assert client.get("/audit?by=series").is_success


def test_a_long_list_does_not_hold_up_other_requests(log, commit_hook):
    entered, release = threading.Event(), threading.Event()
    with served(log) as client, ThreadPoolExecutor(2) as threads:
        decide(client, "first")
        commit_hook.append(lambda: (entered.set(), release.wait()))
        try:
            asked = [{"id": number, "context": CONTEXT} for number in range(300)]
            long = threads.submit(client.post, "/decide", json=asked)
            assert entered.wait(60)
            short = threads.submit(decide, client, "short")
            wait_until(lambda: figures(client)[("saol_waiting_calls",)] == 301)
        finally:
            release.set()
        assert [one["id"] for one in long.result().json()] == [str(number) for number in range(300)]
        assert short.result().json()["round"] < 200


READY = """
import sys, threading, saol_es
from numba.core.dispatcher import Dispatcher
def first_requests(url):
    import httpx
    Dispatcher.compile = None
    with httpx.Client(base_url=url, trust_env=False) as client:
        for name in "aba":
            client.post("/decide", json={"id": name, "context": ["x", "y"]}).raise_for_status()
            client.post("/observe", json={"id": name, "outcome": 0.5}).raise_for_status()
    stop.set()
stop = threading.Event()
saol_es.serve(sys.argv[1], port=0, problem="bandit", stop=stop, on_ready=first_requests)
"""


def test_once_it_is_ready_its_calls_compile_nothing(log):
    subprocess.run([sys.executable, "-c", READY, log], check=True, timeout=300)


def test_the_manuals_client_retries_by_id_and_falls_back(log, commit_hook):
    def fail():
        raise StoreError("the disk is full")

    scope = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / "service.md").read_text(), re.DOTALL)[1], scope)
    with served(log) as client:
        combiner = scope["Combiner"](str(client.base_url), timeout=60, pause=0)
        assert combiner.decide("a", CONTEXT) == (2.0, True)
        commit_hook.append(lambda: (commit_hook.clear(), fail()))
        assert combiner.observe("a", 1.0)
        assert combiner.decide("a", CONTEXT) == (2.0, True)
        with pytest.raises(httpx.HTTPStatusError, match="409"):
            combiner.observe("a", 5.0)
        commit_hook.append(fail)
        assert combiner.decide("b", {"a": 2.0, "b": 6.0}) == (4.0, False)
        commit_hook.clear()
    assert (saol_es.status(log).rounds, saol_es.status(log).pending) == (1, 0)


def test_a_follower_serves_the_same_figures_and_takes_no_writes(log):
    with saol_es.open(log) as ledger, monitoring(ledger, "0") as url, client_of(url) as client:
        ledger.decide(CONTEXT)
        assert (figures(client)["saol_rounds_total",], client.get("/health").status_code) == (1, 200)
        assert refusal(decide(client, "a")) == (404, "no_such_route")


def test_generated_requests_get_only_the_replies_that_the_openapi_document_allows(client, log, tmp_path):
    decide(client, "a")
    client.post("/observe", json={"id": "a", "outcome": 2})
    # The log may refuse a value of the right type, and a query may spell a flag in more ways than one.
    options = [
        "--exclude-checks=positive_data_acceptance,negative_data_rejection",
        "--phases=fuzzing",
        "--max-examples=12",
        "--seed=1",
    ]
    command = [*SAOL[:2], "schemathesis.cli", "run", f"{client.base_url}/openapi.json", *options]
    done = subprocess.run([*command, "--exclude-path=/report"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Tested: +10\b", done.stdout)
    assert saol_es.verify(log).ok
