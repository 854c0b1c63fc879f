"""JSON records, in files and as separate messages."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saol_es.inputs import Dialect, Roles, parse_messages
from saol_es.inputs.formats.records import RecordParser
from saol_es.model.limits import MAX_COLUMNS, MAX_LINE_BYTES

GOOD = b'{"id": "r", "y": 1, "a": 2}'


@pytest.fixture
def parse(gather):
    def parse(payloads, first=1, problem="forecast", stored=None, **roles):
        rows = parse_messages(
            payloads,
            first + np.arange(len(payloads)),
            source="feed",
            unit="message",
            problem=problem,
            roles=Roles(**roles),
            stored=stored,
            dialect=Dialect(),
        )
        return gather([rows])

    return parse


def test_records_may_nest_vary_settle_and_correct(load):
    text = """\
        {"id": "a17", "context": {"gam": 61.2, "y": 3}}
        {"ID": 18, "gbm": "63.0", "gam": NaN}
        {"id": "a17", "Y": 62.4}
        {"id": "a17", "y": 62.5, "correction": true}
    """
    assert load(text, "in.jsonl").records == [
        {"id": "a17", "gam": 61.2, "y": 3},
        {"id": "18", "gbm": 63},
        {"id": "a17", "outcome": 62.4},
        {"id": "a17", "outcome": 62.5, "correction": True},
    ]


def test_a_key_that_no_sample_shows_is_not_lost(load):
    lines = [GOOD] * 1_000
    lines[501] = b'{"id": "r", "late": 7}'
    assert load(b"\n".join(lines), "in.jsonl").records[501] == {"id": "r", "late": 7}


def test_regular_records_are_parsed_in_bulk(parse, monkeypatch):
    monkeypatch.delattr(RecordParser, "_parse_singly")
    payload = b'{"id": 7, "time": "2024-01-31", "y": null, "context": {"a": 2}, "meta": {"tags": ["x"]}}\n'
    records = parse([payload] * 100, ignore=("meta",)).records
    assert records == [{"id": "7", "time": "2024-01-31T00:00:00Z", "a": 2}] * 100


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"y": 1', "not valid JSON"),
        (b"", "not valid JSON"),
        (GOOD + GOOD, "not valid JSON"),
        (b"[1]", "not a JSON object"),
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
        (b'{"\\ud800": 1}', "not valid Unicode"),
        (b'{"id": "\xff"}', "--encoding"),
        (b'{"a":' * 10_000 + b"1" + b"}" * 10_000, "limit of 16 levels"),
        (b'{"a": 1' + b" " * MAX_LINE_BYTES + b"}", "limit of 1,048,576 bytes"),
        (json.dumps(dict.fromkeys(range(MAX_COLUMNS + 1), 1)).encode(), "limit of 10,000"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_message_is_a_reject_among_good_ones(parse, payload, cause):
    result = parse([GOOD] * 31 + [payload] + [GOOD] * 68, first=101)
    (reject,) = result.rejects
    assert (reject.line, reject.reason.startswith("feed, message 132"), cause in reject.reason) == (
        132,
        True,
        True,
    )
    assert result.records == [{"id": "r", "outcome": 1, "a": 2}] * 99


def test_a_shared_line_and_a_split_record_do_not_cancel_out(attempt):
    result = attempt(b"\n".join([GOOD] * 50 + [GOOD + GOOD, b'{"a":', b"1}"] + [GOOD] * 500), "in.jsonl")
    assert [reject.line for reject in result.rejects] == [51, 52, 53]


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
def test_a_message_gives_the_same_in_any_batch(parse, payloads, problem):
    options = {"problem": problem, "stored": Roles(outcome="actual")}
    alone = [parse([payload], **options) for payload in payloads] * 20
    together = parse(payloads * 20, **options)
    as_text = lambda records: [sorted(map(repr, record.items())) for record in records]  # noqa: E731
    assert as_text(together.records) == as_text(record for one in alone for record in one.records)
    assert [reject.line for reject in together.rejects] == [
        n for n, one in enumerate(alone, 1) if one.rejects
    ]


def test_a_shippers_timestamp_is_never_silently_the_rounds_time(parse):
    shipped = [b'{"id": "r", "y": 1, "source_type": "kafka", "timestamp": "2024-01-31T14:00:03Z"}'] * 20
    assert "--ignore timestamp" in parse(shipped, ignore="source_type").rejects[0].reason
    assert parse(shipped, ignore="source_type", time="timestamp").column("time")[0] == "2024-01-31T14:00:03Z"
    for options in (
        {"ignore": "source_type,timestamp"},
        {"ignore": "source_type", "stored": Roles(time="time")},
    ):
        assert parse(shipped, **options).records == [{"id": "r", "outcome": 1}] * 20
