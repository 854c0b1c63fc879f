import csv
import io
import json
import stat
from datetime import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from example_logs import RULES, live_log
from hypothesis import given
from hypothesis import strategies as st

import saol_es
from saol_es.replay.export import decision_writer
from saol_es.replay.export.table_text import csv_lines, json_lines


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def part(row, prefix):
    return {k.removeprefix(prefix): v for k, v in row.items() if k.startswith(prefix) and v is not None}


@pytest.mark.parametrize("rule", RULES)
def test_rows_hold_what_was_issued_and_add_up_to_the_audit(rule):
    ledger, decisions = live_log(streams=("north", "south"), **RULES[rule])
    rows = saol_es.export_table(ledger, weights=True, context=True).to_pylist()
    assert list(rows[0])[:7] == ["stream", "round", "id", "time", "decision", "outcome", "loss"]
    for row, issued in zip(rows, decisions, strict=True):
        assert (row["stream"], row["round"], row["id"]) == (issued.stream, issued.round, issued.id)
        assert (row["time"], row["origin"]) == (issued.time, "live")
        assert (dict(row["decision"]) if rule == "convex" else row["decision"]) == issued.value
        if issued.value is not None:
            assert part(row, "weight.") == issued.weights
            assert (row.get("offset", 0), row.get("probability")) == (issued.offset, issued.probability)
    assert rows[12]["loss"] is None
    assert sum(row["loss"] or 0 for row in rows) == pytest.approx(saol_es.audit(ledger).loss)


def test_a_range_has_the_same_rows_and_weights_as_the_whole():
    ledger, _ = live_log(streams=("north", "south"), delay=2)
    whole = saol_es.export_table(ledger, weights=True)
    second_day = saol_es.export_table(ledger, "2024-01-02", "2024-01-02", stream="south", weights=True)
    assert second_day.equals(whole.slice(40 + 23))
    assert saol_es.export_table(ledger, 100, weights=True).equals(whole.slice(0, 0))


def test_every_format_gives_back_the_same_bits_across_many_blocks(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 70_000)) * 1e-7
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(pa.table({"y": values[0], "a": values[1], "b": values[2]}))
        for name in ("out.csv", "out.jsonl", "out.parquet"):
            assert saol_es.export(ledger, tmp_path / name, context=True).rows == 70_000
        last = saol_es.export_table(ledger, 69_990, weights=True).to_pylist()[-1]
        assert part(last, "weight.") == {
            row["name"]: row["weight"] for row in saol_es.explain(ledger, 70_000).columns
        }
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["context.b"].to_pylist() == values[2].tolist()
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").open()] == table.to_pylist()
    rows = read_csv(tmp_path / "out.csv")
    assert [float(row["decision"]) for row in rows] == table["decision"].to_pylist()
    assert {row["origin"] for row in rows} == {"backtested"}


def test_a_foreign_decision_is_exported_as_issued_with_the_shadow_beside_it():
    with saol_es.open(":memory:") as ledger:
        own = ledger.decide({"a": 1, "b": 3}, id="r1", decision=10.0)
        ledger.observe("r1", 4.0)
        [row] = saol_es.export_table(ledger).to_pylist()
    assert (row["decision"], row["loss"], row["origin"]) == (10, 36, "foreign")
    assert (row["shadow"], row["shadow_loss"]) == (own.value, (own.value - 4) ** 2)


def test_expected_loss_is_the_mean_over_the_draw():
    ledger, _ = live_log(problem="experts")
    row = saol_es.export_table(ledger, 11, 11, weights=True, context=True).to_pylist()[0]
    weights, losses = part(row, "weight."), part(row, "outcome.")
    assert row["loss"] == losses[row["decision"]]
    assert row["expected_loss"] == pytest.approx(sum(weights[name] * losses[name] for name in weights))


RISKY = ["=1+1", "+49 30", "-a", "@x", "\t=1", " =1", "-1+2", "=\n1", "\uff1d1"]
ORDINARY = [
    "00123",
    "1E5",
    "-1",
    "+49",
    "-1.5e3",
    "-",
    "123456789012",
    "2024-01-02",
    "SEPT2",
    "'quoted",
    "#N/A",
]
ORDINARY += ["a-b", "a=b", 'say "a, b"', "two\nlines", "Zürich"]


def test_text_that_a_spreadsheet_would_run_is_marked_and_other_text_is_not(tmp_path):
    with saol_es.open(":memory:") as ledger:
        ledger.decide_many([{"=cmd()": 1}] * len(RISKY + ORDINARY), ids=RISKY + ORDINARY, stream="=A1")
        saol_es.export(ledger, tmp_path / "safe.csv", context=True)
        saol_es.export(ledger, tmp_path / "verbatim.csv", verbatim=True)
    rows = read_csv(tmp_path / "safe.csv")
    assert [row["id"] for row in rows] == [f"'{text}" for text in RISKY] + ORDINARY
    assert (rows[0]["stream"], rows[0]["context.=cmd()"]) == ("'=A1", "1")
    assert [row["id"] for row in read_csv(tmp_path / "verbatim.csv")] == RISKY + ORDINARY


@given(
    st.lists(
        st.tuples(st.text(st.characters(codec="utf-8", min_codepoint=1)), st.floats(allow_nan=False)),
        min_size=1,
    )
)
def test_any_text_and_any_number_survive(pairs):
    batch = pa.record_batch({"text": [text for text, _ in pairs], "number": [number for _, number in pairs]})
    rows = csv.reader(io.StringIO(bytes(csv_lines(batch, verbatim=True)).decode(), newline=""))
    assert [(text, float(number).hex()) for text, number in rows] == [(t, n.hex()) for t, n in pairs]
    records = [json.loads(line, parse_int=float) for line in bytes(json_lines(batch)).split(b"\n")[:-1]]
    assert records == [{"text": t, "number": n if np.isfinite(n) else None} for t, n in pairs]


@pytest.mark.parametrize(
    "name", ["log.csv", "link.csv", "other.csv", "new.saol", "log.csv-wal", "folder.csv", "no/a.csv"]
)
def test_a_log_is_never_written_over(tmp_path, name):
    for log in ("log.csv", "other.csv"):
        live_log(tmp_path / log, rounds=2)[0].close()
    (tmp_path / "link.csv").symlink_to("log.csv")
    (tmp_path / "folder.csv").mkdir()
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    with pytest.raises(saol_es.InputError):
        saol_es.export(tmp_path / "log.csv", tmp_path / name, format="csv")
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_an_interrupted_export_leaves_the_old_file_and_a_finished_one_keeps_its_mode(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    out, ledger = tmp_path / "out.csv", live_log(rounds=3)[0]
    out.write_text(old := "stream,round,id,loss,origin\n")
    out.chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        saol_es.export(ledger, out, on_progress=interrupt)
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], old)
    saol_es.export(ledger, out)
    assert (len(read_csv(out)), stat.S_IMODE(out.stat().st_mode)) == (3, 0o600)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_whatever_is_made_from_a_log_is_as_private_as_the_log(tmp_path, mode):
    live_log(log := tmp_path / "log", rounds=3)[0].close()
    log.chmod(mode)
    (made := tmp_path / "made").mkdir()
    (made / "earlier.csv").write_text("stream,round,id,loss,origin\n")
    for name in ("earlier.csv", "new.csv", "new.parquet", "new.xlsx"):
        saol_es.export(log, made / name)
    saol_es.export(log, made / "events.jsonl", events=True)
    saol_es.import_events(made / "imported", made / "events.jsonl")
    saol_es.checkpoint(log, made / "checkpoint")
    with decision_writer(log, made / "decisions.csv", append=True) as write:
        write({"": [1]})
    (usual := tmp_path / "usual").touch()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in made.iterdir() if path.suffix != ".lock"}
    assert modes == {mode & usual.stat().st_mode}


def test_an_export_from_a_database_is_for_its_owner_alone(tmp_path, postgres):
    saol_es.backup(live_log(rounds=3)[0], url := postgres.new_log())
    saol_es.export(url, out := tmp_path / "out.csv")
    assert stat.S_IMODE(out.stat().st_mode) == 0o600


def test_decisions_are_readable_after_each_write_as_experts_join_and_after_a_restart(tmp_path):
    out, ledger, issued = tmp_path / "decisions.csv", live_log(rounds=5)[0], []
    for contexts in ([{"a": 1, "b": 2}, {"a": 2, "new": 5}], [{"b": 1, "newer": 3}]):
        with decision_writer(ledger, out, append=True) as write:
            for context in contexts:
                issued.append(ledger.decide(context))
                write({"": [issued[-1].round]})
                rows = [(float(row["decision"]), json.loads(row["weights"])) for row in read_csv(out)]
                assert rows == [(decision.value, decision.weights) for decision in issued]


def test_decisions_before_a_failure_reach_a_parquet_file(tmp_path):
    ledger, decisions = live_log(problem="experts")
    with pytest.raises(ZeroDivisionError), decision_writer(ledger, tmp_path / "out.parquet") as write:
        write({"": [30, 3]})
        raise ZeroDivisionError
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert [dict(row["weights"]) for row in rows] == [decisions[2].weights, decisions[29].weights]


def test_decisions_do_not_go_over_their_source_or_into_another_table(tmp_path):
    (source := tmp_path / "today.csv").write_text("y,a\n")
    for options in ({"sources": [source]}, {"append": True}):
        with pytest.raises(saol_es.InputError), decision_writer(live_log(rounds=1)[0], source, **options):
            pass
    assert source.read_text() == "y,a\n"


def test_decisions_are_added_to_a_file_of_release_1_under_its_own_columns(tmp_path):
    header = "stream,round,id,time,decision,outcome,loss,origin,shadow,shadow_loss,offset,weights"
    (out := tmp_path / "decisions.csv").write_text(header + "\n")
    ledger, decisions = live_log(rounds=3)
    with decision_writer(ledger, out, append=True) as write:
        write({"": [3]})
    [row] = read_csv(out)
    assert (",".join(row), float(row["decision"])) == (header, decisions[2].value)


def test_a_workbook_keeps_text_as_text_and_has_dates_in_the_zone_asked_for(tmp_path):
    with saol_es.open(":memory:") as ledger:
        ledger.decide({"=cmd": 1.5}, id="=1+1", time="2024-07-01T12:00Z")
        ledger.decide({"=cmd": 2.5}, id="007", time="1850-01-01T00:00Z")
        for _ in range(2):  # An earlier workbook is of its own kind, and may be replaced.
            saol_es.export(ledger, tmp_path / "out.xlsx", weights=True, timezone="Europe/Berlin")
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active.values
    assert [list(row[2:5]) for row in rows] == [
        ["=1+1", datetime(2024, 7, 1, 14), 1.5],
        ["007", "1850-01-01T00:00:00+00:00", 2.5],
    ]
    assert "weight.=cmd" in header


def test_more_rounds_or_letters_than_a_sheet_holds_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("saol_es.replay.export.workbooks.MOST_ROWS", 39)
    with pytest.raises(saol_es.InputError, match="a sheet holds 39 rounds"):
        saol_es.export(live_log()[0], tmp_path / "out.xlsx")
    with saol_es.open(":memory:", problem="convex") as ledger:  # A point is one text of JSON.
        ledger.ingest([{f"{'long ' * 30}{number}": 0.1 for number in range(250)}])
        with pytest.raises(saol_es.InputError, match="row 2 does not fit"):
            saol_es.export(ledger, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
