"""JSON records, in files and as separate messages."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import saol_es
from saol_es.model.limits import MAX_COLUMNS, MAX_LINE_BYTES

GOOD = b'{"y": 1, "a": 2}'


@pytest.fixture
def parse(result_of):
    def parse(*batches, problem="forecast", **options):
        ledger = saol_es.open(":memory:", problem=problem)
        return result_of(ledger, [ledger.receive(batch, source="feed", **options) for batch in batches])

    return parse


def test_records_may_nest_vary_settle_and_correct(load):
    text = """\
        {"id": "a17", "context": {"gam": 61.2, "y": 3}}
        {"ID": 18, "gbm": "63.0", "gam": NaN}
        {"id": "a17", "Y": 62.4}
        {"id": "a17", "y": 62.5, "correction": true}
    """
    result = load(text, "in.jsonl")
    assert result.records == [{"id": "a17", "gam": 61.2, "y": 3, "outcome": 62.5}, {"id": "18", "gbm": 63}]
    assert result.receipt.corrected == 1


def test_a_key_that_no_sample_shows_is_not_lost(load):
    lines = [GOOD] * 1_000
    lines[501] = b'{"id": "r", "late": 7}'
    assert load(b"\n".join(lines), "in.jsonl").records[501] == {"id": "r", "late": 7}


def test_regular_records_are_parsed_in_bulk(parse, monkeypatch):
    decoded, decode = [], json.JSONDecoder.decode
    monkeypatch.setattr(json.JSONDecoder, "decode", lambda *args: decoded.append(1) or decode(*args))
    payload = b'{"id": %d, "time": "2024-01-31", "y": null, "context": {"a": 2}, "meta": {"tags": ["x"]}}\n'
    records = parse([payload % n for n in range(1_000)], ignore=("meta",)).records
    assert records == [{"id": str(n), "time": "2024-01-31T00:00:00Z", "a": 2} for n in range(1_000)]
    assert len(decoded) < 100


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"y": 1', "not valid JSON"),
        (GOOD + GOOD, "not valid JSON"),
        (b"[1]", "not a record"),
        (b'{"y": 1, "y": 2}', 'the key "y" twice'),
        (b'{"a": 1, "context": {"a": 2}}', 'more than one column is called "a"'),
        (b'{"a": true}', 'column "a": true is not a number'),
        (b'{"a": [1]}', "a list is not a number"),
        (b'{"y": {"a": 1}}', "an object is not a number"),
        (b'{"a": "1,234"}', "--decimal"),
        (b'{"time": "01/02/2024"}', "--date-order"),
        (b'{"id": "r", "correction": "yes"}', "neither true nor false"),
        (b'{"id": "r\\u0000"}', "NUL"),
        (b'{"id": "\\ud800"}', "is not text"),
        (b'{"\\ud800": 1}', "is not text"),
        (b'{"id": "\xff"}', "--encoding"),
        (b'{"a":' * 10_000 + b"1" + b"}" * 10_000, "limit of 16 levels"),
        (b'{"a": 1' + b" " * MAX_LINE_BYTES + b"}", "limit of 1,048,576 bytes"),
        (json.dumps(dict.fromkeys(range(MAX_COLUMNS + 1), 1)).encode(), "limit of 10,000"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_message_is_a_reject_among_good_ones(parse, payload, cause):
    result = parse([GOOD] * 31 + [payload] + [GOOD] * 68)
    (reject,) = result.rejects
    assert (result.rejected_lines, cause in reject.reason) == ([32], True)
    assert result.records == [{"outcome": 1, "a": 2}] * 99


def test_a_shared_line_and_a_split_record_do_not_cancel_out(attempt):
    result = attempt(b"\n".join([GOOD] * 50 + [GOOD + GOOD, b'{"a":', b"1}"] + [GOOD] * 500), "in.jsonl")
    assert result.rejected_lines == [51, 52, 53]


def test_no_messages_give_no_rows(parse):
    assert parse([]).records == []


VALUES = st.sampled_from(
    [
        *("null", "true", "0", "-0", "7", "1.0", "2.5", "1e400", "NaN", "9007199254740993", "1" + "0" * 30),
        *('""', '"7"', '"NA"', '"2,5"', '"x"', '"2024-01-31"', '"13/01/2024 10:00"', '"01/02/2024"'),
        *("1706709600", "[]", "{}", '{"a": 1}', '{"b": {"c": 1}}'),
    ]
)
KEYS = st.sampled_from(["id", "ID", "time", "date", "y", "actual", "correction", "a", " a", "context", ""])
PAYLOADS = st.dictionaries(KEYS, VALUES, max_size=3).map(
    lambda record: ("{" + ", ".join(f'"{key}": {value}' for key, value in record.items()) + "}").encode()
)


@given(st.lists(PAYLOADS, min_size=1, max_size=3), st.sampled_from(["forecast", "classification"]))
def test_a_message_gives_the_same_in_any_batch(parse, monkeypatch, payloads, problem):
    monkeypatch.setattr("saol_es.inputs.formats.records._SAMPLED_RECORDS", 2)
    payloads = [b'{"id": "first", "a": 1, "actual": 1}', *payloads * 2]
    options = {"problem": problem, "outcome": "actual"}
    alone, together = parse(*([payload] for payload in payloads), **options), parse(payloads, **options)
    assert (together.records, together.receipt.rejected) == (alone.records, alone.receipt.rejected)


def test_a_shippers_timestamp_is_never_silently_the_rounds_time(parse):
    shipped = [
        b'{"id": "r", "y": 1, "a": 2, "source_type": "kafka", "timestamp": "2024-01-31T14:00:03Z"}'
    ] * 20
    assert "--ignore timestamp" in parse(shipped, ignore="source_type").rejects[0].reason
    assert parse(shipped, ignore="source_type", time="timestamp").column("time")[0] == "2024-01-31T14:00:03Z"
    assert parse(shipped, ignore="source_type,timestamp").records == [{"id": "r", "outcome": 1, "a": 2}]
    timed = [b'{"id": "q", "time": "2024-01-01", "y": 1, "a": 2}']
    assert parse(timed, shipped, ignore="source_type").records[1] == {"id": "r", "outcome": 1, "a": 2}
