"""What the report still reads of quantiles, until it takes them from the scorer."""

from saol_es.model.events import OUTCOME, Floats, Layout
from saol_es.model.quantile_scores import QuantileScores, score_quantiles, uncrossed
from saol_es.model.settings import Settings
from saol_es.replay import scoring

have_points = scoring._have_points


def scores_of(settings: Settings, records: Floats) -> QuantileScores:
    layout = settings.layout
    theirs = layout.expert_quantiles(records) if settings.expert_quantiles else None
    return score_quantiles(settings.quantiles, layout.quantiles(records), records[:, OUTCOME], theirs)


def average_quantiles(layout: Layout, records: Floats) -> Floats:
    return scoring.average_quantiles(uncrossed(layout.expert_quantiles(records)))
