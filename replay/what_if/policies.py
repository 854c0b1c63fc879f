"""Asking a user's routing policy what it would have played."""

from collections.abc import Callable, Mapping
from math import isclose
from numbers import Real

import numpy as np

from saol_es.history import StreamHistory, stream_prefix
from saol_es.model.errors import InputError
from saol_es.model.events import DECISION, PAIRED, ROUND, Events, Floats
from saol_es.model.options import Option
from saol_es.replay.export.round_tables import features_given

Features = dict[str, float | str]
# From a round's features and the arms on offer, to an arm or to probabilities by arm.
Policy = Callable[[Features, list[str]], str | Mapping[str, float]]


def decided_by(policy: Policy, stream: StreamHistory, rounds: Events) -> Floats:
    """The records, with the policy's probabilities as shares and its likeliest arm as the decision."""
    records = rounds.records.copy()
    for row in np.flatnonzero(~np.isnan(PAIRED.context(records)).all(axis=1)):
        record = records[row]
        places = {rounds.columns[place]: place for place in np.flatnonzero(~np.isnan(PAIRED.context(record)))}
        features = features_given(stream, rounds.columns, record)
        chances = _ask(
            policy, features, sorted(places), f"{stream_prefix(stream.name)}round {record[ROUND]:.0f}"
        )
        PAIRED.context(record)[list(places.values())] = [chances.get(arm, 0.0) for arm in places]
        record[DECISION] = places[max(chances, key=chances.__getitem__)]
    return records


def _ask(policy: Policy, features: Features, arms: list[str], place: str) -> Mapping[str, float]:
    try:
        answer = policy(features, arms.copy())
    except Exception as error:
        raise InputError(
            f"the policy raised {error!r}, given the features {features}.", place=place
        ) from error
    chances = {answer: 1.0} if isinstance(answer, str) else answer
    if not (
        isinstance(chances, Mapping)
        and all(isinstance(chance, Real) and chance >= 0 for chance in chances.values())
        and isclose(sum(chances.values()), 1.0, abs_tol=1e-6)
    ):
        raise InputError(
            f"the policy gave {answer!r}. It must give an arm, or probabilities by arm that add up to 1.",
            place=place,
        )
    for arm in (arm for arm, chance in chances.items() if chance and arm not in arms):
        raise InputError(
            f"the policy chose {arm!r}, but the round has no such arm: it offers only {', '.join(arms)}. "
            "If the arm is in the log, it may be offered only from its first play. Start there with ",
            Option("first"),
            ", or ingest the file into a new log with an empty column for each arm.",
            place=place,
        )
    return chances
