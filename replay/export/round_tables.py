"""Recorded rounds as Arrow tables, in the user's own terms."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from attrs import frozen

from saol_es.history import StreamHistory
from saol_es.model.events import (
    ABSENT,
    DECISION,
    FOREIGN,
    ISSUED,
    KIND,
    OUTCOME,
    PROPENSITY,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Events,
    Floats,
)
from saol_es.model.names import FEATURE_MARK, category_code, is_feature
from saol_es.model.problems import issued_decisions
from saol_es.model.problems.base import at_places
from saol_es.model.quantile_scores import level_name
from saol_es.model.scores import score
from saol_es.model.settings import Settings
from saol_es.replay.export.arrow_columns import (
    by_name,
    ids,
    moments,
    named,
    numbers,
    spelled_out,
    whole_numbers,
)

if TYPE_CHECKING:
    from saol_es.history.cursor import Cursor

_ORIGINS = ("live", "backtested", "foreign")


@frozen
class RoundTable:
    """A table's columns, which are the same for every stream.

    A user's names come after a prefix, as in `weight.loss`, so none can collide with a fixed column.
    """

    settings: Settings
    # The names that have a column of context, and of weights. None means that these were not asked for.
    context: Sequence[str] | None = None
    weights: Sequence[str] | None = None
    # One column `weights` holds them all by name, for a table that starts before the names are known.
    nests_weights: bool = False
    # The columns of a router's features that ever held a category, and so are text.
    categorical: Collection[str] = ()

    @classmethod
    def fitting(
        cls, settings: Settings, streams: Iterable[StreamHistory], context: bool, weights: bool
    ) -> Self:
        columns: dict[str, None] = {}
        labels: dict[str, None] = {}
        texts: dict[float, str] = {}
        for stream in streams if context or weights else ():
            columns |= dict.fromkeys(stream.all_columns)
            labels |= dict.fromkeys(stream.labels)
            texts |= stream.texts if settings.layout.is_paired else {}
        weighed = _arms(settings.problem_type.weight_names(tuple(columns), tuple(labels)))
        categorical = {
            column
            for column, name in _features_among(columns).items()
            if any(category_code(name, text) == code for code, text in texts.items())
        }
        return cls(
            settings,
            tuple(columns) if context else None,
            weighed if weights else None,
            categorical=categorical,
        )

    @property
    def _shows_weights(self) -> bool:
        return self.weights is not None or self.nests_weights

    @property
    def _shows_label_probability(self) -> bool:
        return self.settings.problem_type.has_labels and (self.settings.draw or self._shows_weights)

    def cursor(self, stream: StreamHistory) -> "Cursor | None":
        """What replays a stream's weights, if this table needs that. Shares and points are in the records."""
        if self.settings.layout.is_paired or not (self._shows_weights or self._shows_label_probability):
            return None
        from saol_es.history.cursor import Cursor  # Loads numba, which a plain export never needs.

        return Cursor(stream)

    def schema(self) -> pa.Schema:
        nothing = Events(np.empty((0, self.settings.layout.width(0))), ())
        return self._table(None, nothing, np.empty((0, 1))).schema

    def of(self, stream: StreamHistory, rounds: Events, cursor: "Cursor | None") -> pa.RecordBatch:
        return self._table(stream, rounds, cursor.weights(rounds) if cursor else None)

    def rows(self, stream: StreamHistory, events: Events) -> list[dict[str, Any]]:
        """A few events as Python values, without what takes a replay."""
        return [
            {name: dict(value) if isinstance(value, list) else value for name, value in row.items()}
            for row in self.of(stream, events, None).to_pylist()
        ]

    def _table(self, stream: StreamHistory | None, rounds: Events, replayed: Floats | None) -> pa.RecordBatch:
        settings, layout, records = self.settings, self.settings.layout, rounds.records
        # Unless each column holds a loss, the loss of a decision takes none of them.
        scores = score(settings, records if layout.is_paired else records[:, : layout.header])
        texts = stream.texts if stream and (settings.series or self.categorical) else {}
        problem, is_foreign = settings.problem_type, ~np.isnan(records[:, FOREIGN])
        weights = layout.context(records) if layout.is_paired or replayed is None else replayed[:, :-1]
        names = problem.weight_names(rounds.columns, rounds.labels)
        spell: Callable[[Floats], pa.Array] = numbers if problem.is_numeric else partial(named, names=names)
        table = {
            "stream": pa.repeat(stream.name if stream else "", len(rounds)),
            "round": whole_numbers(records[:, ROUND]),
            "id": ids(rounds),
        }
        if settings.series:
            table["series"] = spelled_out(layout.series(records), texts)
        table["time"] = moments(records[:, TIME])
        if problem.is_point:
            table |= {
                "decision": by_name(weights, names),
                "outcome": by_name(layout.feedback(records), names),
            }
        else:
            table["decision"] = spell(issued_decisions(records))
            table |= zip(
                map(level_name, layout.levels), map(numbers, layout.quantiles(records).T), strict=True
            )
            table["outcome"] = numbers(scores.issued) if problem.is_choice else spell(records[:, OUTCOME])
        table["loss"] = numbers(scores.issued)
        if problem.is_choice and problem.has_experts:
            table["expected_loss"] = numbers(scores.expected)
        if problem.is_choice or (self._shows_label_probability and replayed is not None):
            logged = records[:, PROPENSITY] if problem.is_choice else ABSENT
            table["probability"] = numbers(
                np.where(is_foreign, logged, at_places(weights, records[:, DECISION]))
            )
        # What a saved what-if run decided was never issued, so is not live.
        is_copied = records[:, ROUND] <= (stream.replayed_rounds if stream else 0)
        table["origin"] = named(
            np.where(is_foreign, 2.0, is_copied | (records[:, KIND] == WHOLE_ROUND)), _ORIGINS
        )
        if not problem.is_point:
            table["shadow"] = spell(np.where(is_foreign, records[:, DECISION], ABSENT))
            table["shadow_loss"] = numbers(np.where(is_foreign, scores.own, ABSENT))
        if self.context is not None and not layout.is_paired:
            table |= _spread("context", layout.context(records), rounds.columns, self.context)
            for level, quantiles in zip(layout.levels, layout.expert_quantiles(records).T, strict=False):
                table |= _spread(level_name(level), quantiles.T, rounds.columns, self.context)
        elif self.context is not None:
            table |= _spread("outcome", layout.feedback(records), rounds.columns, _arms(self.context))
            given = dict(zip(rounds.columns, layout.feedback(records).T, strict=True))
            for column, name in _features_among(self.context).items():
                values = given.get(column, np.full(len(rounds), ABSENT))
                table[f"context.{name}"] = (
                    spelled_out(values, texts) if column in self.categorical else numbers(values)
                )
        if self._shows_weights and replayed is not None and problem.is_numeric:
            table["offset"] = numbers(replayed[:, -1])
        if self.nests_weights:
            table["weights"] = by_name(weights, names)
        table |= _spread("weight", weights, names, self.weights or ())
        table["issued"] = moments(records[:, ISSUED])
        return pa.RecordBatch.from_pydict(table)


def _arms(columns: Iterable[str]) -> tuple[str, ...]:
    return tuple(column for column in columns if not is_feature(column))


def _features_among(columns: Iterable[str]) -> dict[str, str]:
    return {column: column.removeprefix(FEATURE_MARK) for column in columns if is_feature(column)}


def features_given(stream: StreamHistory, columns: Sequence[str], record: Floats) -> dict[str, float | str]:
    """What a router was told of one round, by name, with each category as its text."""
    return {
        column.removeprefix(FEATURE_MARK): stream.texts.get(value, value)
        for column, value in zip(columns, stream.settings.layout.feedback(record).tolist(), strict=False)
        if value == value and is_feature(column)
    }


def _spread(prefix: str, values: Floats, names: Sequence[str], shown: Sequence[str]) -> dict[str, pa.Array]:
    columns, nothing = dict(zip(names, values.T, strict=False)), pa.nulls(len(values), pa.float64())
    return {f"{prefix}.{name}": numbers(columns[name]) if name in columns else nothing for name in shown}
