"""Delimited text as people and spreadsheets save it."""

import csv
import gzip
import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saol_es.model.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_NAME_BYTES

HEADER, FIRST, SECOND = "time,y,gam,gbm", "2024-01-30,1.5,2.25,", "2024-01-31,-3,4,5.5"
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
RECORDS = [
    {"time": "2024-01-30T00:00:00Z", "outcome": 1.5, "gam": 2.25},
    {"time": "2024-01-31T00:00:00Z", "outcome": -3, "gam": 4, "gbm": 5.5},
]
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": "time y gam gbm\n2024-01-30 1,5 2,25 NA\n2024-01-31 -3 4 5,5\n",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": f'{HEADER}\n2024-01-30,"1,5","2,25",\n2024-01-31,-3,4,"5,5"\n',
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "titles": "Load, by day, in MW\n\nDate,2024-02-01\nRows,2\n" + CLEAN,
    "padded title": "Load,,,\n,,,\n" + CLEAN,
    "group names": ",,models,\n" + CLEAN,
    "comment header": "# " + CLEAN,
    "blank rows": f"\n{HEADER}\n\n{FIRST}\n  \n,,,\n{SECOND}\n,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "short rows": f"{HEADER}\n{FIRST[:-1]}\n{SECOND}\n",
    "header case": CLEAN.replace(HEADER, " Time ,Y, gam ,gbm"),
    "NA": CLEAN.replace("25,", "25,NA"),
    "#N/A": CLEAN.replace("25,", "25, #N/A "),
    "pandas index": f",{HEADER}\n0,{FIRST}\n7,{SECOND}\n",
    "pandas index saved twice": f",Unnamed: 0,{HEADER}\n0,0,{FIRST}\n1,1,{SECOND}\n",
    "pandas time index": CLEAN.removeprefix("time"),
    "R write.csv": f'"",{HEADER}\n"1",{FIRST}\n"2",{SECOND}\n',
    "R write.table": f'{HEADER}\n"1",{FIRST}\n"2",{SECOND}\n',
    "R write.table with spaces": f'{HEADER}\n"1",{FIRST}NA\n"2",{SECOND}\n'.replace(",", " "),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_gives_the_clean_result(load, way):
    assert load(SAVED[way]).records == RECORDS


def test_titles_are_skipped_without_a_known_name_to_go_by(load):
    assert load("Losses\n\na,b\n0,1\n", problem="experts").records == [{"a": 0, "b": 1}]


def test_names_may_be_numbers(load, attempt):
    assert load("y,1.5,2.5\n1,2,3\n").names == ("1.5", "2.5")
    assert "line 1: there is no header" in attempt("0.1,0.9\n1,0\n", problem="experts").error
    assert load("0.1,0.9\n1,0\n", problem="experts", skip_rows=0).records == [{"0.1": 1, "0.9": 0}]


def test_skipped_rows_still_count_as_lines(attempt):
    result = attempt("y,old\n1,2\ny,new\n3,4\n5,oops\n", skip_rows=2)
    assert (result.records, result.rejected_lines) == ([{"outcome": 3, "new": 4}], [5])


def test_a_header_alone_gives_its_roles_and_no_rows(load):
    result = load(HEADER)
    assert (result.records, result.roles.outcome, result.names) == ([], "y", ("gam", "gbm"))


@pytest.mark.parametrize("size", [1, 20, 1 << 20])
def test_a_reject_has_its_physical_line_and_reading_goes_on(attempt, block_bytes, size):
    block_bytes(size)
    result = attempt('Prices\n\nid,y,gbm\n"two\nlines",1,2\n\nb,3,1.2.3\nc,4,5\n', "prices.csv")
    (reject,) = result.rejects
    assert reject.reason == 'prices.csv, line 7, column "gbm": "1.2.3" is not a number.'
    assert reject.text == "b,3,1.2.3"
    assert result.column("id") == ["two\nlines", "c"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b,1,2,3", "4 cells, but the header has 3"),
        ("Source: the grid", "only 1 of the header's 3 cells"),
        ('"b,1,2', "never closed"),
        ("b,1,#DIV/0!", '"#DIV/0!" is not a number'),
        ("b\0,1,2", "NUL"),
        ("b" * (MAX_NAME_BYTES + 1) + ",1,2", "limit of 1,024 bytes"),
        ("b,1," + "2" * 3 * MAX_LINE_BYTES, "limit of 1,048,576 bytes"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("size", [1 << 16, 1 << 23])
def test_a_bad_row_costs_only_itself(attempt, block_bytes, line, cause, size):
    block_bytes(size)
    result = attempt(f'id,y,a\na,1,2\n{line}\nc,1,2\n"d",1,2\n')
    assert (result.rejected_lines, cause in result.rejects[0].reason) == ([3], True)
    assert result.column("id") == ["a", "c", "d"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,y,a\nr1,1,2\nr2,1", "cut off"),
        ('id,y,a\nr1,1,2\nr2,1,"2\n', "never closed"),
        ("id,y,a\nr1,1,2\nTotal,1,2\n", "totals"),
        ("stream,date,y,a\nnorth,2024-01-01,1,2\nTotal,,1,2\n", "totals"),
        ("y,a,\n1,2,\n1,2,3\n", "column with no name"),
    ],
)
def test_a_last_row_that_is_no_round_is_rejected(attempt, text, cause):
    result = attempt(text)
    assert (len(result.records), [cause in reject.reason for reject in result.rejects]) == (1, [True])


def test_a_stream_may_be_called_total(load):
    text = "stream,date,y,a\nnorth,2024-01-01,1,2\nTotal,2024-01-01,1,2\n"
    assert load(text).column("stream") == ["Total", "north"]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n \n", "is empty"),
        ("y,a,a \n1,2,3\n", 'more than one column is called "a"'),
        (CLEAN.encode("utf-16"), "--encoding"),
        ("y,a\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("Dear all\nthe file is late\nmore soon\n", "which is no number"),
        (b"PK\x03\x04\x14\x00", "cannot be read as a workbook"),
        (b"PAR1\x15\x04 and no more", "cut off, damaged or not Parquet"),
        ("y" * 2 * MAX_LINE_BYTES, "line 1: it is longer than the limit"),
        (",".join(f"e{n}" for n in range(MAX_COLUMNS + 1)), "limit of 10,000"),
        ('[{"y": 1}]', "one JSON array"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_fault_of_the_whole_file_is_named(attempt, contents, cause):
    assert cause in attempt(contents).error


def test_a_path_that_is_not_a_file_is_named(attempt, tmp_path):
    assert "nothing.csv cannot be read" in attempt(tmp_path / "nothing.csv").error
    assert "a folder with no file" in attempt(tmp_path).error


def test_undecodable_bytes_are_refused_with_their_line(attempt, load):
    contents = "stream,y,a\nBonn,1,3\nKöln,2,3\n".encode("cp1252")
    result = attempt(contents)
    assert (len(result.records), "line 3" in result.error, "--encoding" in result.error) == (0, True, True)
    assert load(contents, encoding="cp1252").column("stream") == ["Bonn", "Köln"]


def test_a_line_end_may_straddle_blocks_of_plain_text(attempt, block_bytes):
    block_bytes(1)
    assert attempt("y,a\r\n1,2\r3,oops\r\n").rejected_lines == [3]


@pytest.mark.parametrize("size", [1, 2, 3, 1 << 20])
def test_characters_and_line_ends_may_straddle_blocks(attempt, block_bytes, size):
    block_bytes(size)
    text = "stream,y,a\r\nKöln,1,3\r\n\r\n東京,2,3\r\nBonn,2,oops\r\n"
    result = attempt(text.encode("utf-16"), encoding="utf-16")
    assert (result.rejected_lines, result.column("stream")) == ([5], ["Köln", "東京"])


def test_a_cut_gzip_file_gives_only_whole_rows_and_then_an_error(attempt, block_bytes):
    block_bytes(1_000)
    ids = [os.urandom(8).hex() for _ in range(2_000)]
    packed = gzip.compress(("y,a,id\n" + "".join(f"1,2,{id}\n" for id in ids)).encode())
    result = attempt(packed[: len(packed) // 2])
    assert "gzipped, but cut off" in result.error
    assert len(result.records) > 500
    assert result.column("id") == ids[: len(result.records)]


@pytest.mark.parametrize(
    "option",
    [{"encoding": "klingon"}, {"timezone": "Mars/Olympus"}, {"delimiter": "ab"}, {"date_order": "x"}],
)
def test_a_bad_option_is_named(attempt, option):
    assert attempt(CLEAN, **option).error.startswith("--" + next(iter(option)).replace("_", "-"))


@given(
    st.lists(
        st.tuples(st.text('ab,;"\n é', min_size=1), st.floats(-1e50, 1e50)),
        min_size=1,
        max_size=8,
        unique_by=lambda row: row[0],
    ),
    st.sampled_from(",;\t"),
    st.integers(1, 200),
)
def test_what_the_csv_module_writes_is_read_back_in_blocks_of_any_size(
    load, block_bytes, rows, delimiter, size
):
    block_bytes(size)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "a"), *rows])
    result = load(text.getvalue(), decimal=".", outcome="y")
    assert result.records == [{"id": id, "a": value} for id, value in rows]
