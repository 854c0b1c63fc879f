"""One law: a decision learns only from outcomes that were known when it was issued."""

import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from workbench import hashes, hashes_of, rounds_of

import saol_es
from saol_es import ConflictError, InputError
from saol_es.model.events import DECISION, OUTCOME, TIME

HOUR = timedelta(hours=1)
# Two days before the clocks go back in Berlin.
START = datetime(2024, 10, 25, tzinfo=UTC)
# Each way to state the timing: the table's columns, the settings, and the lag of publication in hours.
TIMINGS = {
    "only times": ((), {}, 0),
    "days": ((), {"together": "1d"}, 0),
    "weeks": ((), {"together": "1w"}, 0),
    "span": ((), {"delay": "7h"}, 7),
    "issued": (("issued",), {}, 0),
    "issued, published late": (("issued",), {"delay": "7h"}, 7),
    "known": (("known",), {}, 0),
    "issued and known": (("issued", "known"), {}, 0),
}


@st.composite
def backtests(draw, least_horizon=-1):
    """Rows in order of issue, the settings, a zone, and the moment at which each outcome was known."""
    name = draw(st.sampled_from(list(TIMINGS)))
    (columns, settings, lag), zone = (
        TIMINGS[name],
        draw(st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kolkata"])),
    )
    dice, step = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([1, 5, 24])) * HOUR
    horizons = draw(st.sets(st.integers(least_horizon, 4), min_size=1)) if "issued" in columns else {0}
    issues = sorted(draw(st.sets(st.integers(0, 60), min_size=2, max_size=30)))
    outcomes, lags, rows, known = dice.normal(50, 5, 70), dice.integers(1, 6, 70).tolist(), [], []
    for issue, horizon in ((issue, horizon) for issue in issues for horizon in sorted(horizons)):
        at, time = issue + horizon, START + (issue + horizon) * step
        facts = {"issued": START + issue * step, "known": time + lags[at] * step}
        rows.append({"time": time, "y": outcomes[at], **{column: facts[column] for column in columns}})
        rows[-1] |= {"a": outcomes[at] + dice.normal(0, 1), "b": outcomes[at] + dice.normal(3, 4)}
        midnight = time.astimezone(ZoneInfo(zone)).replace(hour=0, minute=0, fold=0)
        days = 7 - midnight.weekday() if name == "weeks" else 1
        by_calendar = not (columns or lag)
        known.append(
            rows[-1].get("known") or (midnight + timedelta(days) if by_calendar else time + lag * HOUR)
        )
    return rows, settings, zone, known


def issue_of(row):
    return row.get("issued", row["time"])


def backtest(rows, settings, zone):
    with saol_es.open(":memory:", **settings) as ledger:
        table = pa.Table.from_pylist(rows)
        table = table.rename_columns([name.replace("issued", "cutoff") for name in table.column_names])
        ledger.ingest(table, timezone=zone, columns="a,b")
        return rounds_of(ledger).records[:, DECISION]


@given(backtests(), st.data())
def test_outcomes_that_were_not_known_leave_a_decisions_bits_alone_in_any_order_of_rows(case, data):
    rows, settings, zone, known = case
    at, order = data.draw(st.integers(0, len(rows) - 1)), data.draw(st.permutations(range(len(rows))))
    # A forecast of a time that is already past must not learn its own outcome either.
    is_unknown = [moment > issue_of(rows[at]) for moment in known]
    is_own = ["known" not in row and row["time"] == rows[at]["time"] for row in rows]
    changed = [row | {"y": row["y"] + 9 * (is_unknown[k] or is_own[k])} for k, row in enumerate(rows)]
    decisions = [backtest(table, settings, zone) for table in (rows, [changed[k] for k in order])]
    assert decisions[0][at].tobytes() == decisions[1][at].tobytes()


@given(backtests(least_horizon=1))
def test_a_backtest_gives_the_decisions_of_live_calls_made_at_those_moments(case):
    rows, settings, zone, known = case
    with saol_es.open(":memory:", delay=0, timezone=zone) as ledger:
        decisions, waiting = [], []
        for number, row in enumerate(rows):
            for entry in sorted(entry for entry in waiting if entry[0] <= issue_of(row)):
                ledger.observe(decisions[entry[1]], rows[entry[1]]["y"], known=rows[entry[1]].get("known"))
                waiting.remove(entry)
            decisions.append(
                ledger.decide({"a": row["a"], "b": row["b"]}, time=row["time"], issued=row.get("issued"))
            )
            waiting.append((known[number].astimezone(UTC), number))
    assert [decision.value for decision in decisions] == backtest(rows, settings, zone).tolist()


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def test_a_decision_knows_exactly_the_outcomes_that_were_known():
    def third_decision(outcomes):
        rows = [
            {"time": day(number), "known": day(known), "y": outcome, "a": 10.0, "b": 20.0}
            for number, known, outcome in zip((1, 2, 3), (5, 3, 9), outcomes, strict=True)
        ]
        return backtest(rows, {}, "UTC")[2]

    assert third_decision([10, 20, 10]) == third_decision([20, 20, 20]) != third_decision([10, 10, 10])


def horizons(issues, known_until=0):
    return [
        {"issued": day(issue), "time": day(time), "a": 1.0 * time, "b": 2.0 * issue}
        | {"y": 1.5 * time if time <= known_until else None}
        for issue in issues
        for time in (issue + 1, issue + 2)
    ]


@pytest.mark.parametrize("way", ["call", "file", "row of one horizon"])
def test_one_outcome_settles_every_horizon_of_its_time(way):
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(horizons([1, 2]), outcome="y")
        if way == "call":
            ledger.observe(day(3), 4.5)
        else:
            row = {"time": day(3), "y": 4.5} if way == "file" else horizons([2], known_until=3)[0]
            assert ledger.ingest([row]).settled == 2
        assert np.array_equal(
            rounds_of(ledger).records[:, OUTCOME], [np.nan, 4.5, 4.5, np.nan], equal_nan=True
        )
        with pytest.raises(ConflictError):
            ledger.observe(day(3), 7.0)
        ledger.correct(day(3), 7.0)
        assert rounds_of(ledger).records[1:3, OUTCOME].tolist() == [7, 7]
        saol_es.verify(ledger)


def test_a_retry_is_known_by_its_time_and_issue():
    with saol_es.open(":memory:") as ledger:
        for _ in range(2):
            made = [
                ledger.decide({"a": 1.0}, time=day(time), issued=day(issue))
                for issue, time in [(1, 3), (2, 3), (2, 4)]
            ]
            assert [(decision.round, decision.issued.day) for decision in made] == [(1, 1), (2, 2), (3, 2)]


def test_a_table_with_horizons_may_be_cut_anywhere_and_sent_again():
    rows = horizons(range(1, 9), known_until=8)
    for cut in range(1, len(rows)):
        assert hashes_of(rows[:cut], rows[cut - 1 :], rows) == hashes_of(rows)


def test_a_forecast_issued_before_the_logs_last_is_refused_with_no_advice_that_leaks():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(horizons([1, 5], known_until=9))
        before = hashes(ledger)
        with pytest.raises(InputError, match="when a round before it was issued") as caught:
            ledger.ingest(horizons([3], known_until=9))
        assert (caught.value.option, hashes(ledger)) == (None, before)


def test_an_outcome_observed_early_waits_for_the_moment_given_as_known():
    def values(outcome):
        with saol_es.open(":memory:") as ledger:
            ledger.observe(ledger.decide({"a": 1.0, "b": 3.0}, time=day(1)), outcome, known=day(3))
            return [ledger.decide({"a": 1.0, "b": 3.0}, time=day(number)).value for number in (2, 3)]

    assert np.equal(values(1.0), values(3.0)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("row", "settings", "words"),
    [
        ({"time": day(1), "y": 1}, {}, "assumed: .* calendar day is over, in Europe/Berlin"),
        ({"time": day(1), "y": 1}, {"delay": 0}, "as given: .* before the next row"),
        ({"y": "up"}, {"problem": "classification"}, "assumed: .* before the next row"),
        ({"time": day(2), "cutoff": day(1), "y": 1}, {}, "as given: .* issued at or after its time"),
        ({"time": "2024-01-02", "issued": day(1), "y": 1}, {}, "assumed: .* once its period is over"),
        ({"time": day(1), "y": None}, {}, "live: .* when it arrives"),
    ],
)
def test_a_receipt_states_the_timing(row, settings, words):
    with saol_es.open(":memory:", **settings) as ledger:
        assert re.match(words, ledger.ingest([row | {"a": 1}], outcome="y", timezone="Europe/Berlin").timing)


@pytest.mark.parametrize("zone", [ZoneInfo("Europe/Berlin"), timezone(HOUR), "+01:00"])
def test_a_zone_may_be_an_object_and_is_remembered(zone):
    with saol_es.open(":memory:") as ledger:
        row = {"time": "2024-01-01 12:00", "y": 1, "a": 2}
        ledger.ingest([row], timezone=zone)
        assert (ledger.ingest([row]).repeats, rounds_of(ledger).records[0, TIME] % 86_400e6) == (
            1,
            11 * 3_600e6,
        )


def test_a_failed_backtest_does_not_speak_of_a_log():
    with pytest.raises(InputError, match=r"row 2.*finite[^\n]*$"):
        saol_es.backtest([{"y": 1.0, "a": 2.0}, {"y": 1.0, "a": 1e200}])


def test_a_panel_learns_nothing_within_an_assumed_day_however_many_rounds_that_has():
    rows = [
        {"series": f"s{series}", "time": f"2024-01-01T{hour:02}:00Z", "y": 10.0 + hour, "a": 9.0, "b": 30.0}
        for hour in range(24)
        for series in range(40)
    ]
    assert set(saol_es.backtest(rows).decisions["decision"].to_pylist()) == {19.5}


@pytest.mark.parametrize("timing", [{"delay": 3}, {"together": 24}])
def test_a_panel_refuses_a_timing_that_counts_rounds(timing):
    with saol_es.open(":memory:") as ledger:
        ledger.decide({"a": 1.0}, series="north")
        with pytest.raises(saol_es.InputError, match="across the series"):
            ledger.change(**timing)
