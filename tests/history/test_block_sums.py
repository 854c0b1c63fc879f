"""The compiled sums of a block are those that an audit works out with numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saol_es import Events, Settings
from saol_es.history.block_sums import sum_block
from saol_es.model.events import ABSENT, DECIDED, FOREIGN, KIND, KNOWN, OUTCOME, TIME
from saol_es.model.scores import as_stored, sum_events

COLUMNS = ("a", "never", "b", "c")


@pytest.mark.parametrize("options", [{}, {"loss": "absolute"}, {"quantiles": [0.1, 0.9], "series": True}])
@given(seed=st.integers(0, 2**32), size=st.integers(1, 60), level=st.sampled_from([0, 1e10]))
def test_the_compiled_loop_gives_the_scorers_sums(options, seed, size, level):
    dice, settings = np.random.default_rng(seed), Settings(**options)
    records = level + dice.normal(size=(size, settings.layout.width(len(COLUMNS))))
    records[:, KIND], forecasts = dice.integers(4, size=size), settings.layout.context(records)
    records[0, OUTCOME] *= 1000
    records[dice.random(size) < 0.7, FOREIGN] = records[records[:, KIND] == DECIDED, OUTCOME] = ABSENT
    records[dice.random(size) < 0.3, TIME] = records[dice.random(size) < 0.3, KNOWN] = ABSENT
    forecasts[dice.random(forecasts.shape) < 0.4] = forecasts[:, 1] = ABSENT
    given = settings, Events(records, COLUMNS), 2e11 * dice.random((2, size)) if seed % 2 else None
    (names, compiled), plain = sum_block(*given), as_stored(sum_events(*given))
    assert (names, compiled) == (plain[0], pytest.approx(plain[1], rel=1e-9, abs=1e-9))
