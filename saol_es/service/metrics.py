"""Figures for Prometheus: the process's own, and the log's, which count the work of all its writers."""

import heapq
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily

import saol_es
from saol_es.history import History, reading
from saol_es.replay.arms import arms_of
from saol_es.service.replies import Reply
from saol_es.storage.sealed import REJECTED

RECENT_ROUNDS = 1000
MOST_STREAMS = 20
MOST_ARMS = 50

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_OF_STREAMS = {
    "recent_rounds": "The scored rounds on which the other recent figures rest.",
    "recent_loss": "The mean loss.",
    "recent_average_loss": "The mean loss of the experts' plain average.",
    "recent_regret": "The mean regret against the best expert. Negative is good.",
    "recent_coverage": "The share of outcomes inside the widest interval.",
    "recent_nominal_coverage": "The share that the widest interval is meant to hold.",
    "arm_plays": "The arm's traffic: how many of the stream's last thousand rounds it was given.",
    "arm_rewards": "How many of those have their outcome.",
    "arm_mean_loss": "The mean of those outcomes.",
    "arm_overdue": "Its plays since its last reward that have waited over twice the usual time.",
}


class Metrics:
    """What only this process knows."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Histogram(
            "saol_request_seconds",
            "The time from a request to its reply.",
            ["route", "status"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.requests = cache(requests.labels)
        self.commits = Histogram(
            "saol_commit_seconds", "The time of one shared commit.", registry=registry, buckets=_SECONDS
        )
        self.waiting_calls = Gauge("saol_waiting_calls", "Calls that await a commit.", registry=registry)
        self._readable = Gauge("saol_log_readable", "1 if the log could be read.", registry=registry)

    def beside(self, of_log: Reply) -> Reply:
        """A log that cannot be read is itself a figure, so that the others are still scraped."""
        self._readable.set(is_readable := of_log.status == 200)
        text = generate_latest(self._registry) + (of_log.body if is_readable else b"")
        return Reply(text, media_type="text/plain; version=0.0.4; charset=utf-8")


def of_log(log: str) -> Reply:
    families = {name: GaugeMetricFamily(f"saol_{name}", text) for name, text in _OF_STREAMS.items()}
    with reading(log) as history:
        for labels, figures in _of_busiest_streams(history):
            for name, value in figures.items():
                if value is not None:
                    families[name].add_sample(f"saol_{name}", labels, value)
        collector: Any = SimpleNamespace(collect=lambda: [*_counts(history), *families.values()])
        return Reply(generate_latest(collector))


def _counts(history: History) -> list[Metric]:
    def total(name: str) -> int:
        return sum(getattr(tip, name) for tip in tips)

    tips = history.tips().values()
    pending = total("rounds") - total("settled")
    newest = max((tip.committed / 1e6 for tip in tips), default=None)
    return [
        CounterMetricFamily("saol_rounds", "Rounds decided.", total("rounds")),
        CounterMetricFamily("saol_outcomes", "Rounds that have their outcome.", total("settled")),
        CounterMetricFamily("saol_corrections", "Outcomes revised.", total("corrections")),
        CounterMetricFamily("saol_undecided", "Rounds with nothing to decide from.", total("undecided")),
        CounterMetricFamily("saol_rejected", "Records set aside.", history.store.count_notes(REJECTED)),
        GaugeMetricFamily("saol_pending_rounds", "Rounds that await their outcome.", pending),
        GaugeMetricFamily("saol_parked_outcomes", "Outcomes that await their round.", history.parked_count()),
        GaugeMetricFamily("saol_streams", "Streams in the log.", len(tips)),
        GaugeMetricFamily("saol_last_commit_timestamp_seconds", "When the newest event came.", newest),
        SummaryMetricFamily(
            "saol_outcome_lag_rounds",
            "How many more rounds were decided before an outcome came.",
            count_value=total("late_outcomes"),
            sum_value=total("total_lag"),
        ),
    ]


def _of_busiest_streams(history: History) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Labels, with their figures. A stream counts as busy by its rounds, even if its outcomes never come."""
    for name in heapq.nlargest(
        MOST_STREAMS, history.stream_names(), lambda name: history.tips()[name].rounds
    ):
        yield {"stream": name}, _recent_scores(history, name)
        arms = arms_of(history, name, RECENT_ROUNDS) if history.settings.problem == "bandit" else ()
        for row in list(arms)[:MOST_ARMS]:
            yield {"stream": name, "arm": row.pop("arm")}, {f"arm_{figure}": row[figure] for figure in row}


def _recent_scores(history: History, name: str) -> dict[str, Any]:
    """Reach back past the rounds that are still pending, to about RECENT_ROUNDS that are not."""
    tip, reach = history.tips()[name], RECENT_ROUNDS
    oldest = history.cut_of(name).rounds + 1
    if not tip.settled or oldest > tip.rounds:
        return {}
    while True:
        first = max(oldest, tip.rounds - reach + 1)
        found: Any = saol_es.audit(history, first, stream=name, bound=False)
        if first == oldest or 2 * found.rounds >= RECENT_ROUNDS:
            return _scores_in(found) if found.rounds else {}
        reach = max(reach + RECENT_ROUNDS, reach * 3 // 2)


def _scores_in(audit: Any) -> dict[str, Any]:
    widest: dict[str, float] = next(iter(audit.quantiles.intervals if audit.quantiles else ()), {})
    return {
        "recent_rounds": audit.rounds,
        "recent_loss": audit.loss / audit.rounds,
        "recent_average_loss": audit.average_loss and audit.average_loss / audit.rounds,
        "recent_regret": audit.regret and audit.regret / audit.shared_rounds,
        "recent_coverage": widest.get("coverage"),
        "recent_nominal_coverage": widest.get("nominal"),
    }
