"""Workbooks, which give what the same table saved as CSV gives."""

import io
import sys
from datetime import date, datetime, time

import pandas as pd
import pytest
import xlsxwriter

FORMATS = {date: "yyyy-mm-dd", datetime: "dd/mm/yy hh:mm", time: "hh:mm"}


def workbook(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(saved := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows, corner[0]):
                for column, cell in enumerate(cells, corner[1]):
                    if str(cell).startswith("#"):
                        sheet.write_formula(row, column, "=1/0", None, cell)
                    else:
                        sheet.write(
                            row, column, cell, book.add_format({"num_format": FORMATS.get(type(cell), "0.0")})
                        )
    return saved.getvalue()


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
@pytest.mark.parametrize("decimal", [None, ","])
def test_a_sheet_gives_its_cells_at_full_precision(load, corner, decimal):
    rows = [
        ["Load, by day"],
        [],
        ["time", "id", "y", "gam\nmodel", "b"],
        [date(2024, 2, 1), "007", 1.234, "#N/A", 2],
        [datetime(2024, 2, 1, 14, 30), 17, 1 / 3, 4],
    ]
    result = load(workbook(corner, Notes=[["Made in 2024"]], Load=rows, Empty=[]), "in.xlsx", decimal=decimal)
    assert result.records == [
        {"time": "2024-02-01T00:00:00Z", "id": "007", "outcome": 1.234, "b": 2},
        {"time": "2024-02-01T14:30:00Z", "id": "17", "outcome": 1 / 3, "gam model": 4},
    ]


def test_a_date_and_a_time_of_day_are_joined(load):
    saved = workbook(Load=[["Date", "Time", "y", "a"], [date(2024, 2, 1), time(14, 30), 1, 2]])
    assert load(saved, "in.xlsx").column("time") == ["2024-02-01T14:30:00Z"]


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
def test_an_error_in_a_cell_is_a_bad_record(attempt, corner):
    result = attempt(workbook(corner, Load=[["y", "a"], [1, 2], [1, "#DIV/0!"]]), "in.xlsx")
    assert result.rejects[0].reason == f'in.xlsx, row {corner[0] + 3}, column "a": "#DIV/0!" is not a number.'


def test_one_of_several_sheets_must_be_chosen(attempt, load):
    saved = workbook(North=[["y", "a"], [1, 2]], South=[["y", "a"], [3, 4]])
    assert 'the sheets "North", "South". Choose one with --sheet' in attempt(saved, "in.xlsx").error
    assert 'the sheets "North", "South"' in attempt(saved, "in.xlsx", sheet="West").error
    assert load(saved, "in.xlsx", sheet="south").column("outcome") == [3]
    assert "cannot be read as a workbook" in attempt(saved[:900], "in.xlsx").error


@pytest.mark.parametrize("corner", [(0, 0), (2, 3)])
def test_merged_cells_hold_for_each_of_their_rows(load, attempt, corner):
    series = pd.DataFrame({"y": [1, 2, 3], "a": 2}, pd.date_range("2024-01-01", periods=3, name="time"))
    frame = pd.concat({"DE": series, "FR": series * 2}, names=["stream"])
    frame.to_excel(saved := io.BytesIO(), engine="xlsxwriter", startrow=corner[0], startcol=corner[1])
    assert load(saved.getvalue(), "in.xlsx").records == load(frame).records
    unfilled = frame.reset_index().assign(stream=["DE", "", "", "FR", "", ""]).to_csv(index=False)
    assert 'line 3, column "stream": an empty cell follows' in attempt(unfilled).error


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not limit the reader's memory")
@pytest.mark.parametrize("stray", ["CA1048576", "XFD1048576", "XFD2000"])
def test_a_stray_cell_far_from_the_table_is_refused(attempt, stray):
    with xlsxwriter.Workbook(saved := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "a"])
        sheet.write_row(1, 0, [1, 2])
        sheet.write(stray, "x")
    assert "a stray cell lies far from the table" in attempt(saved.getvalue(), "in.xlsx").error
