"""A router's log, as export, explain and the report show it: features are never arms."""

import pandas as pd
import pytest

import saol_es
from saol_es.replay.report import report_page

ARMS = ["small", "large"]


@pytest.fixture(scope="module")
def routed():
    """Generated requests. "small" always loses more, and `size` is a number until it turns into text."""
    with saol_es.open(":memory:", problem="bandit") as ledger:
        for number in range(120):
            features = {"tokens": 100 + number, "size": "big" if number > 100 else 2.5}
            features |= {"tenant": ["north", "=south"][number % 2]} if number else {}
            decision = ledger.decide(ARMS, features=features)
            ledger.observe(decision, 0.8 if decision.value == "small" else 0.2)
        yield ledger


def test_an_export_names_the_features_and_spells_out_categories(routed, tmp_path):
    table = saol_es.export_table(routed, context=True, weights=True)
    assert sorted(name for name in table.column_names if "." in name) == [
        *("context.size", "context.tenant", "context.tokens"),
        *("outcome.large", "outcome.small", "weight.large", "weight.small"),
    ]
    assert table["context.tokens"].to_pylist() == list(range(100, 220))
    assert table["context.tenant"].to_pylist()[:3] == [None, "=south", "north"]
    assert table["context.size"].to_pylist()[100:102] == ["2.5", "big"]
    saol_es.export(routed, tmp_path / "plays.csv", context=True)
    assert pd.read_csv(tmp_path / "plays.csv")["context.tenant"][1] == "'=south"


def test_an_explanation_has_the_features_and_each_arms_expected_loss(routed):
    why = saol_es.explain(routed, 120)
    assert (why.features, why.absent) == ({"tokens": 219, "size": "big", "tenant": "=south"}, ())
    expected = dict(zip(why.columns["name"], why.columns["expected_loss"], strict=True))
    assert expected == pytest.approx({"small": 0.8, "large": 0.2}, abs=0.2)
    assert saol_es.explain(routed, 1).features == {"tokens": 100, "size": 2.5}
    assert "\\x1f" not in str(why) + str(saol_es.audit(routed))
    assert sorted(saol_es.state_at(routed).weights["name"]) == sorted(ARMS)


def test_a_report_names_the_features_and_weighs_only_arms(routed):
    page = report_page(routed)
    assert '"features": "size, tenant, tokens"' in page
    assert "\\u001f" not in page
