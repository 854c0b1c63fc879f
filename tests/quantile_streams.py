"""Streams of forecasts with quantiles, for the reducer's tests."""

from zoneinfo import ZoneInfo

from reducer_streams import run, whole_rounds

from saol_es.model.events import ABSENT, ISSUED, TIME
from saol_es.model.settings import Settings
from saol_es.model.timing import set_due

# More than fit in one band of eight.
HUB_LEVELS = (0.025, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.975)


def settings_for(levels, from_experts, **options):
    asked = ({"quantiles": levels} if levels else {}) | ({"expert_quantiles": True} if from_experts else {})
    return Settings(**asked, **options)


def rounds_of(settings, forecasts, outcomes, theirs=None):
    records = whole_rounds(settings, forecasts, outcomes)
    if theirs is not None:
        settings.layout.expert_quantiles(records)[:] = theirs
    return records


def issue(levels, forecasts, outcomes, theirs=None, times=ABSENT, issued=ABSENT, **options):
    """The default rule's quantiles. With no point forecasts, each expert's middle quantile stands in."""
    settings = settings_for(levels, theirs is not None, **options)
    points = theirs[:, :, len(levels) // 2] if forecasts is None else forecasts
    records = rounds_of(settings, points, outcomes, theirs)
    records[:, TIME], records[:, ISSUED] = times, issued
    set_due(settings, records, ZoneInfo(settings.timezone or "UTC"))
    return settings.layout.quantiles(run(settings, records)[1])
