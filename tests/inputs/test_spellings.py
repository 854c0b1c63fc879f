"""Numbers and times: each is read rightly, or refused with the option that settles it."""

import numpy as np
import pandas as pd
import pytest


def column_of(name, *cells, delimiter=","):
    others = ["a"] if name == "y" else ["a", "y"]
    rows = [[name, *others], *([f'"{cell}"', *["1"] * len(others)] for cell in cells)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1e-3", 0.001),
        ("+.5", 0.5),
        ("\u22122.5", -2.5),
        ("(2.5)", -2.5),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u00a0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,234,567", 1234567),
        ("-$2.50", -2.5),
        ("2,50 €", 2.5),
        ("0,125", 0.125),
        ("\uff11\uff12\uff0e\uff15", 12.5),
        ("TRUE", 1),
    ],
)
def test_a_number_is_read_as_written(load, cell, value):
    assert load(column_of("y", cell)).column("outcome") == [value]


@pytest.mark.parametrize(
    "cell", ["1.2.3", "12%", "-", "1 2", "1,23,4", "0x10", "1_000", "10²", "(-1)", "12,5"]
)
def test_a_typo_is_rejected(attempt, cell):
    result = attempt(column_of("y", "1.5", cell, "2.5"))
    assert (result.column("outcome"), result.rejected_lines) == ([1.5, 2.5], [3])


@pytest.mark.parametrize(
    ("delimiter", "cell", "values"), [(";", "1.234", (1.234, 1234)), (",", "1,234", (1234, 1.234))]
)
def test_a_mark_that_could_group_thousands_needs_the_option(attempt, load, delimiter, cell, values):
    text = column_of("y", "7", cell, delimiter=delimiter)
    result = attempt(text)
    assert (len(result.records), "line 3" in result.error, "--decimal" in result.error) == (1, True, True)
    assert tuple(load(text, decimal=mark).column("outcome")[1] for mark in ".,") == values


def test_other_numbers_settle_the_mark(load):
    assert load("y;a\n1,234;0,5\n").column("outcome") == [1.234]
    assert load("y;a\n 1,234e3 €;0,5\n").column("outcome") == [1234]
    assert load("y;a\n1.234;0.5\n").column("outcome") == [1.234]
    assert load("y;a\n1.234;2.000,5\n").column("outcome") == [1234]


def test_points_that_another_day_would_be_decimal_are_never_taken_as_thousands(attempt, load):
    assert load("y\ta\n1.234\t2\n").column("outcome") == [1.234]
    assert "--decimal" in attempt("y\ta\n1.234\t2.000,5\n").error


def test_the_mark_never_changes_within_a_source(attempt, block_bytes):
    block_bytes(1)
    result = attempt("y\ta\n1.5\t2\n2,5\t3,5\n")
    assert (result.column("outcome"), result.rejected_lines) == ([1.5], [3])


def test_every_missing_number_has_the_same_bits(load):
    rows = ("r1,,-nan,-NaN,1", "r1,,,,1")
    first, second = (next(load(f"id,time,y,a,b\n{row}\n").ledger.history().stream().events()) for row in rows)
    assert first.records.tobytes() == second.records.tobytes()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:00:00.000000000Z",
        "2024-01-31 15:00+01:00",
        "2024-01-31 14:00:00 UTC",
        "2024/01/31 14:00",
        "31/01/2024 14:00",
        "31.01.2024, 14:00:00",
        "1/31/24 2:00 PM",
        "1/31/24 9:00:00 AM -05:00",
        "1/31/24 2:00 am -12:00",
        "31-Jan-24 14:00",
        "January 31st, 2024 2:00pm",
        "Wed, 31 Jan 2024 09:00:00 -0500",
        "Wed Jan 31 14:00:00 2024",
        "Wed 31.01.2024 14:00",
        "31JAN2024 14:00",
        "20240131T14:00Z",
        "20240131T1400",
        "202401311400",
        "1706709600",
        "1706709600000",
    ],
)
def test_a_time_is_read_as_written(load, cell):
    assert load(column_of("time", cell)).column("time") == ["2024-01-31T14:00:00Z"]


@pytest.mark.parametrize("cell", ["20240401", "2024-04", "2024Q2", "Apr 2024", "2024M04", "2024-03-31 24:00"])
def test_a_period_is_its_first_moment(load, cell):
    assert load(column_of("date", cell)).column("time") == ["2024-04-01T00:00:00Z"]


@pytest.mark.parametrize("cell", ["2024-02-30", "31 Jan", "14:00", "2024-01-31 25:00", "soon"])
def test_a_bad_time_is_rejected(attempt, cell):
    result = attempt(column_of("time", "2024-01-01", cell))
    assert (result.rejected_lines, "is not a time" in result.rejects[0].reason) == ([3], True)


@pytest.mark.parametrize("cell", ["2024-01-31 14:00-15:00", "31.01.2024 22:45-23:00"])
def test_a_range_of_hours_is_not_taken_for_an_offset(attempt, load, cell):
    assert "write it with spaces" in attempt(column_of("time", cell)).error
    assert load(column_of("time", f"{cell[:-6]} - {cell[-5:]}")).column("time")[0][11:16] == cell[-11:-6]


@pytest.mark.parametrize(
    ("cell", "option", "day"),
    [
        ("01/02/2024", {"date_order": "dmy"}, "2024-02-01"),
        ("01/02/2024 00:00", {"date_order": "mdy"}, "2024-01-02"),
        ("17/08/02", {"date_order": "ymd"}, "2017-08-02"),
        ("1968:04", {"date_format": "%Y:%q"}, "1968-10-01"),
        ("1968", {"date_format": "%Y"}, "1968-01-01"),
        ("2024013100", {"date_format": "%Y%m%d%H"}, "2024-01-31"),
        ("45322", {"time_unit": "excel"}, "2024-01-31"),
        ("86400", {"time_unit": "s"}, "1970-01-02"),
    ],
)
def test_an_ambiguous_time_names_the_option_that_settles_it(attempt, load, cell, option, day):
    text = column_of("time", cell)
    assert "--" + next(iter(option)).replace("_", "-") in attempt(text).error
    assert load(text, **option).column("time") == [f"{day}T00:00:00Z"]


def test_other_dates_settle_the_order(load):
    assert load(column_of("date", "01/02/2024", "13/02/2024")).column("time")[0].startswith("2024-02-01")
    assert load(column_of("date", "01/02/2024", "01/13/2024")).column("time")[0].startswith("2024-01-02")
    assert load(",y,a\n1968:04,1,3\n1969:01,2,3").column("time")[0].startswith("1968-10-01")
    assert load(",y,a\n1968:04,1,3\n1968:05,2,3").column("time")[0].startswith("1968-04-01")


def test_the_order_never_changes_within_a_source(attempt, block_bytes):
    block_bytes(1)
    result = attempt(column_of("date", "13/01/2024", "01/02/2024", "02/13/2024"))
    assert [time[:10] for time in result.column("time")] == ["2024-01-13", "2024-02-01"]
    assert "is not a date in the order dmy" in result.rejects[0].reason


def test_an_unnamed_column_of_digits_is_the_time_only_if_it_spells_dates(load):
    assert load(",y,a\n20240131,1,2\n").column("time") == ["2024-01-31T00:00:00Z"]
    assert load(",y,a\n10000131,1,2\n").records == [{"outcome": 1, "a": 2}]


def test_a_date_and_a_time_of_day_are_joined(load):
    assert load("Date,Time,y,a\n31/01/2024,14:30,1,2\n").records == [
        {"time": "2024-01-31T14:30:00Z", "outcome": 1, "a": 2}
    ]


def test_a_zone_applies_only_to_times_without_one(load):
    text = column_of("time", "2024-01-31 14:00", "2024-07-31 14:00", "2024-07-31 14:00Z")
    assert [time[11:16] for time in load(text, timezone="Europe/Berlin").column("time")] == [
        "13:00",
        "12:00",
        "14:00",
    ]


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_the_order_within_each_stream_settles_a_repeated_hour(load, block_bytes, size):
    block_bytes(size)
    rows = [f"{stream},2024-10-27 0{hour}:00,1,2\n" for hour in (1, 2, 2, 3) for stream in "ab"]
    times = load("stream,time,y,a\n" + "".join(rows), timezone="Europe/Berlin").column("time")
    assert [time[11:13] for time in times] == ["23", "00", "01", "02"] * 2


def test_a_lone_repeated_hour_and_a_skipped_hour_are_explained(attempt):
    result = attempt(column_of("time", "2024-03-31 02:30", "2024-10-27 02:30"), timezone="Europe/Berlin")
    assert "the clock goes forward and skips that hour" in result.rejects[0].reason
    assert 'line 3, column "time": "2024-10-27 02:30" happens twice' in result.error


def test_a_format_does_not_make_a_day_of_30_february(attempt):
    assert (
        "is not a time" in attempt(column_of("time", "2024.02.30"), date_format="%Y.%m.%d").rejects[0].reason
    )


def hours(result):
    return [time[8:13] for time in result.column("time")]


def test_a_lone_repeated_hour_is_placed_by_the_option(load):
    text = column_of("time", "2024-10-27 02:30")
    for which, hour in (("first", "27T00"), ("second", "27T01")):
        assert hours(load(text, timezone="Europe/Berlin", repeated_hour=which)) == [hour]


def test_a_repeated_hour_is_placed_only_by_an_order_that_means_something(load, attempt):
    def clock(*order):
        return column_of("time", *(f"2024-10-27 0{hour}:00" for hour in order))

    assert hours(load(clock(3, 2, 2, 1), timezone="Europe/Berlin", arrival_order=True)) == [
        "27T02",
        "27T01",
        "27T00",
        "26T23",
    ]
    assert (
        "--repeated-hour"
        in attempt(clock(5, 1, 4, 2, 2, 3, 0), timezone="Europe/Berlin", arrival_order=True).error
    )


def test_around_a_clock_change_nothing_counts_as_known_too_soon(load):
    text = "time,issued,known,y,a\n2024-10-28,2024-10-27 02:30,2024-10-27 02:30,1,2\n"
    (record,) = load(text, timezone="Europe/Berlin").records
    assert (record["issued"][11:16], record["known"][11:16]) == ("00:30", "01:30")


def test_a_zones_abbreviation_is_read_within_that_zone(load, attempt):
    text = column_of("time", "2024-11-03 01:00 EDT", "11/3/2024 1:00 AM (EST)", "2024-07-13 01:00 EST")
    assert hours(load(text, timezone="America/New_York", date_order="mdy", arrival_order=True)) == [
        "03T05",
        "03T06",
        "13T06",
    ]
    assert 'EDT" ends in an abbreviation' in attempt(text).error
    assert "the zone that uses it" in attempt(text, timezone="Europe/Berlin").error


@pytest.mark.parametrize(
    "cell",
    [
        "31.01.2024 00:00 - 31.01.2024 01:00",
        "2024-01-31 00:00 \u2013 01:00",
        "2024-01-31T00:00Z/2024-01-31T01:00Z",
        "2024-01-31 to 2024-02-06",
        "31/01/2024 01:00:00 +01:00 - 31/01/2024 02:00:00 +01:00",
    ],
)
def test_a_range_is_its_first_moment(load, cell):
    assert load(column_of("time", cell)).column("time") == ["2024-01-31T00:00:00Z"]


def test_an_export_that_states_its_zone_is_read_in_it(load):
    rows = ["03.03.2024 01:00,1", "31.03.2024 02:00,", "27.10.2024 02:00,n/e", "27.10.2024 02:00,3"]
    result = load(
        "Time (CET/CEST),load\n" + "".join(f"{row.replace(',', ' - 03:00,')}\n" for row in rows), outcome="y"
    )
    assert (hours(result), result.skipped) == (["03T00", "27T00", "27T01"], 1)
    assert result.ledger.history().zone == "Europe/Brussels"


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("date,hour", ["2024-01-31,0", "2024-01-31,23"], {}),
        ("Date,Hour", ["31/01/2024,1", "31/01/2024,24"], {}),
        ("date,Hour Ending", ["2024-01-31,1", "2024-01-31,24"], {}),
        ("date,hour", ["2024-01-31,00:00-01:00", "2024-01-31,23:00-24:00"], {}),
        ("date,hour", ["2024-01-31 00:00:00,0:00", "2024-01-31 00:00:00,11:00 PM"], {}),
        ("year,month,day,hour", ["2024,1,31,0", "2024.0,01,31,23"], {}),
        ("fecha,hora", ["2024-01-31,1", "2024-01-31,24"], {"time": "fecha,hora"}),
    ],
)
def test_a_date_and_an_hour_are_joined(load, header, rows, options):
    result = load(f"{header},y,a\n" + "".join(f"{row},1,2\n" for row in rows), **options)
    assert (hours(result), result.names) == (["31T00", "31T23"], ("a",))


def test_a_log_that_joined_two_columns_takes_one_that_holds_both_but_not_half(load, attempt):
    first = load("date,hour,y,a\n2024-01-31,0,1,2\n")
    assert hours(load("date,y,a\n2024-01-31 05:00,1,2\n", after=first)) == ["31T00", "31T05"]
    assert 'no column "hour"' in attempt("date,y,a\n2024-02-01,1,2\n", after=first).error


def test_hours_that_could_count_from_0_or_1_need_the_option(attempt, load):
    text = "date,hour,y,a\n2024-01-31,5,1,2\n"
    assert "--first-hour" in attempt(text).error
    assert [hours(load(text, first_hour=first)) for first in (0, 1)] == [["31T05"], ["31T04"]]
    assert "the clock goes back" in attempt(text + "2024-01-31,25,1,2\n", first_hour=1).rejects[0].reason


def test_a_year_and_its_parts_are_a_time(load, attempt):
    assert load("YEAR,QUARTER,y,a\n1968,4,1,2\n").column("time") == ["1968-10-01T00:00:00Z"]
    assert load("year,y,a\n2005-06-30,1,2\n").column("time") == ["2005-06-30T00:00:00Z"]
    result = attempt("year,month,day,y,a\n2023,2,29,1,2\n2023,13,1,1,2\n")
    assert result.rejected_lines == [2, 3]
    assert 'column "year,month,day": "2023-02-29" is not a time' in result.rejects[0].reason
    assert load("year,y\n2005,1\n", problem="regression").records == [{"year": 2005, "outcome": 1}]


MONDAYS = ["2020-12-28T00:00:00Z", "2021-01-04T00:00:00Z", "2024-03-04T00:00:00Z", "2024-12-30T00:00:00Z"]


@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        *(("date", spelling) for spelling in ("{0} W{1}", "{0}-W{1:02}", "{0}w{1:02}", "Week {1} {0}")),
        *(("year,week", "{0},{1}"), ("ISO Year,ISO Week", "{0}.0,W{1:02}")),
    ],
)
def test_a_year_and_a_week_are_an_iso_week(attempt, header, spelling):
    weeks = [(2020, 53), (2021, 1), (2024, 10), (2024, 53), (2025, 1)]
    result = attempt(
        f"{header},y,a\n" + "".join(f"{spelling.format(*week)},1,2\n" for week in weeks), time=header
    )
    assert (result.column("time"), result.rejected_lines) == (MONDAYS, [5])


@pytest.mark.parametrize(("date_format", "day"), [("%Y W%W", "10"), ("%Y W%U", "09"), ("%G W%V", "03")])
def test_a_format_with_a_week_and_no_day_gives_the_first_day_of_that_week(load, date_format, day):
    times = load(column_of("date", "2025 W10"), date_format=date_format).column("time")
    assert times == [f"2025-03-{day}T00:00:00Z"]


@pytest.mark.parametrize(
    ("date_format", "cell"), [("%d.%m.", "31.01."), ("%Y %d", "2024 31"), ("%Y-%m %H", "2024-01 14")]
)
def test_a_format_that_leaves_the_date_open_is_refused(attempt, date_format, cell):
    assert "must give the year" in attempt(column_of("date", cell), date_format=date_format).error


@pytest.mark.parametrize("part", ["epiweek", "doy", "period"])
def test_an_unknown_part_of_a_year_is_not_taken_for_a_month(attempt, load, part):
    text = f"year,{part},y,a\n2024,10,1,2\n"
    assert "--date-format" in attempt(text, time=f"year,{part}").error
    assert load(text, time=f"year,{part}", date_format="%Y %j").column("time") == ["2024-01-10T00:00:00Z"]


@pytest.mark.parametrize(
    ("name", "options"), [("fiscal_year", {}), ("FY", {}), ("season", {"date_format": "%Y"})]
)
def test_years_stand_beside_dates_of_issue(load, name, options):
    (record,) = load(f"{name},issued,y,a\n2020,2019-02-01,1,2\n", time=name, **options).records
    assert (record["time"], record["issued"]) == ("2020-01-01T00:00:00Z", "2019-02-01T00:00:00Z")


def test_a_date_at_the_end_of_the_calendar_costs_only_its_row(attempt):
    assert attempt(column_of("date", "31 Jan 2024", "31 Dec 9999")).rejected_lines == [3]


def test_a_marker_for_missing_numbers_is_matched_by_value_or_by_text(load):
    text = "id,y,a,b\n-999,-999.0,-,1\n"
    assert load(text, missing=["-999", "-"]).records == [{"id": "-999", "b": 1}]
    frame = pd.DataFrame({"y": np.float32([-999.9]), "a": [2]})
    assert (
        load(frame, missing=-999.9).records
        == load(frame, after=load(frame, missing=-999.9)).records
        == [{"a": 2}]
    )
    assert load("y,a\n?,2\n", problem="classification", missing="?").records == [{"a": 2}]
