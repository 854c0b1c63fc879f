"""The compiled sums of a block are those that an audit works out with numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saol_es import Settings
from saol_es.history import error_sums
from saol_es.model import scores
from saol_es.model.events import ABSENT, DECIDED, FOREIGN, KIND, OUTCOME

COLUMNS = ("a", "never", "b", "c")


@pytest.mark.parametrize("options", [{}, {"loss": "absolute"}, {"quantiles": [0.1, 0.9], "series": True}])
@given(seed=st.integers(0, 2**32), size=st.integers(1, 60))
def test_both_ways_of_summing_agree(options, seed, size):
    dice, settings = np.random.default_rng(seed), Settings(**options)
    records = dice.normal(size=(size, settings.layout.width(len(COLUMNS))))
    records[:, KIND], forecasts = dice.integers(4, size=size), settings.layout.context(records)
    records[dice.random(size) < 0.7, FOREIGN] = records[records[:, KIND] == DECIDED, OUTCOME] = ABSENT
    forecasts[dice.random(forecasts.shape) < 0.4] = forecasts[:, 1] = ABSENT
    compiled, plain = (
        scores.Sums.of(settings, records, module.summed_losses(settings, records, COLUMNS))
        for module in (error_sums, scores)
    )
    assert compiled.names == plain.names
    assert compiled.numbers() == pytest.approx(plain.numbers())
