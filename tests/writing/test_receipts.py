"""What receipts count of rounds that expired or taught nothing, and the zone that a source gives a log."""

import numpy as np
import pandas as pd

import saol_es
from saol_es.storage.sealed import TIMEZONE

AB = {"a": 1.0, "b": 3.0}


def test_a_daily_job_with_120_horizons_decides_as_one_file_does():
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=200)
    actuals = pd.DataFrame({"ds": days, "y": random.normal(10, 1, len(days))})
    cutoff, step = np.indices((45, 120)).reshape(2, -1)
    generated = actuals.iloc[cutoff + step + 1].assign(cutoff=days[cutoff]).reset_index(drop=True)
    generated["a"], generated["b"] = generated["y"].to_numpy() + random.normal([[0], [2]], 1, (2, len(step)))
    with saol_es.open(":memory:") as whole, saol_es.open(":memory:") as daily:
        whole.ingest(generated)
        for today, future in generated.groupby("cutoff"):
            assert daily.ingest(future.drop(columns="y"), actuals[actuals["ds"] == today]).expired == 0
        assert saol_es.status(daily).pending > daily.settings.max_pending
        assert saol_es.export_table(daily)["decision"] == saol_es.export_table(whole)["decision"]


def test_a_receipt_counts_the_rounds_that_its_rows_made_expire():
    with saol_es.open(":memory:", max_pending=2) as ledger:
        receipts = [
            ledger.ingest([AB | {"id": f"{part}{n}"} for n in range(3)], outcome="y") for part in "xy"
        ]
    assert [receipt.expired for receipt in receipts] == [1, 3]
    assert "--max-pending" in receipts[0].warnings()[0]


def test_a_receipt_counts_the_rounds_that_taught_nothing():
    generated = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    generated.loc[200, "x"] = 1e12
    with saol_es.open(":memory:", problem="regression") as ledger:
        assert ledger.ingest(generated).untaught == ledger.history().counts().untaught >= 1


def test_only_a_correction_that_came_too_late_to_teach_advises_relearning():
    with saol_es.open(":memory:") as ledger:
        ledger.ingest([AB | {"id": name, "y": 350.8} for name in ("learned", "waiting")])
        in_time, late = (
            ledger.ingest([{"id": name, "y": 35.08}], corrections=True) for name in ("waiting", "learned")
        )
    assert (in_time.corrected, in_time.corrected_late, in_time.warnings()) == (1, 0, [])
    assert (late.corrected, late.corrected_late) == (1, 1)
    assert "`saol change LOG --relearn` would learn" in late.warnings()[0]


def test_an_outcome_by_id_may_not_be_known_before_its_rounds_time():
    with saol_es.open(":memory:") as ledger:
        ledger.decide(AB, id="plain", time="2024-01-05")
        ledger.decide(AB, id="day ahead", time="2024-01-07", issued="2024-01-05")
        early = [{"id": name, "y": 2.0, "known": "2024-01-04 12:00"} for name in ("plain", "day ahead")]
        assert ledger.ingest(early, rejects=True).rejected == 2
        assert "learned too soon" in ledger.history().rejected()[0].reason
        assert ledger.ingest([early[1] | {"known": "2024-01-06 12:00"}]).settled == 1


def test_a_sources_zone_is_a_setting_unless_the_log_stays_in_an_older_format():
    rows = [AB | {"time": "2024-07-01 12:00", "y": 2.0}]
    with saol_es.open(":memory:") as new, saol_es.open(":memory:", format=2, revision=2) as old:
        for ledger in (new, old):
            ledger.ingest(rows, timezone="Europe/Berlin")
            assert ledger.history().zone == "Europe/Berlin"
            assert ledger.ingest(rows).repeats == 1
        assert (new.settings.timezone, new.history().store.note(*TIMEZONE)) == ("Europe/Berlin", None)
        assert (old.settings.format, old.settings.timezone) == (2, "")
