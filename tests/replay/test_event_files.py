import json

import numpy as np
import pyarrow as pa
import pytest
from example_logs import RULES, live_log

import saol_es
from saol_es.reducer import State


def hashes(log):
    found = saol_es.status(log)
    return found.head, found.state, found.roles


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("rule", RULES)
def test_imported_events_give_the_same_head_and_state(tmp_path, rule, suffix):
    ledger, _ = live_log(streams=("", 'ü "x"'), **RULES[rule])
    written = saol_es.export(ledger, tmp_path / f"events.{suffix}", events=True)
    done = saol_es.import_events(tmp_path / "copy.saol", written.path)
    assert (done.added, done.same_head) == (saol_es.status(ledger).events, True)
    assert hashes(tmp_path / "copy.saol") == hashes(ledger)
    assert saol_es.import_events(tmp_path / "copy.saol", written.path).added == 0


def test_an_interrupted_import_of_many_blocks_resumes_and_a_later_export_catches_up(tmp_path, monkeypatch):
    monkeypatch.setattr("saol_es.replay.copying.copier.BYTES_PER_COMMIT", 1)

    def interrupt(share):
        if share > 0.8:
            raise KeyboardInterrupt

    values = np.random.default_rng(1).normal(size=(3, 30_000))
    values[1, :3] = -0.0, 5e-324, np.nan
    table = pa.table({"load": values[0], "a": values[1], "theirs": values[2]})
    copy, events = tmp_path / "copy.saol", tmp_path / "events.jsonl"
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table.slice(0, 25_000), outcome="load", decision="theirs")
        saol_es.export(ledger, events, events=True)
        with pytest.raises(KeyboardInterrupt):
            saol_es.import_events(copy, events, on_progress=interrupt)
        assert 0 < (held := saol_es.status(copy).events) < 25_000
        assert saol_es.import_events(copy, events).added == 25_000 - held
        ledger.ingest(table)
        saol_es.export(ledger, events, events=True)
        assert saol_es.import_events(copy, events).added == 5_000
        assert hashes(copy) == hashes(ledger)


def test_a_log_that_was_cut_inside_its_first_block_is_imported_into_a_log_that_exists(tmp_path):
    with saol_es.open(":memory:") as ledger, saol_es.open(":memory:") as copy:
        for month in range(1, 7):
            ledger.observe(ledger.decide({"a": 1.0}, time=f"2024-0{month}-01"), 2.0)
        assert saol_es.prune(ledger, "2024-03-15").rounds
        saol_es.export(ledger, events := tmp_path / "events.jsonl", events=True)
        assert saol_es.import_events(copy, events).same_head


def edited(line, **fields):
    return json.dumps(json.loads(line) | fields) + "\n"


EDITS = {
    "a decision": lambda lines: [*lines[:5], edited(lines[5], decision=0.25), *lines[6:]],
    "an id": lambda lines: [*lines[:-1], edited(lines[-1], id="other")],
    "a stream": lambda lines: [*lines[:3], edited(lines[3], stream="south"), *lines[4:]],
    "a type": lambda lines: [*lines[:3], edited(lines[3], context="text"), *lines[4:]],
    "a short row": lambda lines: [*lines[:3], edited(lines[3], context=[]), *lines[4:]],
    "the seed": lambda lines: [lines[0].replace('"seed": 0', '"seed": 1'), *lines[1:]],
    "a lost line": lambda lines: lines[:7] + lines[8:],
    "a lost stream": lambda lines: [line for line in lines if '"south"' not in line],
    "a lost end": lambda lines: lines[:-1],
    "half a line": lambda lines: [*lines[:-1], lines[-1][:30]],
    "a second copy": lambda lines: lines + lines[1:],
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_or_cut_off_file_is_refused_before_anything_is_written(tmp_path, edit):
    events = tmp_path / "events.jsonl"
    saol_es.export(live_log(rounds=12, streams=("north", "south"))[0], events, events=True)
    events.write_text("".join(EDITS[edit](events.read_text().splitlines(keepends=True))))
    with pytest.raises(saol_es.InputError, match="edited or cut off"):
        saol_es.import_events(tmp_path / "copy.saol", events)
    assert not (tmp_path / "copy.saol").exists()


@pytest.mark.parametrize("name", ["rounds.csv", "rounds.jsonl", "rounds.parquet", "cut.parquet"])
def test_any_other_file_is_refused(tmp_path, name):
    saol_es.export(live_log(rounds=3)[0], tmp_path / name, events=name == "cut.parquet")
    if name == "cut.parquet":
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(saol_es.InputError, match="not a whole file"):
        saol_es.import_events(tmp_path / "copy.saol", tmp_path / name)


def test_a_log_with_another_past_or_other_settings_is_left_alone(tmp_path):
    saol_es.export(live_log()[0], events := tmp_path / "events.jsonl", events=True)
    for settings, cause in (({}, "two histories"), ({"seed": 1}, "seed 1")):
        with saol_es.open(":memory:", **settings) as other:
            other.decide({"a": 1})
            with pytest.raises(saol_es.ConflictError, match=cause):
                saol_es.import_events(other, events)
            assert saol_es.status(other).events == 1


def test_decisions_that_the_rule_does_not_make_are_found_though_their_hashes_are_right(tmp_path, monkeypatch):
    apply = State.apply

    def forged(state, records, *rows):
        apply(state, records, *rows)
        records[:, saol_es.model.events.DECISION] = 2.0

    with monkeypatch.context() as patch, saol_es.open(":memory:") as ledger:
        patch.setattr(State, "apply", forged)
        ledger.ingest(pa.table({"y": [2.0, 2.0], "a": [1.0, 1.5]}))
        saol_es.export(ledger, tmp_path / "events.jsonl", events=True)
    with pytest.raises(saol_es.DamagedLogError, match="decisions that its rule does not make"):
        saol_es.import_events(tmp_path / "copy.saol", tmp_path / "events.jsonl")
