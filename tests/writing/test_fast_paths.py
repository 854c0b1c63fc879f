"""The fast path writes the log that the general way would, and ordinary calls do take it."""

import sys
from collections import OrderedDict, defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from workbench import forecasts, hashes

import saol_es
from saol_es import ConflictError, InputError, StoreError
from saol_es.ledger import Decide, Observe

AB = {"a": 1.0, "b": 3.0}
START, STEP = datetime(2024, 10, 25, tzinfo=UTC), timedelta(hours=5)


class Caller:
    """Calls a ledger's methods, and counts the calls that go the general way, which makes rows of them.

    If `is_cold`, the ledger forgets its streams before each call, and so has no fast path.
    """

    def __init__(self, ledger, is_cold=False):
        self.ledger, self.is_cold, self.general_calls = ledger, is_cold, 0

    def __getattr__(self, name):
        def call(*arguments, **options):
            if self.is_cold:
                with self.ledger.exclusive():
                    pass
            modules = set()
            sys.setprofile(lambda frame, *_: modules.add(frame.f_globals.get("__name__")))
            try:
                return getattr(self.ledger, name)(*arguments, **options)
            finally:
                sys.setprofile(None)
                self.general_calls += "saol_es.inputs.rows" in modules

        return call


def by_id(number):
    return {"id": f"r{number}", "time": START}, f"r{number}", {}


def by_time(number):
    return {"time": START + number * STEP}, START + number * STEP, {}


def by_horizon(number):
    issue = START + number // 2 * STEP
    return {"issued": issue, "time": issue + (1 + number % 2) * STEP}, number + 1, {}


def known_later(number):
    return by_time(number)[0], number + 1, {"known": START + (number + 3) * STEP}


def by_series(number):
    naming = {"series": "ab"[number % 2], "time": START + number // 2 * STEP}
    return naming, naming["time"], {"series": naming["series"]}


def with_features(number):
    features = {"tokens": np.int64(number), "tenant": f"t{number // 3}", "cached": number % 2 == 0}
    return {"id": number, "time": START, "features": features | {"unknown": None}}, number, {}


CASES = {
    "panel": ({}, AB, 2.0, by_series),
    "zone": ({"timezone": "Europe/Berlin"}, AB, 2.0, by_time),
    "features": ({"problem": "bandit"}, ["small", "large"], 7.5, with_features),
    "forecast": ({}, AB, 2.0, by_id),
    "by time": ({}, AB, np.float32(2), by_time),
    "horizons": ({"delay": "2h"}, AB, 2, by_horizon),
    "known": ({}, AB, 2.0, known_later),
    "calendar": ({"together": "1d"}, AB, 2.0, by_time),
    "whole ids": (
        {},
        AB,
        2.0,
        lambda number: ({"id": number, "time": START, "decision": 7}, np.int64(number), {}),
    ),
    "uuids": ({}, AB, 2.0, lambda number: ({"id": UUID(int=number), "time": START}, UUID(int=number), {})),
    "ordered dict": ({}, OrderedDict(AB), 2.0, by_id),
    "default dict": ({}, defaultdict(float, AB), 2.0, by_id),
    "mapping": ({}, MappingProxyType({1: Decimal(1), 2: None, 3: 4}), 2.0, by_id),
    "series": ({}, pd.Series(AB), 2.0, by_id),
    "quantiles": ({}, {"a": {0.1: 0.0, 0.5: 1.0}, "b": 3.0}, 2.0, by_id),
    "classification": ({"problem": "classification"}, AB, "up", by_id),
    "experts": ({"problem": "experts"}, ["a", "b"], pd.Series({"a": 0.2, "b": 0.9}), by_id),
    "bandit": ({"problem": "bandit"}, range(3), 0.4, by_id),
    "convex": ({"problem": "convex"}, ["a", "b"], {"a": 0.2, "b": -0.9}, by_id),
}


@pytest.mark.parametrize("case", CASES)
def test_single_calls_take_the_fast_path_and_write_the_same_log(case):
    settings, context, outcome, naming = CASES[case]

    def run(is_cold):
        with saol_es.open(":memory:", **settings) as ledger:
            caller = Caller(ledger, is_cold)
            decisions = [caller.decide(context, **naming(0)[0])]
            for number in range(1, 20):
                if number == 4:
                    caller.general_calls = 0
                if number % 7 == 0:
                    ledger.preview(context)
                    ledger.snapshot()
                decisions.append(caller.decide(context, **naming(number)[0]))
                _, key, options = naming(number - 1)
                caller.observe(key, outcome, **options)
            names = ledger.history().names("")
            return caller.general_calls, decisions, saol_es.verify(ledger).head, hashes(ledger), names

    fast = run(is_cold=False)
    assert (fast[0], run(is_cold=True)) == (0, (32, *fast[1:]))


def test_an_outcome_by_time_settles_every_horizon_on_the_fast_path():
    with saol_es.open(":memory:") as ledger:
        caller = Caller(ledger)
        for issue in range(12):
            if issue == 6:
                caller.general_calls = 0
            for horizon in (1, 2, 3):
                caller.decide(AB, issued=START + issue * STEP, time=START + (issue + horizon) * STEP)
            caller.observe(START + (issue + 1) * STEP, 2.0)
        assert caller.general_calls == 0
        assert (saol_es.verify(ledger).events, saol_es.status(ledger).pending) == (69, 3)


def test_a_panels_job_on_a_reopened_log_soon_takes_the_fast_path(tmp_path):
    def job(ledger, issue):
        for series in range(50):
            if issue:
                ledger.observe(START + issue * STEP, 2.0, series=series)
            for horizon in (1, 2):
                ledger.decide(
                    AB, series=series, issued=START + issue * STEP, time=START + (issue + horizon) * STEP
                )

    for issue in range(3):
        with saol_es.open(tmp_path / "log") as ledger:
            job(caller := Caller(ledger), issue)
    with saol_es.open(":memory:") as ledger:
        for issue in range(3):
            job(ledger, issue)
        assert (hashes(ledger), caller.general_calls) == (hashes(tmp_path / "log"), 32)


def test_what_belongs_to_another_problem_is_refused_with_its_name():
    with (
        saol_es.open(":memory:", problem="bandit") as router,
        saol_es.open(":memory:", problem="experts") as experts,
    ):
        for context in ({"tokens": 812}, pd.Series({"tenant": "north"})):
            with pytest.raises(InputError, match="`features`"):
                router.decide(context)
        with pytest.raises(InputError, match="must name its choices"):
            router.decide(features={"tokens": 812})
        with pytest.raises(InputError, match="bandit"):
            experts.decide(["a", "b"], features={"tokens": 812})
        for _ in range(2):
            made = experts.decide(["a", "b"])
            for outcome in (0.5, {made.value: 0.5}):
                with pytest.raises(InputError, match="bandit"):
                    experts.observe(made, outcome)
        assert (saol_es.status(router).events, saol_es.status(experts).events) == (0, 2)


def test_a_retry_must_have_the_same_features_and_a_preview_notes_no_category():
    with saol_es.open(":memory:", problem="bandit") as router:
        made = [router.decide(["a", "b"], id=number, features={"tenant": "north"}) for number in range(3)]
        assert router.decide(id=2, features={"tenant": "north"}) == made[2]
        with pytest.raises(ConflictError, match='decide, "tenant": '):
            router.decide(["a", "b"], id=2, features={"tenant": "south"})
        with pytest.raises(InputError, match="one name or more"):
            router.decide([], features={"tenant": "north"})
        for features in ({"tenant": "west"}, {"new": "east"}):
            assert list(router.preview(features=features).weights) == ["a", "b"]
        router.decide()
        assert list(router.history().names("").values()) == ["north"]


def test_retries_corrections_batches_and_older_rounds_take_the_fast_path_too(tmp_path):
    def run(is_cold):
        with saol_es.open(tmp_path / f"{is_cold}.saol") as ledger:
            ledger.ingest(forecasts(50, ids=True).drop_columns(["y"]), outcome="y")
            caller = Caller(ledger, is_cold)
            for number in range(50):
                caller.observe(f"r0-{number}", 50.0)
            made = caller.decide_many([{"e0": 1.0}] * 3, ids="abc", times=[START] * 3)
            receipts = [
                caller.observe_many({"a": 1.0, "b": 2.0}),
                caller.correct_many({"a": 3.0, "r0-7": 4.0}),
            ]
            caller.observe("b", 2.0)
            assert [caller.decide({"e0": 1.0}, id=key) for key in "abc"] == made
            previewed = ledger.preview({"e0": 1.0, "e1": 2.0}, time=START)
            counts = [(each.settled, each.corrected) for each in receipts]
            return caller.general_calls, made, previewed, counts, hashes(ledger)

    fast = run(is_cold=False)
    assert (fast[0], run(is_cold=True)) == (0, (57, *fast[1:]))


def test_older_rounds_are_settled_and_corrected_in_any_order_as_the_general_way_would(tmp_path):
    def run(is_cold):
        with saol_es.open(tmp_path / f"{is_cold}.saol") as ledger:
            for horizon in (1, 2):
                times = [START + (issue + horizon) * STEP for issue in range(4)]
                ledger.decide_many([AB] * 4, times=times, issued=[time - horizon * STEP for time in times])
        with saol_es.open(tmp_path / f"{is_cold}.saol") as ledger:
            ledger.preview(AB)
            caller = Caller(ledger, is_cold)
            for steps in (4, 2, 3):
                caller.observe(START + steps * STEP, 2.0)
            caller.correct(START + 2 * STEP, 2.5)
            caller.observe(8, 1.0)
            return caller.general_calls, hashes(ledger)

    fast = run(is_cold=False)
    assert (fast[0], run(is_cold=True)) == (0, (5, fast[1]))


moments = st.integers(0, 5).map(lambda steps: START + steps * STEP)
keys = moments | st.sampled_from(["p", "q", 1, 2, 3])
names = st.shared(st.sampled_from([[""], ["", "m", "n", "n"]])).flatmap(st.sampled_from)
decides = st.builds(
    Decide,
    context=st.sampled_from([AB, AB, AB, {"a": 2.0}, {"c": 1.0}]),
    id=st.sampled_from([None, None, None, "p", "q", 2]),
    time=moments,
    stream=st.just(""),
    issued=st.none() | moments,
    decision=st.none(),
    propensity=st.none(),
    series=names,
    features=st.none(),
)
observes = st.builds(
    Observe, keys, st.sampled_from([1.0, 2.0]), st.just(""), st.none() | moments, st.booleans(), names
)


@given(st.lists(decides | observes, min_size=5, max_size=40))
def test_any_calls_get_the_same_answers_on_either_way(calls):
    def answers(make):
        with saol_es.open(":memory:") as ledger:
            return [
                (each.settled, each.corrected) if isinstance(each, saol_es.Receipt) else repr(each)
                for each in make(ledger)
            ], hashes(ledger)

    expected = answers(lambda ledger: [Caller(ledger, True).call_together([call])[0] for call in calls])
    assert answers(lambda ledger: [ledger.call_together([call])[0] for call in calls]) == expected
    assert answers(lambda ledger: ledger.call_together(calls)) == expected


def mixed_calls():
    calls = [Decide(AB, f"r{number}", START, stream) for number in range(1, 4) for stream in "pq"]
    calls += [Observe("r1", 2.0, "p"), Decide({"a": "x"}, stream="p"), Observe("r1", 2.0, "q")]
    return [
        *calls,
        Observe("r9", 2.0, "q"),
        Observe("r1", 2.0, "p"),
        Observe("r1", 5.0, "p"),
        Observe("r2", 2.0, "p"),
    ]


@pytest.fixture
def ledger(tmp_path):
    with saol_es.open(tmp_path / "log") as opened:
        for stream in "pq":
            opened.decide(AB, id="r0", time=START, stream=stream)
        yield opened


def test_independent_calls_share_commits_and_fail_alone(ledger, monkeypatch):
    store, commits = ledger.history().store, []
    monkeypatch.setattr(store, "commit", lambda change, commit=store.commit: commits.append(commit(change)))
    results = ledger.call_together(mixed_calls())
    assert [decision.round for decision in results[:6]] == [2, 2, 3, 3, 4, 4]
    assert [type(result) for result in results[7:12:2]] == [InputError, InputError, ConflictError]
    assert [(results[at].settled, results[at].repeats) for at in (6, 10, 12)] == [(1, 0), (0, 1), (1, 0)]
    assert (len(commits), saol_es.verify(store.location).events) == (3, 11)


def test_where_a_shared_commit_fails_each_of_its_calls_is_told_and_may_be_made_again(ledger, monkeypatch):
    def broken(_):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(ledger.history().store, "commit", broken)
        assert {type(result) for result in ledger.call_together(mixed_calls()[:7])} == {StoreError}
    assert saol_es.status(ledger).events == 2
    ledger.call_together(mixed_calls())
    assert saol_es.verify(ledger).events == 11


def test_calls_that_lose_a_shared_commit_to_another_writer_are_made_again(postgres):
    log = postgres.new_log()
    with saol_es.open(log) as first, saol_es.open(log) as second:
        for ledger, round_id in ((first, "r0"), (second, "rival")):
            for stream in "pq":
                ledger.decide(AB, id=round_id, stream=stream)
        assert [decision.round for decision in first.call_together(mixed_calls())[:6]] == [3, 3, 4, 4, 5, 5]
    assert saol_es.verify(log).events == 13
