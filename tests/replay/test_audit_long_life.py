"""Audits of logs whose experts come and go, whose settings change, and whose start is pruned."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from workbench import forecasts, make_log

import saol_es
from saol_es import InputError, audit
from saol_es.history import reading
from saol_es.replay.audit import mix
from saol_es.replay.parallel import run_tasks

ROUNDS, EXPERTS = 1200, 160


@pytest.fixture(scope="module")
def turnover(tmp_path_factory):
    """Each expert stays for 30 rounds, and a few come back. Outcomes are 0, so forecasts are losses."""
    random, theirs = np.random.default_rng(3), np.full((EXPERTS, ROUNDS), np.nan)
    for expert, start in [*enumerate(np.linspace(0, ROUNDS - 30, EXPERTS).astype(int)), (2, 900), (40, 1100)]:
        theirs[expert, start : start + 30] = random.uniform(0.5, 2) * random.random(30)
    ours = random.random(ROUNDS)
    columns = {f"e{expert}": row for expert, row in enumerate(theirs)}
    path = tmp_path_factory.mktemp("turnover") / "log"
    with saol_es.open(path, loss="absolute") as ledger:
        ledger.ingest(
            pa.table({"y": 0 * ours, "ours": ours, **columns}), decision="ours", columns=list(columns)
        )
    with reading(path) as history:
        assert len(history.stream().columns) < EXPERTS / 2
    return path, ours, theirs


@pytest.mark.parametrize("length", [1, 25, 400, 1150])
def test_experts_that_left_are_matched_by_name_in_the_worst_intervals(turnover, length):
    path, ours, theirs = turnover
    found = audit(path, worst=True, window=length)
    running = np.nancumsum(np.pad(ours - theirs, ((0, 0), (1, 0))), axis=1)
    assert dict(zip(found.experts["expert"], found.experts["regret"], strict=True)) == approx(
        {f"e{expert}": row[-1] for expert, row in enumerate(running)}
    )
    assert found.worst.regret == approx((running - np.minimum.accumulate(running, axis=1)).max())
    assert found.windows[0].regret == approx((running[:, length:] - running[:, :-length]).max())


@pytest.mark.parametrize("switches", [0, 1, 7, 150])
def test_the_best_sequence_can_wait_with_an_expert_that_is_away(turnover, switches):
    path, ours, theirs = turnover
    costs = np.zeros((switches + 1, EXPERTS))
    for losses in np.where(np.isnan(theirs), ours, theirs).T:
        costs[1:] = np.minimum(costs[1:], costs[:-1].min(axis=1, keepdims=True))
        costs += losses
    found = audit(path, switches=switches).tracking
    assert (found.loss, found.regret) == approx((costs.min(), ours.sum() - costs.min()))
    assert len(found.segments) <= switches + 1


def test_a_mix_of_too_many_experts_is_sought_among_the_promising_and_says_so(turnover):
    whole = audit(turnover[0], mix=True)
    with patch.multiple(mix, _CANDIDATES=10, _CELLS_SOLVED_WHOLE=0):
        some = audit(turnover[0], mix=True).mix
    # Every error has one sign, so no mix beats the expert that is furthest ahead.
    assert whole.mix.regret == approx(whole.greatest_regret) == some.regret
    assert whole.mix.is_exact and not some.is_exact and "most promising of 160" in some.method


def test_an_audit_crosses_a_change_of_settings_under_one_loss_and_names_it(tmp_path):
    table = forecasts(200, times=True)
    log = make_log(tmp_path / "log", table[:100])
    before, pinned = audit(log), saol_es.checkpoint(log)
    saol_es.change(log, loss="absolute", quantiles=[0.1, 0.9])
    found = audit(make_log(log, table), by="day")
    assert (found.loss_function, found.loss) == ("absolute", approx(200 * found.mae))
    assert ("loss", "square", "absolute") in [row[1:] for row in found.changes.rows]
    assert (found.bound, found.quantiles.wis) == (None, approx(audit(log, 101).quantiles.wis))
    assert audit(log, 101).changes is None and audit(log, 1, 100).rmse == approx(before.rmse)
    assert audit(log, as_of=pinned).loss == approx(before.loss)


@pytest.mark.parametrize("levels", [[0.05, 0.5, 0.95], [0.1, 0.95], []], ids=str)
def test_quantiles_are_scored_and_exported_as_issued_after_their_levels_change(tmp_path, levels):
    table = forecasts(100, times=True)
    log = make_log(tmp_path / "log", table[:50], quantiles=[0.1, 0.9])
    before, pinned, exported = audit(log).quantiles, saol_es.checkpoint(log), saol_es.export_table(log)
    saol_es.change(log, quantiles=levels)
    make_log(log, table)
    for early in audit(log, 1, 50), audit(log, as_of=pinned), audit(log, 1, 50, loss="absolute"):
        assert early.quantiles.intervals == before.intervals
        assert (early.quantiles.wis, early.quantiles.miscoverage) == approx((before.wis, before.miscoverage))
    whole = audit(log, by="day")
    assert whole.quantiles.wis == approx((before.wis + (audit(log, 51).quantiles.wis or before.wis)) / 2)
    assert "in the 50 rounds that issued it" in str(whole)
    assert saol_es.export_table(log, weights=True)[:50].select(exported.column_names) == exported
    assert saol_es.export(log, tmp_path / "hub.csv", hub=True).rows == 50 * (2 + len(levels))
    with reading(log) as history:
        assert list(run_tasks(history.as_issued(), levels_in, [1, 2], None)) == [{0.1, 0.9, *levels}] * 2


def levels_in(history, _):
    return set(history.settings.quantiles)


def test_an_audit_of_all_streams_says_how_many_were_erased(tmp_path):
    log = make_log(tmp_path / "log", forecasts(30, times=True, streams=3))
    pinned, names = saol_es.checkpoint(log), audit(log).streams["stream"]
    for count, name in enumerate(names[:2], 1):
        saol_es.erase(log, stream=name)
        for found in audit(log), audit(log, as_of=pinned):
            assert found.removed_streams == count and f"in no figure: {count}." in str(found)
    assert "erased" not in str(audit(log, stream=names[2]))


def test_an_audit_of_a_pruned_log_says_what_is_gone(tmp_path):
    log = make_log(tmp_path / "log", forecasts(9000, times=True))
    late = audit(log, "2024-12", "2024-12")
    saol_es.prune(log, before="2024-09-01")
    found = audit(log)
    assert found.pruned == found.first - 1 == 9000 - found.rounds > 0 and "pruned" in str(found)
    assert audit(log, "2024-12", "2024-12") == late
    with pytest.raises(InputError, match="pruned"):
        audit(log, "2024Q1")
