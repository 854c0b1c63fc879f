"""Delivery is at least once, so a repeat must change nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from workbench import forecasts, hashes, hashes_of, rounds_of

import saol_es
from saol_es import ConflictError, InputError

IDENTITIES = [{"ids": True}, {"times": True}, {}, {"ids": True, "times": True}]


def column(ledger, name):
    return saol_es.export_table(ledger)[name].to_pylist()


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


@pytest.mark.parametrize("identity", IDENTITIES)
@pytest.mark.parametrize("size", [20, 5000])
@pytest.mark.parametrize("streams", [0, 3])
def test_a_batch_delivered_twice_around_a_restart_changes_nothing(tmp_path, identity, size, streams):
    table = forecasts(size, streams=streams, absent=0.1, **identity)
    for repeats in (0, size):
        with saol_es.open(tmp_path / "log") as ledger:
            receipt = ledger.ingest(table)
        assert (receipt.added, receipt.repeats) == (size - repeats, repeats)
        assert hashes(tmp_path / "log") == hashes_of(table)


@pytest.mark.parametrize("identity", IDENTITIES)
@pytest.mark.parametrize("size", [20, 500])
def test_a_file_that_has_grown_adds_only_its_new_rows(ledger, identity, size):
    table = forecasts(size, **identity)
    ledger.ingest(table.slice(0, size // 2))
    assert ledger.ingest(table).added == size // 2
    assert hashes(ledger) == hashes_of(table)


@pytest.mark.parametrize("identity", IDENTITIES[:2])
def test_overlapping_exports_add_only_what_is_new(identity):
    table = forecasts(900, **identity)
    assert hashes_of(table.slice(0, 400), table.slice(200, 400), table.slice(590)) == hashes_of(table)


def test_columns_are_matched_by_name(ledger):
    table = forecasts(40, times=True)
    assert hashes_of(
        table.slice(0, 20), table.slice(10).select(["e2", "time", "e0", "y", "e1"])
    ) == hashes_of(table)


def test_the_interleaving_of_streams_does_not_change_the_head():
    table = forecasts(300, streams=4, times=True)
    assert hashes_of(table) == hashes_of(table.sort_by([("stream", "descending"), ("time", "ascending")]))


def test_another_source_with_no_ids_is_refused_unless_appended(ledger):
    first, second, third = (forecasts(30, seed=seed) for seed in range(3))
    ledger.ingest(first)
    with pytest.raises(ConflictError, match=r"round 1 is in the log with .*append=True"):
        ledger.ingest(second)
    # A crash after part of it, another source, and then each of them again.
    added = [
        ledger.ingest(part, append=True).added for part in (second.slice(0, 9), third, second, third, second)
    ]
    assert added == [9, 30, 21, 0, 0]


def test_an_appended_source_that_only_begins_like_an_earlier_one_is_all_new(ingest):
    ingest("y,a", "1,2", "3,4", append=True)
    assert ingest("y,a", "1,2", "5,6", append=True).added == 2


def test_a_daily_file_settles_yesterday_and_decides_today(ledger, ingest):
    ingest("time,y,a,b", "2024-01-01,,1,2")
    receipt = ingest("time,y,a,b", "2024-01-01,1.5,1,2", "2024-01-02,,3,4")
    assert (receipt.settled, receipt.added, saol_es.status(ledger).pending) == (1, 1, 1)
    assert ingest("time,y", "2024-01-02,3.5", "2024-01-03,").settled == 1
    assert column(ledger, "outcome") == [1.5, 3.5]


def test_a_revised_outcome_is_a_conflict_unless_corrections_are_asked_for(ledger, ingest):
    ingest("id,y,a", "r1,5,1")
    assert ingest("id,y", "r1,5").repeats == 1
    with pytest.raises(
        ConflictError, match=r"""line 2, column "y": round 1 \('r1'\) already has the outcome 5, not 7"""
    ):
        ingest("id,y", "r1,7")
    assert ingest("id,y", "r1,7", corrections=True).corrected == 1
    # The old file again is a repeat, and does not undo the correction.
    assert ingest("id,y,a", "r1,5,1").superseded == 1
    assert column(ledger, "outcome") == [7]


def test_a_revised_forecast_is_refused_by_name(ingest):
    ingest("time,y,a,b", "2024-01-01,1,2,3")
    with pytest.raises(
        ConflictError, match=r'column "b": round 1 \(at 2024-01-01T00:00:00Z\) is in the log with 3'
    ):
        ingest("time,y,a,b", "2024-01-01,1,2,4", corrections=True)


def test_absent_equals_missing(ingest):
    ingest("id,y,a,b", "r1,1,2,")
    assert ingest("id,y,a", "r1,1,2").repeats == 1


def test_an_outcome_before_its_decision_is_refused_by_name(ingest):
    ingest("id,y,a", "r1,,1")
    with pytest.raises(InputError, match="there is no round 'r9'"):
        ingest("id,y", "r9,5")


def test_an_id_that_comes_twice_in_one_file_is_one_round(ingest):
    receipt = ingest("id,y,a", "r1,,1", "r2,4,2", "r1,3,1", "r2,4,2")
    assert (receipt.added, receipt.settled, receipt.repeats) == (2, 1, 1)


def test_ids_whose_hashes_collide_are_still_told_apart(ledger, monkeypatch):
    monkeypatch.setattr("saol_es.history.ids._hash_into", lambda _, into: into.fill(7))
    table = forecasts(100, ids=True)
    receipts = [ledger.ingest(part) for part in (table.slice(0, 70), table.slice(70), table)]
    assert [receipt.added for receipt in receipts] == [70, 30, 0]


TIED = ["2024-01-01,1,0.1", "2024-01-01,0,0.2", "2024-01-01,1,0.3", "2024-01-01,0,0.4", "2024-01-02,1,0.5"]


@pytest.mark.parametrize("cut", range(1, 4))
@pytest.mark.parametrize("way_out", ["append", "send all"])
def test_more_rounds_of_a_stored_time_are_refused_until_they_are_known_to_be_new(
    ledger, ingest, cut, way_out
):
    ingest("time,y,a", *TIED[:cut])
    with pytest.raises(ConflictError, match=r"append=True, or send it with all the rounds"):
        ingest("time,y,a", *TIED[cut:])
    taken = ingest("time,y,a", *TIED[cut:], append=True) if way_out == "append" else ingest("time,y,a", *TIED)
    assert taken.added == 5 - cut
    assert [ingest("time,y,a", *lines).added for lines in (TIED[:cut], TIED)] == [0, 0]
    if way_out == "append":
        assert ingest("time,y,a", *TIED[cut:], append=True).added == 0
    assert column(ledger, "outcome") == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("stop", [2, 3])
def test_appended_rows_that_may_overlap_their_times_rounds_are_refused(ledger, ingest, stop):
    ingest("time,y,a", *TIED[:2])
    with pytest.raises(ConflictError):
        ingest("time,y,a", *TIED[1:stop], append=True)
    assert len(column(ledger, "outcome")) == 2


def test_another_forecast_from_the_same_issue_is_not_advised_to_be_appended(ingest):
    ingest("time,issued,y,a", "2024-01-02,2024-01-01,,1")
    with pytest.raises(ConflictError, match="cannot change") as refusal:
        ingest("time,issued,y,a", "2024-01-02,2024-01-01,,2")
    assert "append" not in str(refusal.value)


def test_a_log_from_before_format_3_knows_a_file_that_begins_within_a_tie():
    rows = [{"time": "2024-01-01", "y": number % 2, "a": 0.1 * number} for number in range(4)]
    with saol_es.open(":memory:", format=2, revision=2) as ledger:
        assert [ledger.ingest(some).added for some in (rows, rows[2:], rows[::-1])] == [4, 0, 0]


def test_a_revised_row_of_an_overlapping_source_is_not_appended(ledger, ingest):
    ingest("time,y,a", "2024-01-01,1,2", "2024-01-02,1,2", append=True)
    revised = "time,y,a", "2024-01-01,1,2", "2024-01-02,5,2"
    with pytest.raises(ConflictError):
        ingest(*revised, append=True)
    assert (ingest(*revised, append=True, corrections=True).added, column(ledger, "outcome")) == (0, [1, 5])


def test_identical_tied_rows_are_separate_rounds_when_appended(ingest):
    lines = ["time,y,a", *["2024-01-01,1,0.5"] * 3]
    assert [ingest(*lines, append=append).added for append in (True, True, False)] == [3, 0, 0]


def test_settling_a_tied_round_needs_the_rows_before_it(ledger, ingest):
    ingest("time,y,a", "2024-01-01,,0.1", "2024-01-01,,0.2")
    with pytest.raises(InputError, match="2 rounds have the time"):
        ingest("time,y", "2024-01-01,1")
    with pytest.raises(ConflictError, match="in their order"):
        ingest("time,y,a", "2024-01-01,1,0.2")
    assert ingest("time,y,a", "2024-01-01,,0.1", "2024-01-01,1,0.2").settled == 1
    assert column(ledger, "outcome") == [None, 1]


def test_a_revised_row_in_a_tied_group_is_a_conflict(ingest):
    ingest("time,y,a", *TIED[:3])
    with pytest.raises(ConflictError):
        ingest("time,y,a", "2024-01-01,1,0.9", *TIED[1:3])


def test_a_clock_change_makes_two_rounds(ingest):
    rows = "2024-10-27T02:00+02:00,1,2", "2024-10-27T02:00+01:00,1,2"
    assert ingest("time,y,a", *rows, timezone="Europe/Berlin").added == 2


def test_a_newest_first_file_is_sorted_or_where_rows_are_counted_refused_whole():
    table = forecasts(10, times=True)
    backwards = table.sort_by([("time", "descending")])
    assert hashes_of(backwards) == hashes_of(table)
    with saol_es.open(":memory:", delay=0) as ledger:
        for options in ({}, {"rejects": True}):
            with pytest.raises(InputError, match=r"newest first(.|\n)*Nothing was written"):
                ledger.ingest(backwards, **options)
        ledger.ingest(table)
        assert hashes(ledger) == hashes_of(table, delay=0)


def test_rows_out_of_time_order_are_taken_only_when_asked(ingest):
    lines = ["time,y,a", "2024-01-01,1,2", "2024-01-03,1,2", "2024-01-04,1,2", "2024-01-02,1,2"]
    ingest(*lines[:-1])
    with pytest.raises(InputError, match=r"line 5.*arrival_order=True"):
        ingest(*lines)
    assert ingest(*lines, arrival_order=True).added == 1


messages = st.tuples(st.integers(0, 7), st.sampled_from(["decision", "outcome", "round"]), st.integers(1, 2))


@given(st.lists(messages, min_size=1, max_size=30), st.data(), st.sampled_from(["id", "time"]))
def test_a_feed_gives_the_same_log_however_it_is_cut(tmp_path_factory, sent, data, identity):
    lines = []
    for number, kind, outcome in sent:
        fields = [f'"id": "r{number}"' if identity == "id" else f'"time": "2024-01-0{number + 1}"']
        fields += [f'"e{number % 3}": {number}.5'] * (kind != "outcome") + [f'"y": {outcome}'] * (
            kind != "decision"
        )
        lines.append("{" + ", ".join(fields) + "}\n")
    results = []
    for cuts in ([], sorted(data.draw(st.sets(st.integers(1, len(lines)))))):
        feed = tmp_path_factory.mktemp("feed") / "feed.jsonl"
        with saol_es.open(":memory:") as ledger:
            for cut in [*cuts, len(lines)]:
                with feed.open("a") as file:
                    file.write("".join(lines[:cut])[file.tell() :])
                ledger.follow(feed, until_idle=True)
            saol_es.verify(ledger)
            results.append((*hashes(ledger), saol_es.status(ledger).parked))
    assert results[0] == results[1]


def test_a_header_in_another_case_names_the_same_experts(ledger, ingest):
    ingest("time,y,gam,Zürich", "2024-01-01,1,2,3")
    receipt = ingest("Time,Y,GAM,ZU\u0308RICH", "2024-01-01,1,2,3", "2024-01-02,1,2,3")
    assert (receipt.added, receipt.new_columns, set(receipt.respelled.values())) == (1, (), {"Zürich", "gam"})


def test_a_feature_called_y_never_becomes_the_outcome(ledger, ingest):
    ingest("id,target,x,y", "r1,1,2,3", outcome="target")
    ingest("id,x,y", "r2,2,3")
    assert saol_es.status(ledger).pending == 1


def test_a_file_of_outcomes_does_not_change_the_stored_roles(ledger, ingest):
    ingest("id,actual,a", "r1,,3", outcome="actual")
    ingest("id,y", "r1,2")
    assert ingest("id,actual,a", "r2,1,3").columns == ("a",)
    assert column(ledger, "outcome") == [2, 1]


def test_a_record_of_null_forecasts_is_a_round_but_one_with_none_is_an_outcome(ledger):
    first = {"id": "r1", "y": 1, "a": 2}
    assert ledger.ingest([first, {"id": "r2", "y": 1, "a": None}]).undecided == 1
    with pytest.raises(InputError, match="no round 'r3'"):
        ledger.ingest([first, {"id": "r3", "y": 1}])


@pytest.mark.parametrize("rejects", [False, True])
def test_a_time_typed_too_late_is_held_back_so_that_it_can_be_mended(ingest, rejects):
    lines = ["time,y,a", "2024-01-01,1,2", "2042-01-02,1,2", "2024-01-03,1,2", "2024-01-04,1,2"]
    with pytest.raises(InputError, match="The first row is in the log"):
        ingest(*lines, rejects=rejects)
    assert ingest(*(line.replace("2042", "2024") for line in lines)).added == 3


def test_an_outcome_with_no_id_or_time_settles_nothing(ingest):
    ingest("id,y,a", "p,,1", "q,,1")
    with pytest.raises(InputError, match="must have its id, or its time"):
        ingest("id,y", ",77", "q,5")


def test_a_source_that_disagrees_by_position_stops_even_where_rows_are_set_aside(ingest):
    ingest("y,a", "1,1", "2,x", "3,3", rejects=True)
    with pytest.raises(ConflictError, match="by position"):
        ingest("y,a", "1,1", "2,2", "3,3", rejects=True)


def test_a_short_appended_source_is_a_repeat_only_directly_after_itself(ingest):
    files = [("1,1", "0,1"), ("1,1", "0,1"), ("0,1", "0,0"), ("1,1", "0,1")]
    assert [ingest("y,a", *lines, append=True, corrections=True).added for lines in files] == [2, 0, 2, 2]


@pytest.mark.parametrize(
    ("first", "second", "added"),
    [
        ([",1", "0,1", "1,1", "1,2"], [",1", "0,1", "1,1", "1,2"], 0),
        ([",1", "0,1", ",1", "1,2"], [",1", "0,1", "5,1", "1,2"], 0),
        ([",1", "1,"], [",1", "1,"], 0),
        (["1,1", "2,2"], ["1,1", "2,2", "3,3"], 1),
        ([",1", ",2"], [",1", ",2", "1,1", "2,2"], 0),
    ],
)
def test_tied_rows_are_their_times_rounds_in_order(ledger, ingest, first, second, added):
    receipts = [
        ingest("time,y,a", *(f"2024-01-01,{row}" for row in rows)) for rows in (first, second, second)
    ]
    assert [receipt.added for receipt in receipts[1:]] == [added, 0]
    assert saol_es.status(ledger).pending == 0


@pytest.mark.parametrize("rows", [["2,2", "1,1"], ["3,3", "1,1", "2,2"], ["2,2"]])
def test_tied_rows_in_another_order_are_refused_and_never_paired_by_value(ledger, ingest, rows):
    ingest("time,y,a", "2024-01-01,1,1", "2024-01-01,2,2")
    with pytest.raises(ConflictError, match="line 2"):
        ingest("time,y,a", *(f"2024-01-01,{row}" for row in rows))
    assert saol_es.status(ledger).rounds == 2


@pytest.mark.parametrize("batch_rows", [2, 100])
def test_in_order_of_arrival_a_time_that_comes_back_is_its_next_round(ingest, monkeypatch, batch_rows):
    monkeypatch.setattr("saol_es.inputs.cells._BATCH_ROWS", batch_rows)
    rows = [f"2024-01-0{day},1,{number}" for number, day in enumerate([1, 2, 1, 3, 2, 1])]
    added = [ingest("time,y,a", *some, arrival_order=True).added for some in (rows[:3], rows, rows)]
    assert added == [3, 3, 0]


@pytest.mark.parametrize("rows", [["1,", "3,"], ["1,1.1", "3,3.1"]])
def test_outcomes_that_fit_none_of_a_pending_tie_are_refused(ingest, rows):
    ingest("time,y,a", "2024-01-01,,1", "2024-01-01,,3")
    with pytest.raises(InputError):
        ingest("time,y,a", *(f"2024-01-01,{row}" for row in rows))


def test_each_pending_record_offers_its_own_experts():
    records = [
        {"id": "r1", "A": None, "B": None},
        {"id": "r2", "A": None},
        {"id": "r3", "Z": None},
        {"id": "r4"},
    ]
    with saol_es.open(":memory:", problem="experts") as ledger:
        ledger.ingest(records)
        offered = ~np.isnan(ledger.settings.layout.context(rounds_of(ledger).records))
        assert offered.tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 1], [1, 1, 1]]
        assert hashes(ledger) == hashes_of(*([record] for record in records), problem="experts")
        with pytest.raises(InputError, match="none has a loss here"):
            ledger.observe("r1", {"a": 0.3, "b": 0.5})


def test_a_renamed_outcome_or_a_missing_stream_column_is_refused(ingest):
    ingest("stream,id,y,a", "s,r1,1,2")
    with pytest.raises(InputError, match='outcome="actual"'):
        ingest("stream,id,actual,a", "s,r2,1,2")
    with pytest.raises(InputError, match='no column "stream"'):
        ingest("id,y,a", "r2,1,2")
    assert ingest("stream,id,a,b", "s,r2,1,2", outcome="y").added == 1


def test_the_time_zone_is_remembered(ingest):
    ingest("time,y,a", "2024-01-01 12:00,1,2", timezone="Europe/Berlin")
    assert ingest("time,y,a", "2024-01-01 12:00,1,2").repeats == 1


def test_a_delay_in_time_holds_any_number_of_rounds_and_needs_their_times():
    table = forecasts(6000, times=True)
    with saol_es.open(":memory:", delay="5000h") as ledger:
        ledger.ingest(table)
        weights = ledger.preview({"e0": 50, "e2": 50, "e1": 50}, time="2025-01-01").weights
        assert weights["e0"] > 1.2 * weights["e2"]
        with pytest.raises(InputError, match="has no time"):
            ledger.ingest(forecasts(3, ids=True), append=True)


def test_a_followed_file_that_was_empty_is_found_after_it_is_rotated(ledger, tmp_path):
    feed = tmp_path / "feed.jsonl"
    feed.touch()
    ledger.follow(feed, until_idle=True)
    for rotated in ("feed.jsonl.2", "feed.jsonl.1"):
        feed.write_text('{"a": 1, "y": 2}\n')
        feed.rename(tmp_path / rotated)
    feed.touch()
    assert ledger.follow(feed, until_idle=True).added == 2


def test_an_outcome_that_names_one_horizon_settles_the_others_too(ledger, ingest):
    ingest("cutoff,time,y,a", "2024-01-01,2024-01-03,,1", "2024-01-02,2024-01-03,,2")
    assert ledger.receive([b'{"cutoff": "2024-01-02", "time": "2024-01-03", "y": 5}']).settled == 2
