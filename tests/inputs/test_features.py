"""A bandit's features in files and feeds, and the columns that must not become arms."""

import json

import numpy as np
import pandas as pd
import pytest

import saol_es
from saol_es.model.names import FEATURE_MARK, is_feature

PLAYS = pd.DataFrame(
    {
        "id": ["r1", "r2", "r3"],
        "model": ["small", "large", "small"],
        "propensity": 0.5,
        "y": [0.2, 0.7, None],
        "tokens": [812, None, 40.5],
        "tenant": ["north", "south", None],
    }
)
PLAYED = {"problem": "bandit", "decision": "model"}


def lines(*records):
    return [json.dumps(record).encode() for record in records]


def features_of(ledger):
    """Each round's features, as the log holds them."""
    history, found = ledger.history(), []
    texts = history.names("")
    for rounds in history.stream("").rounds():
        for values in history.settings.layout.feedback(rounds.records).tolist():
            pairs = zip(rounds.columns, values, strict=True)
            own = {name.removeprefix(FEATURE_MARK): x for name, x in pairs if is_feature(name) and x == x}
            found.append({name: texts.get(x, x) for name, x in own.items()})
    return found


def arms_of(ledger):
    return {name for name in ledger.history().stream("").columns if not is_feature(name)}


def test_every_form_of_another_systems_plays_gives_one_log(load):
    records = [{key: x for key, x in row.items() if pd.notna(x)} for row in PLAYS.to_dict("records")]
    nested = [
        {key: x for key, x in row.items() if key not in ("tokens", "tenant")}
        | {"features": {key: row[key] for key in ("tokens", "tenant") if key in row}}
        for row in records
    ]
    flat = {"features": "tokens,tenant", **PLAYED}
    results = [
        load(PLAYS, **flat),
        load(PLAYS.to_csv(index=False), **flat),
        load(PLAYS.to_parquet(), "in.parquet", **flat),
        load(records, **flat),
        load(b"\n".join(lines(*nested * 8)), "in.jsonl", **PLAYED),
        load(pd.DataFrame(nested).to_parquet(), "in.parquet", **PLAYED),
    ]
    assert len({result.ledger.history().head() for result in results}) == 1
    first = results[0]
    assert features_of(first.ledger) == [
        {"tokens": 812, "tenant": "north"},
        {"tenant": "south"},
        {"tokens": 40.5},
    ]
    assert (arms_of(first.ledger), first.receipt.features) == ({"small", "large"}, ("tokens", "tenant"))
    assert load(PLAYS, after=first).receipt.repeats == 3


def test_text_that_spells_a_number_is_a_category_only_where_the_source_has_types(load):
    table = PLAYS.drop(columns="tokens").assign(tenant=["17", "north", "NA"])
    typed, untyped = (load(each, features="tenant", **PLAYED) for each in (table, table.to_csv(index=False)))
    assert features_of(typed.ledger) == [{"tenant": "17"}, {"tenant": "north"}, {"tenant": "NA"}]
    assert features_of(untyped.ledger) == [{"tenant": 17}, {"tenant": "north"}, {}]


def test_plays_warm_the_router_up(load):
    random = np.random.default_rng(0)
    tenants, models = random.choice(["north", "south"], 600), random.choice(["small", "large"], 600)
    losses = ((tenants == "north") == (models == "large")) + random.normal(0, 0.1, 600)
    generated = pd.DataFrame({"model": models, "propensity": 0.5, "y": losses, "tenant": tenants})
    ledger = load(generated.to_csv(index=False), features="tenant", **PLAYED).ledger
    assert ledger.preview(features={"tenant": "north"}).weights["small"] > 0.9
    assert ledger.preview(features={"tenant": "south"}).weights["large"] > 0.9


def test_a_feed_gives_the_log_that_calls_do():
    features = {"tokens": 812, "tenant": "north", "time": 3, "cached": True}
    with (
        saol_es.open(":memory:", problem="bandit") as fed,
        saol_es.open(":memory:", problem="bandit") as called,
    ):
        at = {"time": "2024-01-01"}
        fed.receive(
            lines(
                at | {"id": "a", "small": None, "large": None, "features": features},
                {"id": "a", "y": 0.5, "features": None},
                at | {"id": "b", "features": {"tenant": "south"}},
            )
        )
        called.decide(["small", "large"], id="a", features=features, **at)
        called.observe("a", 0.5)
        called.decide(id="b", features={"tenant": "south"}, **at)
        assert fed.history().head() == called.history().head()
        assert features_of(fed) == [features, {"tenant": "south"}]


def test_other_features_for_a_known_round_are_a_conflict(attempt, load):
    result = load(PLAYS, features="tokens,tenant", **PLAYED)
    error = attempt(PLAYS.assign(tenant="west"), after=result, rejects=False).error
    assert 'column "tenant": round 1 (\'r1\') is in the log with "north" here, not "west"' in error


@pytest.mark.parametrize(
    "record",
    [
        {"id": "a", "y": 0.5, "cost_usd": 0.02},
        {"id": "a", "y": 0.5, "tenant": "north"},
        {"id": "b", "tokens": 812},
        {"id": "b", "small": None, "large": None, "tokens": 812},
    ],
)
def test_nothing_in_a_feed_becomes_an_arm_by_accident(record):
    with saol_es.open(":memory:", problem="bandit") as ledger:
        receipt = ledger.receive(lines({"id": "a", "small": None, "large": None}, record))
        assert (receipt.added, receipt.settled, receipt.rejected) == (1, 0, 1)
        assert "--features" in ledger.history().rejected()[0].reason
        assert arms_of(ledger) == {"small", "large"}


def test_nothing_in_a_table_becomes_an_arm_by_accident(attempt, load):
    assert "--features tenant,tokens" in attempt(PLAYS, **PLAYED).error
    numeric = attempt(PLAYS.drop(columns="tenant"), **PLAYED)
    assert ("--features" in numeric.error, numeric.receipt.added) == (True, 0)
    assert "--features" in attempt([{"small": None, "large": None, "tokens": 812}], problem="bandit").error
    assert 'has no column "tenat"' in attempt(PLAYS, features="tokens,tenat", **PLAYED).error
    pending = load([{"id": "a", "small": None, "large": None}], problem="bandit")
    late = attempt([{"id": "a", "small": 0.3, "cost_usd": 0.02}], after=pending, rejects=False)
    assert "did not offer this arm" in late.error


def test_a_feature_that_the_log_knows_stays_one(load, result_of):
    with saol_es.open(":memory:", problem="bandit") as ledger:
        ledger.decide(["small", "large"], id="a", features={"tokens": 1})
        load([{"id": "b", "tokens": 812}], after=result_of(ledger))
        assert (features_of(ledger)[1], arms_of(ledger)) == ({"tokens": 812}, {"small", "large"})


@pytest.mark.parametrize("value", [1.5 * 2.0**210, [1, 2]])
def test_a_feature_is_a_number_of_a_sane_size_or_text(attempt, value):
    result = attempt([{"a": None, "b": None, "features": {"x": value}}], problem="bandit", rejects=False)
    assert 'column "x"' in result.error


def test_experts_refuses_to_be_told_only_one_loss(attempt, load):
    pending = load([{"id": "r", "a": None, "b": None}], problem="experts")
    assert "--problem bandit" in attempt([{"id": "r", "a": 0.3}], after=pending, rejects=False).error
    plays = attempt("chosen,a,b\na,0.3,\nb,,0.1\n", problem="experts", decision="chosen", rejects=False)
    assert "--problem bandit" in plays.error
    assert load([{"id": "r", "a": 0.3, "b": 0.1}], after=pending).receipt.settled == 1
