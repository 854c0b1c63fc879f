"""Other tools' layouts: a bound or a parameter is never an expert."""

import pandas as pd
import pytest

import saol_es


def levels_of(record):
    return {key: value for key, value in record.items() if isinstance(key, tuple)}


@pytest.mark.parametrize(
    ("low", "high", "expert"),
    [
        ("m-lo-80.0", "m-hi-80.0", "m"),
        ("m_ql0.1", "m_ql0.9", "m"),
        ("m-ql0.1", "m-ql0.9", "m"),
        ("m-q-10", "m-q-90", "m"),
        ("m_q0.100", "m_q0.900", "m"),
        ("m 0.8 lower", "m 0.8 upper", "m"),
        ("0.1", "0.9", "forecast"),
        ("Lo 80", "Hi 80", "forecast"),
    ],
)
def test_bounds_are_their_experts_quantiles(load, low, high, expert):
    result = load(f"y,{low},{high}\n5,4,7\n")
    assert (result.names, levels_of(result.records[0])) == ((expert,), {(expert, 0.1): 4, (expert, 0.9): 7})


def test_levels_that_were_cut_off_at_whole_percents_are_restored(load):
    assert load("y,m-q-2,m-q-97\n5,4,7\n").ledger.settings.quantiles == (0.025, 0.975)
    assert load("y,m-q-2,m-q-98\n5,4,7\n").ledger.settings.quantiles == (0.02, 0.98)
    record = load("y,m-q-28,m-q-71\n5,4,7\n", quantiles=[0.29, 0.71]).records[0]
    assert levels_of(record) == {("m", 0.29): 4, ("m", 0.71): 7}


@pytest.mark.parametrize(
    "header",
    ["m,m-loc,m-scale", "m,m-mu-1,m-std-1", "m,m_lower,m_upper", "m,lower,upper", "m_mu,m_sigma,lwr"],
)
def test_parameters_and_bounds_with_no_level_are_left_out_and_named(load, header):
    result = load(f"y,{header}\n5,4,3,7\n")
    assert result.records == [{"outcome": 5, "m": 4}]
    assert header.split(",")[1] in result.notices[0]


def test_the_parts_of_prophets_forecast_are_no_experts(load):
    header = "ds,y,trend,yhat_lower,yhat_upper,trend_lower,additive_terms,weekly,weekly_upper,yhat"
    assert load(f"{header}\n2024-01-01,5,3,2,7,3,1,1,1,4\n").names == ("yhat",)


def test_sktimes_frames_hold_quantiles(load):
    for columns in ([("m", 0.1), ("m", 0.9)], [("m", 0.8, "lower"), ("m", 0.8, "upper")]):
        frame = pd.DataFrame([[4.0, 7.0]], columns=pd.MultiIndex.from_tuples(columns))
        assert levels_of(load(frame, outcome="y").records[0]) == {("m", 0.1): 4, ("m", 0.9): 7}


def test_a_name_that_may_hold_a_level_is_doubted(attempt, load):
    text = "y,ses_0.1,ses_0.9\n5,4,7\n"
    assert "named like a quantile" in attempt(text).error
    assert load(text, columns="ses_0.1,ses_0.9").names == ("ses_0.1", "ses_0.9")


def test_autogluons_predictions_wait_for_their_targets(load):
    index = pd.MultiIndex.from_product(
        [["n"], pd.date_range("2024-01-03", periods=2)], names=["item_id", "timestamp"]
    )
    frame = pd.DataFrame({"mean": 5.0, "0.1": 4.0, "0.9": 7.0}, index)
    assert load(frame).names == ("forecast",)
    result = load(pd.concat([frame.assign(model="ets"), (frame + 1).assign(model="tft")]))
    assert (result.column("ets"), result.column(("tft", 0.9))) == ([5, 5], [8, 8])
    assert result.column("issued") == ["2024-01-02T00:00:00Z"] * 2
    assert load(pd.DataFrame({"target": [6.0, 3.0]}, index), after=result).column("outcome") == [6, 3]


def test_an_infinite_bound_is_blamed_itself(attempt):
    assert 'column "m-lo-90"' in attempt("y,m,m-lo-90\n1,2,-inf\n", rejects=False).error


@pytest.mark.parametrize("is_long", [False, True])
def test_a_model_that_is_named_as_the_decision_is_not_mixed_in(is_long):
    table = pd.DataFrame({"id": ["r"], "y": 5.0, "a": 4.0, "a-q0.5": 4.0, "official-q0.5": 9.0})
    if is_long:
        table = pd.DataFrame(
            {"id": "r", "y": 5.0, "model_id": ["a", "official"], "level": 0.5, "value": [4, 9]}
        )
    with saol_es.open(":memory:") as ledger:
        assert ledger.ingest(table, decision="official").columns == ("a",)
        assert saol_es.export_table(ledger)["decision"].to_pylist() == [9]


def test_the_older_hubs_files_hold_one_models_points_and_quantiles(load):
    rows = [("observed", "NA", 8), ("point", "NA", 5), ("quantile", 0.9, 7)]
    text = "forecast_date,target,target_end_date,location,type,quantile,value\n" + "".join(
        f"2020-09-14,1 wk ahead,2020-09-19,PL,{kind},{level},{value}\n" for kind, level, value in rows
    )
    (record,) = load(text, "2020-09-14-team.csv").records
    assert (record["stream"], record["team"], record["team", 0.9]) == ("PL/1 wk ahead", 5, 7)


def test_a_melted_cross_validation_is_read_as_the_wide_one(load):
    keys = {"unique_id": ["p", "q"], "ds": "2024-01-02", "cutoff": "2024-01-01", "y": [3.0, 7.0]}
    wide = pd.DataFrame(keys | {"ets": [2.0, 8.0], "theta": [4.0, 5.0]})
    assert load(wide.melt(list(keys), var_name="model_id")).records == load(wide).records


def test_a_hubs_target_date_is_never_offered_as_its_issue(attempt):
    header = "model_id,horizon,target_end_date,output_type,output_type_id,value\n"
    error = attempt(
        header + "a,1,2024-01-06,quantile,0.5,3\na,2,2024-01-13,quantile,0.5,4\n", delay=None
    ).error
    assert "--lead horizon --lead-unit w" in error and "--issued target_end_date" not in error
