"""What every store promises, checked on SQLite and on PostgreSQL."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from saol_es.model.errors import InputError, StaleWriteError, StoreError
from saol_es.storage import open_store
from saol_es.storage.store import LAST_POSITION, NO_POSITION, Change, Table

EVENTS = Table.EVENTS


@pytest.fixture(params=["sqlite", "postgres"])
def new_location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_log
    numbers = count()
    return lambda: str(tmp_path / f"{next(numbers)}.saol")


@pytest.fixture
def opened():
    with ExitStack() as cleanup:
        yield lambda location, **options: cleanup.enter_context(closing(open_store(location, **options)))


@pytest.fixture
def store(new_location, opened):
    return opened(new_location(), write=True)


def put(stream, position, payload=b"payload", table=EVENTS):
    return table, stream, position, b"envelope %d" % position, payload


def positions(store, stream, first=0, last=LAST_POSITION, **options):
    return [row[0] for row in store.read(EVENTS, stream, first, last, **options)]


def test_a_new_store_is_empty(store):
    assert (store.streams(), store.tips(), store.tips(["a"]), store.notes()) == ([], {}, {}, {})
    assert (store.note("kind", "key"), store.count_notes("kind"), positions(store, "a")) == (None, 0, [])


def test_a_reader_neither_finds_nor_makes_a_log_that_is_not_there(new_location):
    location = new_location()
    for _ in range(2):
        with pytest.raises(InputError, match="there is no log"):
            open_store(location)


def test_a_commit_is_there_after_reopening_and_in_no_other_log(new_location, opened):
    with closing(open_store(new_location(), write=True)) as store:
        store.commit(Change(puts=[put("a", 3)], notes={("kind", "key"): b"value"}))
    reader, other = opened(store.location), opened(new_location(), write=True)
    assert reader.read(EVENTS, "a", 0, 9) == [(3, b"envelope 3", b"payload")]
    assert reader.notes() == {("kind", "key"): b"value"}
    assert (other.tips(), other.notes()) == ({}, {})


def test_a_range_includes_both_ends_and_can_be_limited_from_either(store):
    store.commit(Change(puts=[put(name, at) for name in "ab" for at in (0, 2, 4, 6, LAST_POSITION)]))
    assert positions(store, "a", 2, 6) == [2, 4, 6]
    assert positions(store, "a", limit=2) == [0, 2]
    assert positions(store, "a", limit=2, newest=True) == [LAST_POSITION, 6]
    assert positions(store, "b", 5, 3) == positions(store, "b", limit=0) == []


def test_names_are_kept_exactly_and_sorted_by_code_point(store):
    names = ["", " ", "B", "a", "a ", "é", "e\u0301", "\uffff", "🙂", "'; --", "%s", "{a,b}", "NULL", "\\"]
    names.append(os.urandom(2048).hex())
    store.commit(Change(puts=[put(name, 0) for name in names], notes={("kind", name): b"" for name in names}))
    assert store.streams() == sorted(names) == sorted(store.tips(names))
    assert store.notes("kind") == {("kind", name): b"" for name in names}


@pytest.mark.parametrize("size", [0, 1, 2_001, 9 << 20])
def test_payloads_of_any_size_come_back_as_the_same_bytes(store, size):
    payload = os.urandom(size)
    store.commit(Change(puts=[put("a", 0, memoryview(payload))]))
    [(_, envelope, found)] = store.read(EVENTS, "a", 0, 0)
    assert type(envelope) is type(found) is bytes
    assert found == payload


def test_one_change_can_hold_more_streams_than_a_server_has_locks(store):
    names = [f"shop {number}" for number in range(15_000)]
    store.commit(Change(dict.fromkeys(names, NO_POSITION), puts=[put(name, 7) for name in names]))
    assert store.tips(names[:1200]) == dict.fromkeys(names[:1200], (7, b"envelope 7"))
    assert len(store.tips()) == len(names)


@pytest.mark.parametrize(
    ("expectation", "named"),
    [
        ({"expected_tips": {"a": NO_POSITION}}, "stream 'a'"),
        ({"expected_tips": {"a": 5, "b": 0}}, "stream 'b'"),
        ({"expected_notes": {("kind", "key"): None}}, "kind note 'key'"),
        ({"expected_notes": {("kind", "other"): b""}}, "kind note 'other'"),
    ],
)
def test_a_failed_expectation_is_named_and_writes_nothing(store, expectation, named):
    store.commit(Change(puts=[put("a", 5)], notes={("kind", "key"): b"old"}))
    writes = {"removals": [(EVENTS, "a", 0, 9)], "puts": [put("b", 1)], "notes": {("kind", "key"): b"new"}}
    with pytest.raises(StaleWriteError, match=named):
        store.commit(Change(**expectation, **writes))
    assert (store.streams(), positions(store, "a"), store.note("kind", "key")) == (["a"], [5], b"old")


def test_of_threads_that_expect_the_same_tip_one_wins(store, opened):
    def append(own):
        won = []
        for position in range(20):
            with suppress(StaleWriteError):
                own.commit(Change({"a": position - 1}, puts=[put("a", position)]))
                won.append(position)
        return won

    stores = [opened(store.location, write=True) if store.shared else store for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        wins = [position for won in threads.map(append, stores) for position in won]
    assert sorted(wins) == positions(store, "a") == list(range(20))


def test_a_frozen_reader_sees_one_moment_and_does_not_hold_up_a_writer(store, opened):
    store.commit(Change(puts=[put("a", 0)]))
    reader = opened(store.location)
    with reader.frozen():
        store.commit(Change(puts=[put("a", 1), put("b", 0)], notes={("kind", "key"): b"value"}))
        assert (reader.streams(), positions(reader, "a"), reader.notes()) == (["a"], [0], {})
    assert (reader.streams(), positions(reader, "a")) == (["a", "b"], [0, 1])


def test_a_reader_cannot_commit_and_a_closed_store_cannot_read(store, opened):
    with pytest.raises(StoreError):
        opened(store.location).commit(Change(puts=[put("a", 0)]))
    assert store.tips() == {}
    store.close()
    with pytest.raises(StoreError):
        store.tips()


def test_a_commit_raises_the_format_unless_it_fails_and_never_lowers_it(store, opened):
    store.commit(Change(puts=[put("a", 0)]))
    with pytest.raises(StaleWriteError):
        store.commit(Change({"a": 7}, puts=[put("a", 1)], format=2))
    assert store.format() == 1
    for position, version in ((1, 2), (2, 1)):
        store.commit(Change(puts=[put("a", position)], format=version))
        assert opened(store.location).format() == 2
    assert store.envelopes("a", 1, 9) == [(1, b"envelope 1"), (2, b"envelope 2")]
    assert store.envelopes("a", 1, 9, Table.ID_HASHES) == []


def test_compacting_gives_back_the_space_of_removed_rows(store, request):
    def size():
        if store.shared:
            table = f"saol_{store.name.partition('log=')[2]}.events"
            return request.getfixturevalue("postgres").sql(f"SELECT pg_total_relation_size('{table}')")[0][0]
        return sum(path.stat().st_size for path in Path(store.location).parent.iterdir())

    store.commit(Change(puts=[put("a", at, os.urandom(1 << 18)) for at in range(20)]))
    store.commit(Change(removals=[(EVENTS, "a", 0, 18)]))
    before = size()
    store.compact()
    assert size() < before / 5
    assert positions(store, "a") == [19]


tables, streams, places = st.sampled_from(Table), st.sampled_from(["", "a"]), st.integers(0, 3)
note_maps = st.dictionaries(st.tuples(st.sampled_from("xy"), streams), st.sampled_from([None, b"", b"1"]))
changes = st.builds(
    Change,
    expected_tips=st.just({}) | st.dictionaries(streams, st.integers(NO_POSITION, 3), max_size=1),
    expected_notes=st.just({}) | note_maps,
    removals=st.lists(st.tuples(tables, streams, places, places), max_size=3),
    puts=st.lists(st.tuples(tables, streams, places, st.binary(max_size=2), st.binary(max_size=2))),
    notes=note_maps,
)


def test_any_changes_leave_what_they_would_in_a_dictionary(store):
    rows, notes = {}, {}  # Like the store, these carry over from one example to the next.

    def tips():
        return {name: (at, row[0]) for (table, name, at), row in sorted(rows.items()) if table == EVENTS}

    @settings(max_examples=120, database=None)
    @given(changes)
    def check(change):
        found = {name: tips().get(name, [NO_POSITION])[0] for name in change.expected_tips}
        seen = {name: notes.get(name) for name in change.expected_notes}
        if (found, seen) != (change.expected_tips, change.expected_notes):
            with pytest.raises(StaleWriteError):
                store.commit(change)
        else:
            store.commit(change)
            for table, name, first, last in change.removals:
                for at in range(first, last + 1):
                    rows.pop((table, name, at), None)
            rows.update({one[:3]: one[3:] for one in change.puts})
            notes.update(change.notes)
        stored = {
            (t, name, row[0]): row[1:]
            for t in Table
            for name in ("", "a")
            for row in store.read(t, name, 0, 9)
        }
        assert (stored, store.tips()) == (rows, tips())
        assert store.notes() == {name: value for name, value in notes.items() if value is not None}
        assert (
            store.count_notes("x") == len(store.notes("x")) == sum(kind == "x" for kind, _ in store.notes())
        )

    check()
