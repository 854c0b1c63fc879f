"""The demo's generated data: an hourly load through a year in which the world changes three times."""

import numpy as np

_HOURS = 366 * 24
_FORECASTERS = ("steady", "nimble", "seasonal", "biased")
# When each regime starts, as an hour, and each forecaster's noise and bias in it.
_REGIMES = {
    0: ((1.0, 3.0, 2.5, 2.0), (0, 0, 0, 4)),
    75 * 24: ((2.0, 1.0, 3.0, 2.0), (7, 0, 5, 9)),
    160 * 24: ((3.0, 3.0, 0.8, 2.0), (2, 0, 0, 4)),
    280 * 24: ((2.5, 3.0, 2.5, 0.8), (-4, 0, -3, 0)),
}


def generated_csv() -> list[str]:
    random, hours = np.random.default_rng(2015), np.arange(_HOURS)
    expected = 60 + 8 * np.cos(2 * np.pi * hours / _HOURS) - 6 * np.cos(2 * np.pi * hours / 24)
    outcomes = expected + random.normal(0, 1, _HOURS)
    regimes = np.searchsorted(list(_REGIMES), hours, "right") - 1
    noise, bias = np.array(list(_REGIMES.values()))[regimes].transpose(1, 0, 2)
    forecasts = expected[:, None] + bias + noise * random.normal(0, 1, noise.shape)
    times = np.datetime64("2024-01-01T00:00") + hours.astype("timedelta64[h]")
    rows = zip(times, np.column_stack([outcomes, forecasts]), strict=True)
    lines = (f"{time}Z,{','.join(f'{value:.2f}' for value in values)}\n" for time, values in rows)
    return [f"time,y,{','.join(_FORECASTERS)}\n", *lines]
