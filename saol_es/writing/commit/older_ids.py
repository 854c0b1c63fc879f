"""The hashes of a long stream's older ids, which a writer keeps in temporary files and not in memory.

They lie in sorted runs, which are merged as they pile up, so a look-up reads one page from each of a few.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from tempfile import TemporaryFile
from weakref import finalize

import numpy as np

from saol_es.model.errors import StoreError
from saol_es.model.events import Ints

# An entry is a row of two numbers: the hash of an id, and its round.
_HASH, _ROUND = range(2)
_ENTRY_BYTES = 16
_END_OF_HASHES = 1 << 63
_PAGE_ENTRIES = 256
_PAGES_PER_READ = 512
_ENTRIES_PER_PART = 1 << 17
_RUNS_PER_MERGE = 4


class _Run:
    """Entries in order of hash, in a file that has no name and goes with the process."""

    def __init__(self, parts: Iterable[Ints], level: int) -> None:
        """Each part's hashes are above those of the one before. Merging runs gives one of the next level."""
        self.level, self.size, self._file, firsts = level, 0, TemporaryFile(), []  # noqa: SIM115
        finalize(self, self._file.close)
        for part in parts:
            # The stable sort merges stretches that are already in order, and is slow on any others.
            entries = part.take(part[:, _HASH].argsort(kind="stable" if level else None), axis=0)
            firsts.append(entries[-self.size % _PAGE_ENTRIES :: _PAGE_ENTRIES, _HASH].copy())
            self._file.write(entries.data)
            self.size += len(entries)
        self._file.flush()
        # The first hash of each page.
        self._firsts = np.concatenate(firsts)

    def between(self, least: int, greatest: int) -> Ints:
        first = max(int(self._firsts.searchsorted(least)) - 1, 0)
        count = int(self._firsts.searchsorted(greatest, "right")) - first
        self._file.seek(first * _PAGE_ENTRIES * _ENTRY_BYTES)
        pages = np.frombuffer(self._file.read(count * _PAGE_ENTRIES * _ENTRY_BYTES), np.int64).reshape(-1, 2)
        return pages[bisect_left(pages[:, _HASH], least) : bisect_right(pages[:, _HASH], greatest)]

    def rounds_with(self, hashes: Ints) -> Iterator[Ints]:
        """The hashes are sorted and distinct. Those that lie near one another share a read."""
        reads = self._firsts.searchsorted(hashes) // _PAGES_PER_READ
        for some in np.split(hashes, np.flatnonzero(np.diff(reads)) + 1):
            entries = self.between(int(some[0]), int(some[-1]))
            starts, stops = entries[:, _HASH].searchsorted([some - 1, some], "right")
            counts = stops - starts
            yield entries[np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum()), _ROUND]


def _parts_of(runs: list[_Run]) -> Iterator[Ints]:
    """All their entries. Hashes are spread evenly, so equal ranges of them make parts of about one size."""
    count = sum(run.size for run in runs) // _ENTRIES_PER_PART + 1
    for least, stop in pairwise(_END_OF_HASHES * part // count for part in range(count + 1)):
        yield np.concatenate([run.between(least, stop - 1) for run in runs])


class OlderIds:
    """The hashes of the ids of a stream's first `rounds` rounds."""

    def __init__(self) -> None:
        self.rounds, self._runs = 0, list[_Run]()

    def extend(self, hashes: Ints) -> None:
        """Enter the next rounds. Those with no id have the hash 0."""
        rows = np.flatnonzero(hashes)
        try:
            runs = [*self._runs, _Run([np.column_stack([hashes[rows], rows + self.rounds + 1])], 0)]
            while len(runs) >= _RUNS_PER_MERGE and runs[-_RUNS_PER_MERGE].level == runs[-1].level:
                runs[-_RUNS_PER_MERGE:] = [_Run(_parts_of(runs[-_RUNS_PER_MERGE:]), runs[-1].level + 1)]
        except OSError as error:
            raise StoreError(
                f"the index of a long stream's ids cannot be written to the temporary folder: {error}. "
                "Make room there, or name another in TMPDIR. All that was acknowledged before is in the log."
            ) from error
        self._runs, self.rounds = runs, self.rounds + len(hashes)

    def all_hashes(self) -> Iterator[Ints]:
        return (part[:, _HASH].copy() for part in _parts_of(self._runs))

    def rounds_with(self, hashes: Ints) -> list[Ints]:
        hashes = np.unique(hashes)
        return [found for run in self._runs if len(hashes) for found in run.rounds_with(hashes)]
