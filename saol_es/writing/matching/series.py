"""What matching must know of series: their keys, their runs within an issue, and which may come late."""

from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
from attrs import field, frozen

from saol_es.history import Span
from saol_es.inputs.values.arrays import is_present, view
from saol_es.model.events import OUTCOME, SERIES, TIME, Bools, Floats
from saol_es.model.names import series_key
from saol_es.model.timing import issue_moments
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.policy import Progress
from saol_es.writing.series_index import joint_hashes


@frozen
class _Names:
    """Lets a cache compare arrays, which have no hash."""

    array: pa.StringArray = field(hash=False)


@lru_cache(maxsize=1)
def _hashed(names: _Names) -> tuple[Floats, dict[float, str]]:
    """The batches of a sorted table share their names, which are hashed only once."""
    texts = names.array.to_pylist()
    keys = list(map(series_key, texts))
    return np.array([*keys, 0.0]), {key: text for key, text in zip(keys, texts, strict=True) if text}


def keyed(series: pa.Array) -> tuple[Floats, dict[float, str]]:
    """Each row's key, which is 0 where it has no series; and the names by key."""
    coded = series if pa.types.is_dictionary(series.type) else series.dictionary_encode()
    keys, names = _hashed(_Names(coded.dictionary))
    return keys[np.where(is_present(coded), view(coded.indices, np.int32), -1)], names


def series_of_last_issue(records: Floats, progress: Progress) -> Floats | None:
    """The series that the source has had in the issue of the last row, or None if any came twice in one.

    While each series' rows of an issue stand together, a row of the next series is a new round.
    """
    series, moments = records[:, SERIES], issue_moments(records)
    last_moment = progress.last_time if np.isnan(progress.last_issued) else progress.last_issued
    begins = (np.diff(series, prepend=progress.last_series) != 0) | (
        np.diff(moments, prepend=last_moment) != 0
    )
    series = np.append(progress.issue_series, series[begins])
    issues = np.append(np.full(len(progress.issue_series), last_moment), moments[begins])
    hashes = np.sort(joint_hashes(series, issues)[~np.isnan(issues)])
    return None if (hashes[1:] == hashes[:-1]).any() else series[issues == moments[-1]]


def are_unsettled_since(stream: OpenStream, late: Floats, sent_before: Floats) -> Bools:
    """Whether each record's series has no outcome for a time after the record's issue."""
    keys, places = np.unique(late[:, SERIES], return_inverse=True)
    moments, latest = issue_moments(late), np.full(len(keys), stream.pruned.latest_time)
    stored = (rounds.records for rounds in stream.history().rounds(Span(earliest=moments.min())))
    for records in chain(stored, [sent_before]):
        at = keys.searchsorted(records[:, SERIES]) % len(keys)
        is_settled = (keys[at] == records[:, SERIES]) & ~np.isnan(records[:, OUTCOME])
        np.fmax.at(latest, at[is_settled], records[is_settled, TIME])
    return np.asarray(latest[places] <= moments)
