import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from statsmodels.tsa.stattools import diebold_mariano_test
from workbench import forecasts, saol

import saol_es
from saol_es import InputError, backtest
from saol_es.backtesting.significance import diebold_mariano
from saol_es.replay.scoring.significance import p_values


def by_name(scores):
    return {row["name"]: row for row in scores}


def cross_validation(days=60, horizons=3, frequency="D"):
    """Generated in Nixtla's form: two series, each time forecast from several cutoffs."""
    random, times = (
        np.random.default_rng(1),
        pd.date_range("2024-01-01", periods=days + horizons, freq=frequency),
    )
    rows = []
    for series in "north", "south":
        outcomes = 20 + random.normal(size=len(times)).cumsum()
        for cutoff in range(days):
            for ahead in range(1, horizons + 1):
                outcome, (good, poor) = outcomes[cutoff + ahead], ahead * random.normal(size=2)
                rows.append(
                    (
                        series,
                        times[cutoff + ahead],
                        times[cutoff],
                        outcome,
                        outcome + good,
                        outcome + 2 + poor,
                    )
                )
    return pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "good", "poor"])


def test_decisions_are_those_of_ingest_and_mlpol_runs_at_the_same_timing():
    table = forecasts(500, times=True, absent=0.2)
    found = backtest(table)
    for name, settings in ("combined", {}), ("mlpol", {"meta": "none", "learner": "mlpol"}):
        with saol_es.open(":memory:", **settings) as ledger:
            ledger.ingest(table)
            assert by_name(found.scores)[name]["rmse"] == approx(saol_es.audit(ledger).rmse, rel=1e-12)
            if not settings:
                assert found.decisions["decision"] == saol_es.export_table(ledger)["decision"]
    assert "assumed" in found.audit.timing and "or a delay" in str(found)


def test_each_expert_is_scored_beside_us_and_the_average_on_its_own_rounds():
    frame = forecasts(300, absent=0.3).to_pandas()
    found = backtest(frame)
    ours, average = found.decisions["decision"] - frame.y, frame[["e0", "e1", "e2"]].mean(axis=1) - frame.y
    errors = (frame.e1 - frame.y).dropna()
    expected = {
        "rounds": len(errors),
        "rmse": (errors**2).mean() ** 0.5,
        "mae": errors.abs().mean(),
        "bias": errors.mean(),
        "skill": 1 - (errors**2).sum() / (average[errors.index] ** 2).sum(),
        "mean_weight": found.weights.e1.mean(),
        "combined_rmse": (ours[errors.index] ** 2).mean() ** 0.5,
    }
    assert {name: by_name(found.scores)["e1"][name] for name in expected} == approx(expected)
    audited = next(row for row in found.audit.experts if row["expert"] == "e1")
    for name in "rounds", "rmse", "mae", "bias", "skill":
        assert audited[name] == approx(expected[name])
    assert found.scores["name"] == (
        "combined",
        "average",
        "mlpol",
        "median",
        "last outcome",
        *found.audit.experts["expert"],
    )


def test_the_diebold_mariano_test_matches_statsmodels():
    random, cases = np.random.default_rng(0), [(200, 1, 1e9), (12, 2, 1.0), (500, 24, 1e-6), (40, 1, 1.0)]
    errors = [scale * random.normal(size=(2, size)).cumsum(axis=1) for size, _, scale in cases]
    cuts = np.cumsum([0, *(size for size, _, _ in cases)])
    differences, horizons = np.concatenate([a**2 - b**2 for a, b in errors]), [case[1] for case in cases]
    (statistics,), (sizes,) = diebold_mariano(
        differences[None],
        np.zeros((1, cuts[-1])),
        np.ones(cuts[-1]),
        np.arange(cuts[-1]),
        cuts,
        np.array(horizons),
    )
    for (a, b), (_, horizon, _), *ours in zip(
        errors, cases, statistics, p_values(statistics, sizes), strict=True
    ):
        assert ours == approx(
            list(diebold_mariano_test(0 * a, a, b, horizon=horizon, harvey_adj=True)), rel=1e-6
        )


@pytest.mark.parametrize(
    ("options", "horizon"), [({}, 24), ({"delay": 0}, 1), ({"together": 12, "delay": 30}, 42)]
)
def test_the_test_allows_for_how_long_outcomes_take(options, horizon):
    frame = forecasts(480, times=True).to_pandas()
    found = backtest(frame, **options)
    expected = diebold_mariano_test(
        frame.y, frame.e0, found.decisions["decision"], horizon=horizon, harvey_adj=True
    )
    assert [by_name(found.scores)["e0"][name] for name in ("dm", "p_value")] == approx(list(expected))


def test_copies_of_a_stream_are_no_further_evidence():
    frame = forecasts(200, times=True).to_pandas()
    alone, copied = backtest(frame), backtest(pd.concat([frame.assign(stream=name) for name in "abc"]))
    assert by_name(copied.scores)["e0"]["dm"] == approx(by_name(alone.scores)["e0"]["dm"])


def test_frames_come_back_in_their_own_library_order_and_index():
    frame = cross_validation().sample(frac=1, random_state=0)
    found = backtest(frame)
    assert found.decisions["outcome"].equals(frame.y)
    assert found.decisions["issued"].equals(frame.cutoff)
    rebuilt = (found.weights * frame[["good", "poor"]]).sum(axis=1) + found.decisions["offset"]
    assert rebuilt.to_numpy() == approx(found.decisions["decision"].to_numpy())
    for other, kind in (
        (pl.from_pandas(frame), pl.DataFrame),
        (pa.table(frame.reset_index(drop=True)), pa.Table),
    ):
        again = backtest(other)
        assert isinstance(again.decisions, kind) and isinstance(again.weights, kind)
        assert np.array_equal(again.decisions["decision"], found.decisions["decision"])


def test_decisions_keep_the_rows_of_forecasts_whose_outcomes_came_apart():
    frame = cross_validation().sample(frac=1, random_state=0).rename(columns={"y": "sold"})
    outcomes = frame[["unique_id", "ds", "sold"]].drop_duplicates()
    assert (
        backtest(frame.drop(columns="sold"), outcomes, outcome="sold").decisions["outcome"].equals(frame.sold)
    )


@pytest.mark.parametrize("fault", ["blank", "text", "infinite", "repeat"])
@pytest.mark.parametrize("is_timed", [True, False])
def test_a_row_that_makes_no_round_is_blank_and_moves_no_other(fault, is_timed):
    frame = cross_validation(10).sample(frac=1, random_state=0).reset_index(drop=True)
    frame = frame if is_timed else frame.drop(columns=["ds", "cutoff"])
    if fault == "repeat":
        frame["id"] = [f"r{row}" for row in frame.index]
        frame.loc[7] = frame.loc[3]
    elif fault == "blank":
        frame.loc[7] = np.nan
    else:
        frame["good"] = frame.good.astype(str) if fault == "text" else frame.good
        frame.loc[7, "good"] = "#DIV/0!" if fault == "text" else 1e300
    found = backtest(frame, rejects=True)
    assert found.decisions["outcome"].equals(frame.y.mask(frame.index == 7))
    assert list(found.weights.index[found.weights.good.isna()]) == [7]


def test_rounds_that_are_not_the_rows_of_a_frame_cannot_be_assigned_to_it():
    frame = cross_validation(10)
    long = frame.melt(["unique_id", "ds", "cutoff", "y"], var_name="model")
    for first, more, roles in (
        (long, [], {"model": "model", "value": "value"}),
        (frame[:30].copy(), [frame[30:]], {}),
        (frame[["unique_id", "ds", "y"]].copy(), [frame.drop(columns="y")], {}),
    ):
        found = backtest(first, *more, **roles)
        assert len(found.decisions) == 60
        assert first.assign(combined=found.decisions["decision"]).combined.isna().all()


def test_times_come_back_as_they_were_given_or_else_in_the_logs_zone():
    frame, zone = cross_validation(10), "Europe/Berlin"
    zoned = frame.assign(ds=frame.ds.dt.tz_localize(zone), cutoff=frame.cutoff.dt.tz_localize(zone))
    assert backtest(frame, timezone=zone).decisions["time"].equals(frame.ds)
    assert list(backtest(frame.set_index("ds"), timezone=zone).decisions["time"]) == list(frame.ds)
    assert backtest(zoned).decisions["time"].equals(zoned.ds)
    assert list(backtest(frame.astype({"ds": str}), timezone=zone).decisions["time"].dt.day) == list(
        frame.ds.dt.day
    )
    dated = pl.from_pandas(frame).cast({"ds": pl.Date})
    assert backtest(dated, timezone=zone).decisions["time"].equals(dated["ds"], check_dtypes=True)


def test_crossed_quantiles_score_as_sorted_ones_for_everyone_and_are_counted():
    frame = cross_validation(20)
    for model in "good", "poor":
        frame[f"{model}-lo-80"], frame[f"{model}-hi-80"] = frame[model] - 2, frame[model] + 2
    crossed, ends = frame.copy(), ["poor-lo-80", "poor-hi-80"]
    crossed.loc[:49, ends] = frame.loc[:49, ends[::-1]].to_numpy()
    fair, found = backtest(frame), backtest(crossed)
    assert found.scores == fair.scores
    assert found.audit.quantiles.experts["wis"] == approx(fair.audit.quantiles.experts["wis"])
    assert "quantiles crossed: 50." in str(found) and "crossed" not in str(fair)


def test_python_writes_the_decisions_and_the_report_and_calls_no_round_live(tmp_path):
    frame, out = cross_validation(10), tmp_path / "out"
    outcomes = frame[["unique_id", "ds", "y"]].drop_duplicates()
    found = backtest(frame.drop(columns="y"), outcomes, decisions=f"{out}.csv", report=f"{out}.html")
    assert len(pd.read_csv(f"{out}.csv")["weight.good"]) == found.audit.backtested == 60
    page = Path(f"{out}.html").read_text("utf-8")
    assert '"live": 0' in page and not any(words in page for words in (":memory:", "after their own time"))


def test_scores_split_by_series_horizon_and_period_as_audits_do():
    frame = cross_validation()
    found = backtest(frame, by="horizon")
    assert found.split == found.scores_by("horizon")
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(frame)
        audited = {
            "horizon": saol_es.audit(ledger, by="horizon").horizons,
            "month": saol_es.audit(ledger, by="month").periods,
            "series": saol_es.audit(ledger, by="series").series,
        }
    assert audited["horizon"]["horizon"] == ("1d", "2d", "3d")
    for by, table in audited.items():
        key = table.names[0]
        ours = {row[key]: row["rmse"] for row in found.scores_by(by) if row["name"] == "combined"}
        assert ours == approx(dict(zip(table[key], table["rmse"], strict=True)))
    by_stream = backtest(frame, stream="unique_id", by="stream")
    ours = {row["stream"]: row["rmse"] for row in by_stream.split if row["name"] == "combined"}
    assert ours == approx({row["stream"]: row["rmse"] for row in by_stream.audit.streams})
    two_days = frame[frame.ds - frame.cutoff == pd.Timedelta(days=2)]
    row = next(row for row in found.split if (row["horizon"], row["name"]) == ("2d", "poor"))
    assert row["mae"] == approx((two_days.poor - two_days.y).abs().mean())


@pytest.mark.parametrize(
    ("frequency", "zone", "names"),
    [("MS", "UTC", ("1mo", "2mo")), ("QE", "UTC", ("3mo", "6mo")), ("W", "Europe/Berlin", ("7d", "14d"))],
)
def test_months_of_any_length_and_days_with_a_clock_change_make_one_horizon(frequency, zone, names):
    found = backtest(cross_validation(20, 2, frequency), timezone=zone).scores_by("horizon")
    assert tuple(dict.fromkeys(found["horizon"])) == names


def test_a_horizon_has_one_name_in_any_range_of_its_stream():
    monthly, daily = cross_validation(20, 1, "MS"), cross_validation(1, 61)
    for frame, day, name in (monthly, "2024-02-01", "1mo"), (daily, "2024-02-01", "31d"):
        with saol_es.open(":memory:") as ledger:
            ledger.ingest(frame)
            assert saol_es.audit(ledger, day, day, by="horizon").horizons["horizon"] == (name,)
    turn_of_month = daily[daily.ds.between("2024-01-31", "2024-02-01")]
    assert set(backtest(turn_of_month, by="horizon").split["horizon"]) == {"30d", "31d"}
    assert set(backtest(cross_validation(1, 1, "MS"), by="horizon").split["horizon"]) == {"1mo"}


def test_it_says_plainly_when_combining_did_not_help():
    random = np.random.default_rng(0)
    outcomes, noise = random.normal(size=(2, 200))
    cancelling = backtest(pa.table({"y": outcomes, "a": outcomes + noise, "b": outcomes - noise}))
    assert cancelling.verdict.startswith("Combining did not help:")
    perfect = backtest(pa.table({"y": outcomes, "a": outcomes, "b": outcomes + noise}), columns="a,b")
    assert perfect.verdict.startswith("Combining did not help against the best expert:")


@pytest.mark.parametrize("problem", ["forecast", "regression", "classification"])
def test_noise_does_not_help_on_a_table_that_is_sorted_by_its_labels(problem):
    noise = np.random.default_rng(0).random((3, 2000))
    table = pa.table({"y": np.repeat([0, 1], 1000)} | dict(zip("abc", noise, strict=True)))
    verdict = backtest(table, problem=problem, columns="a,b,c").verdicts[0]
    assert (verdict.kind, verdict.unbeaten) == ("not_helped", ("last outcome",))
    assert "did not help against repeating the newest known outcome" in str(verdict)
    assert problem != "forecast" or verdict.from_offset > 0.7 > 0.1 > verdict.from_weights


def test_the_simple_rivals_and_the_split_of_the_gain_are_those_of_the_decisions():
    frame = forecasts(300, absent=0.2).to_pandas()
    found, experts = backtest(frame, delay=2), frame[["e0", "e1", "e2"]]
    ours, scores = found.decisions["decision"], by_name(found.scores)
    for name, forecast in ("median", experts.median(axis=1)), ("last outcome", frame.y.shift(3)):
        assert scores[name]["mae"] == approx((forecast - frame.y)[ours.notna()].abs().mean())
    stages = experts.mean(axis=1), (found.weights * experts).sum(axis=1, min_count=1), ours
    average, weighted, whole = (((forecast - frame.y) ** 2).sum() for forecast in stages)
    verdict = found.verdicts[0]
    assert verdict.from_weights == approx(1 - weighted / average)
    assert verdict.from_offset == approx((weighted - whole) / average)


def test_beating_the_average_is_no_help_where_the_median_does_as_well():
    random = np.random.default_rng(0)
    outcomes, errors = random.normal(size=400), np.zeros((3, 400))
    errors[random.integers(3, size=400), np.arange(400)] = random.normal(size=400)
    table = pa.table({"y": outcomes} | dict(zip("abc", outcomes + errors, strict=True)))
    assert "median" in backtest(table, columns="a,b,c").verdicts[0].unbeaten


def test_it_says_when_no_outcome_could_yet_be_learned():
    one_day = forecasts(20, times=True)
    assert backtest(one_day).verdict.startswith("Nothing has been learned yet")
    assert backtest(one_day, delay=0).verdicts[0].kind != "nothing_learned"
    for problem in "regression", "experts":
        losses = [{"y": 0.1 * row, "a": 0.5, "b": 1 / (row + 2)} for row in range(5)]
        assert (
            backtest(losses, problem=problem, together=5, columns="a,b").verdicts[0].kind == "nothing_learned"
        )


def test_quantiles_add_their_scores_for_us_the_experts_and_their_average():
    frame = cross_validation()
    for model, spread in ("good", 2.5), ("poor", 1.0):
        frame[f"{model}-lo-80"], frame[f"{model}-hi-80"] = frame[model] - spread, frame[model] + spread
    found = backtest(frame)
    scores, ours = by_name(found.scores), found.decisions
    assert scores["combined"]["coverage"] == approx(frame.y.between(ours["q0.1"], ours["q0.9"]).mean())
    assert scores["poor"]["coverage"] == approx(
        frame.y.between(frame["poor-lo-80"], frame["poor-hi-80"]).mean()
    )
    assert (scores["average"]["width"], scores["mlpol"]["wis"]) == (approx(3.5), None)
    audited = found.audit.quantiles
    assert (scores["combined"]["wis"], scores["good"]["wis"]) == approx(
        (audited.wis, audited.experts["wis"][0])
    )
    assert "80% interval" in {trace.name for trace in found.plot().data}


def test_quantiles_from_point_forecasts_have_no_rival_to_be_judged_against():
    found = backtest(forecasts(100), quantiles=[0.1, 0.9])
    kinds = [(verdict.of, verdict.kind == "compared") for verdict in found.verdicts]
    assert kinds == [("points", False), ("quantiles", True)]
    assert f"held {found.scores['coverage'][0]:.1%} of the outcomes" in found.verdicts[1].detail


def test_experts_that_give_only_quantiles_are_judged_by_those():
    outcomes = np.random.default_rng(0).normal(size=300)
    rows = pd.DataFrame({"y": outcomes, "time": pd.date_range("2024-01-01", periods=300), "level": 0.1})
    models = [rows.assign(model=name, value=value) for name, value in (("right", -1.28), ("near", -1.0))]
    found = backtest(pd.concat(models), model="model", value="value", level="level")
    assert found.verdict.startswith("Combining the quantiles") and "RMSE" not in str(found)
    assert str(found.audit).startswith("WIS") and "RMSE" not in str(found.audit)


def test_an_official_ensemble_is_scored_by_its_quantiles_and_not_mixed_in():
    random, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=100)
    outcomes, levels = 10 + random.normal(size=100).cumsum(), np.array([0.1, 0.5, 0.9])
    models = {
        name: outcomes[:, None] + random.normal(size=(100, 1)) + [-1, 0, 1] for name in ("a", "b", "hub")
    }
    long = pd.concat(
        pd.DataFrame({"time": times, "y": outcomes, "model": name, "level": level, "value": values})
        for name, quantiles in models.items()
        for level, values in zip(levels, quantiles.T, strict=True)
    )
    long = long[(long.model != "hub") | (long.time >= times[10])]
    roles = {"model": "model", "value": "value", "level": "level", "timezone": "Asia/Tokyo"}
    found, without = backtest(long, decision="hub", **roles), backtest(long[long.model != "hub"], **roles)
    errors, scores = (outcomes[:, None] - models["hub"])[10:], by_name(found.scores)
    assert scores["issued"]["wis"] == approx(2 * np.maximum(levels * errors, (levels - 1) * errors).mean())
    assert scores["combined"] == by_name(without.scores)["combined"] and "hub" not in scores
    assert "90 rounds with a logged decision" in found.verdict


def test_names_stay_text_and_cannot_pass_for_ours():
    found = backtest(forecasts(30).rename_columns(["y", "<b>a", "average", "combined"]))
    assert set(found.scores["name"][5:]) == {"<b>a", "average (expert)", "combined (expert)"}
    assert "&lt;b&gt;a" in found._repr_html_() and "<b>" not in found._repr_html_()
    assert not any("<" in trace.name for trace in found.plot().data)


def test_the_plot_draws_the_stream_and_horizon_asked_for():
    frame = cross_validation()
    found = backtest(frame)
    rows = (frame.unique_id == "south") & (frame.ds - frame.cutoff == pd.Timedelta(days=2))
    drawn = next(trace for trace in found.plot("south", "2d").data if trace.name == "combined")
    assert list(drawn.y) == list(found.decisions["decision"][rows])
    with pytest.raises(InputError, match="no horizon '9d'"):
        found.plot(horizon="9d")


def test_the_plot_shows_what_we_mlpol_and_the_experts_that_beat_the_average_saved():
    frame = cross_validation(horizons=1).query("unique_id == 'north'").drop(columns="unique_id")
    saved = {trace.name: trace.y[-1] for trace in backtest(frame).plot().select_traces(row=3)}
    errors = frame[["good", "poor"]].sub(frame.y, axis=0)
    assert list(saved) == ["good", "mlpol", "combined"]
    assert saved["good"] == approx((errors.mean(axis=1) ** 2 - errors.good**2).sum())


def test_labels_are_scored_by_their_error_rate():
    rows = [{"x": x % 5, "y": "high" if x % 5 > 2 else "low"} for x in range(100)]
    found = backtest(rows, problem="classification")
    wrong = np.mean([row["decision"] != row["outcome"] for row in found.decisions.to_pylist()])
    assert found.scores["error_rate"] == approx((wrong, 0.0, 39 / 99))
    assert "error rate" in found.verdict


def test_a_point_under_the_absolute_loss_is_scored_by_its_mean_loss():
    found = backtest(forecasts(20).select(["e0", "e1"]), problem="convex", loss="absolute")
    assert found.verdict.startswith("The mean loss is")
    assert found.scores["mean_loss"] == approx((found.audit.loss / 20, found.audit.best_loss / 20))


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (forecasts(5), {"by": "fortnight"}, "stream or series or horizon"),
        (forecasts(5), {"by": "horizon"}, "issued="),
        (forecasts(5), {"by": "month"}, "no time"),
        ([{"y": None, "a": 1.0}], {}, "nothing to score"),
        ([{"y": 1.0, "a": None, "d": 2.0}, {"a": 1.0}], {"decision": "d"}, "nothing to score"),
    ],
)
def test_a_backtest_with_no_answer_is_refused_with_its_cause(table, options, cause):
    with pytest.raises(InputError, match=cause):
        backtest(table, **options)


def test_the_command_prints_the_same_scores_and_never_writes_over_its_input(tmp_path):
    cross_validation().to_csv(table := tmp_path / "cv.csv", index=False)
    printed = json.loads(saol("backtest", table, "--json", "--decisions", tmp_path / "out.csv").stdout)
    assert printed["scores"] == backtest(table).scores.as_json()
    assert len(pd.read_csv(tmp_path / "out.csv")["weight.good"]) == 360
    assert "is the input" in saol("backtest", table, "--decisions", table, status=2).stderr
