"""A stored round that comes again in another form matches it or is refused, and the newest revision wins."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from workbench import forecasts, hashes, hashes_of

import saol_es
from saol_es import ConflictError, InputError


@pytest.fixture
def ledger():
    with saol_es.open(":memory:") as opened:
        yield opened


@pytest.fixture
def ingest(ledger, tmp_path):
    def take(*lines, **options):
        (tmp_path / "in.csv").write_text("\n".join(lines) + "\n")
        return ledger.ingest(tmp_path / "in.csv", **options)

    return take


@pytest.mark.parametrize(
    ("first", "second"), [("{}", "{}.0"), ("{}.0", "{}"), ("00{}", "{}"), ("{}", "00{}"), ("{}.00", "{}.0")]
)
def test_an_id_in_another_spelling_is_the_same_round(ingest, first, second):
    ingest("id,y,a", *(f"{first.format(number)},,{number}" for number in (1, 2)))
    receipt = ingest("id,y,a", *(f"{second.format(number)},5,{number}" for number in (2, 3)))
    assert (receipt.settled, receipt.added) == (1, 1)
    assert ingest("id,y,a", *(f"{first.format(number)},5,{number}" for number in (2, 4))).added == 1


def test_one_file_may_spell_an_id_two_ways_but_padded_ids_that_it_holds_apart_stay_apart(ingest):
    assert ingest("id,y,a", "2,,1", "2.0,5,1", "7,5,2", "007,5,3").added == 3


@pytest.mark.parametrize("size", [10, 300])
@pytest.mark.parametrize(
    ("before", "after"), [({"time"}, {"time", "id"}), (set(), {"id"}), (set(), {"time"})]
)
def test_a_column_that_names_the_rounds_may_be_added_later(ledger, size, before, after):
    table = forecasts(size, ids=True, times=True)
    ledger.ingest(table.drop_columns(list({"id", "time"} - before)).slice(0, size - 3))
    named = table.drop_columns(list({"id", "time"} - after))
    assert [ledger.ingest(named).added for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("key", ["id", "time"])
def test_named_rows_that_are_not_the_rounds_at_their_positions_must_be_appended_once(ledger, key):
    table = forecasts(9, ids=key == "id", times=key == "time")
    ledger.ingest(table[:3].drop_columns([key]))
    for other in (resaved(table, lambda x: round(x, 1)), table[3:6]):
        with pytest.raises(ConflictError, match=r"by position.*append=True"):
            ledger.ingest(other)
    assert ledger.ingest(table[3:6], append=True).added == 3
    assert [ledger.ingest(part).added for part in (table[6:], table, table[3:])] == [3, 0, 0]


def test_rounds_of_one_time_with_ids_and_other_values_are_new_beside_one_with_none(ingest):
    ingest("time,y,a", "2024-01-01,1,2")
    assert ingest("id,time,y,a", "p,2024-01-01,1,2", "q,2024-01-01,1,2", "r,2024-01-01,1,3").added == 2


def test_a_column_of_issue_times_may_be_added_later(ingest):
    ingest("time,y,a", "2024-01-02,1,2")
    assert ingest("issued,time,y,a", "2024-01-01,2024-01-02,1,2", "2024-01-02,2024-01-03,1,2").added == 1


def resaved(table, spell):
    numbers = {name: [spell(x) for x in table[name].to_pylist()] for name in ("y", "e0", "e1", "e2")}
    return pa.table({name: numbers.get(name, table[name]) for name in table.column_names})


def in_threes(table):
    """Each time is shared by three rounds."""
    return table.set_column(4, "time", table["time"].take(np.arange(len(table)) // 3))


@pytest.mark.parametrize(
    "spell", [lambda x: float(np.float32(x)), lambda x: float(f"{x:g}"), lambda x: round(x, 6)]
)
@pytest.mark.parametrize(
    "table", [forecasts(9, ids=True), in_threes(forecasts(9, times=True)), forecasts(200, times=True)]
)
def test_the_same_values_at_another_precision_are_repeats(table, spell):
    assert hashes_of(table, resaved(table, spell), resaved(table, spell).slice(6)) == hashes_of(table)


def test_values_rounded_to_a_few_digits_are_refused_and_never_added(ledger):
    table = in_threes(forecasts(9, times=True))
    ledger.ingest(table)
    with pytest.raises(ConflictError, match="the same values rounded"):
        ledger.ingest(resaved(table, lambda x: round(x, 1)).slice(6))
    assert hashes(ledger) == hashes_of(table)


def test_only_a_table_may_have_been_saved_with_fewer_digits(ledger, ingest):
    ingest("id,y,a", "x,1000004,1")
    assert ingest("id,y", "x,1000000").repeats == 1
    assert ledger.receive([b'{"id": "x", "y": 1000000}']).rejected == 1
    with pytest.raises(ConflictError):
        ledger.observe("x", 1000000)


def test_a_small_revision_is_still_a_revision(ingest):
    ingest("id,y,a", "r1,1234567,1")
    assert ingest("id,y,a", "r1,1234570,1", corrections=True).corrected == 1


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
def test_a_zone_first_given_on_a_later_file_counts_no_round_again(ingest, zone):
    ingest("time,y,a", "2024-01-01,1,2", "2024-01-02,3,4")
    with pytest.raises(ConflictError, match=r"read times in UTC.*Leave out timezone="):
        ingest("time,y,a", "2024-01-02,3,4", "2024-01-03,5,6", timezone=zone)
    assert ingest("time,y,a", "2024-01-02,3,4", "2024-01-03,5,6").added == 1
    assert ingest("time,y,a", "2024-01-05,7,8", timezone=zone).added == 1


@pytest.mark.parametrize("second_outcome", [5, 20])
def test_a_row_that_stands_twice_is_refused_by_both_lines_and_ids_keep_both(ingest, second_outcome):
    rows = ["2025-01-01,5,4", "2025-01-02,5,7", f"2025-01-02,{second_outcome},7", "2025-01-03,5,7"]
    for _ in range(2):
        with pytest.raises(InputError, match=r"line 4: .*line 3.* id="):
            ingest("time,y,a", *rows)
    ingest("id,time,y,a", *(f"r{number},{row}" for number, row in enumerate(rows)))
    assert ingest("time,y,a", "2025-01-04,5,7").rows == 1


def test_equal_rows_are_two_rounds_where_other_rows_share_a_time(ingest):
    rows = "2025-01-01,5,4", "2025-01-01,5,6", "2025-01-02,5,7", "2025-01-02,5,7"
    assert [ingest("time,y,a", *rows).added for _ in range(2)] == [4, 0]


def outcome(ledger):
    return saol_es.export_table(ledger)["outcome"][0].as_py()


@pytest.mark.parametrize("forecast", [{}, {"a": 4.0}])
@pytest.mark.parametrize("way", ["table", "marked table", "feed", "marked feed"])
def test_a_correction_is_the_newest_outcome_even_where_it_goes_back(ledger, forecast, way):
    ledger.ingest([{"time": "2024-01-01", "a": 4.0, "y": 3.8}])
    for value, corrected in [(3.7, 1), (3.9, 1), (3.7, 1), (3.7, 0)]:
        record = {"time": "2024-01-01", "y": value, **forecast} | (
            {"correction": True} if "marked" in way else {}
        )
        send, source = (
            (ledger.ingest, [record]) if "table" in way else (ledger.receive, [json.dumps(record).encode()])
        )
        assert (send(source, corrections="marked" not in way).corrected, outcome(ledger)) == (
            corrected,
            value,
        )


def test_a_list_of_revisions_that_comes_again_changes_nothing(ledger, ingest):
    ingest("id,y,a", "r1,3.8,4")
    lists = [("3.7", "3.9"), ("3.7", "3.9"), ("3.7", "3.9", "3.7"), ("3.7", "3.9", "3.7")]
    counts = [ingest("id,y", *(f"r1,{y}" for y in some), corrections=True).corrected for some in lists]
    assert (counts, outcome(ledger)) == ([2, 0, 1, 0], 3.7)


def test_each_new_vintage_of_a_table_wins_and_a_list_of_revisions_may_grow(ledger, ingest):
    for count, value in enumerate([3.8, 3.7, 3.8, 3.7, 3.8], 1):
        later = (f"2024-02-0{number},1,4" for number in range(1, count))
        ingest("time,y,a", f"2024-01-01,{value},4", *later, corrections=True)
        assert outcome(ledger) == value
    assert (
        ingest("time,y", "2024-01-01,3.7", "2024-01-01,3.8", "2024-02-01,2", corrections=True).corrected == 1
    )


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_a_first_outcome_that_is_delivered_again_undoes_no_correction(ledger, is_one_batch):
    sent = [{"a": 4, "y": 3.8}, {"y": 3.7, "correction": True}]
    lines = [json.dumps({"id": "r1"} | sent[number]).encode() for number in (0, 1, 0, 1, 0)]
    for batch in [lines] if is_one_batch else [[line] for line in lines]:
        ledger.receive(batch)
    assert (outcome(ledger), saol_es.status(ledger).corrections) == (3.7, 1)


def test_the_moment_at_which_a_revision_was_known_decides_which_is_newest(ledger):
    ledger.decide({"a": 4.0}, id="r1", time="2024-01-01")
    for known, value, expected in [
        (1, 3.8, 3.8),
        (3, 3.7, 3.7),
        (2, 3.9, 3.7),
        (4, 3.8, 3.8),
        (3, 3.7, 3.8),
        (5, 3.7, 3.7),
    ]:
        ledger.receive(
            [json.dumps({"id": "r1", "y": value, "known": f"2024-01-0{known}", "correction": True}).encode()]
        )
        assert outcome(ledger) == expected


def test_newcomers_to_a_log_are_announced_by_name(ingest):
    first = ingest("stream,y,a,b", "north,1,2,", "north,1,2,3")
    second = ingest("stream,y,a,c", "north,1,2,3", "south,1,2,3", append=True)
    assert [(each.new_columns, each.new_streams) for each in (first, second)] == [
        ((), ()),
        (("c",), ("south",)),
    ]
    assert "south" in str(second)


@pytest.mark.parametrize("spelling", ["auto_arima", "AutoARIMA", "Auto.ARIMA", "auto-arima"])
def test_another_spelling_of_an_expert_is_that_expert(ledger, ingest, spelling):
    ingest("id,y,Auto ARIMA,q0.5x", "r1,1,2,3")
    receipt = ingest(f"id,y,{spelling},q05x", "r2,1,2,3")
    assert (receipt.respelled, receipt.new_columns) == ({spelling: "Auto ARIMA"}, ("q05x",))
    assert ledger.receive([json.dumps({"id": "r3", spelling: 2}).encode()]).new_columns == ()


def test_records_are_respelled_alike_however_they_are_cut():
    names = [["gam"], ["GAM"], ["Gam", "b"], ["gam", "GAM"], ["GAM"]]
    lines = [json.dumps({"y": 1} | dict.fromkeys(some, 2.0)).encode() for some in names]
    heads = set()
    for cut in range(5):
        with saol_es.open(":memory:") as ledger:
            for part in (lines[:cut], lines[cut:]):
                ledger.receive(part)
            assert ledger.history().stream().columns == ("gam", "b", "GAM")
            heads.add(hashes(ledger))
    assert len(heads) == 1


@pytest.mark.parametrize(("known", "other"), [("North Sea", "north_sea"), ("7", "7.0"), ("007", "7")])
def test_another_spelling_of_a_stream_is_refused_unless_a_file_has_both(ingest, known, other):
    ingest("stream,id,y,a", f"{known},r1,1,2")
    with pytest.raises(InputError, match=f'"{other}" looks like another spelling of the log\'s "{known}"'):
        ingest("stream,id,y,a", f"{other},r1,1,2")
    assert ingest("stream,id,y,a", f"{known},r1,1,2", f"{other},r1,1,2").new_streams == (other,)


@pytest.mark.parametrize("other", ["north sea", "North  Sea"])
def test_streams_of_one_table_that_differ_only_in_case_or_spacing_are_reported(ingest, other):
    assert "differ only" not in str(ingest("stream,id,y,a", "east,r1,1,2", "west,r1,1,2"))
    receipt = ingest("stream,id,y,a", "North Sea,r1,1,2", f"{other},r1,1,2")
    assert f'"North Sea" and "{other}" differ only in case or spacing' in str(receipt)


def test_wild_outcomes_are_counted_in_a_long_file_and_in_a_daily_one(ledger):
    table = forecasts(300, times=True).to_pandas()
    table.loc[[40, 200, 299], "y"] = -999.0
    assert [ledger.ingest(part).wild for part in (table[:298], table[298:299], table[299:])] == [2, 0, 1]


def test_only_outcomes_that_find_no_round_at_all_are_unmatched(ledger, tmp_path):
    (today := tmp_path / "today.csv").write_text("time,a\n2024-01-02,1.5\n2024-01-03,2.5\n")
    ledger.ingest([{"time": "2024-01-01", "a": 3.5}], outcome="y")
    for older, unmatched in [("", 0), ("2023-12-31,9\n", 1)]:
        (actual := tmp_path / "actual.csv").write_text(f"time,y\n{older}2024-01-01,3\n2024-01-02,1\n")
        receipt = ledger.ingest(today, actual)
        assert (receipt.unmatched, "passed over" in str(receipt)) == (unmatched, bool(unmatched))
    assert saol_es.export_table(ledger)["outcome"].to_pylist() == [3, 1, None]


def test_a_panels_file_of_outcomes_has_its_rows_counted(ledger):
    rounds = [{"unique_id": name, "ds": "2024-01-02"} for name in "xy"]
    ledger.ingest([row | {"cutoff": "2024-01-01", "a": 1.0} for row in rounds], outcome="y")
    receipt = ledger.ingest(pd.DataFrame(rounds).assign(y=2.0))
    assert (receipt.rows, receipt.settled) == (2, 2)
