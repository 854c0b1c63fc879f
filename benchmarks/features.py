"""Accuracy and speed of the default regression and classification rules, beside river.

Usage: python benchmarks/features.py DATA

The folder DATA holds features/elec2.csv, sru.csv and digits_probabilities.csv, each with a column y and
then its features.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from river import linear_model, preprocessing

import saol_es
from saol_es.model.events import ABSENT, DECISION, KIND, OUTCOME, PLAIN, WHOLE_ROUND, Floats


class Case(NamedTuple):
    name: str
    problem: str
    features: Floats
    # Numbers, or the indexes of labels.
    outcomes: Floats

    def error(self, decisions: Floats) -> float:
        """The share of wrong labels, where no decision counts as wrong; or the mean squared error."""
        if self.problem == "classification":
            return float(np.mean(decisions != self.outcomes))
        return float(np.mean((decisions - self.outcomes) ** 2))


def read(data: Path, name: str, problem: str) -> Case:
    table = np.column_stack(pyarrow.csv.read_csv(data / "features" / f"{name}.csv").columns).astype(float)
    return Case(name, problem, table[:, 1:], table[:, 0])


def switching(labels: int, seed: int = 0) -> Case:
    """Five features whose scales span 1e-3 to 1e5, with new true coefficients every 2,000 rounds.

    With no labels the outcome has variance 1, so its squared error is the share left unexplained.
    """
    generator = np.random.default_rng(seed)
    standard = generator.normal(size=(20_000, 5))
    coefficients = np.repeat(generator.normal(size=(10, 5, max(labels, 1))), 2_000, axis=0)
    scores = np.einsum("tf,tfk->tk", standard, coefficients)
    scores += generator.normal(scale=0.1, size=scores.shape)
    features = (standard + generator.normal(scale=3.0, size=5)) * np.geomspace(1e-3, 1e5, 5)
    if labels:
        return Case(f"generated, {labels} labels", "classification", features, 1.0 * scores.argmax(axis=1))
    return Case("generated", "regression", features, scores[:, 0] / scores.std())


def by_reducer(case: Case) -> Callable[[], Floats]:
    records = np.full((len(case.outcomes), PLAIN.width(case.features.shape[1])), ABSENT)
    records[:, KIND], records[:, OUTCOME], PLAIN.context(records)[:] = (
        WHOLE_ROUND,
        case.outcomes,
        case.features,
    )
    labels = int(case.outcomes.max()) + 1 if case.problem == "classification" else 0

    def run() -> Floats:
        state = saol_es.init(saol_es.Settings(problem=case.problem))
        state.widen(case.features.shape[1], labels)
        state.apply(records)
        return records[:, DECISION]

    return run


def by_ledger(case: Case) -> Callable[[], None]:
    columns = {f"x{index}": column for index, column in enumerate(case.features.T)}
    is_labelled = case.problem == "classification"
    table = pa.table(
        {"y": case.outcomes.astype(int).astype(str) if is_labelled else case.outcomes, **columns}
    )

    def run() -> None:
        with saol_es.open(":memory:", problem=case.problem) as ledger:
            ledger.ingest(table)

    return run


def by_river(case: Case) -> Callable[[], Floats]:
    rows = [dict(enumerate(row)) for row in case.features.tolist()]
    outcomes = case.outcomes.tolist()

    def run() -> Floats:
        learner: Any = linear_model.LinearRegression
        if case.problem == "classification":
            learner = (
                linear_model.LogisticRegression if max(outcomes) == 1 else linear_model.SoftmaxRegression
            )
        model, decisions = preprocessing.StandardScaler() | learner(), []
        for row, outcome in zip(rows, outcomes, strict=True):
            decisions.append(model.predict_one(row))
            model.learn_one(row, outcome)
        return np.array(decisions, dtype=float)

    return run


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the least seconds of three runs."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = run()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    cases = [
        read(data, "elec2", "classification"),
        read(data, "sru", "regression"),
        read(data, "digits_probabilities", "classification"),
        *map(switching, (0, 2, 4)),
    ]
    print(f"{'':22}{'error':-^36}  {'speed, as a multiple of river':-^31}")
    print(f"{'stream':22}{'ours':>12}{'river':>12}{'repeat last':>12}{'reducer':>14}{'in-memory ingest':>19}")
    for case in cases:
        (ours, reducer), (theirs, river) = timed(by_reducer(case)), timed(by_river(case))
        repeated = np.concatenate([[0.0], case.outcomes[:-1]])
        errors = "".join(f"{case.error(decisions):12.3g}" for decisions in (ours, theirs, repeated))
        print(f"{case.name:22}{errors}{river / reducer:14.0f}{river / timed(by_ledger(case))[1]:19.0f}")


if __name__ == "__main__":
    main()
