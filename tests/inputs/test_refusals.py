"""One refusal tells all, and following it gives the right result. All tables are generated."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from workbench import saol

import saol_es

DICE = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=60)
WALK = 100 + np.cumsum(DICE.normal(size=60))


def table(**columns):
    noise = np.random.default_rng(1).normal(size=60)
    return pd.DataFrame({"date": DAYS, "y": WALK, "gam": WALK + noise}).assign(**columns)


def choices(source, **options):
    with pytest.raises(saol_es.InputError) as refusal:
        saol_es.backtest(source, **options)
    return [{option.keyword: option.value for option in choice} for choice in refusal.value.choices]


@pytest.mark.parametrize(
    "make",
    [
        lambda f: 49.3,
        lambda f: 100.0,
        lambda f: 200 - f.y,
        lambda f: np.log(f.y) + 95,
        lambda f: f.y / f.gam + 0.0,
        lambda f: f.y - f.gam,
        lambda f: DICE.uniform(1, 9, 60),
    ],
)
def test_what_could_be_no_forecast_is_left_out_by_the_advice(make):
    assert choices(table(extra=make)) == [{"ignore": ["extra"]}]
    assert saol_es.backtest(table(extra=make), columns="gam,extra").receipt.columns == ("gam", "extra")


def test_a_poor_expert_need_not_go_with_the_doubted_columns():
    frame = table(note="text", noisy=WALK + 9 * np.random.default_rng(2).normal(size=60))
    assert choices(frame) == [{"ignore": ["note", "noisy"]}, {"ignore": ["note"]}]


def test_one_forecasters_horizons_are_not_taken_for_experts(attempt, load):
    survey = pd.DataFrame({"date": DAYS} | {f"CPI{step}": WALK + step for step in (1, 2, 3)})
    assert "horizons" in attempt(survey, outcome="y").error
    assert choices(survey.drop(columns="CPI3").assign(CPI4=WALK), outcome="y") == []
    assert load(survey, outcome="y", columns="CPI2").names == ("CPI2",)
    assert len(load(survey.rename(columns=lambda name: name.replace("CPI", "model")), outcome="y").names) == 3


def test_of_columns_for_several_horizons_only_the_nearest_are_advised():
    frame = table(ar_Step1=lambda f: f.gam + 0.1, ar_Step2=lambda f: f.gam - 0.1)
    assert choices(frame) == [{"ignore": ["ar_Step2"]}]


def test_the_complement_of_a_binary_outcome_is_doubted():
    frame = table(y=lambda f: 1.0 * (f.y > f.gam), gam=DICE.uniform(size=60))
    assert choices(frame.assign(lost=1 - frame.y)) == [{"ignore": ["lost"]}]


def test_a_column_that_leaves_zero_to_one_is_no_forecast_of_an_event():
    dice = np.random.default_rng(3)
    frame = table(y=1.0 * (dice.uniform(size=60) < 0.7), gam=dice.uniform(size=60))
    assert choices(frame.assign(bedrooms=dice.uniform(0.97, 1.2, 60))) == [{"ignore": ["bedrooms"]}]


def test_a_column_with_values_only_in_the_future_is_doubted_in_a_new_log_but_joins_an_old_one():
    is_past = np.arange(60) < 50
    frame = table(y=np.where(is_past, WALK, np.nan), spread=np.where(is_past, np.nan, DICE.uniform(size=60)))
    assert choices(frame) == [{"ignore": ["spread"]}]
    assert saol_es.backtest(frame.rename(columns={"spread": "stderr"})).receipt.columns == ("gam",)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(frame.drop(columns="spread")[:10])
        assert ledger.ingest(frame).new_columns == ("spread",)


def test_a_few_rounds_do_not_make_an_expert_poor():
    assert choices(table(note="text", noisy=WALK + 4 * (-1) ** np.arange(60))[:5]) == [{"ignore": ["note"]}]


def test_an_unnamed_index_of_falling_years_is_not_taken_for_row_numbers():
    frame = table().drop(columns="date")[:5].set_axis([2008, 2004, 2000, 1996, 1992])
    assert choices(frame) == [{"time": "(index)"}]


def test_each_column_of_times_is_offered_as_the_time():
    frame = table(born=DAYS - pd.Timedelta(days=900)).rename(columns={"date": "returned"})
    assert {choice["time"] for choice in choices(frame)} == {"born", "returned"}


def test_the_outcome_cannot_also_be_named_as_an_expert():
    with pytest.raises(saol_es.InputError, match="both name"):
        saol_es.backtest(table(), outcome="y", columns="y")


def test_a_covariate_is_doubted_though_it_lies_within_the_panels_range():
    parts = [
        table(unique_id=str(size), y=WALK * size, gam=lambda f, size=size: f.gam * size)
        for size in (0.1, 1, 10)
    ]
    assert choices(pd.concat(parts).assign(price=DICE.uniform(30, 40, 180))) == [{"ignore": ["price"]}]


def test_joined_and_sorted_frames_are_ordinary():
    frame = pd.concat([table(unique_id=name) for name in "ns"]).sort_values(["date", "unique_id"])
    assert saol_es.backtest(frame).receipt.added == 120


def test_one_refusal_mends_the_outcome_the_times_and_the_rest():
    years = np.arange(1961, 2021)
    frame = table(fiscal_year=years, baseline_date=[f"{year - 1}-02-01" for year in years], kind="debt")
    frame = frame.drop(columns="date").rename(columns={"y": "actual"}).assign(gdp=7 * WALK[::-1])
    (advice,) = choices(frame)
    assert advice == {
        "outcome": "actual",
        "time": "fiscal_year",
        "issued": "baseline_date",
        "ignore": ["kind", "gdp"],
    }
    assert saol_es.backtest(frame, **advice).decisions.time.dt.year.tolist() == years.tolist()


def test_each_of_two_outcomes_keeps_its_own_forecast():
    frame = pd.DataFrame({"home": DICE.uniform(size=60), "home_outcome": DICE.integers(0, 2, 60)})
    frame = frame.assign(away=1 - frame.home, away_outcome=1 - frame.home_outcome)
    assert choices(frame) == [
        {"outcome": "home_outcome", "ignore": ["away", "away_outcome"]},
        {"outcome": "away_outcome", "ignore": ["home", "home_outcome"]},
    ]


def test_a_lead_is_read_so_that_each_time_has_one_outcome():
    rows = [(DAYS[day], lead, WALK[2 * day + lead // 12]) for day in range(25) for lead in (0, 12, 24)]
    frame = pd.DataFrame(rows, columns=["date", "leadtime", "y"]).assign(gam=DICE.normal(100, 2, 75))
    (advice,) = choices(frame)
    assert advice == {"issued": "date", "lead": "leadtime", "lead_unit": "h"}
    made = saol_es.backtest(frame, **advice).decisions
    assert (made.time.dt.tz_localize(None) - made.issued == pd.to_timedelta(frame.leadtime, "h")).all()


def test_an_issue_with_no_time_is_refused_and_never_dropped():
    frame = table(leadtime=14).rename(columns={"date": "issued"})
    advice = choices(frame, stream="leadtime")[0]
    assert advice == {"issued": "issued", "lead": "leadtime", "lead_unit": "d"}
    assert saol_es.backtest(frame, stream="leadtime", **advice).decisions.time[0].day == 15
    assert choices(frame.drop(columns="leadtime")) == []


def test_one_column_cannot_hold_both_forecasts_and_outcomes(attempt):
    error = attempt("id,source,value\nr,a,1\n", model="source", value="value", outcome="value").error
    assert "--value and --outcome both name" in error


def test_the_printed_command_is_whole_and_safe_to_paste(tmp_path):
    table(**{"$(touch x), it's": "text"}).to_csv(tmp_path / "my file.csv", index=False)
    command = saol("backtest", "my file.csv", status=2, cwd=tmp_path).stderr.splitlines()[-1]
    # The shell splits and expands it, and prints the words that the program would get.
    pasted = command.replace("saol", "printf '%s\\n'", 1)
    words = subprocess.run(pasted, shell=True, cwd=tmp_path, capture_output=True, text=True).stdout
    saol(*words.splitlines(), cwd=tmp_path)
    assert not (tmp_path / "x").exists()


def test_forecasts_of_intermittent_demand_are_ordinary(load, attempt):
    sales = np.zeros((8, 60))
    sales[0, ::9], sales[1, 30] = 2, 1
    parts = [
        table(unique_id=str(at), y=y, gam=np.roll(y, 1), croston=0.3 + at / 9) for at, y in enumerate(sales)
    ]
    frame = pd.concat(parts).assign(croston=lambda f: f.croston + f.gam / 9)
    assert load(frame).names == ("gam", "croston")
    assert '"price" lies far' in attempt(frame.assign(price=np.linspace(30, 40, 480))).error


def test_among_many_columns_the_advice_is_still_a_whole_command():
    models = {f"m{number}": WALK + DICE.normal(size=60) for number in range(9)}
    assert choices(pd.DataFrame({"date": DAYS, "sales": WALK} | models))[0] == {"outcome": "sales"}
    assert choices(pd.DataFrame({"date": DAYS} | models))[-1] == {"outcome": "y"}
    odds = {name: DICE.uniform(1, 5, 60) for name in "abcdefgh"}
    games = pd.DataFrame(
        {"date": DAYS, "goals": DICE.poisson(1, 60), "winner": DICE.choice([*"HDA"], 60)} | odds
    )
    assert choices(games) == [{"problem": "classification", "outcome": "winner", "columns": [*odds]}]


def test_a_long_tables_advice_takes_no_errors_for_forecasts_and_keeps_each_date():
    frame = pd.concat([table(model="a"), table(model="b", gam=lambda f: f.gam + 1)]).rename(
        columns={"y": "actual"}
    )
    frame = frame.assign(
        error=frame.gam - frame.actual, made=frame.date.shift(1), release=frame.date.shift(-1)
    )
    timing = {"issued": "made", "known": "release"}
    assert choices(frame) == [
        {"outcome": "actual", "model": "model", "value": "gam", "ignore": ["error"]} | timing
    ]


def test_a_lead_is_advised_together_with_the_time():
    advice = choices(table(lead_days=3).rename(columns={"date": "period_start"}))
    assert advice == [{"time": "period_start", "lead": "lead_days", "lead_unit": "d"}]
