"""Which column is which."""

import numpy as np
import pandas as pd
import pytest


def test_a_mistyped_name_is_refused_with_the_header(attempt):
    for option in (
        {"outcome": "actaul"},
        {"id": "actaul"},
        {"columns": ("actaul",)},
        {"ignore": ("actaul",)},
    ):
        for text, name in (("actual,a\n1,2\n", "in.csv"), ('{"actual": 1, "a": 2}\n', "in.jsonl")):
            if "ignore" not in option or name == "in.csv":
                result = attempt(text, name, **option)
                assert ('Its columns are "actual", "a".' in result.error, result.records) == (True, [])


def test_two_columns_cannot_be_the_outcome(attempt):
    assert 'no column "p,q"' in attempt("p,q,a\n1,2,3\n", outcome="p,q").error


def test_an_outcome_under_another_name_is_reported_as_missing(attempt):
    assert "--outcome" in attempt("actual,a\n1,2\n").error


def test_a_known_outcome_may_be_absent(load):
    assert load("id,a\nr1,2\n", outcome="y").records == [{"id": "r1", "a": 2}]
    first = load("id,actual,a\nr0,1,2\n", outcome="actual")
    assert load("id,a\nr1,2\n", outcome="actual", after=first).records[1] == {"id": "r1", "a": 2}


def test_a_file_of_outcomes_needs_none_of_the_chosen_columns(load):
    first = load("id,y,a,b\nr1,,3,4\n")
    assert load("id,y\nr1,2\n", columns=("a", "b"), ignore=("note",), after=first).column("outcome") == [2]


def test_stored_roles_apply_where_their_columns_exist(load):
    first = load("time,actual,y,note\n16,1,2,soon\n", outcome="actual", id="time", ignore="note")
    result = load("time,Actual,y,note\n17,1,2,late\n", after=first)
    assert result.records[1] == {"id": "17", "outcome": 1, "y": 2}
    assert (result.roles.outcome, result.roles.id, result.roles.time) == ("Actual", "time", None)


def test_what_the_user_names_overrides_what_is_stored(load):
    text = "id,a,b,c,d\n{},1,2,3,4\n"
    first = load(text.format("p"), outcome="a", ignore="b", columns="c")
    assert load(text.format("q"), after=first).records[1] == {"id": "q", "outcome": 1, "c": 3}
    result = load(text.format("r"), after=first, outcome="d", columns="b")
    assert result.records[2] == {"id": "r", "outcome": 4, "b": 2}


def test_y_is_an_ordinary_column_in_a_problem_with_no_outcome(load, attempt):
    assert load("x,y\n1,2\n", problem="convex").records == [{"x": 1, "y": 2}]
    assert "--outcome does not apply" in attempt("x,y\n1,2\n", problem="experts", outcome="y").error


def test_a_decision_is_a_number_or_a_name_by_problem(load):
    text = "made,propensity,1\n1,0.5,0\n"
    assert load(text, decision="made", outcome="y").records == [{"decision": 1, "propensity": 0.5, "1": 0}]
    result = load(text, problem="bandit", decision="made")
    assert (result.records, result.roles.propensity) == ([{"decision": "1", "1": 0}], "propensity")


def test_a_text_column_is_refused_until_it_is_left_out(attempt, load):
    text = "y,team,a,referee\n1,Leeds,2,Dean\n3,Hull,4,Moss\n"
    assert "--ignore team,referee" in attempt(text).error
    assert (
        load(text, ignore=("Team", "referee")).column("a") == load(text, columns=("a",)).column("a") == [2, 4]
    )
    assert "--problem classification" in attempt("y,a\nup,1\ndown,2\n").error


def test_a_column_may_have_its_first_value_late(load, block_bytes):
    block_bytes(100)
    assert load("y,a\n" + "1,\n" * 200 + "1,2.5\n").column("a")[-2:] == [None, 2.5]


def test_a_counter_is_refused_until_it_is_assigned(attempt, load):
    text = "n,y,a\n" + "".join(f"{736389 + n},1,2\n" for n in range(60))
    assert 'column "n" counts up from 736389 to 736448' in attempt(text).error
    assert load(text, id="n").column("id")[0] == "736389"
    assert (
        load(text, columns=("n", "a")).column("n")[0]
        == load(text, after=load("id,y,n\nr,1,2\n"), append=True).column("n")[1]
        == 736389
    )
    assert len(load(text.replace("736400", "736399"), problem="regression").records) == 60


def test_ids_stay_as_written(load):
    assert load("id,y,a\n007,1,2\n1.0,1,2\nNA,1,2\n,1,2\n").column("id") == ["007", "1.0", "NA", None]


def test_labels_that_mean_the_same_agree(load):
    labels = load("y,a\n1,0\n1.0,0\n 1 ,0\nTRUE,0\nNA,0\nnone,0\n01,0\n", problem="classification").column(
        "outcome"
    )
    assert labels == ["1", "1", "1", "true", None, "none", "01"]


def panel(**columns):
    rng = np.random.default_rng(0)
    y = 100 + 5 * rng.normal(size=40)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=40, freq="h"), "y": y})
    return frame.assign(gam=y + rng.normal(size=40), **columns)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("year", lambda frame: 2024),
        ("hour", lambda frame: frame.time.dt.hour),
        ("Day of Week", lambda frame: frame.time.dt.day_of_week),
        ("horizon", lambda frame: 1),
        ("plant_id", lambda frame: 101),
        ("temperature", lambda frame: np.sin(np.arange(40))),
    ],
)
def test_a_column_that_is_no_forecast_is_refused_unless_it_is_chosen(attempt, load, name, make):
    frame = panel(**{name: make})
    assert f'column "{name}"' in attempt(frame).error
    assert name in load(frame, columns=["gam", name]).names
    assert name in load(frame, after=load(frame[:1], columns=["gam", name])).names
    assert name in load(frame, problem="regression").names


def test_a_number_that_tells_series_apart_is_refused(attempt):
    frame = pd.concat([panel(plant=number) for number in (98, 101)], ignore_index=True)
    assert "--series plant" in attempt(frame).error


def test_poor_forecasts_are_still_forecasts(load):
    noise = np.random.default_rng(1).normal(size=40)
    frame = panel(ZeroModel=0, biased=lambda f: f.gam + 15, noisy=lambda f: f.y + 20 * noise)
    assert load(frame).names == ("gam", "ZeroModel", "biased", "noisy")


def test_a_horizon_beside_both_times_is_passed_over(load):
    assert load("issued,time,horizon,a\n2024-01-01,2024-01-03,2,5\n", outcome="y").names == ("a",)
