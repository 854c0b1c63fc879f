"""Figures for Prometheus: the process's own, and the log's, which count the work of all its writers."""

import heapq
from collections.abc import Callable, Iterator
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

MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
RECENT_ROUNDS = 1000
MOST_STREAMS = 20
MOST_ARMS = 50

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_RECENT = {
    "rounds": "The scored rounds on which the other recent figures rest.",
    "loss": "The mean loss.",
    "average_loss": "The mean loss of the experts' plain average.",
    "regret": "The mean regret against the best expert. Negative is good.",
    "coverage": "The share of outcomes inside the widest interval.",
    "nominal_coverage": "The share that the widest interval is meant to hold.",
}
_ARMS = {
    "plays": "The arm's traffic: how many of the stream's last thousand rounds it was given.",
    "rewards": "How many of those have their outcome.",
    "mean_loss": "The mean of those outcomes.",
    "overdue": "Its plays since its last reward that have waited over twice the usual time.",
}


class Metrics:
    """What only this process knows."""

    def __init__(self, waiting_calls: Callable[[], float]) -> None:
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
        Gauge("saol_waiting_calls", "Calls that await a commit.", registry=registry).set_function(
            waiting_calls
        )

    def text(self, of_log: Reply) -> bytes:
        """A log that cannot be read is itself a figure, so that the others are still scraped."""
        is_readable = of_log.status == 200
        readable = GaugeMetricFamily("saol_log_readable", "1 if the log could be read.", int(is_readable))
        return generate_latest(self._registry) + _text([readable]) + (of_log.body if is_readable else b"")


def of_log(log: str) -> Reply:
    with reading(log) as history:
        return Reply(_text([*_counts(history), *_recent_scores(history), *_arms(history)]))


def _text(families: list[Metric]) -> bytes:
    collector: Any = SimpleNamespace(collect=lambda: families)
    return generate_latest(collector)


def _counts(history: History) -> Iterator[Metric]:
    def total(name: str) -> int:
        return sum(getattr(tip, name) for tip in tips)

    tips = history.tips().values()
    yield CounterMetricFamily("saol_rounds", "Rounds decided.", total("rounds"))
    yield CounterMetricFamily("saol_outcomes", "Rounds that have their outcome.", total("settled"))
    yield CounterMetricFamily("saol_corrections", "Outcomes revised.", total("corrections"))
    yield CounterMetricFamily("saol_undecided", "Rounds with nothing to decide from.", total("undecided"))
    yield CounterMetricFamily("saol_rejected", "Records set aside.", history.store.count_notes(REJECTED))
    yield GaugeMetricFamily(
        "saol_pending_rounds", "Rounds that await their outcome.", total("rounds") - total("settled")
    )
    yield GaugeMetricFamily(
        "saol_parked_outcomes", "Outcomes that await their round.", history.parked_count()
    )
    yield GaugeMetricFamily("saol_streams", "Streams in the log.", len(tips))
    yield SummaryMetricFamily(
        "saol_outcome_lag_rounds",
        "How many more rounds were decided before an outcome came.",
        count_value=total("late_outcomes"),
        sum_value=total("total_lag"),
    )
    if tips:
        newest = max(tip.committed for tip in tips) / 1e6
        yield GaugeMetricFamily("saol_last_commit_timestamp_seconds", "When the newest event came.", newest)


def _busiest(history: History, count: str) -> list[str]:
    tips = history.tips()
    return heapq.nlargest(MOST_STREAMS, tips, key=lambda name: getattr(tips[name], count))


def _arms(history: History) -> Iterator[Metric]:
    if history.settings.problem != "bandit":
        return
    # A stream whose rewards never come must be among them.
    streams = {name: arms_of(history, name, RECENT_ROUNDS) for name in _busiest(history, "rounds")}
    for figure, text in _ARMS.items():
        family = GaugeMetricFamily(f"saol_arm_{figure}", text, labels=["stream", "arm"])
        for name, arms in streams.items():
            for arm in heapq.nlargest(MOST_ARMS, arms, key=arms.__getitem__):
                if (value := getattr(arms[arm], figure)) is not None:
                    family.add_metric([name, arm], value)
        yield family


def _recent_scores(history: History) -> Iterator[Metric]:
    busiest = _busiest(history, "settled")
    figures = {
        name: _figures(found) for name in busiest if (found := _recent_audit(history, name)) and found.rounds
    }
    for figure, text in _RECENT.items():
        family = GaugeMetricFamily(f"saol_recent_{figure}", text, labels=["stream"])
        for name, values in figures.items():
            if values[figure] is not None:
                family.add_metric([name], values[figure])
        yield family


def _figures(found: Any) -> dict[str, Any]:
    """Each of _RECENT from an audit, or None where the stream has no such figure."""
    widest: dict[str, float] = next(iter(found.quantiles.intervals if found.quantiles else ()), {})
    return {
        "rounds": found.rounds,
        "loss": found.loss / found.rounds,
        "average_loss": found.average_loss and found.average_loss / found.rounds,
        "regret": found.regret and found.regret / found.shared_rounds,
        "coverage": widest.get("coverage"),
        "nominal_coverage": widest.get("nominal"),
    }


def _recent_audit(history: History, name: str) -> Any:
    """Reach back past the rounds that are still pending, to about RECENT_ROUNDS that are not."""
    tip, reach = history.tips()[name], RECENT_ROUNDS
    oldest = history.pruned[name].rounds + 1 if name in history.pruned else 1
    if not tip.settled or oldest > tip.rounds:
        return None
    while True:
        first = max(oldest, tip.rounds - reach + 1)
        found = saol_es.audit(history, first, stream=name, bound=False)
        if first == oldest or 2 * found.rounds >= RECENT_ROUNDS:
            return found
        reach = max(reach + RECENT_ROUNDS, reach * 3 // 2)
