"""What an audit says of accuracy, and of how far its rounds can be trusted."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pytest import approx
from workbench import forecasts

import saol_es
from saol_es import DamagedLogError, InputError, audit


@pytest.fixture
def ledger():
    with saol_es.open(":memory:") as opened:
        yield opened


def from_now(**span):
    return datetime.now(UTC) + timedelta(**span)


def test_accuracy_comes_first_and_another_loss_rescores_the_same_decisions(ledger):
    ledger.ingest(forecasts(300, times=True, absent=0.2))
    frame = saol_es.export_table(ledger, context=True).to_pandas().dropna(subset="decision")
    errors, average = (
        frame.decision - frame.outcome,
        frame.filter(like="context.").mean(axis=1) - frame.outcome,
    )
    found, absolute = audit(ledger), audit(ledger, loss="absolute", by="week", worst=True)
    assert (found.rmse, found.mae, found.bias) == approx(
        ((errors**2).mean() ** 0.5, errors.abs().mean(), errors.mean())
    )
    assert (found.skill, found.average_mae) == approx(
        (1 - (errors**2).sum() / (average**2).sum(), average.abs().mean())
    )
    assert str(found).startswith("RMSE")
    assert (absolute.loss_function, absolute.rmse) == ("absolute", approx(found.rmse))
    assert absolute.loss == approx(errors.abs().sum()) == sum(absolute.periods["loss"])
    assert absolute.worst.loss == approx(
        errors.loc[absolute.worst.first - 1 : absolute.worst.last - 1].abs().sum()
    )
    assert audit(ledger, quantile=0.9).loss == approx(np.maximum(0.1 * errors, -0.9 * errors).sum())


@pytest.mark.parametrize(
    ("loss", "cause"),
    [("percentage", "round 2: .*divides"), ("log", "round 1: .* 3 is not a prob"), ("hinge", "not a loss")],
)
def test_a_loss_that_cannot_score_the_rounds_is_refused(ledger, loss, cause):
    ledger.ingest([{"y": 3, "a": 1}, {"y": 0, "a": 1}])
    with pytest.raises(InputError, match=cause):
        audit(ledger, loss=loss)


def test_a_code_for_a_missing_outcome_is_counted_as_wild_and_a_wild_expert_is_not(ledger):
    frame = forecasts(300).to_pandas()
    frame.loc[[7, 80, 81, 200, 290], "y"], frame.loc[[30, 40], "e1"] = -999, 1e7
    ledger.ingest(frame)
    assert (audit(ledger).wild_outcomes, audit(ledger, 100, 250).wild_outcomes) == (5, 1)
    assert "Wild outcomes" in str(audit(ledger))


def test_late_outcomes_and_decisions_committed_after_their_time_are_reported(ledger):
    made = [ledger.decide({"a": 1.0}, time=from_now(days=days)) for days in (-90, -2, -0.5, 1)]
    ledger.observe_many([(one, 2.0) for one in made])
    found = audit(ledger)
    assert (found.live, found.committed_late, found.mean_lag) == (4, 2, 1.5)
    assert "once it has arrived" in found.timing and "more than a day after their own time: 2" in str(found)


def test_the_gaps_in_an_old_table_are_not_called_late(ledger):
    frame = forecasts(50, times=True).to_pandas()
    ledger.ingest(frame.assign(y=frame.y.mask(frame.index % 10 == 9)))
    assert (audit(ledger).pending, audit(ledger).committed_late) == (5, 0)


def test_a_what_if_copy_calls_only_its_own_later_decisions_live(ledger, tmp_path):
    ledger.observe(ledger.decide({"a": 1.0}, time=from_now(days=-9)), 2.0)
    saol_es.what_if(ledger, save=tmp_path / "copy", meta="none", learner="mlpol")
    with saol_es.open(tmp_path / "copy") as copy:
        copy.observe(copy.decide({"a": 1.0}, time=from_now(days=1)), 2.0)
        found = audit(copy)
    assert (found.live, found.backtested, found.committed_late) == (1, 1, 0)


def test_as_of_a_checkpoint_shows_what_could_be_seen_then(ledger, tmp_path):
    first, second = (ledger.decide({"a": 1.0}, id=name, stream="old") for name in "xy")
    ledger.observe(first, 2.0)
    then = audit(ledger)
    saol_es.checkpoint(ledger, tmp_path / "then")
    ledger.observe(second, 5.0)
    ledger.correct(first, 9.0)
    ledger.observe(ledger.decide({"a": 1.0}, stream="new"), 7.0)
    found = audit(ledger, as_of=tmp_path / "then")
    assert (found.rounds, found.pending, found.loss, found.corrections) == (1, 1, then.loss, 0)
    assert (found.stream, found.streams) == ("old", None)
    with saol_es.open(":memory:") as other, pytest.raises(DamagedLogError):
        other.observe_many([(other.decide({"a": 3.0}, id=name, stream="old"), 3.0) for name in "xy"])
        audit(other, as_of=tmp_path / "then")


def test_only_decisions_in_a_checkpoint_made_before_their_time_are_witnessed(ledger, tmp_path):
    def decide(days, checkpoint=None):
        made = ledger.decide({"a": 0.0}, id=f"r{days}", time=from_now(days=days), decision=0.0)
        if checkpoint:
            saol_es.checkpoint(ledger, tmp_path / checkpoint)
        return made

    # Backdated; in time for the first checkpoint; backdated; in time for the second; and in none.
    made = [decide(-9), decide(1, "first"), decide(-5), decide(2, "second"), decide(3)]
    ledger.observe_many(zip(made, (1.0, 2.0, 4.0, 8.0, 16.0), strict=True))
    found = audit(ledger, witnessed=tmp_path, by="day", worst=True, window=3, switches=1)
    assert (found.rounds, found.unwitnessed, found.loss, found.periods["loss"]) == (2, 3, 68.0, (4.0, 64.0))
    assert found.windows[0].loss in (4.0, 64.0, 68.0) and found.tracking.loss == 68.0
    none = audit(ledger, 1, 1, witnessed=tmp_path)
    assert (none.rounds, none.breaches(1e9)) == (0, ["no scored round is witnessed"])
