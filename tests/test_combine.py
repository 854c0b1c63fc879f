"""`combine` gives the future back with the decisions that a log would make."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import saol_es
from saol_es import ConflictError, InputError

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial"
ADDED = ["combined", "q0.1", "q0.9"]


def panel(frequency="D", horizons=2, ends=(0, 0, 0)):
    """A generated past and future, in which `high` is 1 too high. Series end so many steps early."""
    times, rows = pd.date_range("2020-01-01", periods=30 + horizons, freq=frequency), []
    for number, early in enumerate(ends):
        for cutoff in [*range(30 - horizons - early), 29 - early]:
            for at in range(cutoff + 1, cutoff + 1 + horizons):
                y = 100.0 * (number + 1) + at % 5
                row = {"unique_id": f"s{number}", "ds": times[at], "cutoff": times[cutoff], "y": y}
                rows.append(
                    row | {"high": y + 1 + at % 2 / 4, "low": y - 9 + at % 3, "ahead": cutoff == 29 - early}
                )
    table = pd.DataFrame(rows)
    is_future = table.pop("ahead")
    return table[~is_future], table[is_future].drop(columns="y")


def test_the_tutorials_tables_need_no_options():
    past, future = (pd.read_csv(TUTORIAL / f"{name}.csv") for name in ("cross_validation", "forecast"))
    result = saol_es.combine(past, future)
    pd.testing.assert_frame_equal(result.drop(columns=ADDED), future)
    assert result["combined"].between(result["q0.1"], result["q0.9"]).all()
    assert (result["combined"] - future["AR"]).abs().max() < 2


def test_rows_keep_their_order_index_and_types_and_the_future_is_untouched():
    past, future = panel()
    expected = saol_es.combine(past, future, quantiles=[0.1, 0.9])
    assert (expected["combined"] - future["high"] + 1).abs().max() < 1
    order = np.random.default_rng(0).permutation(len(future))
    shuffled = (
        future.iloc[order].astype({"unique_id": "category", "low": "float32"}).set_axis([7] * len(future))
    )
    before, result = shuffled.copy(), saol_es.combine(past[::-1], shuffled, quantiles=[0.1, 0.9])
    pd.testing.assert_frame_equal(result.drop(columns=ADDED), before)
    pd.testing.assert_frame_equal(shuffled, before)
    assert result[ADDED].values.tolist() == expected[ADDED].values[order].tolist()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        lambda frame: frame.set_index(["unique_id", "ds"]),
    ],
    ids=["polars", "lazy", "arrow", "indexed"],
)
def test_the_result_is_of_the_futures_library(convert):
    past, future = panel()
    future.loc[future.index[1], ["high", "low"]] = np.nan
    expected, result = convert(saol_es.combine(past, future)), saol_es.combine(convert(past), convert(future))
    assert type(result) is type(expected)
    if isinstance(result, pl.LazyFrame):
        result, expected = result.collect(), expected.collect()
    assert result.equals(expected)


@pytest.mark.parametrize("horizons", [1, 3])
@pytest.mark.parametrize("frequency", ["h", "D", "W", "MS", "ME", "QS", "YE"])
@pytest.mark.parametrize("names", [{}, {"unique_id": "series", "ds": "time"}], ids=["nixtla", "plain"])
def test_a_future_with_no_cutoff_gets_its_true_one(frequency, horizons, names):
    past, future = (table.rename(columns=names) for table in panel(frequency, horizons, ends=(0, 4)))
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(past)
        result = ledger.combine(future.drop(columns="cutoff"))
        assert ledger.combine(future)["combined"].equals(result["combined"])
        assert saol_es.status(ledger).pending == len(future)


def test_a_retry_gives_the_same_frame_even_after_its_outcomes(tmp_path):
    past, future = panel()
    future = future.drop(columns="cutoff")
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.ingest(past)
        first = ledger.combine(future, quantiles=[0.1, 0.9])
    with saol_es.open(tmp_path / "log") as ledger:
        ledger.observe(datetime(2020, 1, 31, tzinfo=UTC), 0.0, series="s1")
        head = saol_es.status(ledger).head
        pd.testing.assert_frame_equal(ledger.combine(future, quantiles=[0.1, 0.9]), first)
        assert list(ledger.combine(future, quantiles=[0.9]))[-2:] == ["combined", "q0.9"]
        with pytest.raises(ConflictError):
            ledger.combine(future.assign(high=future["high"] + 1))
        assert saol_es.status(ledger).head == head
    assert saol_es.verify(tmp_path / "log").rounds == len(past) + len(future)


def test_outcomes_in_the_future_are_not_read():
    past, future = panel()
    expected = saol_es.combine(past, future)["combined"]
    assert saol_es.combine(past, future.assign(y=future["low"] + 0.5))["combined"].equals(expected)


def test_a_model_that_only_the_past_has_is_absent(caplog):
    past, future = panel()
    result = saol_es.combine(past, future.drop(columns="low"))
    assert (result["combined"] - future["high"]).abs().max() < 3
    assert "no forecasts by low" in caplog.text


def test_a_column_that_only_the_future_has_is_refused_until_it_is_named():
    past, future = panel()
    priced, expected = future.assign(price=future["high"] + 2), saol_es.combine(past, future)["combined"]
    with pytest.raises(InputError, match="no forecasts by price"):
        saol_es.combine(past, priced)
    assert saol_es.combine(past, priced, ignore="price")["combined"].equals(expected)
    assert (saol_es.combine(past, priced, columns=["high", "low", "price"])["combined"] != expected).all()


def test_columns_with_other_names_are_given_once():
    names = {"unique_id": "sku", "ds": "day", "y": "sales"}
    past, future = panel()
    renamed = past.rename(columns=names), future.rename(columns=names).drop(columns="cutoff")
    result = saol_es.combine(*renamed, series="sku", time="day", outcome="sales")
    assert result["combined"].equals(saol_es.combine(past, future)["combined"])
    apart = saol_es.combine(past, future, stream="unique_id")
    assert (apart["combined"] - future["high"] + 1).abs().max() < 1


def test_a_bad_future_is_refused_whole():
    past, future = panel()
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(past)
        bad = {
            "row 6": future.assign(low=[1, 2, 3, 4, 5, np.inf]),
            "not list": [],
            "unique_id": future.iloc[:, 1:],
        }
        for cause, table in bad.items():
            with pytest.raises(InputError, match=cause):
                ledger.combine(table, quantiles=[0.5])
        assert (saol_es.status(ledger).pending, ledger.settings.quantiles) == (0, ())
        assert list(ledger.combine(future[:0])) == [*future, "combined"]


def test_a_future_may_not_be_issued_before_outcomes_that_the_log_holds_of_its_series():
    past, future = panel(ends=(0, 0, 5))
    ended = future[future["unique_id"] == "s2"]
    earlier = ended.assign(cutoff=ended["cutoff"] - pd.Timedelta("1D"))
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(past)
        with pytest.raises(InputError, match="knowledge of its future"):
            ledger.combine(earlier)
        assert saol_es.status(ledger).pending == 0
        assert ledger.combine(ended)["combined"].notna().all()


def test_a_one_step_future_is_one_round_whether_it_is_ingested_or_combined():
    past = [{"unique_id": "a", "ds": "2024-01-02", "cutoff": "2024-01-01", "m": 1.0, "n": 2.0}]
    future = pd.DataFrame([{"unique_id": "a", "ds": "2024-01-03", "m": 1.0, "n": 2.0}])
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(past, outcome="y")
        ledger.ingest([{"unique_id": "a", "ds": "2024-01-02", "y": 1.0}])
        ledger.ingest(future)
        ledger.combine(future)
        assert saol_es.export_table(ledger)["issued"].is_valid().to_pylist() == [True, True]
