"""Settings are checked and canonical, and losses are what their names say."""

import subprocess
import sys
from datetime import timedelta
from math import log

import msgpack
import numpy as np
import pytest
from reducer_streams import FAMILIES, name_of, settings_for

from saol_es.model.errors import ConflictError, DamagedLogError, InputError
from saol_es.model.losses import point_loss, scalar_loss
from saol_es.model.settings import Settings


@pytest.mark.parametrize(
    ("options", "implied"),
    [
        ({"meta": "saol"}, {"learner": "mw", "bounds": (0, 1), "draw": False}),
        ({"meta": "saol", "problem": "convex"}, {"learner": "ogd", "loss": "linear"}),
        ({"meta": "saol", "problem": "classification"}, {"learner": "ridge", "draw": True}),
        ({"problem": "bandit"}, {"meta": "none", "learner": "default", "bounds": None}),
        ({"problem": "bandit", "rate": 0.1}, {"learner": "exp3s", "bounds": (0, 1), "revision": 2}),
        ({"quantile": 0.9}, {"loss": "pinball", "bounds": None}),
        ({"problem": "convex", "box": "-1,2"}, {"domain": "box", "box": (-1, 2)}),
        ({"delay": "3d"}, {"delay": 0, "delay_microseconds": 3 * 86_400 * 10**6}),
        ({"delay": "5000"}, {"delay": 5_000, "max_pending": 10_002}),
    ],
    ids=str,
)
def test_defaults_follow_from_what_is_given(options, implied):
    settings = Settings(**options)
    assert {name: getattr(settings, name) for name in implied} == implied
    settings.require(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problem": "forcast"}, "problem must be forecast or"),
        ({"learner": "ogd"}, "not a learner for the forecast problem"),
        ({"problem": "experts", "loss": "square"}, "not a loss for the experts problem"),
        ({"together": 0}, "whole number from 1"),
        ({"seed": 1.5}, "whole number"),
        ({"delay": "soon"}, "neither a number of rounds nor a span"),
        ({"delay": timedelta(-1)}, "whole number from 0"),
        ({"delay": 10, "max_pending": 5}, "would expire"),
        ({"bounds": (1, 1)}, "lower number to a higher"),
        ({"bounds": (0, float("nan"))}, "two finite numbers"),
        ({"quantile": float("nan")}, "quantile must be a number"),
        ({"loss": "square", "quantile": 0.9}, "only to the pinball loss"),
        ({"share": 0.1}, "only to learners fixed-share"),
        ({"draw": True}, "only to meta saol"),
        ({"meta": "none", "learner": "bao"}, "not a learner"),
        ({"together": "24h"}, "a number of rounds, 1d"),
        ({"quantiles": [5, 95]}, "each of the quantiles must be a number"),
        ({"quantiles": [0.5], "problem": "experts"}, "only to the forecast problem"),
        ({"format": 1, "together": "1d"}, "from format 2 on"),
        ({"learner": "boa", "revision": 2}, "revision must be 1 for this rule"),
        ({"colour": 1}, "colour is not a setting"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        Settings(**options)


def test_equal_settings_have_equal_bytes():
    first = Settings(seed=3.0, bounds=[-0.0, 2], offset=0, delay=timedelta(hours=1))
    second = Settings(seed=np.int32(3), bounds="0,2.0", offset=False, delay="60min", loss=None)
    assert first.to_bytes() == second.to_bytes()


@pytest.mark.parametrize("family", FAMILIES, ids=name_of)
def test_settings_survive_storage(family):
    settings = settings_for(family, delay="2h", together=3)
    assert Settings.from_bytes(settings.to_bytes()) == settings


def test_settings_that_came_after_format_1_are_stored_only_where_they_are_used():
    old, new = (msgpack.unpackb(Settings(format=format, delay=0).to_bytes()) for format in (1, 2))
    assert (len(old), new.keys() - old.keys()) == (22, {"format"})


def test_a_timing_that_is_given_contradicts_one_that_was_assumed():
    with pytest.raises(ConflictError, match="the default timing, not delay 0"):
        Settings().require(delay=0)
    Settings(format=1).require(delay=0)


def test_a_change_keeps_an_old_logs_timing_and_revision_and_takes_the_newest_format():
    old = Settings(format=1, seed=3)
    assert old.changed(seed=3) == old
    assert old.changed(loss="absolute") == Settings(seed=3, loss="absolute", delay=0, revision=1)
    assert Settings(together="1d").changed(together=24) == Settings(together=24)


def test_a_contradiction_is_refused():
    with pytest.raises(ConflictError, match="has seed 7, not 8"):
        Settings(seed=7).require(seed=8, meta=None)


@pytest.mark.parametrize(
    ("stored", "message"), [({"revision": 2}, "revision must be 1"), ({"future": 1}, "future")]
)
def test_settings_from_a_later_release_are_refused_by_name(stored, message):
    with pytest.raises(InputError, match=f"{message}.*upgrade"):
        Settings.from_bytes(msgpack.packb(stored))


@pytest.mark.parametrize("packed", [b"", b"\xc1", b"\x91\x01"])
def test_undecodable_settings_are_damage(packed):
    with pytest.raises(DamagedLogError):
        Settings.from_bytes(packed)


def test_a_what_if_keeps_the_choices_that_still_apply():
    settings = Settings(problem="experts", learner="fixed-share", share=0.1, seed=5, bounds=(0, 9))
    assert settings.changed(learner="mw") == Settings(problem="experts", learner="mw", seed=5, bounds=(0, 9))
    assert Settings(delay=2).changed(meta="saol") == Settings(meta="saol", delay=2)


@pytest.mark.parametrize(
    ("options", "decisions", "outcome", "expected"),
    [
        ({}, [1, 5], 2, [1, 9]),
        ({"loss": "absolute"}, [1, 5], 2, [1, 3]),
        ({"quantile": 0.9}, [1, 5], 2, [0.9, 0.3]),
        ({"loss": "percentage"}, [-1, 5], -2, [0.5, 3.5]),
        ({"loss": "log"}, [0.5, 1, 0], 1, [log(2), 0, log(1e15)]),
        ({"problem": "classification"}, [0, 2, 5], 2, [1, 0, 1]),
    ],
    ids=str,
)
def test_losses_of_numbers_and_labels(options, decisions, outcome, expected):
    loss, decisions = scalar_loss(Settings(**options)), np.array([*decisions, np.nan])
    np.testing.assert_allclose(loss(decisions, np.array([outcome], float)), [*expected, np.nan])
    assert np.isnan(loss(decisions, np.array([np.nan]))).all()


@pytest.mark.parametrize(("name", "expected"), [("linear", -1), ("quadratic", 20), ("absolute", 6)])
def test_losses_of_points(name, expected):
    loss = point_loss(Settings(problem="convex", loss=name))
    assert loss(np.array([[1.0, 2.0]]), np.array([[3.0, -2.0]])).tolist() == [expected]


def test_settings_losses_and_plugins_load_without_numba():
    script = "import sys, saol_es.model.losses; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
