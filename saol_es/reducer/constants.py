"""The settings as kernels see them: numbers at the start of every state, outside its snapshot."""

import numpy as np

from saol_es.model.setting_values import DOMAINS
from saol_es.model.settings import Settings
from saol_es.reducer.compiler.structs import Shape, Struct, array, integer, number, per_quantile

_LOSSES = ("square", "absolute", "pinball", "percentage", "log", "linear", "quadratic")
SQUARE, ABSOLUTE, PINBALL, PERCENTAGE, LOG, LINEAR, QUADRATIC = range(len(_LOSSES))
BALL, BOX, SIMPLEX = range(len(DOMAINS))
_TAKEN_AS_THEY_ARE = (
    *("format", "cuts_days", "together", "delay", "delay_microseconds", "max_pending"),
    *("quantile", "offset", "draw", "radius", "switches"),
    *("share", "rate"),  # None becomes NaN.
)


class Constants(Struct):
    # The shape comes first, where `attach` finds it.
    sizes = array(integer(), len(Shape._fields))
    key = integer()

    format = integer()
    cuts_days = integer()
    together = integer()
    delay = integer()
    delay_microseconds = number()
    # Whether a round falls due only after others. In format 1, a span of time also sets this.
    defers = integer()
    max_pending = integer()
    loss = integer()
    quantile = number()
    # (loss - least_loss) * loss_scale lies in [0, 1]. The scale is 0 where no bounds are declared.
    least_loss = number()
    loss_scale = number()
    offset = integer()
    draw = integer()
    domain = integer()
    radius = number()
    box_low = number()
    box_high = number()
    switches = number()
    share = number()
    rate = number()
    quantile_levels = array(number(), per_quantile)

    def adopt(self, settings: Settings) -> None:
        self.cells_of("sizes").view(np.int64)[:] = self.shape
        self.cells_of("quantile_levels")[:] = settings.quantiles
        for name in _TAKEN_AS_THEY_ARE:
            setattr(self, name, getattr(settings, name))
        has_old_span = settings.format == 1 and settings.delay_microseconds > 0
        self.defers = settings.together > 1 or settings.delay > 0 or has_old_span
        self.loss = _LOSSES.index(settings.loss) if settings.loss in _LOSSES else len(_LOSSES)
        if settings.bounds:
            self.least_loss, self.loss_scale = (
                settings.bounds[0],
                1 / (settings.bounds[1] - settings.bounds[0]),
            )
        self.domain = DOMAINS.index(settings.domain)
        self.box_low, self.box_high = settings.box
