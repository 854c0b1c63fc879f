"""Reading a panel: one series of it, and scores that are fair to the small ones. The tables are generated."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from statsmodels.tsa.stattools import diebold_mariano_test
from workbench import saol

import saol_es
from saol_es import InputError, audit, backtest, explain, export_table
from saol_es.replay.report import report_page
from saol_es.replay.scoring.rivals import newest_known_outcomes

EXPERTS = ["good", "poor", "high"]


def panel(series=6, cutoffs=20, horizons=3, frequency="D", name="s"):
    """In Nixtla's form. Each series is ten times as large as the one before, and starts one cutoff later."""
    random, rows = np.random.default_rng(0), []
    times = pd.date_range("2024-01-01", periods=cutoffs + horizons, freq=frequency)
    for number in range(series):
        unit, outcomes = 10.0 ** (number % 6), 50 + random.normal(size=len(times)).cumsum()
        for cutoff in range(number % 6, cutoffs):
            for at in range(cutoff + 1, cutoff + horizons + 1):
                values = outcomes[at] + random.normal([0, 0, 0, 3], [0, 0.5, 3, 1])
                rows.append((f"{name}{number}", times[at], times[cutoff], *unit * values))
    return pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", *EXPERTS])


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """A panel's log, and its rounds."""
    log = tmp_path_factory.mktemp("panel") / "panel.saol"
    with saol_es.open(log) as ledger:
        ledger.ingest(panel())
    return log, export_table(log, context=True).to_pandas()


def losses_of(rounds):
    experts = rounds[[f"context.{name}" for name in EXPERTS]].set_axis(EXPERTS, axis=1)
    forecasts = experts.assign(combined=rounds["decision"], average=experts.mean(axis=1))
    return forecasts.sub(rounds["outcome"], axis=0) ** 2


@pytest.mark.parametrize(("options", "column"), [({}, "series"), ({"delay": 2}, "stream")])
def test_a_backtests_decisions_keep_the_rows_of_a_shuffled_panel(options, column):
    table = panel().sample(frac=1, random_state=0)
    decisions = backtest(table, **options).decisions
    assert decisions[column].tolist() == table["unique_id"].tolist()
    assert decisions["outcome"].equals(table["y"])


@pytest.mark.parametrize("series", [None, "s2"])
@pytest.mark.parametrize("days", [(None, None), ("2024-01-09", "2024-01-12")])
def test_a_series_and_a_range_of_dates_select_just_their_rounds(kept, series, days):
    log, rounds = kept
    rounds = rounds[rounds["time"].between(*days)] if days[0] else rounds
    rounds = rounds[rounds["series"] == series] if series else rounds
    assert export_table(log, *days, series=series)["round"].to_pylist() == rounds["round"].tolist()
    found, losses = audit(log, *days, series=series, by="day", mix=True, switches=0), losses_of(rounds)
    assert (found.rounds, found.loss) == (len(rounds), approx(losses["combined"].sum()))
    assert found.best_loss == approx(losses[EXPERTS].sum().min()) == found.tracking.loss
    assert found.periods["loss"] == approx(losses["combined"].groupby(rounds["time"]).sum().tolist())
    assert (found.panel is None) == bool(series)
    absolute = audit(log, *days, series=series, loss="absolute")
    assert absolute.loss == approx(np.sqrt(losses["combined"]).sum())


def test_the_scaled_score_its_test_and_the_share_won_are_those_of_the_rounds(kept):
    log, rounds = kept
    losses, found = losses_of(rounds), audit(log).panel
    scaled = losses.div(losses[EXPERTS].mean(axis=1).groupby(rounds["series"]).transform("mean"), axis=0)
    by_series, by_time = losses.groupby(rounds["series"]).sum(), np.sqrt(scaled.groupby(rounds["time"]).sum())
    test = diebold_mariano_test(
        0 * by_time["average"], by_time["average"], by_time["combined"], horizon=3, harvey_adj=True
    )
    assert [found.scaled_loss, found.average_scaled_loss] == approx(
        scaled[["combined", "average"]].mean().tolist()
    )
    assert [found.dm, found.p_value] == approx(list(test))
    assert (found.series, found.won) == (6, (by_series["combined"] < by_series["average"]).mean())
    scores = backtest(panel()).scores.to_pandas().set_index("name")
    assert scores["scaled_loss"][scaled.columns].tolist() == approx(scaled.mean().tolist())
    assert scores.loc["average", ["dm", "p_value"]].tolist() == approx(list(test))


def test_one_huge_series_does_not_decide_the_verdict():
    table = panel(12)
    is_huge = table["unique_id"] == "s5"
    # On this series the experts' errors cancel, so nothing beats their average.
    table.loc[is_huge, "good"] = (3 * table["y"] - table["poor"] - table["high"])[is_huge]
    table.loc[is_huge, ["y", *EXPERTS]] *= 1e4
    found = backtest(table)
    assert found.audit.skill < 0
    assert "average" not in found.verdicts[0].unbeaten
    assert re.search(r"scaled loss is .* in 92% of the 12 series.* RMSE is", found.verdict)
    assert found.scores.names[:4] == ("name", "rounds", "scaled_loss", "rmse")
    assert found.audit.wild_outcomes == 0


def test_copies_of_a_series_are_no_further_evidence():
    def tested(copies):
        table = pd.concat(panel(2, name=f"copy {copy} ") for copy in range(copies))
        return backtest(table, decision="good").audit.panel.dm

    assert tested(5) == approx(tested(1))


def test_series_of_one_name_in_two_streams_have_their_own_scales():
    small = panel(2).assign(shop="small")
    large = small.assign(shop="large", **{name: 1024 * small[name] for name in ("y", *EXPERTS)})
    alone, both = (
        backtest(table, stream="shop", series="unique_id") for table in (small, pd.concat([small, large]))
    )
    assert both.audit.panel.series == 4
    assert both.audit.panel.average_scaled_loss == approx(alone.audit.panel.average_scaled_loss)
    assert both.scores["scaled_loss"][1] == approx(alone.scores["scaled_loss"][1])


def test_series_are_ranked_with_the_figures_of_their_own_audits(kept):
    log, _ = kept
    found = audit(log, by="series")
    assert list(found.series["skill"]) == sorted(found.series["skill"])
    split = backtest(panel(), by="series").split.to_pandas().set_index(["series", "name"])
    for row in found.series:
        alone = audit(log, series=(name := row.pop("series")))
        assert row == approx({figure: getattr(alone, figure) for figure in row})
        assert split["rmse"][name, "combined"] == approx(alone.rmse)
    worst = max(found.series, key=lambda row: row["greatest_regret"])
    assert any(worst["series"] in breach for breach in found.breaches(worst["greatest_regret"] - 1))


def test_the_newest_known_outcome_is_the_series_own(monkeypatch):
    monkeypatch.setattr("saol_es.replay.scoring.rivals._LEAST_BATCH", 0)
    table = panel(300, cutoffs=12).sample(frac=0.9, random_state=0)
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table)
        found, rounds = newest_known_outcomes(ledger.history().stream()), export_table(ledger).to_pandas()
    known = rounds[["series", "time", "outcome"]].sort_values("time")
    expected = pd.merge_asof(
        rounds[["series", "issued"]], known, left_on="issued", right_on="time", by="series"
    )
    np.testing.assert_array_equal(found, expected["outcome"])


def test_each_series_has_horizons_in_its_own_calendar():
    table = pd.concat(panel(1, 4, 2, frequency, frequency) for frequency in ("MS", "ME", "7D"))
    found = backtest(table, by="horizon")
    assert list(dict.fromkeys(found.split["horizon"])) == ["7d", "14d", "1mo", "2mo"]


def test_a_round_is_explained_by_its_series_and_time():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(panel(horizons=1))
        why = explain(ledger, "2024-01-10", series="s3")
        assert (why.series, why.time.day, why.matches) == ("s3", 10, True)
        with pytest.raises(InputError, match="choose a series"):
            explain(ledger, "2024-01-10")
        with pytest.raises(InputError, match="not of the series 's4'"):
            explain(ledger, why.round, series="s4")


def test_the_plot_draws_the_series_asked_for():
    table = panel(horizons=1)
    outcomes = next(trace for trace in backtest(table).plot(series="s3").data if trace.name == "outcome")
    assert outcomes.y == approx(table["y"][table["unique_id"] == "s3"].to_numpy())


def test_a_series_that_cannot_be_chosen_is_refused(kept):
    with pytest.raises(InputError, match=r"no series 'S1'\. Its first series are: 's0'"):
        audit(kept[0], series="S1")
    with pytest.raises(InputError, match="counts the rounds of all series"):
        audit(kept[0], series="s1", window=3)
    for asked in {"series": "s1"}, {"by": "series"}:
        with saol_es.open(":memory:") as ledger, pytest.raises(InputError, match="have no series"):
            audit(ledger, **asked)


def test_rounds_from_before_a_log_had_series_or_quantiles_read_as_they_did():
    table = panel(2, horizons=1)
    is_early = table["cutoff"] < "2024-01-10"
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(table[is_early & (table["unique_id"] == "s0")].drop(columns="unique_id"))
        before = export_table(ledger, context=True, weights=True)
        ledger.change(quantiles=[0.1, 0.9])
        for row in table[~is_early].sort_values("cutoff").to_dict("records"):
            keys = {"time": row["ds"], "issued": row["cutoff"], "series": row["unique_id"]}
            ledger.observe(ledger.decide({name: row[name] for name in EXPERTS}, **keys), row["y"])
        after = export_table(ledger, series="", context=True, weights=True)
        assert after.select(before.column_names).equals(before)
        assert sorted(audit(ledger, by="series").series["series"]) == ["", "s0", "s1"]
        assert (explain(ledger, 3).series, explain(ledger, 3).matches) == ("", True)


def test_experts_that_give_only_quantiles_are_judged_by_a_scaled_interval_score():
    table = panel().melt(["unique_id", "ds", "cutoff", "y"], var_name="model")
    table = pd.concat(
        table.assign(level=level, value=table["value"] * (0.95 + level / 10)) for level in (0.1, 0.5, 0.9)
    )
    found = backtest(table, model="model", value="value", level="level")
    scores, whole = found.scores.to_pandas().set_index("name"), found.audit.panel
    assert scores["scaled_wis"][EXPERTS].mean() == approx(1)
    assert scores.loc["average", ["scaled_wis", "wis_dm"]].tolist() == approx(
        [whole.average_scaled_loss, whole.dm]
    )
    assert "scaled weighted interval score" in found.verdict


def test_a_hubs_file_names_each_series(tmp_path):
    with saol_es.open(":memory:", quantiles=[0.1, 0.9]) as ledger:
        ledger.ingest(panel(3))
        saol_es.export(ledger, tmp_path / "2024-01-10-ours.csv", hub=True)
    written = pd.read_csv(tmp_path / "2024-01-10-ours.csv")
    assert written.groupby("unique_id").size().to_dict() == {"s0": 6, "s1": 6, "s2": 6}


def test_a_report_holds_only_both_ends_of_the_ranking():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest(panel(450, cutoffs=7, horizons=1))
        page, names = report_page(ledger), audit(ledger, by="series").series["series"]
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert tuple(row["series"] for row in data["panel"]["ranked"]) == names[:200] + names[-200:]


def test_the_commands_take_a_series(kept, tmp_path):
    log, rounds = kept
    own = rounds[rounds["series"] == "s1"]
    assert json.loads(saol("audit", log, "--series", "s1", "--json").stdout)["rounds"] == len(own)
    saol("export", log, tmp_path / "s1.csv", "--series", "s1")
    assert pd.read_csv(tmp_path / "s1.csv")["series"].tolist() == ["s1"] * len(own)
    assert re.match(r"scaled loss .*\nits test .*\nwon .*\nRMSE", saol("audit", log, "--by", "series").stdout)


def test_the_help_of_backtest_starts_with_the_ten_options_that_most_people_need():
    first_panel = saol("backtest", "--help").stdout.split("Options")[1].split("--help")[0]
    assert re.findall(r"^\W+?--(\S+)", first_panel, re.MULTILINE) == [
        *("outcome", "time", "issued", "series", "columns", "quantiles", "loss", "by", "decisions", "report")
    ]
